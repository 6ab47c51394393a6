//! Evaluates an entire elementwise formula on one batch of elements at a time, with no intermediate tensors.
//!
//! This is only a fast path. It gives the same bits as evaluating node by node, and returns `None` where it might not.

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
                    Stage::Op(SimdOp::of(&node.op, terms.into(), b.1.range, &oracle.model)?, operands)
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
        // Without a function such as `exp`, the result may be exact, and only the node-by-node path detects that.
        is_inexact.then_some(Fused { oracle, stages, chained, safe_factor: power_of_two(exponent as i32) })
    }

    /// Computes the elements from index `first` on. `None` if any of them needs the general path.
    pub fn fill(&self, first: usize, elements: &mut [Real]) -> Option<()> {
        let start = |stage: &Stage| Batch::repeating(if let Stage::Scalar(x) = stage { *x } else { Real::default() });
        let (mut batches, model) = (Vec::from_iter(self.stages.iter().map(start)), &self.oracle.model);
        for (elements, first) in elements.chunks_mut(BATCH_LEN).zip((first..).step_by(BATCH_LEN)) {
            for (at, stage) in self.stages.iter().enumerate() {
                let (earlier, [out, ..]) = batches.split_at_mut(at) else { unreachable!() };
                let applies = match *stage {
                    Stage::Scalar(_) => true,
                    Stage::Input(values) => out.load(&values[first..][..elements.len()], model),
                    Stage::Op(step, [a, b]) => step.apply([&earlier[a], &earlier[b]], out, elements.len(), model),
                };
                applies.then_some(())?;
            }
            self.chained
                .iter()
                .all(|&at| self.is_within_safe_factor(&batches[at].value[..elements.len()]))
                .then_some(())?;
            batches.last()?.write(elements);
        }
        Some(())
    }

    fn is_within_safe_factor(&self, values: &[f64]) -> bool {
        let (low, high, mut outside) = (1.0 / self.safe_factor, self.safe_factor, 0u64);
        vectorised!(for size in values.iter().map(|value| value.abs()) {
            outside |= u64::from((size > high) | (size < low) & (size != 0.0));
        });
        outside == 0
    }
}
