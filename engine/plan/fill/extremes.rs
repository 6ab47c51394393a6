//! Fills that drive a formula's intermediates, or a dtype, to their limits.

use std::f64::consts::LN_2;

use super::{FillRequest, Pattern, Patterns, each};
use crate::plan::integer_reach::IntegerReach;
use crate::plan::survey::Survey;

/// The inputs that can take either sign. Each is negative on its own in one pattern.
fn two_signed(survey: &Survey) -> Vec<usize> {
    const MOST: usize = 8;
    let mut inputs = survey.inputs_where(|input| input.range.low < 0.0 && input.range.high > 0.0);
    inputs.truncate(MOST);
    inputs
}

pub fn extremes_patterns(survey: &Survey) -> Patterns {
    let signed = two_signed(survey).len();
    // The `ends` fill already takes a function of one value to its extremes.
    Patterns::all_long(if survey.reduces || survey.inputs.len() > 1 { signed + 1 + usize::from(signed > 1) } else { 0 })
}

/// Large values of one sign in each input: one input negative, then none, then all. Nothing cancels, so every dot
/// product and block sum is far above zero, or far below.
pub fn extremes<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let (signed, range) = (two_signed(request.survey), request.range);
    let pattern = request.draw % (signed.len() + 1 + usize::from(signed.len() > 1));
    let is_negative = match signed.iter().position(|&input| input == request.position) {
        Some(place) => pattern == place || pattern > signed.len(),
        // Indices and masks stay varied.
        None if !request.dtype.is_float() => return each(request.plain()),
        None => -range.low > range.high,
    };
    let magnitude = if request.dtype.is_float() { request.ceiling.min(range.reach()) } else { range.reach() };
    let end = (if is_negative { -magnitude } else { magnitude }).clamp(range.low, range.high);
    each(move |index| end * (1.0 - request.key.uniform(index as u64) / 16.0))
}

pub fn exponents_patterns(survey: &Survey) -> Patterns {
    let reaches_f16_overflow = survey.inputs.iter().any(|input| input.format.is_some() && input.range.reach() > 11.0);
    Patterns::all_long((survey.exponentiates && reaches_f16_overflow).into())
}

/// Arguments on both sides of where an exponential overflows, turns subnormal and vanishes, and far beyond.
pub fn exponents<'a>(request: &'a FillRequest) -> Pattern<'a> {
    /// Base-2 logarithms of the result: around the limits of f32, then those of f16 and f64.
    const POWERS: [f64; 18] = [
        127.75, -124.5, 128.25, -126.5, 260.0, -200.0, 127.25, -149.5, 1400.0, -1400.0, 15.75, 16.25, -13.75, -24.5,
        1023.75, 1024.25, -1021.75, -1074.5,
    ];
    /// What turns a power into an argument of `exp`, `sigmoid`, `exp2` and `tanh`.
    const UNITS: [f64; 6] = [LN_2, -LN_2, 1.0, -1.0, LN_2 / 2.0, -LN_2 / 2.0];
    let plain = request.plain();
    each(move |index| {
        // Each draw goes on where the last one stopped, so that short tensors get through the list too.
        let (key, at) = (request.key.with(index as u64), index + request.draw * request.count() + 7 * request.position);
        let value = match UNITS.get(at / POWERS.len() % (2 * UNITS.len())) {
            Some(unit) => unit * (POWERS[at % POWERS.len()] + 0.4 * (key.uniform(1) - 0.5)),
            None => key.sign(0) * key.pick(2, &[30.0, 120.0, 1000.0]) * key.uniform(1),
        };
        if (request.range.low..=request.range.high).contains(&value) { value } else { plain(index) }
    })
}

fn with_subnormals(survey: &Survey) -> Vec<usize> {
    survey.inputs_where(|input| {
        let nearest_zero = 0f64.clamp(input.range.low, input.range.high).abs();
        input.has_default_subnormals && input.format.is_some_and(|format| nearest_zero < format.min_normal())
    })
}

pub fn subnormals_patterns(survey: &Survey) -> Patterns {
    let inputs = with_subnormals(survey).len();
    Patterns { count: inputs + usize::from(inputs > 1), long: 0 }
}

/// Nothing but subnormals, since normal values would hide them in a sum: in all the inputs that have them by default,
/// then in each alone.
pub fn subnormals<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let inputs = with_subnormals(request.survey);
    let is_chosen = match (request.draw % (inputs.len() + 1)).checked_sub(1) {
        Some(alone) => inputs[alone] == request.position,
        None => inputs.contains(&request.position),
    };
    let Some(format) = request.dtype.format().filter(|_| is_chosen) else { return each(request.plain()) };
    let least = format.ulp(0.0);
    each(move |index| {
        let key = request.key.with(index as u64);
        let between = least.max(format.min_normal() * key.uniform(2));
        request.signed(key, key.pick(1, &[least, format.min_normal() - least, between, between, between, between]))
    })
}

pub fn limits_patterns(survey: &Survey) -> Patterns {
    Patterns::all_long(if survey.inputs.iter().any(|input| input.may_widen) { 4 } else { 0 })
}

/// An element of the `limits` fill, before it gives way to the results: a mix of limits and powers of two, values near
/// the greatest, values near the least or the sign bit, or any bits.
pub fn wide_integer(request: &FillRequest, reach: IntegerReach, index: usize) -> i128 {
    const FEW_BITS: u32 = 4;
    let (least, greatest) = request.dtype.int_range();
    let (least, greatest) = (least.max(-1 << reach.bits), greatest.min((1 << reach.bits) - 1));
    let (key, width) = (request.key.with(index as u64), (greatest + 1).ilog2());
    let (near, bottom) = (key.pick(1, &[0, 0, 1, 2]), if least < 0 { least } else { greatest / 2 + 1 });
    let value = match request.draw % 4 {
        0 => {
            let power = 1 << key.below(2, width as usize);
            key.pick(3, &[greatest - near, bottom + near, greatest, bottom, power - near, near - power, 0])
        }
        1 => greatest - near,
        2 => bottom + near,
        _ => least + i128::from(key.bits(2)) % (greatest - least + 1),
    };
    let dropped = if reach.needs_few_bits { width.saturating_sub(FEW_BITS) } else { 0 };
    let lowest = if reach.divides && least < 0 { least + (1 << dropped) } else { least };
    (value >> dropped << dropped).max(lowest)
}
