//! Rules for a value that overflows f64, such as `exp(1000)`. Only its sign is known, and that it is huge.

use super::model::Model;
use super::number::Real;
use crate::graph::op::{Binary, Unary};

/// `value` is what IEEE arithmetic makes of an infinite operand.
pub fn unary(op: Unary, value: f64, model: &Model) -> Real {
    use Unary::*;
    match op {
        Exp | Exp2 | Expm1 | Softplus | Floor | Ceil | Trunc | Round if value.is_infinite() => Real::overflowed(value),
        Sign => Real::exact(value),
        Exp | Exp2 | Expm1 | Softplus | Tanh | Erf | Sigmoid => {
            model.rounded(Real::exact(value), model.unary_allowance(op, 0.0, value), true)
        }
        _ => Real::unchecked(value),
    }
}

/// At least one operand has overflowed.
pub fn binary(op: Binary, a: Real, b: Real, model: &Model) -> Real {
    let (value, other) = (op.float(a.value, b.value), if a.has_overflowed() { b } else { a });
    // A factor between this and its reciprocal leaves the result beyond the range of the kernel's arithmetic.
    let harmless = if model.is_narrow() { 1e60 } else { 1.0 };
    let (least, most) = (other.value.abs() - other.hard, other.value.abs() + other.hard);
    let stays_huge = match op {
        _ if other.is_unchecked() || value.is_nan() => false,
        Binary::Add => true,
        Binary::Mul => other.has_overflowed() || least >= 1.0 / harmless,
        Binary::Div if b.has_overflowed() && most.is_finite() => {
            return model.rounded(Real::exact(value), most / f64::MAX, true);
        }
        Binary::Div => least > 0.0 && most <= harmless,
        _ => false,
    };
    if stays_huge { Real::overflowed(value) } else { Real::unchecked(value) }
}
