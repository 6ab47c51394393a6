//! Branch-free `exp`, `erf`, `tanh`, `sigmoid` and `log`, so that loops over them vectorise.
//!
//! Each is within a few ULP of f64, which is enough to judge an f32 kernel.

use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LOG2_E, SQRT_2};

/// Adding 1.5 · 2^52 rounds an f64 to an integer, and leaves that integer in the low bits of the sum.
const ROUNDING_MAGIC: f64 = (3u64 << 51) as f64;
/// `ln 2` as high + low. The high part has 32 bits, so its product with any exponent is exact.
const LN_2_PARTS: [f64; 2] = [(LN_2 * 4_294_967_296.0) as u64 as f64 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10];

/// The Taylor series of `(exp(x) - 1) / x`, for `|x| <= ln 2 / 2`.
const EXP_SERIES: [f64; 13] = {
    let (mut series, mut power) = ([1.0; 13], 1);
    while power < series.len() {
        series[power] = series[power - 1] / (power + 1) as f64;
        power += 1;
    }
    series
};

/// The Taylor series of `erf(x) / x` in `x²`, for `|x| <= 0.5`.
const ERF_SERIES: [f64; 12] = {
    let (mut series, mut term, mut power) = ([0.0; 12], FRAC_2_SQRT_PI, 0);
    while power < series.len() {
        series[power] = term / (2 * power + 1) as f64;
        power += 1;
        term /= -(power as f64);
    }
    series
};

/// A least-squares fit of `erfc(x)·exp(x²)` in `(x - 2) / (x + 2)`, for `x` from 0.5 to 6, weighted by `exp(-x²)`.
const ERFC_FIT: [f64; 14] = [
    0.2553956763105031,
    -0.4271858474140221,
    0.24165819424349755,
    -0.07897858098822982,
    0.0037328925249169313,
    0.006997460854849045,
    -0.000847152970187609,
    -0.0009820043309093911,
    4.358634465821454e-05,
    0.0001747195500227535,
    2.829888280497234e-05,
    -2.7428658890233575e-05,
    -1.6189066518902942e-05,
    -3.012666715910752e-06,
];

/// The Taylor series of `atanh(x) / x` in `x²`, for `|x| <= 3 - 2√2`.
const ATANH_SERIES: [f64; 10] = {
    let (mut series, mut power) = ([0.0; 10], 0);
    while power < series.len() {
        series[power] = 1.0 / (2 * power + 1) as f64;
        power += 1;
    }
    series
};

/// The Taylor series of `sin(x · π/2) / x` in `x²`.
const QUARTER_SINE_SERIES: [f64; 6] = {
    let (mut series, mut power) = ([FRAC_PI_2; 6], 1);
    while power < series.len() {
        series[power] = series[power - 1] * -FRAC_PI_2 * FRAC_PI_2 / (2 * power * (2 * power + 1)) as f64;
        power += 1;
    }
    series
};

/// Evaluates a polynomial, given from its lowest power up. Four independent Horner chains in `x⁴` hide the FMA latency.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let (square, mut chains) = (x * x, [0.0; 4]);
    for power in (0..N).rev() {
        let chain = &mut chains[power % 4];
        *chain = if power + 4 >= N { coefficients[power] } else { chain.mul_add(square * square, coefficients[power]) };
    }
    chains[3].mul_add(x, chains[2]).mul_add(square, chains[1].mul_add(x, chains[0]))
}

/// Unlike `f64::min` it keeps a NaN, and is one instruction.
#[inline(always)]
fn at_most(limit: f64, x: f64) -> f64 {
    if limit < x { limit } else { x }
}

/// Range reduction: returns an integer `n` and a `rest` such that `exp(x) = 2^n · (1 + rest)`. NaN gives a NaN `rest`.
#[inline(always)]
fn reduce_exp(x: f64) -> (f64, f64) {
    let n = x.mul_add(LOG2_E, ROUNDING_MAGIC) - ROUNDING_MAGIC;
    let remainder = n.mul_add(-LN_2_PARTS[1], n.mul_add(-LN_2_PARTS[0], x));
    (n, remainder * polynomial(&EXP_SERIES, remainder))
}

/// `2^exponent`, for an integer `exponent` in the normal range of f64.
#[inline(always)]
fn exp2_integer(exponent: f64) -> f64 {
    f64::from_bits((exponent + (ROUNDING_MAGIC + 1023.0)).to_bits() << 52)
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (n, rest) = reduce_exp(x.clamp(-746.0, 710.0));
    // Scale in two steps, since 2^n alone may overflow or be subnormal.
    let half = n.mul_add(0.5, ROUNDING_MAGIC) - ROUNDING_MAGIC;
    rest.mul_add(exp2_integer(half), exp2_integer(half)) * exp2_integer(n - half)
}

/// `exp(-x²)`, with `|x|` clamped to 8.
#[inline(always)]
pub fn gaussian(x: f64) -> f64 {
    let (n, rest) = reduce_exp(-at_most(64.0, x * x));
    rest.mul_add(exp2_integer(n), exp2_integer(n))
}

/// `erf(x)`. The caller passes [`gaussian`] of `x`, which it also needs for the derivative.
#[inline(always)]
pub fn erf(x: f64, gaussian: f64) -> f64 {
    let magnitude = at_most(6.0, x.abs());
    let far = gaussian.mul_add(-polynomial(&ERFC_FIT, (magnitude - 2.0) / (magnitude + 2.0)), 1.0);
    let near = magnitude * polynomial(&ERF_SERIES, magnitude * magnitude);
    (if magnitude < 0.5 { near } else { far }).copysign(x)
}

#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let (n, rest) = reduce_exp(-2.0 * at_most(20.0, x.abs()));
    // With e = expm1(-2|x|), |tanh(x)| = |e / (2 + e)|, which does not cancel near zero.
    let expm1 = exp2_integer(n) * rest + (exp2_integer(n) - 1.0);
    (expm1 / (2.0 + expm1)).copysign(x)
}

#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// The natural logarithm of a positive normal number.
#[inline(always)]
pub fn log(x: f64) -> f64 {
    // Split x into 2^n · s, with s from √½ to √2. Then log(s) = 2 · atanh((s - 1) / (s + 1)).
    let exponent = (x * SQRT_2).to_bits() >> 52;
    let significand = f64::from_bits(x.to_bits().wrapping_sub(exponent.wrapping_sub(1023) << 52));
    let n = f64::from_bits(ROUNDING_MAGIC.to_bits() | exponent) - (ROUNDING_MAGIC + 1023.0);
    let ratio = (significand - 1.0) / (significand + 1.0);
    n * LN_2 + 2.0 * ratio * polynomial(&ATANH_SERIES, ratio * ratio)
}

/// As [`log`], for random draws: in f32, and with no fused steps, which some CPUs must emulate.
#[inline(always)]
pub fn log_f32(x: f32) -> f32 {
    let n = ((x * SQRT_2 as f32).to_bits() >> 23) as i32 - 127;
    let significand = f32::from_bits(x.to_bits().wrapping_sub((n << 23) as u32));
    let ratio = (significand - 1.0) / (significand + 1.0);
    n as f32 * LN_2 as f32 + 2.0 * ratio * horner(&ATANH_SERIES[..5], ratio * ratio)
}

/// `sin(x · π/2)`, for `|x| <= 1`.
#[inline(always)]
pub fn quarter_sine(x: f32) -> f32 {
    x * horner(&QUARTER_SINE_SERIES, x * x)
}

#[inline(always)]
fn horner(coefficients: &[f64], x: f32) -> f32 {
    let (&highest, lower) = coefficients.split_last().expect("a polynomial has a term");
    lower.iter().rfold(highest as f32, |sum, &coefficient| sum * x + coefficient as f32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Format;
    use crate::graph::op::Unary;
    use crate::random::Key;

    fn check(ours: fn(f64) -> f64, exact: impl Fn(f64) -> f64, ulps: f64, in_domain: fn(&f64) -> bool) {
        let near = (0..100_000).map(|index| 16.0 * Key(1).uniform(index) - 8.0);
        let far = (0..100_000).map(|index| 1600.0 * Key(2).uniform(index) - 800.0);
        let any = (0..100_000).map(|index| f64::from_bits(Key(3).bits(index)));
        let special = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::MAX, 5e-324];
        for x in near.chain(far).chain(any).chain(special).filter(in_domain) {
            let (ours, exact) = (ours(x), exact(x));
            let is_same = ours.to_bits() == exact.to_bits() || ours.is_nan() && exact.is_nan();
            let is_near = exact.is_finite() && (ours - exact).abs() <= ulps * Format::F64.ulp(exact);
            assert!(is_same || is_near, "at {x:e}: {ours:e}, not {exact:e}");
        }
    }

    #[test]
    fn every_function_is_within_a_few_ulp() {
        check(exp, libm::exp, 2.0, |_| true);
        check(|x| erf(x, gaussian(x)), libm::erf, 3.0, |_| true);
        check(tanh, libm::tanh, 4.0, |_| true);
        check(sigmoid, |x| Unary::Sigmoid.float(x), 3.0, |_| true);
        check(log, libm::log, 3.0, |x| (1e-300..1e300).contains(x));
        for x in (0..100_000).map(|index| Key(4).uniform(index).powi(3) as f32) {
            let is_near = |ours: f32, exact: f64| (f64::from(ours) - exact).abs() <= 4.0 * Format::F32.ulp(exact);
            assert!(is_near(log_f32(x), libm::log(x.into())), "log at {x:e}");
            assert!(is_near(quarter_sine(-x), libm::sin(-FRAC_PI_2 * f64::from(x))), "sine at {x:e}");
        }
    }
}
