//! Builds complex arithmetic from real nodes, one for each part. Evaluation then sees only reals, each with its own
//! bound.

use super::op::{Binary, Comparison, Op, Unary};
use super::{Checked, Graph, Kind, NodeId};
use crate::dtype::Scalar;
use crate::strided::Strided;

type RealProduct = fn(&mut Graph, NodeId, NodeId) -> Checked<NodeId>;

impl Graph {
    pub fn any_complex(&self, nodes: &[NodeId]) -> bool {
        nodes.iter().any(|&id| self[id].kind == Kind::Complex)
    }

    pub(super) fn refuse_complex(&self, x: NodeId, what: &str) -> Checked<()> {
        match self[x].kind {
            Kind::Complex => Err(format!("{what} takes no complex value; take its `real`, `imag` or `abs`")),
            _ => Ok(()),
        }
    }

    pub fn complex(&mut self, real: NodeId, imaginary: NodeId) -> Checked<NodeId> {
        [real, imaginary].into_iter().try_for_each(|part| self.refuse_complex(part, "a part"))?;
        let parts = [real, imaginary].map(|part| self.to_float(part));
        self.map(Op::Complex, &parts, Kind::Complex)
    }

    /// The real and the imaginary part without broadcasting, so a part that is the same everywhere may be a scalar.
    fn unbroadcast_parts(&mut self, x: NodeId) -> [NodeId; 2] {
        match self[x].operands[..] {
            [real, imaginary] if self[x].kind == Kind::Complex => [real, imaginary],
            _ => [self.to_float(x), self.constant(Scalar::Float(0.0))],
        }
    }

    /// The real and the imaginary part, each in the shape of `x`.
    pub fn parts(&mut self, x: NodeId) -> Checked<[NodeId; 2]> {
        let ([real, imaginary], shape) = (self.unbroadcast_parts(x), self[x].shape.clone());
        Ok([self.broadcast_to(real, &shape)?, self.broadcast_to(imaginary, &shape)?])
    }

    /// Applies a linear `step` to the operands' real parts, and then to their imaginary parts.
    pub(super) fn by_parts(
        &mut self,
        operands: &[NodeId],
        mut step: impl FnMut(&mut Graph, &[NodeId]) -> Checked<NodeId>,
    ) -> Checked<NodeId> {
        let parts = operands.iter().map(|&id| self.parts(id)).collect::<Checked<Vec<_>>>()?;
        let [real, imaginary] = [0, 1].map(|part| step(self, &Vec::from_iter(parts.iter().map(|both| both[part]))));
        self.complex(real?, imaginary?)
    }

    /// Reads a real tensor with a last axis of length 2 as complex numbers.
    pub fn deinterleave(&mut self, pairs: NodeId) -> Checked<NodeId> {
        let mut layout = Strided::packed(&self[pairs].shape);
        layout.shape.pop();
        layout.strides.pop();
        let real = self.view(pairs, layout.clone())?;
        let imaginary = self.view(pairs, Strided { offset: 1, ..layout })?;
        self.complex(real, imaginary)
    }

    /// The inverse of [`Self::deinterleave`].
    pub(super) fn interleave(&mut self, x: NodeId) -> Checked<NodeId> {
        let column = [&self[x].shape[..], &[1]].concat();
        let [real, imaginary] = self.parts(x)?.map(|part| self.reshape(part, &column));
        self.concatenate(&[real?, imaginary?], column.len() - 1)
    }

    pub fn conjugate(&mut self, x: NodeId) -> Checked<NodeId> {
        if !self.any_complex(&[x]) {
            return Ok(x);
        }
        let [real, imaginary] = self.unbroadcast_parts(x);
        let negated = self.unary(Unary::Neg, imaginary)?;
        self.complex(real, negated)
    }

    fn is_zero(&self, x: NodeId) -> bool {
        self[x].facts.constant == Some(Scalar::Float(0.0))
    }

    /// `a + b` or `a - b`, where `None` stands for zero.
    fn add_or_sub(&mut self, op: Binary, a: Option<NodeId>, b: Option<NodeId>) -> Checked<NodeId> {
        match (a, b) {
            (Some(a), Some(b)) => self.binary(op, a, b),
            (None, Some(b)) if op == Binary::Sub => self.unary(Unary::Neg, b),
            (a, b) => Ok(a.or(b).unwrap_or_else(|| self.constant(Scalar::Float(0.0)))),
        }
    }

    /// A complex product from four real ones. A product with a constant zero part is left out, so that `1j * x` is
    /// exact.
    pub(super) fn complex_product(&mut self, a: NodeId, b: NodeId, product: RealProduct) -> Checked<NodeId> {
        let (unbroadcast, broadcast) =
            ([self.unbroadcast_parts(a), self.unbroadcast_parts(b)], [self.parts(a)?, self.parts(b)?]);
        let mut term = |left: usize, right: usize| {
            let is_absent = self.is_zero(unbroadcast[0][left]) || self.is_zero(unbroadcast[1][right]);
            (!is_absent).then(|| product(self, broadcast[0][left], broadcast[1][right])).transpose()
        };
        let terms = [term(0, 0)?, term(1, 1)?, term(0, 1)?, term(1, 0)?];
        let real = match terms {
            // Every term is zero, but one product is still needed to give the result its shape.
            [None, None, None, None] => product(self, broadcast[0][0], broadcast[1][0])?,
            _ => self.add_or_sub(Binary::Sub, terms[0], terms[1])?,
        };
        let imaginary = self.add_or_sub(Binary::Add, terms[2], terms[3])?;
        self.complex(real, imaginary)
    }

    fn squared_magnitude(&mut self, x: NodeId) -> Checked<NodeId> {
        let [real, imaginary] = self.parts(x)?.map(|part| self.unary(Unary::Square, part));
        self.binary(Binary::Add, real?, imaginary?)
    }

    /// If `x` is `abs(z)` of a complex `z`, the node that holds `|z|²`.
    pub(super) fn squared_magnitude_behind(&self, x: NodeId) -> Option<NodeId> {
        let (Op::Select, &[_, root, squared]) = (&self[x].op, &self[x].operands[..]) else { return None };
        let is_root = self[root].op == Op::Unary(Unary::Sqrt) && *self[root].operands == [squared];
        let is_chosen = self[self[x].operands[0]].op == Op::Compare(Comparison::NotEqual);
        (is_root && is_chosen && self[self[x].operands[0]].operands[0] == squared).then_some(squared)
    }

    fn times(&mut self, factor: f64, x: NodeId) -> Checked<NodeId> {
        let factor = self.constant(Scalar::Float(factor));
        self.binary(Binary::Mul, x, factor)
    }

    /// `magnitude · exp(i · angle)`. A magnitude of `None` stands for 1.
    fn polar(&mut self, magnitude: Option<NodeId>, angle: NodeId) -> Checked<NodeId> {
        let (cosine, sine) = (self.unary(Unary::Cos, angle)?, self.unary(Unary::Sin, angle)?);
        let rotation = self.complex(cosine, sine)?;
        magnitude.map_or(Ok(rotation), |magnitude| self.binary(Binary::Mul, magnitude, rotation))
    }

    pub(super) fn complex_unary(&mut self, op: Unary, x: NodeId) -> Checked<NodeId> {
        let [real, imaginary] = self.parts(x)?;
        match op {
            Unary::Neg => self.by_parts(&[x], |graph, part| graph.unary(op, part[0])),
            Unary::Square => self.complex_binary(Binary::Mul, x, x),
            Unary::Abs => {
                // The select makes the derivative 0 at 0, where that of `sqrt` is infinite.
                let squared = self.squared_magnitude(x)?;
                let (is_positive, magnitude) = (self.to_bool(squared)?, self.unary(Unary::Sqrt, squared)?);
                self.select(is_positive, magnitude, squared)
            }
            Unary::Exp => {
                let is_unit = {
                    let [real, _] = self.unbroadcast_parts(x);
                    self.is_zero(real)
                };
                let magnitude = (!is_unit).then(|| self.unary(op, real)).transpose()?;
                self.polar(magnitude, imaginary)
            }
            Unary::Log => {
                let magnitude = self.unary(Unary::Abs, x)?;
                let (magnitude, angle) = (self.unary(op, magnitude)?, self.binary(Binary::Atan2, imaginary, real)?);
                self.complex(magnitude, angle)
            }
            Unary::Sqrt => {
                let (magnitude, angle) = (self.unary(Unary::Abs, x)?, self.binary(Binary::Atan2, imaginary, real)?);
                let (magnitude, angle) = (self.unary(op, magnitude)?, self.times(0.5, angle)?);
                self.polar(Some(magnitude), angle)
            }
            _ => self.refuse_complex(x, "this function").map(|()| x),
        }
    }

    pub(super) fn complex_binary(&mut self, op: Binary, a: NodeId, b: NodeId) -> Checked<NodeId> {
        const MAX_FACTORS: i64 = 16;
        match (op, self[b].facts.constant) {
            (Binary::Add | Binary::Sub, _) => {
                let (left, right) = (self.unbroadcast_parts(a), self.unbroadcast_parts(b));
                let [real, imaginary] = [0, 1].map(|part| {
                    let [a, b] = [left[part], right[part]].map(|id| (!self.is_zero(id)).then_some(id));
                    self.add_or_sub(op, a, b)
                });
                self.complex(real?, imaginary?)
            }
            (Binary::Mul, _) => self.complex_product(a, b, |graph, a, b| graph.binary(Binary::Mul, a, b)),
            (Binary::Div, _) if self.any_complex(&[b]) => {
                let (conjugate, denominator) = (self.conjugate(b)?, self.squared_magnitude(b)?);
                let numerator = self.binary(Binary::Mul, a, conjugate)?;
                self.binary(op, numerator, denominator)
            }
            (Binary::Div, _) => {
                let [real, imaginary] = self
                    .unbroadcast_parts(a)
                    .map(|part| if self.is_zero(part) { Ok(part) } else { self.binary(op, part, b) });
                let shape = super::elementwise::broadcast_shapes(&self[a].shape, &self[b].shape)?;
                self.complex(real?, imaginary?).and_then(|quotient| self.broadcast_to(quotient, &shape))
            }
            (Binary::Pow, Some(Scalar::Int(factors @ 1..=MAX_FACTORS))) => {
                (1..factors).try_fold(a, |power, _| self.binary(Binary::Mul, power, a))
            }
            (Binary::Pow, _) => {
                let [real, imaginary] = self.parts(a)?;
                let logarithm = self.complex(real, imaginary).and_then(|base| self.unary(Unary::Log, base))?;
                self.binary(Binary::Mul, logarithm, b).and_then(|exponent| self.unary(Unary::Exp, exponent))
            }
            _ => [a, b].into_iter().try_for_each(|x| self.refuse_complex(x, "this operation")).map(|()| a),
        }
    }

    pub(super) fn complex_compare(&mut self, op: Comparison, a: NodeId, b: NodeId) -> Checked<NodeId> {
        let both = match op {
            Comparison::Equal => Binary::And,
            Comparison::NotEqual => Binary::Or,
            _ => return Err("complex values have no order; compare their `real`, `imag` or `abs`".into()),
        };
        let (a, b) = (self.parts(a)?, self.parts(b)?);
        let (real, imaginary) = (self.compare(op, a[0], b[0])?, self.compare(op, a[1], b[1])?);
        self.binary(both, real, imaginary)
    }
}
