//! Allows for underflow in a reordered product.
//!
//! A kernel may multiply a chain of factors in any order, so one of its partial products may underflow where the
//! formula's does not. The remaining factors then magnify that loss, by at most their *gain*.

use std::sync::Arc;

use super::{Oracle, Real, Tensor};
use crate::bulk::{choose, generate, max_magnitude};
use crate::graph::Node;
use crate::graph::op::{Binary, Op};
use crate::strided::Strided;
use crate::vectorised;

#[derive(Clone, Debug)]
pub struct Gain {
    greatest: f64,
    /// That of each element. Without it they all get the greatest, which is then too small to matter.
    each: Option<Arc<Vec<f64>>>,
}

impl Gain {
    fn at(&self, index: usize) -> f64 {
        self.each.as_ref().map_or(self.greatest, |each| each[index])
    }

    /// That of the elements at `positions`.
    pub fn picked(&self, positions: impl FnOnce() -> Vec<usize>) -> Gain {
        let each = self.each.as_ref().map(|each| Arc::new(positions().into_iter().map(|at| each[at]).collect()));
        Gain { greatest: self.greatest, each }
    }
}

/// An operand of a product, or with `divides` a divisor.
struct Factor<'t> {
    tensor: &'t Tensor,
    divides: bool,
}

impl Factor<'_> {
    fn chain(&self) -> Option<&Gain> {
        self.tensor.gain.as_ref().filter(|_| !self.divides)
    }

    #[inline(always)]
    fn size(x: &Real, divides: bool) -> f64 {
        let size = x.value.abs();
        choose((size >= f64::MIN_POSITIVE) & size.is_finite(), if divides { 1.0 / size } else { size }, 0.0)
    }

    fn greatest_gain(&self) -> f64 {
        let reals = self.tensor.reals();
        match self.chain() {
            Some(gain) => gain.greatest,
            None if self.divides => vectorised!(max_magnitude(reals.iter().map(|x| Self::size(x, true)))).max(1.0),
            None => vectorised!(max_magnitude(reals.iter().map(|x| Self::size(x, false)))).max(1.0),
        }
    }

    fn gain_at(&self, index: usize) -> f64 {
        let own = || Self::size(&self.tensor.reals()[index], self.divides).max(1.0);
        self.chain().map_or_else(own, |gain| gain.at(index))
    }
}

impl Oracle<'_> {
    /// Records the gain of a product or quotient. From three factors on, also widens the errors of tiny results by what
    /// an underflow in another order would lose.
    pub(super) fn allow_underflow(&self, node: &Node, operands: &[&Tensor], product: Tensor) -> Tensor {
        let (Op::Binary(op @ (Binary::Mul | Binary::Div)), [a, b]) = (&node.op, operands) else { return product };
        let factors = [Factor { tensor: a, divides: false }, Factor { tensor: b, divides: *op == Binary::Div }];
        let (greatest, least) = (factors.iter().map(Factor::greatest_gain).product(), self.model.compute.min_normal());
        let fill = |at: std::ops::Range<usize>, gains: &mut [f64]| {
            gains.fill(1.0);
            for (factor, &operand) in factors.iter().zip(&node.operands) {
                let mut gains = gains.iter_mut();
                Strided::broadcast(&self.graph[operand].shape, &node.shape).for_each(at.clone(), |index| {
                    gains.next().into_iter().for_each(|gain| *gain *= factor.gain_at(index));
                });
            }
        };
        // One huge element must not loosen the bounds of the others.
        let matters = greatest > least.sqrt().sqrt().sqrt().recip();
        let gain = Gain { greatest, each: matters.then(|| Arc::new(generate(product.reals().len(), &fill))) };
        let is_tiny = |index: usize, x: &Real| x.value != 0.0 && x.value.abs() < least * gain.at(index);
        let is_exposed =
            (a.gain.is_some() || b.gain.is_some()) && product.reals().iter().zip(0..).any(|(x, at)| is_tiny(at, x));
        let lost = |index: usize| self.model.underflow(self.model.compute) * gain.at(index);
        let allow = |index, x: Real| if is_tiny(index, &x) { x.allow(lost(index).min(x.value.abs())) } else { x };
        let product = if is_exposed { product.map_reals(allow) } else { product };
        Tensor { gain: Some(gain), ..product }
    }
}
