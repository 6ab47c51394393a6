//! Vectorised `exp` and normal CDF. They call no maths library, so the platform cannot change their results.

use std::f64::consts::LOG2_E;

use super::float::Real;
use super::vector::{Isa, Vector};

/// The constants that depend on the precision. Polynomials start at their highest power.
pub trait Approximations: Sized + 'static {
    /// An argument whose exponential rounds to zero.
    const EXP_UNDERFLOW: Self;
    /// `ln 2` as high + low (Cody-Waite). The high part has few bits, so its product with any exponent is exact.
    const LN_2_PARTS: [Self; 2];
    /// The Taylor series of `exp`, with enough terms for `|x| <= ln 2 / 2`.
    const EXP_SERIES: &[Self];
    /// The Chebyshev interpolant of `Φ(-a)·exp(a²/2)` in `a / (a + 3)`, from `a = 0` to where `Φ(-a)` underflows:
    /// 15 in f32 and 40 in f64.
    const NORMAL_TAIL: &[Self];
}

impl Approximations for f32 {
    const EXP_UNDERFLOW: f32 = -105.0;
    const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.1219444e-4];
    const EXP_SERIES: &[f32] = &[1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    const NORMAL_TAIL: &[f32] = &[
        0.027741015,
        -0.095078066,
        0.08714914,
        0.006240638,
        0.0637765,
        -0.15926853,
        -0.28687412,
        1.0531456,
        -1.1968261,
        0.5,
    ];
}

impl Approximations for f64 {
    const EXP_UNDERFLOW: f64 = -746.0;
    const LN_2_PARTS: [f64; 2] = [0.6931471803691238, 1.9082149292705877e-10];
    const EXP_SERIES: &[f64] = &{
        let mut series = [1.0; 14];
        let (mut power, mut factorial) = (1, 1.0);
        while power < series.len() {
            factorial *= power as f64;
            series[series.len() - 1 - power] = 1.0 / factorial;
            power += 1;
        }
        series
    };
    const NORMAL_TAIL: &[f64] = &[
        0.000435776605535622,
        -0.012920759237734067,
        0.0994111303580149,
        -0.39263702957008506,
        0.9764139374315857,
        -1.6880847278492288,
        2.1496110667316892,
        -2.0873917797166466,
        1.5780392671131638,
        -0.9433188145757675,
        0.4487011535371695,
        -0.1671989907708094,
        0.05400574946296489,
        -0.013266451708412386,
        -0.007328220628738695,
        -0.014086922505693888,
        0.006129542135128943,
        0.052790298166631694,
        0.04742524044714528,
        -0.15576841834871227,
        -0.287307364670482,
        1.0531731587938968,
        -1.1968268412042893,
        0.5,
    ];
}

#[inline(always)]
fn constant<I: Isa, R: Real>(isa: I, value: f64) -> I::Vector<R> {
    isa.splat(R::from_f64(value))
}

#[inline(always)]
fn polynomial<I: Isa, R: Real>(isa: I, coefficients: &[R], x: I::Vector<R>) -> I::Vector<R> {
    let mut value = isa.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, isa.splat(coefficient));
    }
    value
}

/// `exp(x)` for `x <= 0`, within 2 ULP, subnormal results included. NaN gives NaN.
#[inline(always)]
pub fn exp_nonpositive<I: Isa, R: Real>(isa: I, x: I::Vector<R>) -> I::Vector<R> {
    // The result is first scaled up by 2^HEADROOM, so that the power of two built below is never subnormal.
    const HEADROOM: i32 = 60;

    let lowest = isa.splat(R::EXP_UNDERFLOW);
    let x = x.select_lt(lowest, lowest, x);

    // Adding the magic number rounds to an integer, and leaves the scale's biased exponent in the low bits.
    let magic = constant::<I, R>(isa, (1u64 << R::FRACTION_BITS) as f64 + f64::from(R::EXPONENT_BIAS + HEADROOM));
    let shifted = x.mul_add(constant(isa, LOG2_E), magic);
    let exponent = shifted - magic;

    let [high, low] = R::LN_2_PARTS;
    let remainder = exponent.mul_add(isa.splat(-low), exponent.mul_add(isa.splat(-high), x));
    let scaled = polynomial(isa, R::EXP_SERIES, remainder) * shifted.shift_into_exponent();
    scaled * constant::<I, R>(isa, 1.0 / (1u64 << HEADROOM) as f64)
}

/// `Φ(x) = (1 + erf(x / √2)) / 2`, with an error in `erf` under 2^-21 in f32 and 1e-15 in f64.
#[inline(always)]
pub fn normal_cdf<I: Isa, R: Real>(isa: I, x: I::Vector<R>) -> I::Vector<R> {
    // Clamp |x| to 40, past which the tail is zero. An infinite `x` would make the ratio NaN.
    let farthest = constant::<I, R>(isa, 40.0);
    let distance = farthest.select_lt(x.magnitude(), farthest, x.magnitude());

    let ratio = distance / (distance + constant::<I, R>(isa, 3.0));
    let gaussian = exp_nonpositive::<I, R>(isa, distance * distance * constant::<I, R>(isa, -0.5));
    let tail = gaussian * polynomial(isa, R::NORMAL_TAIL, ratio);
    x.select_lt(isa.splat(R::ZERO), tail, constant::<I, R>(isa, 1.0) - tail)
}

#[cfg(test)]
mod tests {
    use std::f64::consts::FRAC_1_SQRT_2;

    use super::*;
    use crate::InstructionSet::{Avx2, Avx512, Neon, Scalar, Sse2};
    use crate::cpu::dispatch::{Cpu, dispatch};

    // SAFETY: this is the signature of C's `erfc`, which takes any value.
    unsafe extern "C" {
        safe fn erfc(x: f64) -> f64;
    }

    fn cpus() -> impl Iterator<Item = Cpu> {
        [Scalar, Sse2, Avx2, Avx512, Neon].into_iter().filter_map(Cpu::new)
    }

    fn grid<R: Real>(from: f64, to: f64) -> impl Iterator<Item = R> {
        const STEPS: u32 = 200_003;
        (0..=STEPS).map(move |step| R::from_f64(from + (to - from) * f64::from(step) / f64::from(STEPS)))
    }

    fn exp<R: Real>(cpu: Cpu, x: R) -> R {
        let mut y = [R::ZERO];
        dispatch!(cpu, isa => exp_nonpositive::<_, R>(isa, isa.splat(x)).store(&mut y));
        y[0]
    }

    fn cdf<R: Real>(cpu: Cpu, x: R) -> R {
        let mut y = [R::ZERO];
        dispatch!(cpu, isa => normal_cdf::<_, R>(isa, isa.splat(x)).store(&mut y));
        y[0]
    }

    #[test]
    fn exp_is_within_two_ulp_down_to_zero() {
        for cpu in cpus() {
            for x in grid::<f32>(-110.0, 0.0) {
                let exact = f64::from(x).exp();
                let ulp = f64::from((exact as f32).next_up() - exact as f32);
                assert!((f64::from(exp(cpu, x)) - exact).abs() <= 2.0 * ulp, "{cpu:?} in f32 at {x}");
            }
            // The f64 reference is itself rounded, so allow one ULP from it.
            for x in grid::<f64>(-750.0, 0.0) {
                assert!(exp(cpu, x).to_bits().abs_diff(x.exp().to_bits()) <= 1, "{cpu:?} in f64 at {x}");
            }
        }
    }

    #[test]
    fn exp_is_exact_at_the_ends_and_keeps_nan() {
        for cpu in cpus() {
            assert_eq!([0.0, -104.0, -2e4, f32::NEG_INFINITY].map(|x| exp(cpu, x)), [1.0, 0.0, 0.0, 0.0]);
            assert_eq!([0.0, -746.0, -2e4, f64::NEG_INFINITY].map(|x| exp(cpu, x)), [1.0, 0.0, 0.0, 0.0]);
            assert!(exp(cpu, f32::NAN).is_nan() && exp(cpu, f64::NAN).is_nan());
        }
    }

    #[test]
    fn normal_cdf_meets_its_stated_accuracy() {
        let erf_error = |x: f64, cdf: f64| (2.0 * cdf - erfc(-x * FRAC_1_SQRT_2)).abs();
        for cpu in cpus() {
            for x in grid::<f32>(-3.0, 3.0).chain(grid(-50.0, 50.0)) {
                assert!(erf_error(x.into(), cdf(cpu, x).into()) <= 0.5f64.powi(21), "{cpu:?} in f32 at {x}");
            }
            for x in grid::<f64>(-3.0, 3.0).chain(grid(-50.0, 50.0)) {
                assert!(erf_error(x, cdf(cpu, x)) <= 1e-15, "{cpu:?} in f64 at {x}");
            }
        }
    }
}
