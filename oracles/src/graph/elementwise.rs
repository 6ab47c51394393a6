//! Builds elementwise nodes, with NumPy's broadcasting and type promotion.

use super::op::{Binary, Comparison, Hint, Op, Reduction, Unary};
use super::{Checked, Graph, Kind, Node, NodeId};
use crate::dtype::{Dtype, Scalar};
use crate::strided::Few;

pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Checked<Few<usize>> {
    let rank = a.len().max(b.len());
    let length = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |own| shape[own]);
    let merge = |axis| match (length(a, axis), length(b, axis)) {
        (1, other) | (other, 1) => Ok(other),
        (left, right) if left == right => Ok(left),
        _ => Err(format!("shapes {a:?} and {b:?} do not broadcast")),
    };
    (0..rank).map(merge).collect()
}

impl Graph {
    pub(super) fn map(&mut self, op: Op, operands: &[NodeId], kind: Kind) -> Checked<NodeId> {
        let shape = operands.iter().try_fold(Few::new(), |shape, &id| broadcast_shapes(&shape, &self[id].shape))?;
        self.grow(op, operands, shape, kind)
    }

    fn map_one(&mut self, op: Op, x: NodeId, kind: Kind) -> NodeId {
        self.add(op, &[x], self[x].shape.clone(), kind)
    }

    pub fn to_float(&mut self, x: NodeId) -> NodeId {
        if self[x].kind >= Kind::Float {
            return x;
        }
        let node = self[x].clone();
        let is_quantised = node.operands.iter().all(|&id| self[id].facts.narrow_int) && !node.shape.is_empty();
        match node.op {
            // Kernels turn `(q - zero) * scale` into `q * scale - zero * scale`, so a sum of small integers gets the
            // error of a float sum.
            Op::Binary(Binary::Add | Binary::Sub) if is_quantised => {
                let operands: Vec<NodeId> = node.operands.iter().map(|&id| self.to_float(id)).collect();
                self.add(node.op, &operands, node.shape, Kind::Float)
            }
            _ => self.map_one(Op::Promote, x, Kind::Float),
        }
    }

    /// `x`, but if it is a sum or a matrix product of integers, the same of floats.
    fn summed_as_floats(&mut self, x: NodeId) -> NodeId {
        let chain = Vec::from_iter(self.views_down_from(x).filter(|_| self[x].kind == Kind::Int));
        let Some(&sum) = chain.last().filter(|&&id| matches!(self[id].op, Op::Reduce(Reduction::Sum) | Op::Contract))
        else {
            return x;
        };
        let mut floats = Vec::from_iter(self[sum].operands.clone().into_iter().map(|id| self.to_float(id)));
        for id in chain.into_iter().rev() {
            let Node { op, shape, .. } = self[id].clone();
            floats = vec![self.add(op, &floats, shape, Kind::Float)];
        }
        floats[0]
    }

    pub fn to_bool(&mut self, x: NodeId) -> Checked<NodeId> {
        if self[x].kind == Kind::Bool {
            return Ok(x);
        }
        let zero = self.int(0);
        self.compare(Comparison::NotEqual, x, zero)
    }

    /// Promotes the operands to a common kind of at least `least`, and returns them with that kind.
    pub(super) fn unify(&mut self, operands: &[NodeId], least: Kind) -> (Few<NodeId>, Kind) {
        let kind = operands.iter().map(|&id| self[id].kind).fold(least, Kind::max);
        (operands.iter().map(|&id| if kind >= Kind::Float { self.to_float(id) } else { id }).collect(), kind)
    }

    pub fn unary(&mut self, op: Unary, x: NodeId) -> Checked<NodeId> {
        if let Some(squared) = self.squared_magnitude_behind(x).filter(|_| op == Unary::Square) {
            // `abs(z) ** 2` skips the square root, whose derivative is infinite at zero. A kernel may still take the
            // root and square it, so the error of doing so is allowed.
            return self.map(Op::Blur { hard: 20.0, typical: 6.0 }, &[squared, squared], Kind::Float);
        }
        match self[x].kind {
            Kind::Complex => self.complex_unary(op, x),
            Kind::Float if op.needs_int() => Err("this needs integers, and got floats".into()),
            Kind::Bool if op == Unary::Invert => {
                let zero = self.int(0);
                self.compare(Comparison::Equal, x, zero)
            }
            _ if op == Unary::Popcount => Ok(self.map_one(Op::Unary(op), x, Kind::Int)),
            _ => {
                let (operands, kind) = self.unify(&[x], if op.keeps_int() { Kind::Int } else { Kind::Float });
                self.map(Op::Unary(op), &operands, kind)
            }
        }
    }

    pub fn binary(&mut self, op: Binary, a: NodeId, b: NodeId) -> Checked<NodeId> {
        if self.any_complex(&[a, b]) {
            return self.complex_binary(op, a, b);
        }
        let right = self[b].facts.constant;
        let is_float = self[a].kind == Kind::Float;
        let least = match (op, right) {
            // Adding 0 or multiplying by 1, as a default such as `weight=1` does, adds no node and no error.
            (Binary::Add, Some(Scalar::Int(0))) | (Binary::Mul, Some(Scalar::Int(1))) if is_float => return Ok(a),
            (Binary::Mul, _) if a == b => return self.unary(Unary::Square, a),
            (Binary::Pow, Some(power)) if power == Scalar::Int(2) || is_float && power == Scalar::Float(2.0) => {
                return self.unary(Unary::Square, a);
            }
            (Binary::Pow, Some(Scalar::Int(..0))) | (Binary::Div | Binary::Atan2, _) => Kind::Float,
            (Binary::And | Binary::Or | Binary::Xor | Binary::Minimum | Binary::Maximum, _) => Kind::Bool,
            _ => Kind::Int,
        };
        // A kernel may scale each partial sum of integers and add those as floats, so the sum gets a float sum's error.
        let (a, b) = match op {
            Binary::Mul | Binary::Div if least == Kind::Float || self[b].kind == Kind::Float => {
                (self.summed_as_floats(a), b)
            }
            Binary::Mul if is_float => (a, self.summed_as_floats(b)),
            _ => (a, b),
        };
        let (operands, kind) = self.unify(&[a, b], least);
        match (op, kind) {
            (_, Kind::Float) if op.needs_int() => {
                Err("a bitwise operator got floats; `&` and `|` bind tighter than `<`, and `**` is the power".into())
            }
            (Binary::FloorDiv, Kind::Float) => {
                let quotient = self.binary(Binary::Div, a, b)?;
                self.unary(Unary::Floor, quotient)
            }
            (Binary::FloorDiv | Binary::Mod | Binary::Fmod, _) if right == Some(Scalar::Int(0)) => {
                Err("this divides by zero".into())
            }
            _ => self.map(Op::Binary(op), &operands, kind),
        }
    }

    pub fn compare(&mut self, op: Comparison, a: NodeId, b: NodeId) -> Checked<NodeId> {
        if self.any_complex(&[a, b]) {
            return self.complex_compare(op, a, b);
        }
        let (operands, _) = self.unify(&[a, b], Kind::Bool);
        self.map(Op::Compare(op), &operands, Kind::Bool)
    }

    pub fn select(&mut self, condition: NodeId, then: NodeId, otherwise: NodeId) -> Checked<NodeId> {
        let condition = self.to_bool(condition)?;
        if self.any_complex(&[then, otherwise]) {
            return self.by_parts(&[then, otherwise], |graph, parts| graph.select(condition, parts[0], parts[1]));
        }
        let (branches, kind) = self.unify(&[then, otherwise], Kind::Bool);
        self.map(Op::Select, &[condition, branches[0], branches[1]], kind)
    }

    pub fn cast(&mut self, x: NodeId, dtype: Dtype) -> Checked<NodeId> {
        if dtype == Dtype::Bool {
            return self.to_bool(x);
        }
        if dtype.is_complex() {
            return self.by_parts(&[x], |graph, part| graph.cast(part[0], dtype.part()));
        }
        self.refuse_complex(x, &format!("a cast to {dtype}"))?;
        let x = if dtype.is_float() { self.to_float(x) } else { x };
        Ok(if dtype == Dtype::F64 { x } else { self.map_one(Op::Cast(dtype), x, dtype.into()) })
    }

    /// Converts `x` to an output of `dtype`. A float is not rounded here: the judge allows for the rounding of the
    /// store.
    pub fn store(&mut self, x: NodeId, dtype: Dtype) -> Checked<NodeId> {
        if dtype.is_complex() {
            return self.interleave(x);
        }
        self.refuse_complex(x, &format!("a tensor of {dtype}"))?;
        if dtype.is_float() { Ok(self.to_float(x)) } else { self.cast(x, dtype) }
    }

    pub fn hint(&mut self, hint: Hint, x: NodeId) -> NodeId {
        if self[x].kind == Kind::Complex {
            let parts = [0, 1].map(|part| self.hint(hint, self[x].operands[part]));
            return self.add(Op::Complex, &parts, self[x].shape.clone(), Kind::Complex);
        }
        let x = self.to_float(x);
        self.map_one(Op::Hint(hint), x, Kind::Float)
    }

    /// `value`, except that where `is_free` holds, a kernel may give anything from `low` to `high`.
    pub fn either(&mut self, value: NodeId, is_free: NodeId, low: NodeId, high: NodeId) -> Checked<NodeId> {
        let [value, low, high] = [value, low, high].map(|x| self.to_float(x));
        self.map(Op::Either, &[value, is_free, low, high], Kind::Float)
    }

    pub fn blur(&mut self, x: NodeId, size: NodeId, hard: f64, typical: f64) -> Checked<NodeId> {
        self.by_parts(&[x], |graph, part| graph.map(Op::Blur { hard, typical }, &[part[0], size], Kind::Float))
    }
}
