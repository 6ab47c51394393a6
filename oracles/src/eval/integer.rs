//! Error propagation for integers: how each elementwise primitive turns its operands' slack into its result's.

use super::number::Whole;
use crate::dtype::Dtype;
use crate::graph::op::{Binary, Comparison, Unary, widen};

#[inline]
pub fn unary(op: Unary, x: Whole, unsigned: bool) -> Whole {
    let value = op.int(x.value, unsigned);
    match op {
        Unary::Square | Unary::Popcount => Whole::exact_if(value, x.slack == 0.0),
        _ => Whole { value, ..x },
    }
}

#[inline]
pub fn binary(op: Binary, a: Whole, b: Whole, unsigned: bool) -> Whole {
    let Some(value) = op.int(a.value, b.value, unsigned) else { return Whole::unchecked(0) };
    let both = a.slack + b.slack;
    let size = |x: Whole| widen(x.value, unsigned).abs() as f64;
    let slack = match op {
        _ if both == 0.0 || both.is_nan() => both,
        Binary::Mul => size(a) * b.slack + (size(b) + b.slack) * a.slack,
        Binary::Minimum | Binary::Maximum => {
            let (winner, loser) = if value == a.value { (a, b) } else { (b, a) };
            winner.slack.max(loser.slack - a.value.abs_diff(b.value) as f64)
        }
        Binary::Add | Binary::Sub => both,
        _ => f64::NAN,
    };
    Whole { value, slack }
}

/// `and`, `or` and `xor` of booleans. One operand with no slack can decide `and` or `or`, whatever the other is.
#[inline]
pub fn logical(op: Binary, a: Whole, b: Whole) -> Whole {
    let value = op.int(a.value, b.value, false).unwrap_or(0);
    let deciding = match op {
        Binary::And | Binary::Minimum => Some(Whole::exact(0)),
        Binary::Or | Binary::Maximum => Some(Whole::exact(1)),
        _ => None,
    };
    let both = if deciding.is_some_and(|x| x == a || x == b) { 0.0 } else { a.slack + b.slack };
    Whole { value, slack: if both > 1.0 { 1.0 } else { both } }
}

#[inline]
pub fn compare(op: Comparison, a: Whole, b: Whole, unsigned: bool) -> Whole {
    let (left, right, reach) = (widen(a.value, unsigned), widen(b.value, unsigned), a.slack + b.slack);
    let straddles = reach > 0.0 && left.abs_diff(right) as f64 <= reach;
    Whole { value: op.holds(left, right).into(), slack: if reach.is_nan() { reach } else { straddles.into() } }
}

#[inline]
pub fn wrap(x: Whole, dtype: Dtype) -> Whole {
    Whole { value: dtype.wrap(x.value), ..x }
}
