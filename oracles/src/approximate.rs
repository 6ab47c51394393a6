//! Functions with no branches, so that loops over them vectorise. They are within a few ULP of f64, which is enough to
//! judge f32.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, SQRT_2};

/// Adding it rounds to a whole number, which the lowest bits then hold.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// `ln 2` in two parts, the first so short that its product with any exponent is exact.
const LN_2_PARTS: [f64; 2] = [(LN_2 * 4_294_967_296.0) as u64 as f64 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10];

/// Of `(exp(x) - 1) / x`, for `x` within `ln 2 / 2`.
const EXP_SERIES: [f64; 13] = {
    let (mut series, mut power) = ([1.0; 13], 1);
    while power < series.len() {
        series[power] = series[power - 1] / (power + 1) as f64;
        power += 1;
    }
    series
};

/// Of `erf(x) / x` in `x²`, for `x` within a half.
const ERF_SERIES: [f64; 12] = {
    let (mut series, mut term, mut power) = ([0.0; 12], FRAC_2_SQRT_PI, 0);
    while power < series.len() {
        series[power] = term / (2 * power + 1) as f64;
        power += 1;
        term /= -(power as f64);
    }
    series
};

/// A least-squares fit of `erfc(x)·exp(x²)` in `(x - 2) / (x + 2)`, from a half to 6, weighted by `exp(-x²)`.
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

/// Of `atanh(x) / x` in `x²`, for `x` within `3 - 2√2`.
const ATANH_SERIES: [f64; 10] = {
    let (mut series, mut power) = ([0.0; 10], 0);
    while power < series.len() {
        series[power] = 1.0 / (2 * power + 1) as f64;
        power += 1;
    }
    series
};

/// From the lowest power up. Four chains of terms go apart, which shortens the wait for each result.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let (square, mut chains) = (x * x, [0.0; 4]);
    for power in (0..N).rev() {
        let chain = &mut chains[power % 4];
        *chain = if power + 4 >= N { coefficients[power] } else { chain.mul_add(square * square, coefficients[power]) };
    }
    chains[3].mul_add(x, chains[2]).mul_add(square, chains[1].mul_add(x, chains[0]))
}

/// `exp(x)` is `2^whole · (1 + rest)`. NaN stays in the rest.
#[inline(always)]
fn reduce(x: f64) -> (f64, f64) {
    let whole = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let remainder = whole.mul_add(-LN_2_PARTS[1], whole.mul_add(-LN_2_PARTS[0], x));
    (whole, remainder * polynomial(&EXP_SERIES, remainder))
}

/// For a whole `exponent` of a normal number.
#[inline(always)]
fn two_to(exponent: f64) -> f64 {
    f64::from_bits((exponent + (ROUNDER + 1023.0)).to_bits() << 52)
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (whole, rest) = reduce(x.clamp(-746.0, 710.0));
    // In two steps, since the power alone may not be a normal number.
    let half = whole.mul_add(0.5, ROUNDER) - ROUNDER;
    rest.mul_add(two_to(half), two_to(half)) * two_to(whole - half)
}

/// `exp(-x²)`, but no less than at 8.
#[inline(always)]
pub fn bell(x: f64) -> f64 {
    let (whole, rest) = reduce(-(x * x).clamp(0.0, 64.0));
    rest.mul_add(two_to(whole), two_to(whole))
}

/// Given the [`bell`] of `x`.
#[inline(always)]
pub fn erf(x: f64, bell: f64) -> f64 {
    let size = x.abs().clamp(0.0, 6.0);
    let far = bell.mul_add(-polynomial(&ERFC_FIT, (size - 2.0) / (size + 2.0)), 1.0);
    let near = size * polynomial(&ERF_SERIES, size * size);
    (if size < 0.5 { near } else { far }).copysign(x)
}

#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let (whole, rest) = reduce(-2.0 * x.abs().clamp(0.0, 20.0));
    let less_one = two_to(whole) * rest + (two_to(whole) - 1.0);
    (less_one / (2.0 + less_one)).copysign(x)
}

#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// Of a positive normal number.
#[inline(always)]
pub fn log(x: f64) -> f64 {
    // The significand is taken from √½ to √2.
    let exponent = (x * SQRT_2).to_bits() >> 52;
    let significand = f64::from_bits(x.to_bits().wrapping_sub(exponent.wrapping_sub(1023) << 52));
    let whole = f64::from_bits(ROUNDER.to_bits() | exponent) - (ROUNDER + 1023.0);
    let ratio = (significand - 1.0) / (significand + 1.0);
    whole * LN_2 + 2.0 * ratio * polynomial(&ATANH_SERIES, ratio * ratio)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Format;
    use crate::graph::op::Unary;
    use crate::random::Key;

    fn check(ours: fn(f64) -> f64, exact: impl Fn(f64) -> f64, ulps: f64, takes: fn(&f64) -> bool) {
        let near = (0..100_000).map(|index| 16.0 * Key(1).uniform(index) - 8.0);
        let far = (0..100_000).map(|index| 1600.0 * Key(2).uniform(index) - 800.0);
        let any = (0..100_000).map(|index| f64::from_bits(Key(3).bits(index)));
        let special = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::MAX, 5e-324];
        for x in near.chain(far).chain(any).chain(special).filter(takes) {
            let (ours, exact) = (ours(x), exact(x));
            let is_same = ours.to_bits() == exact.to_bits() || ours.is_nan() && exact.is_nan();
            let is_near = exact.is_finite() && (ours - exact).abs() <= ulps * Format::F64.ulp(exact);
            assert!(is_same || is_near, "at {x:e}: {ours:e}, not {exact:e}");
        }
    }

    #[test]
    fn each_is_within_a_few_ulp_everywhere() {
        check(exp, libm::exp, 2.0, |_| true);
        check(|x| erf(x, bell(x)), libm::erf, 3.0, |_| true);
        check(tanh, libm::tanh, 4.0, |_| true);
        check(sigmoid, |x| Unary::Sigmoid.float(x), 3.0, |_| true);
        check(log, libm::log, 3.0, |x| (1e-300..1e300).contains(x));
    }
}
