//! The functions of reals: a language's own where it has them, and otherwise series of plain primitives.
//!
//! Each step is a launch of its own, so no compiler can regroup an argument's reduction.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use kernspec_kernels::primitives::Operation::{self, *};
use kernspec_kernels::primitives::normal_tail;
use kernspec_oracles::format::power_of_two;

use super::builder::{Builder, Tensor};

/// π/2 and ln 2, times 2^127.
const HALF_PI_BITS: u128 = 0xc90f_daa2_2168_c234_c4c6_628b_80dc_1cd1;
const LN_2_BITS: u128 = 0x58b9_0bfb_e8e7_bcd5_e4f1_d9cc_01f9_7b57;

impl Builder {
    fn has(&self, operation: Operation) -> bool {
        self.language.primitives.as_ref().is_some_and(|library| (library.has_function)(operation, self.is_double()))
    }
}

/// `b` is for the functions of two.
pub fn call<'b>(operation: Operation, a: &Tensor<'b>, b: Option<&Tensor<'b>>) -> Tensor<'b> {
    let builder = a.builder;
    if !operation.is_library() || builder.has(operation) {
        return builder.map(operation, &Vec::from_iter([a].into_iter().chain(b)));
    }
    match (operation, b.unwrap_or(a)) {
        (Rsqrt, _) => a.number(1.0) / a.apply(Sqrt),
        (Exp, _) => {
            let (exponent, less_one) = exponential(a);
            (less_one + 1.0).scaled(&exponent)
        }
        (Exp2, _) => {
            let x = within_exponents(a, 1.0);
            let exponent = x.apply(Round);
            (small_expm1(&((&x - &exponent) * LN_2)) + 1.0).scaled(&exponent)
        }
        (Expm1, _) => expm1(a),
        (Log, _) => log(a),
        (Log2, _) => log(a) * LOG2_E,
        (Log1p, _) => {
            let sum = a + 1.0;
            let (plain, lost) = (log(&sum), (a - (&sum - 1.0)) / &sum);
            lost.equals(&lost).pick(&plain + &lost, &plain)
        }
        (Sin, _) => sine(a, 0.0),
        (Cos, _) => sine(a, 1.0),
        (Tan, _) => call(Sin, a, None) / call(Cos, a, None),
        (Tanh, _) => {
            let less_one = expm1(&(a.abs() * -2.0));
            (&less_one / (&less_one + 2.0)).with(CopySign, a)
        }
        (Erf, _) => {
            let x = a.abs().with(Min, 10.0);
            let ratio = &x / (&x + 3.0 / SQRT_2);
            let tail = call(Exp, &(&x * &x * -1.0), None) * polynomial(&ratio, normal_tail(builder.is_double()));
            (tail * -2.0 + 1.0).with(CopySign, a)
        }
        (Pow, b) => power(a, b),
        (Atan2, b) => angle(a, b),
        (_, b) => {
            let quotient = (a / b).apply(Trunc);
            quotient.equals(0.0).pick(a, a - &quotient * b)
        }
    }
}

/// The `coefficients` start at the highest power.
fn polynomial<'b>(x: &Tensor<'b>, coefficients: impl IntoIterator<Item = f64>) -> Tensor<'b> {
    let constants = coefficients.into_iter().map(|coefficient| x.number(coefficient));
    constants.reduce(|sum, coefficient| sum * x + coefficient).unwrap_or(x.number(0.0))
}

/// The first terms of a series, by their numbers from 0: `single` of them in `f32`, and `double` in `f64`.
fn series<'b>(x: &Tensor<'b>, (single, double): (i32, i32), term: impl Fn(i32) -> f64) -> Tensor<'b> {
    polynomial(x, (0..if x.builder.is_double() { double } else { single }).rev().map(term))
}

fn factorial(number: i32) -> f64 {
    (1..=number).map(f64::from).product()
}

/// `x - multiple * constant`. All but the last of the constant's `parts` are so short that their products are exact.
fn reduced<'b>(x: &Tensor<'b>, multiple: &Tensor<'b>, mut constant: u128, parts: i32) -> Tensor<'b> {
    let bits = (x.builder.format.precision - 1) / 2;
    (1..=parts).fold(x.clone(), |rest, part| {
        let leading = if part < parts { constant & !(u128::MAX >> (bits * part)) } else { constant };
        constant -= leading;
        rest - multiple * (leading as f64 * power_of_two(-127))
    })
}

/// Past these, an exponential is zero or infinite. `binade` is the step that doubles it.
fn within_exponents<'b>(x: &Tensor<'b>, binade: f64) -> Tensor<'b> {
    let format = x.builder.format;
    let reach = f64::from(format.precision + 2 - format.min_exponent) * binade;
    x.clamped(-reach, reach)
}

/// For arguments within `ln 2 / 2`.
fn small_expm1<'b>(x: &Tensor<'b>) -> Tensor<'b> {
    series(x, (6, 12), |term| 1.0 / factorial(term + 2)) * x * x + x
}

/// `k` and `f`, where `exp(x) = 2^k (1 + f)`.
fn exponential<'b>(x: &Tensor<'b>) -> (Tensor<'b>, Tensor<'b>) {
    let x = within_exponents(x, LN_2);
    let exponent = (&x * LOG2_E).apply(Round);
    let less_one = small_expm1(&reduced(&x, &exponent, LN_2_BITS, 2));
    (exponent, less_one)
}

fn expm1<'b>(x: &Tensor<'b>) -> Tensor<'b> {
    let (exponent, less_one) = exponential(&x.with(Max, -50.0));
    (less_one + (x.number(1.0) - (exponent.with(Min, 100.0) * -1.0).apply(PowerOfTwo))).scaled(&exponent)
}

fn log<'b>(x: &Tensor<'b>) -> Tensor<'b> {
    let format = x.builder.format;
    let lift = x.below(format.min_normal()) * f64::from(format.precision);
    let normal = x * lift.apply(PowerOfTwo);
    let exponent = (&normal * SQRT_2).apply(Exponent);
    // ln(1 + f) = 2 atanh(s), written so that only the small part of it is rounded.
    let f = normal.scaled(&(&exponent * -1.0)) - 1.0;
    let s = &f / (&f + 2.0);
    let square = &s * &s;
    let beyond = series(&square, (4, 10), |term| 2.0 / f64::from(2 * term + 3)) * &square;
    let ordinary = (exponent - lift) * LN_2 + (&f - (&f - beyond) * s);
    let special = x.equals(0.0).pick(f64::NEG_INFINITY, x.below(0.0).pick(f64::NAN, x));
    (x.above(0.0) * x.below(f64::INFINITY)).pick(ordinary, special)
}

/// `sin(x + quarters * π/2)`. It keeps its relative accuracy up to 2^13 quarter turns in `f32`, and 2^27 in `f64`.
fn sine<'b>(x: &Tensor<'b>, quarters: f64) -> Tensor<'b> {
    let turned = (x * FRAC_2_PI).apply(Round);
    // The reduction of a huge argument leaves only rounding errors, on which the series would overflow.
    let rest = reduced(x, &turned, HALF_PI_BITS, if x.builder.is_double() { 4 } else { 5 }).clamped(-2.0, 2.0);
    let square = &rest * &rest;
    let alternating = |first: i32| move |term: i32| f64::from(term % 2 * 2 - 1) / factorial(2 * term + first);
    let odd = series(&square, (4, 8), alternating(3)) * &square * &rest + &rest;
    let even = series(&square, (5, 8), alternating(2)) * &square + 1.0;
    let quarter = turned + quarters;
    let size = is_odd(&quarter).pick(even, odd);
    is_odd(&(quarter * 0.5).apply(Floor)).pick(&size * -1.0, &size)
}

/// Of a whole number.
fn is_odd<'b>(x: &Tensor<'b>) -> Tensor<'b> {
    let half = x * 0.5;
    half.apply(Floor).differs(&half)
}

fn power<'b>(base: &Tensor<'b>, exponent: &Tensor<'b>) -> Tensor<'b> {
    let (size, is_whole) = (base.abs(), exponent.apply(Floor).equals(exponent));
    let is_one = size.equals(1.0) * exponent.equals(exponent) + base.equals(1.0) + exponent.equals(0.0);
    let magnitude = is_one.pick(1.0, call(Exp, &(log(&size) * exponent), None));
    let signed = (&is_whole * is_odd(exponent)).pick(magnitude.with(CopySign, base), &magnitude);
    (base.below(0.0) * base.above(f64::NEG_INFINITY) * is_whole.equals(0.0)).pick(f64::NAN, signed)
}

fn angle<'b>(y: &Tensor<'b>, x: &Tensor<'b>) -> Tensor<'b> {
    let (rise, run) = (y.abs(), x.abs());
    let (least, most) = (rise.with(Min, &run), rise.with(Max, &run));
    // Zero by zero, and infinity by infinity.
    let slope = least.equals(&most).pick(most.differs(0.0), &least / &most);
    let is_steep = slope.above(SQRT_2 - 1.0);
    let t = is_steep.pick((&slope - 1.0) / (&slope + 1.0), &slope);
    let square = &t * &t;
    let rest =
        series(&square, (9, 20), |term| f64::from(term % 2 * 2 - 1) / f64::from(2 * term + 3)) * &square * &t + &t;
    let octant = is_steep * FRAC_PI_4 + rest;
    let quadrant = run.below(&rise).pick(y.number(FRAC_PI_2) - &octant, &octant);
    x.is_negative().pick(y.number(PI) - &quadrant, &quadrant).with(CopySign, y)
}
