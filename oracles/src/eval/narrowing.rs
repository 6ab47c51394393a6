//! The bounds of a value that a kernel was seen to round to a narrow format.

use super::model::Model;
use super::number::{Real, quadrature};
use crate::format::Format;
use crate::graph::op::Narrowing;

pub fn narrowed(x: Real, format: Format, how: Narrowing, model: &Model) -> Real {
    if !x.value.is_finite() || !x.hard.is_finite() {
        return x;
    }
    // A kernel may round here, but may not overflow.
    let unbounded = Format { max: f64::MAX, ..format };
    match how {
        Narrowing::Always => Real { value: unbounded.round(x.value), ..x },
        // The scale may be rounded too, as when a softmax divides by the sum of its rounded weights.
        Narrowing::Scaled => model.may_round(x, format, 2.0 * format.unit()),
        Narrowing::Optional => {
            let (low, high) = (x.value - x.hard, x.value + x.hard);
            let (mut least, mut most) = match model.converts_to_nearest() {
                true => (unbounded.round(low).min(low), unbounded.round(high).max(high)),
                false => (unbounded.round_with(low, f64::floor), unbounded.round_with(high, f64::ceil)),
            };
            if model.may_flush(format) && x.value.abs() - x.hard < format.min_normal() {
                (least, most) = (least.min(0.0), most.max(0.0));
            }
            if (least, most) == (low, high) {
                return x;
            }
            // The midpoint of a bound that is already wide could be far from the value, and outside a known range.
            let value = if x.hard > format.unit() * x.value.abs() { x.value } else { least.midpoint(most) };
            let hard = (most - value).max(value - least);
            let typical = quadrature(x.typical, (hard - x.hard).max((unbounded.round(x.value) - x.value).abs()));
            Real { value, hard, typical }
        }
    }
}
