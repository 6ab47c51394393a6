//! The primitives on the processor. Each packs its operands, computes in vectors, and puts the results in place.

mod encoding;
mod lanes;
mod places;

use bytemuck::{cast_slice, cast_slice_mut};

use self::lanes::Element;
use self::places::Walk;
use super::dispatch::Cpu;
use super::float::Real;
use super::math::Approximations;
use super::matmul::add_product;
use crate::primitives::{Kind, Operation, Primitive, Schedule, Step};

/// The polynomial behind the built-in GELU, from its highest power: `Φ(-a)·exp(a²/2)` in `a / (a + 3)`.
pub fn normal_tail(is_double: bool) -> Vec<f64> {
    if is_double { f64::NORMAL_TAIL.to_vec() } else { f32::NORMAL_TAIL.iter().map(|&term| term.into()).collect() }
}

/// Every slot but the constants starts with `stale` in each 64 bits.
pub fn run(cpu: Cpu, schedule: &Schedule, buffers: &mut [&mut [u8]], stale: u64) {
    if schedule.is_double {
        run_in::<f64>(cpu, schedule, buffers, stale)
    } else {
        run_in::<f32>(cpu, schedule, buffers, stale)
    }
}

fn run_in<R: Real + Element + Into<f64>>(cpu: Cpu, schedule: &Schedule, buffers: &mut [&mut [u8]], stale: u64) {
    let words = |is_real: bool, length: usize| if is_real { (length * size_of::<R>()).div_ceil(8) } else { length };
    let slots = schedule.slots.iter().map(|slot| vec![stale; words(slot.is_real, slot.length)]).collect();
    let mut machine = Machine { cpu, slots };
    for (constant, &bits) in machine.slot::<R>(0).iter_mut().zip(&schedule.reals) {
        *constant = R::from_f64(f64::from_bits(bits));
    }
    machine.slot(1).copy_from_slice(&schedule.wholes);
    for step in &schedule.steps {
        match (step.primitive, step.kind) {
            (Primitive::Load(_) | Primitive::Store(_), _) => machine.transfer::<R>(step, buffers),
            (Primitive::ToReal | Primitive::ToWhole, _) => machine.convert::<R>(step),
            (Primitive::Contract, _) => machine.contract::<R>(step),
            (_, Kind::Real) => machine.compute::<R>(step),
            (_, Kind::Signed) => machine.compute::<i64>(step),
            (_, Kind::Unsigned) => machine.compute::<u64>(step),
        }
    }
}

struct Machine {
    cpu: Cpu,
    slots: Vec<Vec<u64>>,
}

impl Machine {
    fn slot<E: Element>(&mut self, number: usize) -> &mut [E] {
        cast_slice_mut(&mut self.slots[number])
    }

    /// The elements of the operand at `position`, or its first `terms` terms.
    fn read<E: Element>(&self, step: &Step, position: usize, terms: usize) -> Vec<E> {
        let place = &step.places[position];
        Walk::by_terms(terms, &step.shape, place).read(cast_slice(&self.slots[place.slot]))
    }

    fn write<E: Element>(&mut self, step: &Step, values: &[E]) {
        Walk::of(&step.shape, &step.places[0]).write(values, self.slot(step.places[0].slot));
    }

    fn transfer<R: Real + Element + Into<f64>>(&mut self, step: &Step, buffers: &mut [&mut [u8]]) {
        let (cpu, is_real) = (self.cpu, step.kind == Kind::Real);
        match step.primitive {
            Primitive::Load(format) => {
                let (buffer, places) = (&buffers[step.places[1].slot], Walk::of(&step.shape, &step.places[1]).places());
                let bits = places.into_iter().map(|place| encoding::read(buffer, format.bits(), place)).collect();
                match is_real {
                    true => self
                        .write(step, &Vec::from_iter(encoding::reals(cpu, format, bits).into_iter().map(R::from_f64))),
                    false => self.write(step, &encoding::wholes(format, bits)),
                }
            }
            Primitive::Store(format) => {
                let bits = match is_real {
                    true => encoding::bits_of_reals(cpu, format, self.read::<R>(step, 1, 1).into_iter().map(R::into)),
                    false => self.read(step, 1, 1),
                };
                for (place, bits) in Walk::of(&step.shape, &step.places[0]).places().into_iter().zip(bits) {
                    encoding::write(buffers[step.places[0].slot], format.bits(), place, bits);
                }
            }
            _ => unreachable!("only loads and stores reach buffers"),
        }
    }

    fn convert<R: Real + Element + Into<f64>>(&mut self, step: &Step) {
        // Half of a large unsigned number is a signed one, and the bit that it loses only breaks ties.
        let from_unsigned = |x: i64| R::from_whole((x as u64 >> 1 | x as u64 & 1) as i64) * R::from_whole(2);
        let is_unsigned = step.kind == Kind::Unsigned;
        if step.primitive == Primitive::ToReal {
            let to_real = |x: i64| if is_unsigned && x < 0 { from_unsigned(x) } else { R::from_whole(x) };
            self.write(step, &Vec::from_iter(self.read(step, 1, 1).into_iter().map(to_real)));
        } else {
            let to_whole = |x: R| if is_unsigned { x.into() as u64 as i64 } else { x.to_whole() };
            self.write(step, &Vec::from_iter(self.read(step, 1, 1).into_iter().map(to_whole)));
        }
    }

    fn contract<R: Real + Element>(&mut self, step: &Step) {
        let ([batch, m, n], k) = ([0, 1, 2].map(|axis| step.shape[axis]), step.length);
        let (left, right) = (&step.places[1], &step.places[2]);
        let a = Walk::new(left.start, [(batch, left.strides[0]), (m, left.strides[1]), (k, left.inner)]);
        let b = Walk::new(right.start, [(batch, right.strides[0]), (k, right.inner), (n, right.strides[2])]);
        let (a, b) = (a.read::<R>(self.slot(left.slot)), b.read::<R>(self.slot(right.slot)));
        let mut c = vec![R::ZERO; batch * m * n];
        for ((a, b), c) in a.chunks(m * k).zip(b.chunks(k * n)).zip(c.chunks_mut(m * n)) {
            add_product(self.cpu, a, b, c, m, n, k);
        }
        self.write(step, &c);
    }

    fn compute<E: Element>(&mut self, step: &Step) {
        let (cpu, count) = (self.cpu, step.shape.iter().product());
        // Where an index leads, from the place that it is counted from.
        let indexed = |machine: &Machine, position: usize, bound: usize, terms: usize| {
            let (place, bound) = (&step.places[position], bound as i64);
            let starts = Walk::of(&step.shape, place).places().into_iter().cycle();
            let within = |index: i64| (if index < 0 { index + bound } else { index }).clamp(0, bound - 1) as isize;
            let indices = machine.read::<i64>(step, 2, terms).into_iter().zip(starts);
            Vec::from_iter(indices.map(|(index, start)| start.wrapping_add_signed(within(index) * place.inner)))
        };
        match step.primitive {
            Primitive::Arange => self.write(step, &Vec::from_iter(0..count as i64)),
            Primitive::Map(operation) => {
                let operands: Vec<Vec<E>> =
                    (1..step.places.len()).map(|position| self.read(step, position, 1)).collect();
                let mut y = vec![E::default(); count];
                E::map(cpu, operation, [0, 1, 2].map(|position| &operands[position % operands.len()][..]), &mut y);
                self.write(step, &y);
            }
            Primitive::Fold(operation) => {
                self.write(step, &fold::<E>(cpu, operation, self.read(step, 1, step.length), count))
            }
            Primitive::Argsort => {
                let rows = self.read::<E>(step, 1, 1);
                self.write(step, &Vec::from_iter(rows.chunks(step.length).flat_map(|row| argsort(cpu, row))));
            }
            Primitive::Gather { bound } => {
                let places = indexed(self, 1, bound, 1);
                let source = self.slot::<E>(step.places[1].slot);
                let gathered: Vec<E> = places.into_iter().map(|place| source[place]).collect();
                self.write(step, &gathered);
            }
            Primitive::ScatterAdd { bound } => {
                let (places, terms) = (indexed(self, 0, bound, step.length), self.read::<E>(step, 1, step.length));
                let (target, mut sums) = (self.slot::<E>(step.places[0].slot), vec![E::default(); count]);
                for (places, terms) in places.chunks(count).zip(terms.chunks(count)) {
                    let before: Vec<E> = places.iter().map(|&place| target[place]).collect();
                    E::map(cpu, Operation::Add, [&before, terms, terms], &mut sums);
                    places.iter().zip(&sums).for_each(|(&place, &sum)| target[place] = sum);
                }
            }
            other => unreachable!("{other:?} is not the same for every kind"),
        }
    }
}

/// Combines layers of `count` elements, one half of them with the other, until one is left.
fn fold<E: Element>(cpu: Cpu, operation: Operation, mut layers: Vec<E>, count: usize) -> Vec<E> {
    while layers.len() > count {
        let half = layers.len() / count / 2 * count;
        let mut folded = layers[half..].to_vec();
        E::map(cpu, operation, [&layers[..half], &layers[half..2 * half], &layers[..half]], &mut folded[..half]);
        layers = folded;
    }
    layers
}

/// Counts, for each element, those that come before it.
fn argsort<E: Element>(cpu: Cpu, row: &[E]) -> Vec<i64> {
    let mut ranks: Vec<E> = (0..row.len() as i64).map(E::from_whole).collect();
    let (mut rivals, mut wins, mut next) = (row.to_vec(), row.to_vec(), row.to_vec());
    for (position, &rival) in row.iter().enumerate() {
        let (before, after) = (..position, position..);
        rivals.fill(rival);
        E::map(cpu, Operation::Precedes, [&rivals[before], &row[before], &row[before]], &mut wins[before]);
        E::map(cpu, Operation::Add, [&ranks[before], &wins[before], &row[before]], &mut next[before]);
        let (row, wins) = (&row[after.clone()], &mut wins[after.clone()]);
        E::map(cpu, Operation::Precedes, [row, &rivals[after.clone()], row], wins);
        E::map(cpu, Operation::Sub, [&ranks[after.clone()], wins, row], &mut next[after]);
        std::mem::swap(&mut ranks, &mut next);
    }
    let mut order = vec![0; row.len()];
    (0..).zip(ranks).for_each(|(position, rank)| order[rank.to_whole() as usize] = position);
    order
}
