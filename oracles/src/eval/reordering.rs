//! Allows for underflow in a reordered product.
//!
//! A kernel may multiply a chain of factors in any order, so one of its partial products may underflow where the
//! formula's does not. The remaining factors then magnify that loss, by at most their *gain*.

use super::{Model, Tensor};
use crate::bulk::{choose, max_magnitude};
use crate::graph::op::{Binary, Op};
use crate::vectorised;

/// The most that the factors of `tensor` can magnify a partial product by, as multipliers or, if `divides`, as
/// divisors.
fn gain(tensor: &Tensor, divides: bool) -> f64 {
    let magnitudes = || tensor.reals().iter().map(|x| x.value.abs());
    let is_normal = |size: f64| (size >= f64::MIN_POSITIVE) & size.is_finite();
    let greatest = match tensor.gain {
        Some(gain) if !divides => gain,
        _ if divides => vectorised!(max_magnitude(magnitudes().map(|size| choose(is_normal(size), 1.0 / size, 0.0)))),
        _ => vectorised!(max_magnitude(magnitudes().map(|size| choose(is_normal(size), size, 0.0)))),
    };
    greatest.max(1.0)
}

/// Records the gain of a product or quotient. From three factors on, also widens the errors of tiny results by what an
/// underflow in another order would lose.
pub fn allow_underflow(product: Tensor, op: &Op, operands: &[&Tensor], model: &Model) -> Tensor {
    let (Op::Binary(op @ (Binary::Mul | Binary::Div)), [a, b]) = (op, operands) else { return product };
    let gain = gain(a, false) * gain(b, *op == Binary::Div);
    let lost = model.underflow(model.compute) * gain;
    let is_tiny = |value: f64| value != 0.0 && value.abs() < model.compute.min_normal() * gain;
    let is_exposed = a.gain.or(b.gain).is_some() && product.reals().iter().any(|x| is_tiny(x.value));
    let allow = |_, x: super::Real| if is_tiny(x.value) { x.allow(lost.min(x.value.abs())) } else { x };
    Tensor { gain: Some(gain), ..if is_exposed { product.map_reals(allow) } else { product } }
}
