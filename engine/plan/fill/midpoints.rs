//! The fill of values at which a rounding changes its result, and the floats just beside them.

use kernspec_oracles::format::{Format, power_of_two};
use kernspec_oracles::random::Key;

use super::{FillRequest, Pattern, Patterns, each};
use crate::plan::survey::Survey;

/// Stands in for a small format that a formula spells out, and that the survey therefore cannot name.
const E2M1: Format = Format { name: "e2m1", precision: 2, min_exponent: 0, max: 6.0 };

pub fn patterns(survey: &Survey) -> Patterns {
    let rounds = survey.has_steps || !survey.narrow_formats.is_empty() || !survey.table.is_empty();
    Patterns::all_long(if rounds && subject(survey).is_some() { 4 } else { 0 })
}

/// The input that gets the midpoints: the first of the largest float inputs.
fn subject(survey: &Survey) -> Option<usize> {
    let floats = survey.inputs_where(|input| input.format.is_some());
    floats.into_iter().rev().max_by_key(|&position| survey.inputs[position].count)
}

pub fn midpoints<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let Some(own) = request.dtype.format().filter(|_| subject(request.survey) == Some(request.position)) else {
        // A scale of one and an offset of zero bring the midpoints to the rounding unchanged.
        let is_addend = request.survey.inputs[request.position].is_addend;
        return each(move |_| if is_addend { 0.0 } else { 1.0 });
    };
    match request.draw % 4 {
        0 => between_integers(request, own),
        1 => between_floats(request, own),
        _ => in_scaled_blocks(request),
    }
}

/// Integers and halves with their neighbours, such as 0.49999997, up to where the dtype has no fraction left.
fn between_integers<'a>(request: &'a FillRequest, own: Format) -> Pattern<'a> {
    let no_fraction = power_of_two(own.precision - 1);
    let large = [no_fraction + 1.0, no_fraction - 0.5, no_fraction / 2.0 + 0.5, 2.0 * no_fraction - 1.0];
    let limits = [127.5, 128.5, 255.5, 32767.5, power_of_two(31), power_of_two(-30)];
    let steps = [&[0.5, 1.5][..], &large, &[1.0, 2.0, 2.5], &limits].concat();
    let scales = [vec![1.0], request.power_of_two_scales()].concat();
    let listed: Vec<f64> = (scales.iter().take(5))
        .flat_map(|scale| steps.iter().flat_map(move |step| [step * scale, -step * scale]))
        .flat_map(|step| [-1.0, 0.0, 1.0].map(|side| request.beside(step, side)))
        .filter(|value| (request.range.low..=request.range.high).contains(value))
        .collect();
    let octaves = exponent(request.range.reach().max(1.0)).min(own.precision) as usize + 2;
    each(move |index| {
        // Each round goes on where the last one stopped, so that short tensors get through the list too.
        let at = (index + request.draw / 4 * request.count()) % (2 * listed.len()).max(1);
        listed.get(at).copied().unwrap_or_else(|| {
            let key = request.key.with(index as u64);
            let halves = (power_of_two(key.below(1, octaves) as i32) * (1.0 + key.uniform(2))).floor();
            let step = request.signed(key, halves / 2.0 * key.pick(3, &scales));
            request.beside(step, key.pick(4, &[-1.0, 0.0, 1.0]))
        })
    })
}

/// The midpoints of the narrow formats at every magnitude: exact, or with one lower bit that decides the rounding.
fn between_floats<'a>(request: &'a FillRequest, own: Format) -> Pattern<'a> {
    let range = request.range;
    let least = 0f64.clamp(range.low, range.high).abs().max(own.min_normal());
    each(move |index| {
        let key = request.key.with(index as u64);
        let format = narrow_format(request, key);
        let overflow = format.max + format.ulp(format.max) / 2.0;
        let value = match index {
            0..3 if !format.is_8_bit() && overflow < range.reach() => overflow,
            _ => midpoint(format, key, least, range.reach()),
        };
        let lower_bits = (own.precision - format.precision - 1).max(1) as usize;
        let sticky = key.sign(5) * own.ulp(value) * power_of_two(key.below(6, lower_bits) as i32);
        let nudged = [request.beside(value, -1.0), value, request.beside(value, 1.0), value + sticky, value][index % 5];
        request.signed(key, nudged)
    })
}

/// Blocks whose largest magnitude is a quantiser's own limit, times a power of two. The scale that it derives is then
/// exact, and the other elements land on its midpoints.
fn in_scaled_blocks<'a>(request: &'a FillRequest) -> Pattern<'a> {
    const SHORTEST_BLOCK: usize = 8;
    let (table, length) = (&request.survey.table, request.row_length());
    let mut peaks = Vec::from_iter(table.iter().map(|value| value.abs()).reduce(f64::max));
    peaks.extend(request.survey.factors.iter().filter(|factor| !(**factor as u64).is_power_of_two()));
    peaks.extend(peaks.is_empty().then_some(E2M1.max));
    let peak = peaks[(request.draw / 4 * 2 + request.draw % 2) % peaks.len()];
    let room = exponent((request.range.reach() / peak).clamp(power_of_two(-60), 1.0));
    let scale = power_of_two(room - (request.draw / 4 * 3 % 8) as i32);
    each(move |index| {
        let (key, row, column) = (request.key.with(index as u64), index / length, index % length);
        if column == 0 || (row + column) % SHORTEST_BLOCK == 0 {
            return request.signed(key, peak * scale);
        }
        let value = match key.below(7, 4) {
            0 | 1 if !table.is_empty() => {
                let at = key.below(8, table.len() - 1);
                table[at].midpoint(table[at + 1]) * scale
            }
            0 | 1 => request.signed(key, midpoint(narrow_format(request, key), key, peak / 4096.0, peak) * scale),
            2 => request.signed(key, ((peak * key.uniform(8)).floor() + 0.5).min(peak) * scale),
            _ => request.signed(key, (4.0 * peak * key.uniform(8)).floor() / 4.0 * scale),
        };
        // Only the second pattern has neighbours, since an inexact scale leaves them undecided.
        request.beside(value, if request.draw % 2 == 1 { key.pick(9, &[-1.0, 0.0, 0.0, 1.0]) } else { 0.0 })
    })
}

fn narrow_format(request: &FillRequest, key: Key) -> Format {
    if request.survey.narrow_formats.is_empty() { E2M1 } else { key.pick(1, &request.survey.narrow_formats) }
}

/// A value halfway between two neighbours in `format`, from about `least` up to `greatest`.
fn midpoint(format: Format, key: Key, least: f64, greatest: f64) -> f64 {
    let greatest = greatest.min(format.max).max(f64::MIN_POSITIVE);
    let top = exponent(greatest);
    let bottom = exponent(least.max(format.ulp(0.0) / 2.0)).min(top);
    let value = power_of_two(bottom + key.below(2, (top - bottom) as usize + 1) as i32) * (1.0 + key.uniform(3));
    let value = if value < greatest { value } else { value / 2.0 };
    (format.round_with(value, f64::floor) + format.ulp(value) / 2.0).min(greatest)
}

/// The floor of the base-2 logarithm, read from the bits so that it is the same on every platform.
fn exponent(value: f64) -> i32 {
    (value.to_bits() >> 52 & 0x7ff) as i32 - 1023
}
