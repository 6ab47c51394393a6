//! Writes a schedule, step by step.

use std::cell::RefCell;

use crate::language::Language;
use kernspec_kernels::primitives::{Kind, Operation, Place, Primitive, Schedule, Slot, Step};
use kernspec_oracles::format::Format;
use kernspec_oracles::strided::{Strided, count};

const CONSTANT_SLOTS: usize = 2;

pub struct Builder {
    pub language: Language,
    /// Of the reals.
    pub format: Format,
    schedule: RefCell<Schedule>,
}

/// Numbers in a slot, or the elements of a buffer.
#[derive(Clone)]
pub struct Tensor<'b> {
    pub builder: &'b Builder,
    pub slot: usize,
    pub kind: Kind,
    pub layout: Strided,
}

impl Builder {
    pub fn new(language: Language, is_double: bool) -> Builder {
        let slots = [true, false].map(|is_real| Slot { is_real, length: 0 }).into();
        let schedule = RefCell::new(Schedule { is_double, slots, ..Schedule::default() });
        Builder { language, format: if is_double { Format::F64 } else { Format::F32 }, schedule }
    }

    pub fn is_double(&self) -> bool {
        self.format == Format::F64
    }

    pub fn fresh(&self, kind: Kind, shape: &[usize]) -> Tensor<'_> {
        let slots = &mut self.schedule.borrow_mut().slots;
        slots.push(Slot { is_real: kind == Kind::Real, length: count(shape) });
        Tensor { builder: self, slot: slots.len() - 1, kind, layout: Strided::packed(shape) }
    }

    pub fn real(&self, value: f64) -> Tensor<'_> {
        self.constant(Kind::Real, place_of(value.to_bits(), &mut self.schedule.borrow_mut().reals))
    }

    pub fn whole(&self, value: i64) -> Tensor<'_> {
        self.constant(Kind::Signed, place_of(value, &mut self.schedule.borrow_mut().wholes))
    }

    fn constant(&self, kind: Kind, offset: usize) -> Tensor<'_> {
        let layout = Strided { offset, ..Strided::packed(&[]) };
        Tensor { builder: self, slot: usize::from(kind != Kind::Real), kind, layout }
    }

    /// A step with a thread for each element of `shape`. Each tensor comes with its stride from term to term, and is
    /// broadcast to that shape. The target is the first.
    pub fn step(&self, primitive: Primitive, kind: Kind, shape: &[usize], length: usize, tensors: &[(&Tensor, isize)]) {
        if count(shape) == 0 || length == 0 {
            return;
        }
        let place = |&(tensor, inner): &(&Tensor, isize)| Place {
            slot: tensor.slot,
            start: tensor.layout.offset,
            strides: tensor.broadcast(shape).layout.strides.into_vec(),
            inner,
        };
        let mut step =
            Step { primitive, kind, shape: shape.into(), length, places: tensors.iter().map(place).collect() };
        if primitive != Primitive::Contract {
            merge_axes(&mut step);
        }
        self.schedule.borrow_mut().steps.push(step);
    }

    /// A step that gives a new tensor, each element from those of the `operands` at its place.
    pub fn elementwise(&self, primitive: Primitive, kind: Kind, result: Kind, operands: &[&Tensor]) -> Tensor<'_> {
        let shapes = || operands.iter().map(|operand| operand.shape());
        let length = |from_end: usize| {
            let lengths = shapes().filter_map(|shape| shape.iter().rev().nth(from_end).copied());
            lengths.fold(1, |merged, length| if length == 1 { merged } else { length })
        };
        let shape: Vec<usize> = (0..shapes().map(<[_]>::len).max().unwrap_or(0)).rev().map(length).collect();
        let target = self.fresh(result, &shape);
        let tensors: Vec<_> = [&target].into_iter().chain(operands.iter().copied()).map(|tensor| (tensor, 0)).collect();
        self.step(primitive, kind, &shape, 1, &tensors);
        target
    }

    pub fn map(&self, operation: Operation, operands: &[&Tensor]) -> Tensor<'_> {
        let is_unsigned = operands.iter().any(|operand| operand.kind == Kind::Unsigned);
        let kind = if is_unsigned { Kind::Unsigned } else { operands[0].kind };
        self.elementwise(Primitive::Map(operation), kind, kind, operands)
    }

    /// Gives each slot that is no longer read to the next that needs one like it.
    pub fn finish(self) -> Schedule {
        let mut schedule = self.schedule.into_inner();
        (schedule.slots[0].length, schedule.slots[1].length) = (schedule.reals.len(), schedule.wholes.len());
        let wanted = schedule.slots.clone();
        schedule.slots.truncate(CONSTANT_SLOTS);
        let mut last_use = vec![0; wanted.len()];
        for (position, step) in schedule.steps.iter_mut().enumerate() {
            working_slots(step).for_each(|slot| last_use[*slot] = position);
        }
        let (mut given, mut free) = (vec![None; wanted.len()], Vec::<usize>::new());
        for (position, step) in schedule.steps.iter_mut().enumerate() {
            let mut freed = Vec::new();
            for slot in working_slots(step) {
                let number = *given[*slot].get_or_insert_with(|| {
                    let fitting = free.iter().position(|&number| schedule.slots[number] == wanted[*slot]);
                    fitting.map(|found| free.swap_remove(found)).unwrap_or_else(|| {
                        schedule.slots.push(wanted[*slot]);
                        schedule.slots.len() - 1
                    })
                });
                if last_use[*slot] == position && !freed.contains(&number) {
                    freed.push(number);
                }
                *slot = number;
            }
            free.extend(freed);
        }
        schedule
    }
}

fn place_of<T: PartialEq>(value: T, constants: &mut Vec<T>) -> usize {
    constants.iter().position(|known| *known == value).unwrap_or_else(|| {
        constants.push(value);
        constants.len() - 1
    })
}

/// Neither buffers nor constants.
fn working_slots(step: &mut Step) -> impl Iterator<Item = &mut usize> {
    let buffer = step.primitive.place_in_buffer();
    let places = step.places.iter_mut().enumerate().filter(move |(position, _)| Some(*position) != buffer);
    places.map(|(_, place)| &mut place.slot).filter(|slot| **slot >= CONSTANT_SLOTS)
}

/// Leaves as few axes as the strides allow, and at least one. Each costs a thread a division.
fn merge_axes(step: &mut Step) {
    for axis in (0..step.shape.len()).rev() {
        let inner_length = step.shape.get(axis + 1).map(|&length| length as isize);
        let continues =
            |place: &Place| inner_length.is_some_and(|n| place.strides[axis] == place.strides[axis + 1] * n);
        if step.shape[axis] == 1 || step.places.iter().all(continues) {
            let length = step.shape.remove(axis);
            if let Some(inner) = step.shape.get_mut(axis) {
                *inner *= length;
            }
            step.places.iter_mut().for_each(|place| _ = place.strides.remove(axis));
        }
    }
    if step.shape.is_empty() {
        step.shape.push(1);
        step.places.iter_mut().for_each(|place| place.strides.push(0));
    }
}

impl<'b> Tensor<'b> {
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn broadcast(&self, shape: &[usize]) -> Tensor<'b> {
        let own = self
            .shape()
            .iter()
            .zip(&self.layout.strides)
            .map(|(&length, &stride)| if length == 1 { 0 } else { stride });
        let strides = std::iter::repeat_n(0, shape.len() - self.shape().len()).chain(own).collect();
        Tensor { layout: Strided { shape: shape.into(), strides, offset: self.layout.offset }, ..*self }
    }

    /// The elements `range` along `axis`.
    pub fn part(&self, axis: usize, range: std::ops::Range<usize>) -> Tensor<'b> {
        let mut layout = self.layout.clone();
        layout.offset = layout.offset.saturating_add_signed(range.start as isize * layout.strides[axis]);
        layout.shape[axis] = range.len();
        Tensor { layout, ..*self }
    }

    /// The first element along `axis`, without that axis, and the stride to the others.
    pub fn terms(&self, axis: usize) -> (Tensor<'b>, isize) {
        let mut layout = self.layout.clone();
        layout.shape.remove(axis);
        let stride = layout.strides.remove(axis);
        (Tensor { layout, ..*self }, stride)
    }

    pub fn copy_to(&self, target: &Tensor) {
        self.builder.step(Primitive::Map(Operation::Copy), self.kind, target.shape(), 1, &[(target, 0), (self, 0)]);
    }

    /// In row-major order with no gaps, copied if need be.
    pub fn packed(&self) -> Tensor<'b> {
        let is_packed = Strided { offset: 0, ..self.layout.clone() }.is_packed();
        if is_packed { self.clone() } else { self.builder.map(Operation::Copy, &[self]) }
    }

    /// Reads the packed elements at `places`.
    pub fn view(&self, places: &Strided) -> Tensor<'b> {
        let packed = self.packed();
        Tensor { layout: Strided { offset: packed.layout.offset + places.offset, ..places.clone() }, ..packed }
    }

    /// The same numbers as another kind. Reals are truncated.
    pub fn to(&self, kind: Kind) -> Tensor<'b> {
        match (self.kind == Kind::Real, kind == Kind::Real) {
            (false, true) => self.builder.elementwise(Primitive::ToReal, self.kind, kind, &[self]),
            (true, false) => self.builder.elementwise(Primitive::ToWhole, kind, kind, &[self]),
            _ => Tensor { kind, ..self.clone() },
        }
    }
}
