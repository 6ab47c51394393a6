//! SIMD loops for the most common elementwise operations, for kernels that compute in f32.
//!
//! Each loop inlines the general rule from [`super::real`] with the operation and the format as constants, which
//! removes its branches. The few elements that need those branches, such as infinities and NaN, are marked for the
//! scalar path.

use super::loops::Broadcast;
use super::model::Model;
use super::number::Real;
use super::real::{self, Interval};
use crate::bulk::{choose, generate};
use crate::graph::op::{Binary, Op, Unary};
use crate::vectorised;

/// Elements in a batch: few enough that all the batches of a formula fit in the L1 cache.
pub const BATCH_LEN: usize = 128;
/// Stored as the hard bound, to mark an element that the SIMD rule does not cover.
const NEEDS_SCALAR: f64 = -1.0;

/// A batch of [`Real`]s as a structure of arrays.
#[derive(bytemuck::Zeroable)]
#[repr(align(64))]
pub struct Batch {
    pub value: [f64; BATCH_LEN],
    hard: [f64; BATCH_LEN],
    typical: [f64; BATCH_LEN],
}

impl Batch {
    pub fn repeat(&mut self, x: Real) {
        vectorised!(self.fill(BATCH_LEN, |_| (x, true)));
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Real {
        Real { value: self.value[at], hard: self.hard[at], typical: self.typical[at] }
    }

    /// Sets the first `length` elements from `rule`, and returns whether the rule covered all of them.
    #[inline(always)]
    fn fill(&mut self, length: usize, rule: impl Fn(usize) -> (Real, bool)) -> bool {
        let mut uncovered = 0u64;
        for at in 0..length.min(BATCH_LEN) {
            let (Real { value, hard, typical }, applies) = rule(at);
            (self.value[at], self.hard[at], self.typical[at]) = (value, choose(applies, hard, NEEDS_SCALAR), typical);
            uncovered |= u64::from(!applies);
        }
        uncovered == 0
    }

    /// As [`Self::fill`], for a rule that rounds. Nearly every batch is done with the optimistic form of it.
    #[inline(always)]
    fn rounded(&mut self, length: usize, model: &Model, rule: impl Fn(usize, &Model) -> (Real, bool)) -> bool {
        let (model, mut has_failed) = (model.in_f32(), 0u64);
        for at in 0..length.min(BATCH_LEN) {
            let (Real { value, hard, typical }, applies) = rule(at, &Model { is_optimistic: true, ..model });
            (self.value[at], self.hard[at], self.typical[at]) = (value, hard, typical);
            has_failed |= u64::from(!applies | hard.is_nan());
        }
        has_failed == 0
            || self.fill(
                length,
                #[inline(always)]
                |at| rule(at, &model),
            )
    }

    /// Applies a differentiable function. It takes three loops, since the CPU overlaps the iterations only of short
    /// ones.
    #[inline(always)]
    fn smooth(&mut self, op: Unary, x: &Batch, length: usize, model: &Model) -> bool {
        let (mut values, mut shared) = ([0.0; BATCH_LEN], [0.0; BATCH_LEN]);
        for (shared, &value) in shared.iter_mut().zip(&x.value[..length.min(BATCH_LEN)]) {
            *shared = real::shared_part(op, value);
        }
        for at in 0..length.min(BATCH_LEN) {
            values[at] = real::value_of(op, x.value[at], shared[at], model);
        }
        // A quarter of all floats are past the point where `exp` overflows f64.
        let overflows = |at: usize| (values[at] == f64::INFINITY) & (x.value[at] <= f64::MAX) & (x.hard[at] == 0.0);
        if op == Unary::Exp && values[0] == f64::INFINITY {
            let rule = |at| (Real::overflowed(f64::INFINITY), overflows(at));
            if self.fill(length, rule) {
                return true;
            }
        }
        self.rounded(
            length,
            model,
            #[inline(always)]
            |at, model| real::smooth(op, x.get(at), (values[at], shared[at]), model),
        )
    }

    fn read(&mut self, elements: &[Real]) {
        vectorised!(self.fill(
            elements.len(),
            #[inline(always)]
            |at| (elements[at], true)
        ));
    }

    /// Loads input values, and returns whether each is zero or exactly a normal f32.
    pub fn load(&mut self, values: &[f64], model: &Model) -> bool {
        let exact = |at: usize| (Real::exact(values[at]), model.in_f32().loads_exactly(values[at]));
        vectorised!(self.fill(values.len(), exact))
    }

    pub fn append_to(&self, elements: &mut Vec<Real>, length: usize) {
        vectorised!(elements.extend((0..length.min(BATCH_LEN)).map(|at| self.get(at))))
    }

    fn write(&self, elements: &mut [Real]) {
        vectorised!(for at in 0..elements.len().min(BATCH_LEN) {
            elements[at] = self.get(at);
        })
    }
}

/// An input's elements. Nearly every block has only values that f32 holds exactly.
pub fn load(values: &[f64], model: &Model) -> Vec<Real> {
    generate(values.len(), &|at, out: &mut [Real]| {
        let (values, inexact) = (&values[at], |value: f64| u64::from(!model.in_f32().loads_exactly(value)));
        match vectorised!(values.iter().fold(0, |any, &value| any | inexact(value))) {
            0 => out.iter_mut().zip(values).for_each(|(out, &value)| *out = Real::exact(value)),
            _ => out.iter_mut().zip(values).for_each(|(out, &value)| *out = model.in_f32().load(value)),
        }
    })
}

/// An operation that has a SIMD loop.
#[derive(Clone, Copy)]
pub enum SimdOp {
    Unary(Unary),
    /// The operation, the number of terms in each operand, and the range of the second: see [`real::binary`].
    Binary(Binary, (usize, usize), Interval),
    /// An input times a scalar, or divided by one. Its errors are in proportion to those of 1, which `unit` has.
    Scaled {
        by: f64,
        divides: bool,
        unit: Real,
    },
}

impl SimdOp {
    /// `None` if the operation has no SIMD loop, or if the kernel does not compute in f32.
    pub fn of(op: &Op, terms: (usize, usize), range: Interval, model: &Model) -> Option<SimdOp> {
        use {Binary::*, Unary::*};
        match *op {
            _ if !model.is_f32() => None,
            Op::Unary(op @ (Neg | Abs | Square | Sqrt | Exp | Erf | Tanh | Sigmoid)) => Some(SimdOp::Unary(op)),
            Op::Binary(op @ (Add | Sub | Mul | Div | Maximum | Minimum)) => Some(SimdOp::Binary(op, terms, range)),
            _ => None,
        }
    }

    /// This operation on an input and a `scalar`, if that only scales the input. A divisor must be the scalar.
    pub fn scaling(self, scalar: Real, model: &Model) -> Option<SimdOp> {
        let SimdOp::Binary(op @ (Binary::Mul | Binary::Div), terms, range) = self else { return None };
        let unit = real::binary(op, Real::exact(1.0), scalar, terms, (range, range), model);
        // An underflow or an unbounded error is not in proportion.
        let is_plain = (1e-20..1e20).contains(&unit.value.abs()) && unit.hard < unit.value.abs() / 2.0;
        is_plain.then_some(SimdOp::Scaled { by: scalar.value, divides: op == Binary::Div, unit })
    }

    /// Whether it has flat stretches, and both its value and its allowance are monotonic on each side of zero.
    pub fn levels_off(self) -> bool {
        matches!(self, SimdOp::Unary(Unary::Exp | Unary::Erf | Unary::Tanh | Unary::Sigmoid))
    }

    /// Computes the first `length` elements, and returns whether the SIMD rule covered all of them. A unary operation
    /// ignores `b`.
    pub fn apply(self, [a, b]: [&Batch; 2], out: &mut Batch, length: usize, model: &Model) -> bool {
        macro_rules! each {
            (|$a:pat_param, $b:pat_param| $rule:expr) => {
                vectorised!(out.fill(
                    length,
                    #[inline(always)]
                    |at| {
                        let ($a, $b) = (a.get(at), b.get(at));
                        $rule
                    },
                ))
            };
            (|$a:pat_param, $b:pat_param, $model:ident| $rule:expr) => {
                vectorised!(out.rounded(
                    length,
                    model,
                    #[inline(always)]
                    |at, $model| {
                        let ($a, $b) = (a.get(at), b.get(at));
                        $rule
                    },
                ))
            };
        }
        use real::{add_ordinary, are_ordinary, maximum_ordinary, multiply_ordinary};
        match self {
            SimdOp::Unary(Unary::Neg) => each!(|x, _| (x.negated(), true)),
            SimdOp::Unary(Unary::Abs) => each!(|x, _| (Real { value: x.value.abs(), ..x }, true)),
            SimdOp::Unary(Unary::Square) => {
                each!(|x, _, m| (multiply_ordinary(x, real::correlated(x), m), are_ordinary(x, x)))
            }
            SimdOp::Unary(Unary::Sqrt) => vectorised!(out.smooth(Unary::Sqrt, a, length, &model.in_f32())),
            SimdOp::Unary(Unary::Exp) => vectorised!(out.smooth(Unary::Exp, a, length, &model.in_f32())),
            SimdOp::Unary(Unary::Erf) => vectorised!(out.smooth(Unary::Erf, a, length, &model.in_f32())),
            SimdOp::Unary(Unary::Tanh) => vectorised!(out.smooth(Unary::Tanh, a, length, &model.in_f32())),
            SimdOp::Unary(Unary::Sigmoid) => vectorised!(out.smooth(Unary::Sigmoid, a, length, &model.in_f32())),
            SimdOp::Binary(op @ (Binary::Add | Binary::Sub), terms, _) => {
                let sign = if op == Binary::Add { 1.0 } else { -1.0 };
                each!(|a, b, m| (add_ordinary(a, Real { value: sign * b.value, ..b }, terms, m), are_ordinary(a, b)))
            }
            SimdOp::Binary(Binary::Mul, ..) => each!(|a, b, m| (multiply_ordinary(a, b, m), are_ordinary(a, b))),
            SimdOp::Binary(Binary::Div, _, range) => {
                each!(|a, b, m| (real::divide_by_nonzero(a, b, range, m), are_ordinary(a, b) & (b.value != 0.0)))
            }
            SimdOp::Scaled { by, divides, unit } => {
                let least = 4.0 * model.compute.min_normal();
                let scaled = |x: f64, value: f64| {
                    let result = Real { value, hard: x.abs() * unit.hard, typical: x.abs() * unit.typical };
                    (result, (x == 0.0) | (least <= value.abs()) & (value.abs() <= f64::MAX))
                };
                match divides {
                    true => each!(|x, _| scaled(x.value, x.value / by)),
                    false => each!(|x, _| scaled(x.value, x.value * by)),
                }
            }
            SimdOp::Binary(Binary::Maximum, ..) => each!(|a, b| (maximum_ordinary(a, b), are_ordinary(a, b))),
            SimdOp::Binary(Binary::Minimum, ..) => {
                each!(|a, b| (maximum_ordinary(a.negated(), b.negated()).negated(), are_ordinary(a, b)))
            }
            _ => unreachable!("`of` gives no other"),
        }
    }

    /// Applies the operation to entire tensors. `scalar` is the general rule, for the elements that the SIMD one does
    /// not cover.
    pub fn across(
        self,
        [a, b]: [&Broadcast<Real>; 2],
        model: &Model,
        scalar: &(dyn Fn(Real, Real) -> Real + Sync),
    ) -> Vec<Real> {
        const MIN_ELEMENTS: usize = 24;
        if a.1.count() < MIN_ELEMENTS {
            return a.zip(b, scalar);
        }
        generate(a.1.count(), &|at, out| {
            let (a, b) = (a.read(at.clone()), b.read(at));
            // `array::map` would copy each batch twice.
            let blank = <Batch as bytemuck::Zeroable>::zeroed;
            let (mut left, mut right, mut result) = (blank(), blank(), blank());
            for (out, (a, b)) in out.chunks_mut(BATCH_LEN).zip(a.chunks(BATCH_LEN).zip(b.chunks(BATCH_LEN))) {
                left.read(a);
                if let SimdOp::Binary(..) = self {
                    right.read(b);
                }
                let covers_all = self.apply([&left, &right], &mut result, out.len(), model);
                result.write(out);
                if !covers_all {
                    let uncovered = out.iter_mut().zip(a.iter().zip(b)).filter(|(out, _)| out.hard == NEEDS_SCALAR);
                    uncovered.for_each(|(out, (&a, &b))| *out = scalar(a, b));
                }
            }
        })
    }
}
