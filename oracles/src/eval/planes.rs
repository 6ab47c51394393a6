//! The commonest steps of arithmetic in f32, in vector registers.
//!
//! Each loop inlines the rule that any precision gets, with the operation and the format known, which leaves it no
//! branch. It marks the few elements that need more than that, such as those that are not finite.

use super::loops::Spread;
use super::model::Model;
use super::number::Real;
use super::real::{self, Range};
use crate::bulk::{choose, generate};
use crate::graph::op::{Binary, Op, Unary};
use crate::vectorised;

/// A formula's planes should fit in the first-level cache.
pub const RUN: usize = 128;
/// As a bound, it marks an element that a step did not apply to.
const LEFT_OUT: f64 = -1.0;

/// A run of elements, with each of their three numbers in an array of its own.
#[derive(Clone)]
#[repr(align(64))]
pub struct Planes {
    pub value: [f64; RUN],
    hard: [f64; RUN],
    typical: [f64; RUN],
}

impl Planes {
    pub fn repeating(x: Real) -> Planes {
        Planes { value: [x.value; RUN], hard: [x.hard; RUN], typical: [x.typical; RUN] }
    }

    #[inline(always)]
    fn get(&self, at: usize) -> Real {
        Real { value: self.value[at], hard: self.hard[at], typical: self.typical[at] }
    }

    /// Gives whether `rule` applied to each of the first `length`.
    #[inline(always)]
    fn fill(&mut self, length: usize, rule: impl Fn(usize) -> (Real, bool)) -> bool {
        let mut left_out = 0u64;
        for at in 0..length.min(RUN) {
            let (Real { value, hard, typical }, applies) = rule(at);
            (self.value[at], self.hard[at], self.typical[at]) = (value, choose(applies, hard, LEFT_OUT), typical);
            left_out |= u64::from(!applies);
        }
        left_out == 0
    }

    /// In three loops, since the processor overlaps the turns only of short ones.
    #[inline(always)]
    fn smooth(&mut self, op: Unary, x: &Planes, length: usize, model: &Model) -> bool {
        let (mut values, mut shared) = ([0.0; RUN], [0.0; RUN]);
        for (shared, &value) in shared.iter_mut().zip(&x.value[..length.min(RUN)]) {
            *shared = real::shared_part(op, value);
        }
        for at in 0..length.min(RUN) {
            values[at] = real::value_of(op, x.value[at], shared[at], model);
        }
        self.fill(
            length,
            #[inline(always)]
            |at| real::smooth(op, x.get(at), (values[at], shared[at]), model),
        )
    }

    fn read(&mut self, elements: &[Real]) {
        vectorised!(self.fill(
            elements.len(),
            #[inline(always)]
            |at| (elements[at], true)
        ));
    }

    /// Gives whether they are all exact.
    pub fn load(&mut self, values: &[f64], model: &Model) -> bool {
        let exact = |at: usize| (Real::exact(values[at]), model.in_f32().loads_exactly(values[at]));
        vectorised!(self.fill(values.len(), exact))
    }

    pub fn write(&self, elements: &mut [Real]) {
        vectorised!(for at in 0..elements.len().min(RUN) {
            elements[at] = self.get(at);
        })
    }
}

#[derive(Clone, Copy)]
pub enum Step {
    Unary(Unary),
    /// With what [`real::binary`] needs: the terms behind each operand, and the range of the second.
    Binary(Binary, (usize, usize), Range),
}

impl Step {
    /// `None` for a step that has no loop here.
    pub fn of(op: &Op, terms: (usize, usize), range: Range, model: &Model) -> Option<Step> {
        use {Binary::*, Unary::*};
        match *op {
            _ if !model.is_f32() => None,
            Op::Unary(op @ (Neg | Abs | Square | Sqrt | Exp | Erf | Tanh | Sigmoid)) => Some(Step::Unary(op)),
            Op::Binary(op @ (Add | Sub | Mul | Div | Maximum | Minimum)) => Some(Step::Binary(op, terms, range)),
            _ => None,
        }
    }

    /// Gives whether it applied to each of the first `length`. A unary step reads only the first operand.
    pub fn apply(self, [a, b]: [&Planes; 2], out: &mut Planes, length: usize, model: &Model) -> bool {
        macro_rules! each {
            (|$a:pat_param, $b:pat_param, $model:pat_param| $rule:expr) => {
                vectorised!({
                    let $model = &model.in_f32();
                    out.fill(
                        length,
                        #[inline(always)]
                        |at| {
                            let ($a, $b) = (a.get(at), b.get(at));
                            $rule
                        },
                    )
                })
            };
        }
        use real::{add_ordinary, are_ordinary, maximum_ordinary, multiply_ordinary};
        match self {
            Step::Unary(Unary::Neg) => each!(|x, _, _| (x.negated(), true)),
            Step::Unary(Unary::Abs) => each!(|x, _, _| (Real { value: x.value.abs(), ..x }, true)),
            Step::Unary(Unary::Square) => each!(|x, _, m| (multiply_ordinary(x, real::twin(x), m), are_ordinary(x, x))),
            Step::Unary(Unary::Sqrt) => vectorised!(out.smooth(Unary::Sqrt, a, length, &model.in_f32())),
            Step::Unary(Unary::Exp) => vectorised!(out.smooth(Unary::Exp, a, length, &model.in_f32())),
            Step::Unary(Unary::Erf) => vectorised!(out.smooth(Unary::Erf, a, length, &model.in_f32())),
            Step::Unary(Unary::Tanh) => vectorised!(out.smooth(Unary::Tanh, a, length, &model.in_f32())),
            Step::Unary(Unary::Sigmoid) => vectorised!(out.smooth(Unary::Sigmoid, a, length, &model.in_f32())),
            Step::Binary(op @ (Binary::Add | Binary::Sub), terms, _) => {
                let sign = if op == Binary::Add { 1.0 } else { -1.0 };
                each!(|a, b, m| (add_ordinary(a, Real { value: sign * b.value, ..b }, terms, m), are_ordinary(a, b)))
            }
            Step::Binary(Binary::Mul, ..) => each!(|a, b, m| (multiply_ordinary(a, b, m), are_ordinary(a, b))),
            Step::Binary(Binary::Div, _, range) => {
                each!(|a, b, m| (real::divide_by_nonzero(a, b, range, m), are_ordinary(a, b) & (b.value != 0.0)))
            }
            Step::Binary(Binary::Maximum, ..) => each!(|a, b, _| (maximum_ordinary(a, b), are_ordinary(a, b))),
            Step::Binary(Binary::Minimum, ..) => {
                each!(|a, b, _| (maximum_ordinary(a.negated(), b.negated()).negated(), are_ordinary(a, b)))
            }
            _ => unreachable!("`of` gives no other"),
        }
    }

    /// The step on whole tensors. `full` is its rule for any operands.
    pub fn across(
        self,
        [a, b]: [&Spread<Real>; 2],
        model: &Model,
        full: &(dyn Fn(Real, Real) -> Real + Sync),
    ) -> Vec<Real> {
        const FEWEST: usize = 24;
        if a.1.count() < FEWEST {
            return a.zip(b, full);
        }
        generate(a.1.count(), &|at, out| {
            let (a, b) = (a.read(at.clone()), b.read(at));
            let [mut left, mut right, mut result] = [(); 3].map(|()| Planes::repeating(Real::default()));
            for (out, (a, b)) in out.chunks_mut(RUN).zip(a.chunks(RUN).zip(b.chunks(RUN))) {
                left.read(a);
                if let Step::Binary(..) = self {
                    right.read(b);
                }
                let is_whole = self.apply([&left, &right], &mut result, out.len(), model);
                result.write(out);
                if !is_whole {
                    let left_out = out.iter_mut().zip(a.iter().zip(b)).filter(|(out, _)| out.hard == LEFT_OUT);
                    left_out.for_each(|(out, (&a, &b))| *out = full(a, b));
                }
            }
        })
    }
}
