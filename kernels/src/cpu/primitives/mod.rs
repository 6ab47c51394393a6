//! Runs a schedule of primitives on the CPU. Each step packs its operands, computes in vectors, and scatters the
//! results to its target.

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

/// Runs `schedule` on `buffers`. Every slot but the constants starts poisoned, with `stale` in each 64-bit word.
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
    let mut interpreter = Interpreter { cpu, slots };
    for (constant, &bits) in interpreter.slot::<R>(0).iter_mut().zip(&schedule.reals) {
        *constant = R::from_f64(f64::from_bits(bits));
    }
    interpreter.slot(1).copy_from_slice(&schedule.wholes);
    for step in &schedule.steps {
        match (step.primitive, step.kind) {
            (Primitive::Load(_) | Primitive::Store(_), _) => interpreter.transfer::<R>(step, buffers),
            (Primitive::ToReal | Primitive::ToWhole, _) => interpreter.convert::<R>(step),
            (Primitive::Contract, _) => interpreter.contract::<R>(step),
            (_, Kind::Real) => interpreter.compute::<R>(step),
            (_, Kind::Signed) => interpreter.compute::<i64>(step),
            (_, Kind::Unsigned) => interpreter.compute::<u64>(step),
        }
    }
}

struct Interpreter {
    cpu: Cpu,
    slots: Vec<Vec<u64>>,
}

impl Interpreter {
    fn slot<E: Element>(&mut self, number: usize) -> &mut [E] {
        cast_slice_mut(&mut self.slots[number])
    }

    /// Packs the first `terms` terms of each element of the operand at `position`. An elementwise step has one term.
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
                let (buffer, offsets) =
                    (&buffers[step.places[1].slot], Walk::of(&step.shape, &step.places[1]).offsets());
                let bits = offsets.into_iter().map(|offset| encoding::read(buffer, format.bits(), offset)).collect();
                match is_real {
                    true => self
                        .write(step, &Vec::from_iter(encoding::reals(cpu, format, bits).into_iter().map(R::from_f64))),
                    false => self.write(step, &encoding::integers(format, bits)),
                }
            }
            Primitive::Store(format) => {
                let bits = match is_real {
                    true => encoding::bits_of_reals(cpu, format, self.read::<R>(step, 1, 1).into_iter().map(R::into)),
                    false => self.read(step, 1, 1),
                };
                for (offset, bits) in Walk::of(&step.shape, &step.places[0]).offsets().into_iter().zip(bits) {
                    encoding::write(buffers[step.places[0].slot], format.bits(), offset, bits);
                }
            }
            _ => unreachable!("only loads and stores reach buffers"),
        }
    }

    fn convert<R: Real + Element + Into<f64>>(&mut self, step: &Step) {
        // Convert a u64 above `i64::MAX` as twice its half. The dropped bit is kept as a sticky bit, for rounding.
        let from_unsigned = |x: i64| R::from_integer((x as u64 >> 1 | x as u64 & 1) as i64) * R::from_integer(2);
        let is_unsigned = step.kind == Kind::Unsigned;
        if step.primitive == Primitive::ToReal {
            let to_real = |x: i64| if is_unsigned && x < 0 { from_unsigned(x) } else { R::from_integer(x) };
            self.write(step, &Vec::from_iter(self.read(step, 1, 1).into_iter().map(to_real)));
        } else {
            let to_integer = |x: R| if is_unsigned { x.into() as u64 as i64 } else { x.to_integer() };
            self.write(step, &Vec::from_iter(self.read(step, 1, 1).into_iter().map(to_integer)));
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
        // The offset in its slot that each index of a gather or scatter points to, clamped to stay in bounds.
        let indexed = |interpreter: &Interpreter, position: usize, bound: usize, terms: usize| {
            let (place, bound) = (&step.places[position], bound as i64);
            let starts = Walk::of(&step.shape, place).offsets().into_iter().cycle();
            let within = |index: i64| (if index < 0 { index + bound } else { index }).clamp(0, bound - 1) as isize;
            let indices = interpreter.read::<i64>(step, 2, terms).into_iter().zip(starts);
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
                let offsets = indexed(self, 1, bound, 1);
                let source = self.slot::<E>(step.places[1].slot);
                let gathered: Vec<E> = offsets.into_iter().map(|offset| source[offset]).collect();
                self.write(step, &gathered);
            }
            Primitive::ScatterAdd { bound } => {
                let (offsets, terms) = (indexed(self, 0, bound, step.length), self.read::<E>(step, 1, step.length));
                let (target, mut sums) = (self.slot::<E>(step.places[0].slot), vec![E::default(); count]);
                for (offsets, terms) in offsets.chunks(count).zip(terms.chunks(count)) {
                    let before: Vec<E> = offsets.iter().map(|&offset| target[offset]).collect();
                    E::map(cpu, Operation::Add, [&before, terms, terms], &mut sums);
                    offsets.iter().zip(&sums).for_each(|(&offset, &sum)| target[offset] = sum);
                }
            }
            other => unreachable!("{other:?} is not the same for every kind"),
        }
    }
}

/// A tree reduction: combines one half of the layers with the other until one layer of `count` elements is left.
fn fold<E: Element>(cpu: Cpu, operation: Operation, mut layers: Vec<E>, count: usize) -> Vec<E> {
    while layers.len() > count {
        let half = layers.len() / count / 2 * count;
        let mut folded = layers[half..].to_vec();
        E::map(cpu, operation, [&layers[..half], &layers[half..2 * half], &layers[..half]], &mut folded[..half]);
        layers = folded;
    }
    layers
}

/// A stable argsort by ranking: an element's rank is the number of elements that sort before it.
fn argsort<E: Element>(cpu: Cpu, row: &[E]) -> Vec<i64> {
    let mut ranks: Vec<E> = (0..row.len() as i64).map(E::from_integer).collect();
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
    (0..).zip(ranks).for_each(|(position, rank)| order[rank.to_integer() as usize] = position);
    order
}
