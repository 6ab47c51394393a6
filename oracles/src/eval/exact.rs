//! Finds the elements of a step that are exact whatever the other elements are: powers of two and their logarithms,
//! scaling by a power of two, and `x - floor(x)`. A quantiser's ties have one right answer only because of these.

use super::loops::Broadcast;
use super::number::Real;
use super::{Oracle, Tensor};
use crate::graph::op::{Binary, Op, Unary};
use crate::graph::{Kind, Node, NodeId};
use crate::strided::Strided;

fn is_power_of_two(value: f64) -> bool {
    value.is_normal() && value.to_bits() << 12 == 0
}

impl Oracle<'_> {
    /// Whether a formula with these nodes rounds to integers. Only then does scaling by a constant count as exact: it
    /// settles ties there, and other formulas keep their SIMD loops.
    pub(super) fn has_steps(&self, nodes: &[NodeId]) -> bool {
        nodes.iter().any(|&id| match self.graph[id].op {
            Op::Unary(op) => op.is_step(),
            Op::Cast(dtype) => !dtype.is_float() && self.graph[self.graph[id].operands[0]].kind == Kind::Float,
            _ => false,
        })
    }

    /// `result`, with no error in its exact elements.
    pub(super) fn with_exact_elements(
        &self,
        node: &Node,
        operands: &[&Tensor],
        result: Tensor,
        has_steps: bool,
    ) -> Tensor {
        let source = |position: usize| &self.graph[node.operands[position]];
        let is_step_of = |step: usize, other: usize| {
            matches!(source(step).op, Op::Unary(op) if op.is_step()) && source(step).operands[0] == node.operands[other]
        };
        let is_scale = |position: usize| {
            self.is_scale(node.operands[position]) && (has_steps || source(position).facts.constant.is_none())
        };
        let rule: fn(f64, f64) -> bool = match node.op {
            _ if result.reals().is_empty() || !self.model.keeps_exact => return result,
            Op::Unary(Unary::Exp2) => |x, _| x.fract() == 0.0,
            Op::Unary(Unary::Log2) => |x, _| is_power_of_two(x),
            Op::Binary(Binary::Pow) if self.is_scale(node.operands[0]) => |_, exponent| exponent.fract() == 0.0,
            Op::Binary(Binary::Mul) if is_scale(0) => |scale, _| is_power_of_two(scale),
            // A sum may be a running mean, which rounds even where the count is a power of two.
            Op::Binary(Binary::Mul | Binary::Div) if is_scale(1) && !matches!(source(0).op, Op::Hint(_)) => {
                |_, scale| is_power_of_two(scale)
            }
            Op::Binary(Binary::Sub) if is_step_of(1, 0) || is_step_of(0, 1) => |_, _| true,
            _ => return result,
        };
        let [a, b] = [0, operands.len() - 1].map(|position| {
            // An exponent is exact if its error is below 1. Any other operand keeps the error that regrouping may add.
            let is_exponent =
                matches!((&node.op, position), (Op::Unary(Unary::Exp2), _) | (Op::Binary(Binary::Pow), 1));
            let operand = if is_exponent {
                self.tighten_for_step(node, position, operands[position])
            } else {
                operands[position].clone()
            };
            let layout = Strided::broadcast(&source(position).shape, &node.shape);
            Broadcast(operand.reals(), layout).read(0..result.len()).into_owned()
        });
        result.map_reals(|at, x| {
            let is_exact = a[at].hard == 0.0 && b[at].hard == 0.0 && rule(a[at].value, b[at].value);
            let is_held = x.value.is_finite() && self.model.loads_exactly(x.value);
            if is_exact && is_held && !x.is_unchecked() { Real::exact(x.value) } else { x }
        })
    }

    /// Whether the formula writes this node as a power of two. Data that happens to be one does not count.
    fn is_scale(&self, id: NodeId) -> bool {
        let node = &self.graph[id];
        match (node.facts.constant, &node.op) {
            (Some(value), _) => is_power_of_two(value.to_f64()),
            (_, Op::Unary(Unary::Exp2)) => true,
            (_, Op::View(_) | Op::Gather { .. } | Op::Binary(Binary::Pow)) => self.is_scale(node.operands[0]),
            _ => false,
        }
    }
}
