//! Complex values, as a real node for each part. So every later step sees only reals, each with its own bound.

use super::op::{Binary, Comparison, Op, Unary};
use super::{Checked, Graph, Kind, NodeId};
use crate::dtype::Scalar;
use crate::strided::Strided;

type Product = fn(&mut Graph, NodeId, NodeId) -> Checked<NodeId>;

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

    /// As they were given, so a part that is the same everywhere may be one number.
    fn loose_parts(&mut self, x: NodeId) -> [NodeId; 2] {
        match self[x].operands[..] {
            [real, imaginary] if self[x].kind == Kind::Complex => [real, imaginary],
            _ => [self.to_float(x), self.constant(Scalar::Float(0.0))],
        }
    }

    /// The real and the imaginary part, each in the shape of `x`.
    pub fn parts(&mut self, x: NodeId) -> Checked<[NodeId; 2]> {
        let ([real, imaginary], shape) = (self.loose_parts(x), self[x].shape.clone());
        Ok([self.broadcast_to(real, &shape)?, self.broadcast_to(imaginary, &shape)?])
    }

    /// A linear `step`, on the real parts and then on the imaginary ones.
    pub(super) fn by_parts(
        &mut self,
        operands: &[NodeId],
        mut step: impl FnMut(&mut Graph, &[NodeId]) -> Checked<NodeId>,
    ) -> Checked<NodeId> {
        let parts = operands.iter().map(|&id| self.parts(id)).collect::<Checked<Vec<_>>>()?;
        let [real, imaginary] = [0, 1].map(|part| step(self, &Vec::from_iter(parts.iter().map(|both| both[part]))));
        self.complex(real?, imaginary?)
    }

    /// The complex numbers of a real tensor whose last axis holds each one's parts.
    pub fn deinterleave(&mut self, pairs: NodeId) -> Checked<NodeId> {
        let mut places = Strided::packed(&self[pairs].shape);
        places.shape.pop();
        places.strides.pop();
        let real = self.view(pairs, places.clone())?;
        let imaginary = self.view(pairs, Strided { offset: 1, ..places })?;
        self.complex(real, imaginary)
    }

    pub(super) fn interleave(&mut self, x: NodeId) -> Checked<NodeId> {
        let column = [&self[x].shape[..], &[1]].concat();
        let [real, imaginary] = self.parts(x)?.map(|part| self.reshape(part, &column));
        self.concatenate(&[real?, imaginary?], column.len() - 1)
    }

    pub fn conjugate(&mut self, x: NodeId) -> Checked<NodeId> {
        if !self.any_complex(&[x]) {
            return Ok(x);
        }
        let [real, imaginary] = self.loose_parts(x);
        let negated = self.unary(Unary::Neg, imaginary)?;
        self.complex(real, negated)
    }

    fn is_zero(&self, x: NodeId) -> bool {
        self[x].facts.constant == Some(Scalar::Float(0.0))
    }

    /// `a + b` or `a - b`, where either may be absent.
    fn join(&mut self, op: Binary, a: Option<NodeId>, b: Option<NodeId>) -> Checked<NodeId> {
        match (a, b) {
            (Some(a), Some(b)) => self.binary(op, a, b),
            (None, Some(b)) if op == Binary::Sub => self.unary(Unary::Neg, b),
            (a, b) => Ok(a.or(b).unwrap_or_else(|| self.constant(Scalar::Float(0.0)))),
        }
    }

    /// The four real products. Those with a part that is always zero are left out, as `1j * x` should be exact.
    pub(super) fn complex_product(&mut self, a: NodeId, b: NodeId, product: Product) -> Checked<NodeId> {
        let (loose, whole) = ([self.loose_parts(a), self.loose_parts(b)], [self.parts(a)?, self.parts(b)?]);
        let mut term = |left: usize, right: usize| {
            let is_absent = self.is_zero(loose[0][left]) || self.is_zero(loose[1][right]);
            (!is_absent).then(|| product(self, whole[0][left], whole[1][right])).transpose()
        };
        let terms = [term(0, 0)?, term(1, 1)?, term(0, 1)?, term(1, 0)?];
        let real = match terms {
            // It gives the shape.
            [None, None, None, None] => product(self, whole[0][0], whole[1][0])?,
            _ => self.join(Binary::Sub, terms[0], terms[1])?,
        };
        let imaginary = self.join(Binary::Add, terms[2], terms[3])?;
        self.complex(real, imaginary)
    }

    fn squared_size(&mut self, x: NodeId) -> Checked<NodeId> {
        let [real, imaginary] = self.parts(x)?.map(|part| self.unary(Unary::Square, part));
        self.binary(Binary::Add, real?, imaginary?)
    }

    /// The squared size, where `x` is the size of a complex value.
    pub(super) fn under_root(&self, x: NodeId) -> Option<NodeId> {
        let (Op::Select, &[_, root, squared]) = (&self[x].op, &self[x].operands[..]) else { return None };
        let is_root = self[root].op == Op::Unary(Unary::Sqrt) && self[root].operands == [squared];
        let is_chosen = self[self[x].operands[0]].op == Op::Compare(Comparison::NotEqual);
        (is_root && is_chosen && self[self[x].operands[0]].operands[0] == squared).then_some(squared)
    }

    fn times(&mut self, factor: f64, x: NodeId) -> Checked<NodeId> {
        let factor = self.constant(Scalar::Float(factor));
        self.binary(Binary::Mul, x, factor)
    }

    /// `size` at the angle `angle`. `None` stands for 1.
    fn polar(&mut self, size: Option<NodeId>, angle: NodeId) -> Checked<NodeId> {
        let (cosine, sine) = (self.unary(Unary::Cos, angle)?, self.unary(Unary::Sin, angle)?);
        let turn = self.complex(cosine, sine)?;
        size.map_or(Ok(turn), |size| self.binary(Binary::Mul, size, turn))
    }

    pub(super) fn complex_unary(&mut self, op: Unary, x: NodeId) -> Checked<NodeId> {
        let [real, imaginary] = self.parts(x)?;
        match op {
            Unary::Neg => self.by_parts(&[x], |graph, part| graph.unary(op, part[0])),
            Unary::Square => self.complex_binary(Binary::Mul, x, x),
            Unary::Abs => {
                // The choice gives the derivative 0 at 0.
                let squared = self.squared_size(x)?;
                let (is_positive, size) = (self.to_bool(squared)?, self.unary(Unary::Sqrt, squared)?);
                self.select(is_positive, size, squared)
            }
            Unary::Exp => {
                let is_unit = {
                    let [real, _] = self.loose_parts(x);
                    self.is_zero(real)
                };
                let size = (!is_unit).then(|| self.unary(op, real)).transpose()?;
                self.polar(size, imaginary)
            }
            Unary::Log => {
                let size = self.unary(Unary::Abs, x)?;
                let (size, angle) = (self.unary(op, size)?, self.binary(Binary::Atan2, imaginary, real)?);
                self.complex(size, angle)
            }
            Unary::Sqrt => {
                let (size, angle) = (self.unary(Unary::Abs, x)?, self.binary(Binary::Atan2, imaginary, real)?);
                let (size, angle) = (self.unary(op, size)?, self.times(0.5, angle)?);
                self.polar(Some(size), angle)
            }
            _ => self.refuse_complex(x, "this function").map(|()| x),
        }
    }

    pub(super) fn complex_binary(&mut self, op: Binary, a: NodeId, b: NodeId) -> Checked<NodeId> {
        const MOST_FACTORS: i64 = 16;
        match (op, self[b].facts.constant) {
            (Binary::Add | Binary::Sub, _) => {
                let (left, right) = (self.loose_parts(a), self.loose_parts(b));
                let [real, imaginary] = [0, 1].map(|part| {
                    let [a, b] = [left[part], right[part]].map(|id| (!self.is_zero(id)).then_some(id));
                    self.join(op, a, b)
                });
                self.complex(real?, imaginary?)
            }
            (Binary::Mul, _) => self.complex_product(a, b, |graph, a, b| graph.binary(Binary::Mul, a, b)),
            (Binary::Div, _) if self.any_complex(&[b]) => {
                let (conjugate, size) = (self.conjugate(b)?, self.squared_size(b)?);
                let turned = self.binary(Binary::Mul, a, conjugate)?;
                self.binary(op, turned, size)
            }
            (Binary::Div, _) => {
                let [real, imaginary] = self
                    .loose_parts(a)
                    .map(|part| if self.is_zero(part) { Ok(part) } else { self.binary(op, part, b) });
                let shape = super::elementwise::broadcast_shapes(&self[a].shape, &self[b].shape)?;
                self.complex(real?, imaginary?).and_then(|quotient| self.broadcast_to(quotient, &shape))
            }
            (Binary::Pow, Some(Scalar::Int(factors @ 1..=MOST_FACTORS))) => {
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
