//! Fills for the values that random numbers never hit: ties, thresholds, zeros and the ends of the range.

use kernspec_oracles::format::power_of_two;

use super::{FillRequest, Pattern, each};

/// A few distinct values repeated many times, or random values whose maximum and minimum repeat in each row.
pub fn ties<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let (plain, length) = (request.plain(), request.row_length());
    if let Some(distinct) = request.variant(&[Some(2), None, Some(5), None]) {
        return each(move |index| plain(request.key.with(index as u64).below(0, distinct)));
    }
    let place = request.placed(0.0, 2.0);
    let (low, high) =
        if request.dtype.is_float() { (place(-3.0), place(3.0)) } else { (request.range.low, request.range.high) };
    each(move |index| {
        let (row, column) = request.row_of(index);
        match (0..6).find(|&tie| row.below(tie, length) == column) {
            Some(tie) if tie % 2 == 0 => high,
            Some(_) => low,
            None => plain(index),
        }
    })
}

/// Values exactly halfway between two integers, before or after scaling. All have few significant bits, so scaling is
/// exact and each tie has one correct answer.
pub fn halves<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let scales = request.power_of_two_scales();
    let reach = request.variant(&[4, 130, 20]);
    // A smaller input is often a scale or an offset. Ones keep the largest input's values at exact halves.
    let is_plain = !request.is_largest && request.draw.is_multiple_of(2);
    each(move |index| {
        let key = request.key.with(index as u64);
        let scale = match key.below(1, 4) {
            _ if is_plain => return 1.0,
            0 => power_of_two(-(key.below(2, 8) as i32)),
            1 if !scales.is_empty() => key.pick(2, &scales),
            _ => 1.0,
        };
        request.signed(key, (key.below(3, reach) as f64 + 0.5) * scale)
    })
}

/// The formula's constants and their neighbours, where `<` and `<=` disagree.
pub fn thresholds<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let is_inside = |value: &f64| (request.range.low..=request.range.high).contains(value);
    let written = request.survey.constants.iter().chain(&[0.0, 1.0]).flat_map(|&value| [value, -value]);
    let values: Vec<f64> = written.filter(is_inside).chain([request.plain()(0)]).collect();
    each(move |index| {
        let key = request.key.with(index as u64);
        request.beside(key.pick(0, &values), key.pick(1, &[0.0, 0.0, -1.0, 1.0]))
    })
}

/// One value throughout, or one for each row. The variance is zero, and rounding errors all have the same sign.
pub fn constant<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let (plain, length) = (request.plain(), request.row_length());
    let scale = if request.dtype.is_float() { request.variant(&[1.0, 1.0, 1.0, 50.0]) } else { 1.0 };
    match request.variant(&[0, 1, 2]) {
        0 => each(move |_| scale * plain(0)),
        1 => each(move |index| scale * plain(index / length)),
        _ => each(|_| 1.0),
    }
}

/// Zeros: everywhere, in some inputs, in some rows, or scattered. They have both signs in the first draws, if -0 is
/// allowed.
pub fn zeros<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let (plain, has_signs) = (request.plain(), request.draw % 8 < 4);
    each(move |index| {
        let zero = if has_signs { 0f64.copysign(request.key.with(index as u64).sign(1)) } else { 0.0 };
        let deciding = request.variant(&[
            None,
            Some(request.key.with(index as u64)),
            Some(request.row_of(index).0),
            Some(request.key),
        ]);
        if deciding.is_none_or(|key| key.below(u64::MAX - 3, 2) == 0) { zero } else { plain(index) }
    })
}

/// The ends of the range: mixed, all at one end, or among plain values.
pub fn ends<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let plain = request.plain();
    // The infinities are later clamped to the range.
    let (low, high) = (Some(f64::NEG_INFINITY), Some(f64::INFINITY));
    let variants: [&[Option<f64>]; 4] =
        [&[high], &[low, high], &[low], &[low, high, Some(0.0), Some(-1.0), None, None]];
    let choices = request.variant(&variants).to_vec();
    each(move |index| request.key.with(index as u64).pick(0, &choices).unwrap_or_else(|| plain(index)))
}

/// Rising or falling along each row, so that a running maximum changes at every step, or never.
pub fn ramp<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let (slope, spread) = request.variant(&[(1.0, 2.0), (-1.0, 2.0), (1.0, 50.0), (-1.0, 50.0)]);
    let (place, length) =
        (request.placed(0.0, if request.dtype.is_float() { spread } else { f64::MAX }), request.row_length());
    each(move |index| {
        let along = ((index % length) as f64 + request.key.uniform(index as u64)) / length as f64;
        place(slope * (6.0 * along - 3.0))
    })
}

/// One value in each row that dwarfs the rest: first, last or anywhere. A softmax whose maximum misses it overflows.
pub fn spike<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let (plain, length) = (request.plain(), request.row_length());
    let height = request.variant(&[200.0, 200.0, -200.0, 12.0, request.range.reach(), -request.range.reach()]);
    each(move |index| {
        let (row, column) = request.row_of(index);
        let places = [0, length - 1, length - 1, row.below(1, length), row.below(2, length), row.below(3, length)];
        if row.pick(0, &places) == column { height } else { plain(index) }
    })
}
