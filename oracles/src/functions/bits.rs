//! Bit casts between floats and integers. They are formulas of exact steps, so composites and frameworks have them too.

use super::Body::{Formula, Native};
use super::{Call, Definition};
use crate::dtype::Dtype;
use crate::graph::{Checked, NodeId};

pub const DEFINITIONS: &[Definition] = &[
    (
        "f16_from_bits(bits)",
        // Scales by a shift and a product with 2^-24: `2 ** exponent` would add the error that `pow` is allowed.
        Formula(
            "exponent = bits >> 10 & 31
             fraction = bits & 1023
             finite = ((fraction + 1024 * (exponent > 0)) << maximum(exponent - 1, 0)) * 5.9604644775390625e-8
             magnitude = where(exponent < 31, finite, where(fraction == 0, inf, nan))
             where((bits >> 15 & 1) == 0, magnitude, -magnitude)",
        ),
    ),
    (
        "from_bits(bits, dtype)",
        Formula(
            "width = _field(dtype, 'fraction')
             top = (1 << _field(dtype, 'exponent')) - 1
             exponent = bits >> width & top
             fraction = bits & (1 << width) - 1
             significand = (fraction + (exponent > 0) * (1 << width)) * exp2(-width)
             is_special = (exponent == top) & (_field(dtype, 'infinity') != 0 or fraction == (1 << width) - 1)
             finite = significand * exp2(where(is_special, 0, maximum(exponent, 1) - (top >> 1)))
             magnitude = where(is_special, where(fraction == 0, inf, nan), finite)
             where((bits >> width + _field(dtype, 'exponent') & 1) == 0, magnitude, -magnitude)",
        ),
    ),
    (
        "to_bits(x, dtype)",
        Formula(
            "width = _field(dtype, 'fraction')
             top = (1 << _field(dtype, 'exponent')) - 1
             stored = _cast(x, dtype)
             size = where(isinf(stored), 0, abs(stored))
             exponent = _exponent_from(size, 1 - (top >> 1), top + 1 >> 1, (top >> 1) + 1 - _field(dtype, 'infinity'))
             significand = i64(size * exp2(-(exponent >> 1)) * exp2((exponent >> 1) - exponent) * exp2(width))
             magnitude = where(isinf(stored), top << width, (exponent + (top >> 1) - 1 << width) + significand)
             magnitude | (atan2(stored, -1) < 0) * (1 << width + _field(dtype, 'exponent'))",
        ),
    ),
    // A binary search by comparisons, since `floor(log2(x))` is in doubt just below a power of two.
    (
        "_exponent_from(size, least, step, greatest)",
        Formula(
            "tried = minimum(least + step, greatest)
             found = where(size >= exp2(tried), tried, least)
             _if(step == 0, least, _exponent_from(size, found, step >> 1, greatest))",
        ),
    ),
    ("_field(dtype, name)", Native(field)),
    (
        "_cast(x, dtype)",
        Native(|call| float(call, 1).and_then(|to| call.tensor(0).and_then(|x| call.graph().cast(x, to)))),
    ),
];

fn float(call: &Call, position: usize) -> Checked<Dtype> {
    let name = call.text(position)?;
    let is_real = |dtype: &Dtype| dtype.is_float() && !dtype.is_complex();
    Dtype::named(name).filter(is_real).ok_or_else(|| format!("`{name}` is no float dtype; integers only need a cast"))
}

/// The width of a float's `fraction` or `exponent`, or whether it has an `infinity`.
fn field(call: &mut Call) -> Checked<NodeId> {
    let dtype = float(call, 0)?;
    let format = dtype.format().expect("a float has a format");
    let value = match call.text(1)? {
        "fraction" => format.precision - 1,
        "exponent" => dtype.bits() as i32 - format.precision,
        _ => format.has_infinity().into(),
    };
    Ok(call.graph().int(value.into()))
}
