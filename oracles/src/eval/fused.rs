//! Evaluates an entire elementwise formula on one batch of elements at a time, with no intermediate tensors.
//!
//! This is only a fast path. It gives the same values as evaluating node by node, and the same errors but for their last
//! bits. It returns `None` where it might not.

use std::ops::Range;

use super::number::Real;
use super::simd::{BATCH_LEN, Batch, SimdOp};
use super::{Mode, Oracle};
use crate::dtype::Values;
use crate::format::power_of_two;
use crate::graph::op::{Binary, Op};
use crate::graph::{Kind, NodeId};
use crate::strided::count;
use crate::vectorised;

pub struct Fused<'a> {
    oracle: Oracle<'a>,
    /// In topological order, so the root is last.
    stages: Vec<Stage<'a>>,
    /// The stages that are part of a product of three factors or more.
    chained: Vec<usize>,
    /// If every `chained` value is zero or within this factor of 1, no order of multiplying the factors underflows.
    safe_factor: f64,
}

enum Stage<'a> {
    /// A node with one element, evaluated once.
    Scalar(Real),
    Input(&'a [f64]),
    /// An operation, and the stages of its operands.
    Op(SimdOp, [usize; 2]),
}

impl<'a> Fused<'a> {
    /// `None` if the formula has an operation with no SIMD loop, or if its result may be exact.
    pub fn of(oracle: Oracle<'a>, root: NodeId) -> Option<Fused<'a>> {
        let (graph, is_tensor) = (oracle.graph, |id: &NodeId| count(&oracle.graph[*id].shape) > 1);
        let (mut ids, mut stages, mut factors) = (Vec::new(), Vec::new(), Vec::new());
        let (mut chained, mut is_inexact) = (Vec::new(), false);
        for id in graph.needed(&[root]) {
            let node = &graph[id];
            // The stage that computes this node's operand at `position`.
            let stage_of = |position: usize| ids.iter().position(|id| Some(id) == node.operands.get(position));
            // How many factors the chain of multiplications and divisions that ends here has.
            let mut own_factors = 1;
            stages.push(match node.op {
                _ if node.kind != Kind::Float && !is_tensor(&id) => continue,
                _ if !is_tensor(&id) => {
                    let scalar = oracle.run(&[id], Mode::Plain).ok()?.pop().filter(|scalar| scalar.gain.is_none())?;
                    Stage::Scalar(scalar.reals()[0])
                }
                Op::Input(number) => match oracle.inputs[number] {
                    Values::Float(values) => Stage::Input(values),
                    Values::Int(_) => return None,
                },
                _ => {
                    let operands = [stage_of(0)?, stage_of(1).or(stage_of(0))?];
                    let [a, b] = operands.map(|at| (is_tensor(&ids[at]), graph[ids[at]].facts));
                    let terms = [a, b].map(|(is_tensor, facts)| if is_tensor { facts.terms } else { 1 });
                    if let Op::Binary(Binary::Mul | Binary::Div) = node.op {
                        own_factors = usize::saturating_add(factors[operands[0]], factors[operands[1]]);
                    }
                    is_inexact |= matches!(node.op, Op::Unary(op) if !op.keeps_int());
                    let op = SimdOp::of(&node.op, terms.into(), b.1.range, &oracle.model)?;
                    let scaling = |[input, scalar]: [usize; 2]| match (&stages[input], &stages[scalar]) {
                        (Stage::Input(_), &Stage::Scalar(by)) => {
                            Some(Stage::Op(op.scaling(by, &oracle.model)?, [input, scalar]))
                        }
                        _ => None,
                    };
                    let swapped = || scaling([operands[1], operands[0]]).filter(|_| node.op == Op::Binary(Binary::Mul));
                    scaling(operands).or_else(swapped).unwrap_or(Stage::Op(op, operands))
                }
            });
            ids.push(id);
            factors.push(own_factors);
        }
        for (at, stage) in stages.iter().enumerate().rev() {
            if let Stage::Op(_, operands) = stage
                && (factors[at] > 2 || factors[at] == 2 && chained.contains(&at))
            {
                chained.extend([at, operands[0], operands[1]]);
            }
        }
        chained.sort_unstable();
        chained.dedup();
        let exponent = -oracle.model.compute.min_exponent as usize / factors.iter().max()?.saturating_add(2);
        let mut fused = Fused { oracle, stages, chained: Vec::new(), safe_factor: power_of_two(exponent as i32) };
        chained.retain(|&at| !matches!(fused.stages[at], Stage::Scalar(x) if fused.is_within_safe_factor(&[x.value])));
        fused.chained = chained;
        // Without a function such as `exp`, the result may be exact, and only the node-by-node path detects that.
        is_inexact.then_some(fused)
    }

    /// `None` if any of the elements needs the general path.
    pub fn elements(&self, at: Range<usize>) -> Option<Vec<Real>> {
        let (mut batches, mut elements) = (self.batches(), Vec::with_capacity(at.len()));
        for first in at.clone().step_by(BATCH_LEN) {
            let length = BATCH_LEN.min(at.end - first);
            self.run(&mut batches, length, |values| &values[first..][..length])?;
            batches.last()?.append_to(&mut elements, length);
        }
        Some(elements)
    }

    /// The one result of all the elements `at`, if a monotonic function is flat across their inputs. `exp` is flat at
    /// three quarters of all floats.
    pub fn flat(&self, at: Range<usize>) -> Option<Real> {
        let mut inputs = (0..).zip(&self.stages).filter(|(_, stage)| matches!(stage, Stage::Input(_)));
        let (Some((input, Stage::Input(values))), None) = (inputs.next(), inputs.next()) else { return None };
        let mut functions = Vec::new();
        for (position, stage) in self.stages.iter().enumerate() {
            match stage {
                Stage::Op(op, operands) if operands.contains(&input) => {
                    op.levels_off().then(|| functions.push(position))?
                }
                _ => {}
            }
        }
        let (ends, mut batches) = (ends_of_one_sign(&values[at])?, self.batches());
        self.run(&mut batches, ends.len(), |_| &ends)?;
        let is_flat = functions.iter().all(|&function| batches[function].get(0) == batches[function].get(1));
        is_flat.then_some(batches.last()?.get(0))
    }

    fn batches(&self) -> Vec<Batch> {
        let mut batches = bytemuck::zeroed_vec::<Batch>(self.stages.len());
        for (batch, stage) in batches.iter_mut().zip(&self.stages) {
            if let Stage::Scalar(x) = stage {
                batch.repeat(*x);
            }
        }
        batches
    }

    /// Runs each stage on `length` elements, which `part` picks from an input.
    #[inline(always)]
    fn run<'v>(&'v self, batches: &mut [Batch], length: usize, part: impl Fn(&'v [f64]) -> &'v [f64]) -> Option<()> {
        let model = &self.oracle.model;
        for (at, stage) in self.stages.iter().enumerate() {
            let (earlier, [out, ..]) = batches.split_at_mut(at) else { unreachable!() };
            let applies = match *stage {
                Stage::Scalar(_) => true,
                Stage::Input(values) => out.load(part(values), model),
                Stage::Op(step, [a, b]) => step.apply([&earlier[a], &earlier[b]], out, length, model),
            };
            applies.then_some(())?;
        }
        self.chained.iter().all(|&at| self.is_within_safe_factor(&batches[at].value[..length])).then_some(())
    }

    fn is_within_safe_factor(&self, values: &[f64]) -> bool {
        let (low, high) = ((1.0 / self.safe_factor).to_bits(), self.safe_factor.to_bits());
        // A magnitude's bits are in its order. Past either limit a difference is negative, except that of zero.
        let outside = move |bits: u64| high.wrapping_sub(bits) | bits.wrapping_sub(low) & bits.wrapping_neg();
        vectorised!(values.iter().fold(0, |any, value| any | outside(value.abs().to_bits()))) >> 63 == 0
    }
}

/// The first and the last of `values`, if those have one sign, and all the others are f32 values between them.
fn ends_of_one_sign(values: &[f64]) -> Option<[f64; 2]> {
    const BITS_PAST_F32: u64 = (1 << 29) - 1;
    let (first, last) = (*values.first()?, *values.last()?);
    let (low, high) = (first.min(last), first.max(last));
    let other = move |value: f64| u64::from(!((low <= value) & (value <= high))) | value.to_bits() & BITS_PAST_F32;
    let others = vectorised!(values.iter().fold(0, |any, &value| any | other(value)));
    (others == 0 && (low > 0.0 || high < 0.0)).then_some([first, last])
}
