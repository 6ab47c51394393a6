//! Error propagation for floats: how each elementwise primitive turns its operands' errors into its result's.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, PI, TAU};

use super::model::Model;
use super::number::{Real, UNIFORM_STD_DEV, Whole, mul_or_zero, quadrature};
use super::overflow;
use crate::approximate;
use crate::bulk::choose;
use crate::dtype::Dtype;
use crate::format::Format;
use crate::graph::op::{Binary, Comparison, Unary};

/// The lowest and highest value that a kernel can hold at a node, whatever its errors.
pub type Interval = (f64, f64);

/// A right kernel may well cross a pole, or the edge of a domain, that lies within this many typical errors.
const PLAUSIBLE_ERRORS: f64 = 6.0;
/// A relative error below this is propagated to first order, through the derivative.
const FIRST_ORDER_LIMIT: f64 = 1.0 / 1024.0;
const SQRT_3: f64 = 1.0 / UNIFORM_STD_DEV;

/// `x.value ± error`, clipped to the known range but always containing `x.value`.
#[inline(always)]
fn interval(x: Real, error: f64, (low, high): Interval) -> Interval {
    ((x.value - error).max(low).min(x.value), (x.value + error).min(high).max(x.value))
}

/// The furthest that `op` gets from `y = op(x)` over `low..=high`. NaN if the interval leaves the domain or holds a
/// pole.
#[inline]
fn max_change(op: Unary, x: f64, y: f64, (low, high): Interval) -> f64 {
    let reach = (x - low).max(high - x);
    let ends = || {
        let (down, up) = ((op.float(low) - y).abs(), (op.float(high) - y).abs());
        if down.is_nan() || up.is_nan() { f64::NAN } else { down.max(up) }
    };
    match op {
        _ if reach == 0.0 => 0.0,
        // These are not monotonic, so the ends are not enough. Bound the derivative instead.
        Unary::Sin | Unary::Cos => (reach * ((1.0 - y * y).sqrt() + reach)).min(reach).min(2.0),
        Unary::Tan if reach >= (1.0 / y.abs()).atan() => f64::NAN,
        Unary::Rsqrt | Unary::Log | Unary::Log2 if low <= 0.0 => f64::NAN,
        Unary::Log1p if low <= -1.0 => f64::NAN,
        _ => ends(),
    }
}

/// An upper bound on the derivative of `op` within the hard bound of `x`. Not finite if that bound is too wide for a
/// first-order estimate. Much cheaper than evaluating `op` at the ends of the interval.
#[inline(always)]
fn max_derivative(op: Unary, x: Real, y: f64, shared: f64) -> f64 {
    // The derivative at `x`, and a distance over which it changes by at most a factor of e^16.
    let (derivative, scale) = match op {
        Unary::Sqrt => (0.5 / y, x.value),
        Unary::Rsqrt => (0.5 * y / x.value, x.value),
        Unary::Log => (1.0 / x.value, x.value),
        Unary::Log2 => (LOG2_E / x.value, x.value),
        Unary::Log1p => (1.0 / (1.0 + x.value), 1.0 + x.value),
        Unary::Exp => (y, 8.0),
        Unary::Exp2 => (LN_2 * y, 8.0),
        Unary::Expm1 => (1.0 + y, 8.0),
        Unary::Tanh => (1.0 - y * y, 4.0),
        Unary::Sigmoid => (y * (1.0 - y), 8.0),
        Unary::Softplus => (y.min(1.0), 8.0),
        // Past |x| = 8 the derivative changes faster than that, but is too small to matter.
        Unary::Erf => (FRAC_2_SQRT_PI * shared, 1.0),
        _ => return f64::NAN,
    };
    // e^(16t) <= 1 + 17t for a `t` this small.
    choose(x.hard < FIRST_ORDER_LIMIT * scale, derivative * (1.0 + 17.0 * x.hard / scale), f64::NAN)
}

/// Propagates errors that are too large for a first-order estimate. `moved(n)` is how far the result moves when each
/// operand moves by `n` typical errors, up to its hard bound. `None` if a right kernel may well leave the domain.
#[inline]
fn propagated(value: f64, moved: impl Fn(f64) -> f64) -> Option<Real> {
    let (hard, plausible) = (moved(f64::INFINITY), moved(PLAUSIBLE_ERRORS));
    // Where a function steepens, the rare large errors dominate the mean square.
    let typical = moved(1.0).max(plausible / PLAUSIBLE_ERRORS);
    (!plausible.is_nan()).then_some(Real { value, hard: if hard.is_nan() { f64::INFINITY } else { hard }, typical })
}

/// `count` typical errors of `x`, capped at its hard bound.
#[inline(always)]
fn capped_error(x: Real, count: f64) -> f64 {
    // Infinity times a zero error is NaN, which fails the comparison and so gives the hard bound.
    choose(count * x.typical < x.hard, count * x.typical, x.hard)
}

/// The subexpression that the value of `op` and its derivative share: `exp(-x²)` for `erf`, and nothing for the rest.
#[inline(always)]
pub fn shared_part(op: Unary, x: f64) -> f64 {
    if op == Unary::Erf { approximate::gaussian(x) } else { 0.0 }
}

/// `op(x)`. For an f32 kernel, the vectorisable approximations are accurate enough.
#[inline(always)]
pub fn value_of(op: Unary, x: f64, shared: f64, model: &Model) -> f64 {
    match op {
        _ if !model.is_f32() => op.float(x),
        Unary::Exp => approximate::exp(x),
        Unary::Erf => approximate::erf(x, shared),
        Unary::Tanh => approximate::tanh(x),
        Unary::Sigmoid => approximate::sigmoid(x),
        _ => op.float(x),
    }
}

/// The branch-free case of [`unary`], through [`max_derivative`]. Also returns whether that case covers `x`.
#[inline(always)]
pub fn smooth(op: Unary, x: Real, (value, shared): (f64, f64), model: &Model) -> (Real, bool) {
    let derivative = choose(x.hard == 0.0, 0.0, max_derivative(op, x, value, shared));
    let propagated = Real { value, hard: derivative * x.hard, typical: derivative * x.typical };
    let result = model.rounded(propagated, model.unary_allowance(op, x.value, value), x.value != 0.0);
    (result, is_finite(derivative) & is_finite(x.value) & is_finite(value))
}

/// A float comparison, since `f64::is_finite` tests bits and so moves the value out of the vector registers.
#[inline(always)]
fn is_finite(x: f64) -> bool {
    x.abs() <= f64::MAX
}

/// `x` as the second factor of `x * x`. Both factors have the same error, so its effects add linearly and not in
/// quadrature. Scaling one by √3 gives that result: √(1 + 3) = 2.
#[inline(always)]
pub fn correlated(x: Real) -> Real {
    Real { typical: SQRT_3 * x.typical, ..x }
}

/// `op(x)` with its errors, for any `x`.
pub fn unary(op: Unary, x: Real, range: Interval, model: &Model) -> Real {
    let shared = shared_part(op, x.value);
    let value = value_of(op, x.value, shared, model);
    match op {
        _ if x.is_unchecked() => return Real::unchecked(value),
        Unary::Neg | Unary::Abs => return Real { value, ..x },
        Unary::Square => return multiply(x, correlated(x), model),
        _ => {}
    }
    if x.has_overflowed() {
        return overflow::unary(op, value, model);
    }
    if !value.is_finite() {
        let is_overflow = x.value.is_finite() && matches!(op, Unary::Exp | Unary::Exp2 | Unary::Expm1);
        return match is_overflow {
            true if x.hard < x.value / 64.0 => Real::overflowed(value),
            _ => Real::exact(value).checked_if(!is_overflow && x.hard == 0.0),
        };
    }
    let moved = |error: f64| if error == 0.0 { 0.0 } else { max_change(op, x.value, value, interval(x, error, range)) };
    let result = if op.is_step() {
        return Real::within(value, moved(x.hard));
    } else if x.hard == 0.0 {
        Real::exact(value)
    } else if let Some(derivative) =
        Some(max_derivative(op, x, value, shared)).filter(|derivative| derivative.is_finite())
    {
        Real { value, hard: derivative * x.hard, typical: derivative * x.typical }
    } else {
        let Some(result) = propagated(value, |count| moved(capped_error(x, count))) else {
            return Real::unchecked(value);
        };
        result
    };
    model.rounded(result, model.unary_allowance(op, x.value, value), x.value != 0.0 && x.value.is_finite())
}

/// Whether both are finite and checked, which the `_ordinary` rules assume.
#[inline(always)]
pub fn are_ordinary(a: Real, b: Real) -> bool {
    is_finite(a.value) & is_finite(b.value) & !a.is_unchecked() & !b.is_unchecked()
}

/// The result if an operand is unchecked, infinite or NaN: exactly what IEEE arithmetic gives, or else unchecked.
#[inline(always)]
fn special(op: Binary, a: Real, b: Real, model: &Model) -> Real {
    if a.has_overflowed() || b.has_overflowed() {
        return overflow::binary(op, a, b, model);
    }
    // Infinity times a value that may be zero, or of either sign, could be anything.
    let is_ambiguous =
        |x: Real| x.is_unchecked() || !matches!(op, Binary::Add) && x.hard > 0.0 && x.hard >= x.value.abs();
    let value = op.float(a.value, b.value);
    if is_ambiguous(a) || is_ambiguous(b) { Real::unchecked(value) } else { Real::exact(value) }
}

/// `a + b`. The rounding is charged on the operands' magnitudes and not on the result's, since kernels regroup sums.
/// `terms` counts the terms already summed in each operand: a kernel may add the other operand first, and round it once
/// for each.
#[inline(always)]
pub fn add_ordinary(a: Real, b: Real, terms: (usize, usize), model: &Model) -> Real {
    let (size_a, size_b) = (model.unit() * a.value.abs(), model.unit() * b.value.abs());
    let (terms_a, terms_b) = (terms.0 as f64, terms.1 as f64);
    let hard = a.hard + b.hard + (terms_b + 1.0) * size_a + (terms_a + 1.0) * size_b;
    let (own_a, own_b) = (size_a * (1.0 + terms_b / 3.0).sqrt(), size_b * (1.0 + terms_a / 3.0).sqrt());
    model.finish(a.value + b.value, hard, [a.typical, b.typical, own_a, own_b], hard > 0.0)
}

#[inline(always)]
pub fn multiply(a: Real, b: Real, model: &Model) -> Real {
    if are_ordinary(a, b) { multiply_ordinary(a, b, model) } else { special(Binary::Mul, a, b, model) }
}

#[inline(always)]
pub fn multiply_ordinary(a: Real, b: Real, model: &Model) -> Real {
    let (value, size_a, size_b) = (a.value * b.value, a.value.abs(), b.value.abs());
    let own = model.binary_allowance(Binary::Mul, a.value, b.value, value);
    let hard = model.times(size_a, b.hard) + model.times(size_b + b.hard, a.hard) + own;
    let (from_a, from_b) = (model.times(size_b + b.typical, a.typical), model.times(size_a, b.typical));
    model.finish(value, hard, [from_a, from_b, own * UNIFORM_STD_DEV], (size_a != 0.0) & (size_b != 0.0))
}

/// `a / b`, where `range` is the known range of `b`. Unchecked if a right kernel may well divide by zero.
#[inline(always)]
pub fn divide_by_nonzero(a: Real, b: Real, range: Interval, model: &Model) -> Real {
    let value = a.value / b.value;
    // The smallest magnitude that the divisor's known range allows.
    let floor = choose(b.value > 0.0, range.0, -range.1);
    let floor = choose(floor < b.value.abs(), floor, b.value.abs());
    let floor = choose(floor > 0.0, floor, 0.0);
    let least = |error: f64| choose(b.value.abs() - error > floor, b.value.abs() - error, floor);
    let hard = model.times(a.hard + model.times(value.abs(), b.hard), 1.0 / least(b.hard));
    let (nearest, own) = (least(capped_error(b, 1.0)), model.binary_allowance(Binary::Div, a.value, b.value, value));
    let errors = [a.typical / nearest, model.times(value.abs(), b.typical) / nearest, own * UNIFORM_STD_DEV];
    model.finish(value, hard + own, errors, a.value != 0.0).checked_if(least(capped_error(b, PLAUSIBLE_ERRORS)) != 0.0)
}

#[inline(always)]
pub fn maximum(a: Real, b: Real) -> Real {
    let value = Binary::Maximum.float(a.value, b.value);
    if a.is_unchecked() || b.is_unchecked() {
        Real::unchecked(value)
    } else if !value.is_finite() {
        [a, b].into_iter().find(|x| x.value == value && x.has_overflowed()).unwrap_or(Real::exact(value))
    } else {
        maximum_ordinary(a, b)
    }
}

#[inline(always)]
pub fn maximum_ordinary(a: Real, b: Real) -> Real {
    let ranked =
        |of_a: f64, of_b: f64| (choose(a.value >= b.value, of_a, of_b), choose(a.value >= b.value, of_b, of_a));
    let (value, hard, typical) = (ranked(a.value, b.value), ranked(a.hard, b.hard), ranked(a.typical, b.typical));
    // `lead` is how far the smaller operand could get past the larger. That is rare, but the error is then the smaller
    // operand's own.
    let lead = hard.1 - (value.0 - value.1);
    let greater = |known: f64, other: f64| choose(other > known, other, known);
    let overtaken = choose(typical.1 < lead, typical.1, lead);
    Real { value: value.0, hard: greater(hard.0, lead), typical: greater(typical.0, overtaken) }
}

fn power(a: Real, b: Real, range: Interval, model: &Model) -> Real {
    let value = Binary::Pow.float(a.value, b.value);
    if !value.is_finite() {
        let is_outside_domain = a.hard == 0.0 && b.hard == 0.0 && (a.value == 0.0 || value.is_nan());
        let is_overflow =
            value.is_infinite() && a.hard < FIRST_ORDER_LIMIT * a.value.abs() && b.hard < FIRST_ORDER_LIMIT;
        return if is_overflow { Real::overflowed(value) } else { Real::exact(value).checked_if(is_outside_domain) };
    }
    // `pow` has its extremes at the corners of the operands' intervals, or at a base of zero.
    let moved = |count: f64| {
        let ((low, high), error) = (interval(a, capped_error(a, count), range), capped_error(b, count));
        let bases = [low, high, 0f64.clamp(low, high)];
        let corners = bases.into_iter().flat_map(|x| [b.value - error, b.value + error].map(|y| libm::pow(x, y)));
        let distances = corners.map(|corner| (corner - value).abs());
        let most = distances.fold(0.0, |most: f64, next| if next > most || next.is_nan() { next } else { most });
        // A negative power has a pole at zero.
        if most.is_infinite() && low <= 0.0 && high >= 0.0 { f64::NAN } else { most }
    };
    // The relative error of the result, to first order, given an absolute error in each operand.
    let relative_error = |of_a: f64, of_b: f64| {
        let from_exponent = if of_b == 0.0 { 0.0 } else { libm::log(a.value).abs() * of_b };
        mul_or_zero((b.value / a.value).abs(), of_a) + from_exponent
    };
    let relative = relative_error(a.hard, b.hard);
    let result = if relative < FIRST_ORDER_LIMIT && a.hard <= FIRST_ORDER_LIMIT * a.value.abs() {
        let size = value.abs() * (1.0 + 4.0 * FIRST_ORDER_LIMIT);
        Real { value, hard: size * relative, typical: size * relative_error(a.typical, b.typical) }
    } else {
        let Some(result) = propagated(value, moved) else { return Real::unchecked(value) };
        result
    };
    model.rounded(result, model.binary_allowance(Binary::Pow, a.value, b.value, value), a.value != 0.0)
}

fn remainder(op: Binary, a: Real, b: Real, model: &Model) -> Real {
    let value = op.float(a.value, b.value);
    if b.value.abs() <= b.hard {
        return if b.hard == 0.0 { Real::exact(value) } else { Real::unchecked(value) };
    }
    // The divisor's error counts once for each time that the divisor is subtracted.
    let quotient = (a.value / b.value).abs().ceil();
    let result = Real { value, hard: a.hard + quotient * b.hard, typical: a.typical + quotient * b.typical };
    let result = result.allow(model.binary_allowance(op, a.value, b.value, value));
    let to_jump = value.abs().min(b.value.abs() - value.abs());
    // Near a multiple of the divisor, a kernel may land on the other side of the jump.
    if to_jump < result.hard { Real::within(value, b.value.abs() + result.hard) } else { result }
}

fn atan2(y: Real, x: Real, model: &Model) -> Real {
    let value = Binary::Atan2.float(y.value, x.value);
    let angle_error = |error_y: f64, error_x: f64| match error_y.hypot(error_x) {
        0.0 => 0.0,
        // The point may cross the branch cut along the negative x axis.
        _ if x.value < error_x && y.value.abs() < error_y => TAU,
        error => (error / y.value.hypot(x.value)).asin().min(PI),
    };
    let moved = |count: f64| angle_error(capped_error(y, count), capped_error(x, count));
    let Some(result) = propagated(value, moved) else { return Real::unchecked(value) };
    model.rounded(result, model.binary_allowance(Binary::Atan2, y.value, x.value, value), y.value != 0.0)
}

/// `op(a, b)` with its errors, for any operands. [`add_ordinary`] explains `terms`, and `ranges` are the operands'
/// known ranges.
#[inline(always)]
pub fn binary(
    op: Binary,
    a: Real,
    b: Real,
    terms: (usize, usize),
    ranges: (Interval, Interval),
    model: &Model,
) -> Real {
    match op {
        Binary::Add | Binary::Sub => {
            let b = if op == Binary::Sub { b.negated() } else { b };
            if are_ordinary(a, b) { add_ordinary(a, b, terms, model) } else { special(Binary::Add, a, b, model) }
        }
        Binary::Mul => multiply(a, b, model),
        Binary::Maximum => maximum(a, b),
        Binary::Minimum => maximum(a.negated(), b.negated()).negated(),
        _ if !are_ordinary(a, b) => match special(op, a, b, model) {
            // A finite result from infinite operands, such as `atan2(inf, 1)`, is still rounded.
            result if result.value.is_finite() && result.value != 0.0 => {
                result.allow(a.hard + model.binary_allowance(op, 1.0, 1.0, result.value))
            }
            result => result,
        },
        Binary::Div if b.value == 0.0 => Real::exact(a.value / b.value).checked_if(a.hard == 0.0 && b.hard == 0.0),
        Binary::Div => divide_by_nonzero(a, b, ranges.1, model),
        Binary::Pow => power(a, b, ranges.0, model),
        Binary::Atan2 => atan2(a, b, model),
        _ => remainder(op, a, b, model),
    }
}

/// A comparison. Its slack is 1 where the operands' bounds overlap, since either answer is then right.
#[inline]
pub fn compare(op: Comparison, a: Real, b: Real) -> Whole {
    let (value, reach, gap) = (op.holds(a.value, b.value).into(), a.hard + b.hard, (a.value - b.value).abs());
    let straddles = reach > 0.0 && gap <= reach && gap.is_finite();
    Whole { value, slack: if reach.is_nan() { reach } else { straddles.into() } }
}

/// `Op::Either`. Where `is_free` may hold, gives the midpoint of `low..=high`, with a bound that covers exactly that
/// interval.
#[inline]
pub fn either(x: Real, is_free: Whole, low: Real, high: Real) -> Real {
    let (low, high) = (low.value - low.hard, high.value + high.hard);
    match is_free {
        Whole { value: 0, slack: 0.0 } => x,
        _ if is_free.is_unchecked() || !(high - low).is_finite() => Real::unchecked(x.value),
        _ => Real::within(low.midpoint(high), (high - low) / 2.0),
    }
}

/// `Op::Blur`: adds `hard` and `typical` unit roundoffs of `size` to the errors of `x`.
#[inline]
pub fn blur(x: Real, size: Real, (hard, typical): (f64, f64), model: &Model) -> Real {
    let unit = model.unit() * size.value;
    match x.hard + hard * unit {
        hard if unit.is_finite() => Real { value: x.value, hard, typical: quadrature(x.typical, typical * unit) },
        _ => Real::unchecked(x.value),
    }
}

/// A cast to the float `format`. The bound reaches whatever the ends of the bound of `x` may round to.
#[inline]
pub fn round(x: Real, format: Format, model: &Model) -> Real {
    let value = format.round(x.value);
    // On overflow, NVIDIA's conversions to 8 bits saturate and PyTorch's do not, so neither result is required.
    if format.is_8_bit() && value.is_infinite() {
        return Real::unchecked(value);
    }
    if x.is_unchecked() || !x.value.is_finite() {
        return Real { value, ..x };
    }
    let (low, high) = (x.value - x.hard, x.value + x.hard);
    let (low, high) = match model.converts_to_nearest() {
        true => (format.round(low), format.round(high)),
        false => (format.round_with(low, f64::floor), format.round_with(high, f64::ceil)),
    };
    let flushed = if model.may_flush(format) && value.abs() < format.min_normal() { value.abs() } else { 0.0 };
    match (value - low).max(high - value).max(flushed) {
        _ if value.is_infinite() && low == high => Real::exact(value),
        hard if value.is_infinite() || hard.is_infinite() && x.hard.is_finite() => Real::unchecked(value),
        hard => Real { value, hard, typical: hard.min(x.typical + format.ulp(value) + flushed) },
    }
}

/// A cast from a float to an integer. Languages disagree on a value that is out of range, so that is unchecked.
#[inline]
pub fn truncate(x: Real, range: Interval, dtype: Dtype) -> Whole {
    let (least, greatest) = dtype.int_range();
    let (low, high) = interval(x, x.hard, range);
    let (low, middle, high) = (low.trunc(), x.value.trunc(), high.trunc());
    let value = middle as i128 as i64;
    if !x.is_unchecked() && x.value.is_finite() && (least..=greatest).contains(&(middle as i128)) {
        Whole { value, slack: (middle - low).max(high - middle) }
    } else {
        Whole::unchecked(value)
    }
}
