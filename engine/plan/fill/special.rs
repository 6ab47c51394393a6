//! The fill that mixes an input's allowed special values (NaN, infinities, -0, subnormals) with ordinary ones.

use super::{FillRequest, Pattern, each};

/// A plain NaN, a negative one, and one with a full payload, which code that rounds by adding to the bits turns into
/// zero.
const QUIET_NANS: [u64; 3] = [0x7ff8 << 48, 0xfff8 << 48, u64::MAX >> 1];

/// Where in a row the special values go.
#[derive(Clone, Copy)]
enum Positions {
    First,
    Middle,
    Last,
    Scattered,
    /// From the start of the row, as with left padding.
    Prefix,
    /// To the end of the row, as with a causal mask.
    Suffix,
    AllButOne,
    /// All of some rows.
    Rows,
}

pub fn special<'a>(request: &'a FillRequest) -> Pattern<'a> {
    use Positions::*;
    const PLACES: [Positions; 8] = [First, Scattered, Prefix, Last, AllButOne, Suffix, Middle, Rows];
    let allow = request.allow;
    let smallest_normal = request.dtype.format().map_or(0.0, |format| format.min_normal());
    let has_infinity = request.dtype.format().is_some_and(|format| format.has_infinity());
    let kinds = [
        (allow.nan, f64::NAN),
        (allow.infinity && has_infinity, f64::INFINITY),
        (allow.negative_infinity && has_infinity, f64::NEG_INFINITY),
        (allow.negative_zero, -0.0),
        (allow.subnormal, smallest_normal),
    ];
    let mut kinds: Vec<f64> = kinds.into_iter().filter(|(is_allowed, _)| *is_allowed).map(|(_, value)| value).collect();
    // Most cases use a single kind of special value, since a NaN would hide the effect of the others.
    if !kinds.is_empty() && request.shared.below(0, 4) > 0 {
        kinds = vec![kinds[(request.draw + request.draw / PLACES.len()) % kinds.len()]];
    }
    // The inputs of a case mostly use the same positions, so special values meet each other as well as ordinary ones.
    let places = if request.key.below(u64::MAX - 4, 4) == 0 { Scattered } else { request.variant(&PLACES) };
    let (plain, length) = (request.plain(), request.row_length());
    each(move |index| {
        let ((row, column), key) = (request.row_of(index), request.key.with(index as u64).with(0));
        let is_special = match places {
            First => column == 0,
            Middle => column == length / 2,
            Last => column == length - 1,
            Scattered => key.below(1, 4) == 0,
            Prefix => column < row.below(0, length),
            Suffix => column > row.below(0, length),
            AllButOne => column != row.below(0, length),
            Rows => row.below(0, 2) == 0,
        };
        match if is_special && !kinds.is_empty() { key.pick(2, &kinds) } else { return plain(index) } {
            value if value == smallest_normal => {
                request.signed(key, value * key.pick(3, &[1.0, 1.0, 0.01]) * key.uniform(4))
            }
            value if value.is_nan() => f64::from_bits(key.pick(3, &QUIET_NANS)),
            value => value,
        }
    })
}
