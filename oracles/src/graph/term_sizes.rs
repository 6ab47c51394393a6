//! The size of the terms that make a result: what it would be if nothing cancelled.

use std::collections::HashMap;

use super::op::{Binary, Op, Reduction, Scan, Unary};
use super::{Graph, Kind, Node, NodeId};
use crate::dtype::Scalar;

impl Graph {
    /// Adds the formula of that size for a float `root`. A step function may jump, and so counts as `jump`.
    pub fn term_sizes(&mut self, root: NodeId, jump: f64) -> NodeId {
        let [one, jump] = [1.0, jump].map(|value| self.constant(Scalar::Float(value)));
        let mut sizes: HashMap<NodeId, NodeId> = HashMap::new();
        for id in self.needed(&[root]) {
            let Node { op, operands, shape, kind, .. } = self[id].clone();
            if kind != Kind::Float {
                continue;
            }
            let of = Vec::from_iter(operands.iter().map(|operand| *sizes.get(operand).unwrap_or(operand)));
            let magnitude = self.add(Op::Unary(Unary::Abs), &[id], shape.clone(), kind);
            let (op, operands) = match op {
                Op::Binary(Binary::Add | Binary::Sub) => (Op::Binary(Binary::Add), of),
                Op::Binary(Binary::Div) => {
                    let divisor =
                        self.add(Op::Unary(Unary::Abs), &operands[1..], self[operands[1]].shape.clone(), kind);
                    (op, vec![of[0], divisor])
                }
                // A rounding may change which operand is chosen. A constant, such as the limit of a clip, is no term.
                Op::Binary(Binary::Minimum | Binary::Maximum) | Op::Select => {
                    let last = operands.len() - 1;
                    let term = |at: usize| if self[operands[at]].facts.constant.is_some() { magnitude } else { of[at] };
                    (Op::Binary(Binary::Maximum), vec![term(last - 1), term(last)])
                }
                Op::Reduce(Reduction::Max | Reduction::Min) => (Op::Reduce(Reduction::Max), of),
                Op::Unary(Unary::Neg | Unary::Abs) | Op::Hint(_) | Op::Cast(_) => (Op::Unary(Unary::Abs), of),
                Op::Unary(Unary::Sigmoid | Unary::Tanh | Unary::Erf | Unary::Sin | Unary::Cos) => {
                    (Op::Binary(Binary::Maximum), vec![magnitude, one])
                }
                Op::Unary(Unary::Log | Unary::Log2 | Unary::Log1p | Unary::Softplus) => {
                    (Op::Binary(Binary::Add), vec![magnitude, one])
                }
                Op::Unary(op) if op.is_step() => (Op::Binary(Binary::Add), vec![of[0], jump]),
                Op::Binary(Binary::Mul) | Op::Unary(Unary::Square) | Op::Contract => (op, of),
                Op::Reduce(Reduction::Sum) | Op::Scan(Scan::Cumsum) | Op::ScatterAdd { .. } => (op, of),
                Op::View(_) | Op::Concatenate { .. } | Op::Gather { .. } => (op, of),
                _ => (Op::Unary(Unary::Abs), vec![id]),
            };
            sizes.insert(id, self.add(op, &operands, shape, kind));
        }
        sizes[&root]
    }
}
