//! A fill's arguments: the shape, dtype and range of the input to fill, with helpers for drawing values.

use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::format::{Format, power_of_two};
use kernspec_oracles::random::Key;
use kernspec_oracles::strided::count;

use crate::plan::survey::Survey;
use crate::spec::Allow;

/// An inclusive range of values. Both ends are representable in the dtype.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    /// The exact ends of an integer range, since an f64 cannot hold every 64-bit integer.
    ints: (i128, i128),
    /// The dtype's own limits if the formula only moves and compares the input, and otherwise the same as `ints`.
    extremes: (i128, i128),
}

impl Range {
    /// Rounds the ends inwards. `None` if no value of the dtype is between them.
    pub fn new(low: Scalar, high: Scalar, dtype: Dtype) -> Option<Range> {
        if low.to_f64().is_nan() || high.to_f64().is_nan() {
            return None;
        }
        let Some(format) = dtype.format() else {
            let to_integer =
                |end: Scalar, inward: fn(f64) -> f64| end.to_int().map_or(inward(end.to_f64()) as i128, i128::from);
            let (least, greatest) = dtype.int_range();
            let ints = (to_integer(low, f64::ceil).max(least), to_integer(high, f64::floor).min(greatest));
            return (ints.0 <= ints.1).then_some(Range {
                low: ints.0 as f64,
                high: ints.1 as f64,
                ints,
                extremes: ints,
            });
        };
        let end = |end: Scalar, inward: fn(f64) -> f64| {
            format.round_with(end.to_f64().clamp(-format.max, format.max), inward) + 0.0
        };
        let (inner_low, inner_high) = (end(low, f64::ceil), end(high, f64::floor));
        // A range of one number means that number, rounded.
        let (low, high) = if low == high {
            (end(low, f64::round_ties_even), end(low, f64::round_ties_even))
        } else {
            (inner_low, inner_high)
        };
        (low <= high).then_some(Range { low, high, ints: (0, 0), extremes: (0, 0) })
    }

    pub fn default_for(dtype: Dtype, is_only_moved: bool) -> Range {
        if dtype.is_float() {
            let end = match dtype.format() {
                Some(format) if format.is_8_bit() => format.max,
                _ if dtype == Dtype::F16 => 100.0,
                _ => 1e4,
            };
            let high = dtype.format().map_or(end, |format| format.round_with(end, f64::floor));
            return Range { low: -high, high, ints: (0, 0), extremes: (0, 0) };
        }
        let all = dtype.int_range();
        let ints = if dtype.size() == 1 { all } else { (all.0.max(-100), 100) };
        Range { low: ints.0 as f64, high: ints.1 as f64, ints, extremes: if is_only_moved { all } else { ints } }
    }

    /// Rounds `value` and clamps it to the range. An infinity gives one of the `extremes`.
    pub fn nearest_int(&self, value: f64) -> i64 {
        let (low, high) = if value.is_infinite() { self.extremes } else { self.ints };
        (value.round_ties_even() as i128).clamp(low, high) as i64
    }

    /// The ends, moved inwards to the numbers with the fewest significant bits.
    pub fn roundest_ends(&self) -> (f64, f64) {
        let inward = |end: f64, round: fn(f64) -> f64| {
            let with_bits = |bits: i32| {
                let step = Format::F64.ulp(end) * power_of_two(Format::F64.precision - bits);
                round(end / step) * step
            };
            (1..Format::F64.precision)
                .map(with_bits)
                .find(|value| (self.low..=self.high).contains(value))
                .unwrap_or(end)
        };
        (inward(self.low, f64::ceil), inward(self.high, f64::floor))
    }

    /// The largest magnitude in the range, capped so that arithmetic on it stays finite.
    pub fn reach(&self) -> f64 {
        self.low.abs().max(self.high.abs()).min(f64::MAX / 16.0)
    }
}

#[derive(Clone, Copy)]
pub struct FillRequest<'a> {
    /// The random key of this input.
    pub key: Key,
    /// A random key that all inputs of the case share.
    pub shared: Key,
    pub draw: usize,
    pub shape: &'a [usize],
    pub dtype: Dtype,
    pub range: Range,
    pub allow: Allow,
    pub survey: &'a Survey,
    /// The input's position in the spec.
    pub position: usize,
    /// The largest magnitude for a fill that backs off until the results fit.
    pub ceiling: f64,
    /// True for exactly one input of the case, which has the most elements.
    pub is_largest: bool,
    /// It is a large input of a case that is judged on slices, so no golden depends on its values.
    pub is_sliced: bool,
}

impl FillRequest<'_> {
    pub fn count(&self) -> usize {
        count(self.shape)
    }

    /// Picks one of `variants`. Successive draws take them in turn.
    pub fn variant<T: Copy>(&self, variants: &[T]) -> T {
        variants[self.draw % variants.len()]
    }

    /// The length of the last axis that is longer than 1.
    pub fn row_length(&self) -> usize {
        self.shape.iter().rev().copied().find(|&length| length > 1).unwrap_or(1)
    }

    /// The random key of an element's row, and the element's column.
    pub fn row_of(&self, index: usize) -> (Key, usize) {
        let length = self.row_length();
        (self.key.with(u64::MAX - 2).with((index / length) as u64), index % length)
    }

    /// Returns a map from unit-scale values to ones with this `centre` and `spread`, shifted and shrunk to fit the
    /// range.
    pub fn placed(&self, centre: f64, spread: f64) -> impl Fn(f64) -> f64 + Sync + use<> {
        const DEVIATIONS: f64 = 3.0;
        let Range { low, high, .. } = self.range;
        // Far from zero, a unit spread would be lost to rounding.
        let spread = spread.max(0f64.clamp(low, high).abs() / 8.0).min((high / 2.0 - low / 2.0) / DEVIATIONS);
        let centre = centre.min(high - DEVIATIONS * spread).max(low + DEVIATIONS * spread);
        move |unit| centre + spread * unit
    }

    /// `magnitude`, with a random sign among those for which it lies in the range.
    pub fn signed(&self, key: Key, magnitude: f64) -> f64 {
        let value = key.sign(0) * magnitude;
        let overshoot = |value: f64| (value - value.clamp(self.range.low, self.range.high)).abs();
        if overshoot(value) <= overshoot(-value) { value } else { -value }
    }

    /// The value of the dtype next to `value`: above it if `side` is 1, below it if -1, or itself if 0.
    pub fn beside(&self, value: f64, side: f64) -> f64 {
        let Some(format) = self.dtype.format() else { return value + side };
        let value = format.round(value);
        // Floats are twice as dense just below a power of two.
        value + side * format.ulp(if side * value < 0.0 { value.abs().next_down() } else { value })
    }

    /// The powers of two in the formulas, and their reciprocals. Scaling by one of them is exact.
    pub fn power_of_two_scales(&self) -> Vec<f64> {
        let is_scale = |scale: &&f64| (1e-3..1e4).contains(*scale) && scale.to_bits() << 12 == 0 && **scale != 1.0;
        self.survey.constants.iter().filter(is_scale).flat_map(|&scale| [scale, 1.0 / scale]).collect()
    }

    /// An integer drawn uniformly from the range.
    pub fn any_int(&self, index: usize) -> i64 {
        let (low, high) = self.range.ints;
        (low + ((u128::from(self.key.bits(index as u64)) * (high - low + 1) as u128) >> 64) as i128) as i64
    }

    /// A plain random value: normal for floats, and anywhere in the range for integers.
    pub fn plain(&self) -> impl Fn(usize) -> f64 + Sync {
        let place = self.placed(0.0, 1.0);
        move |index| {
            if self.dtype.is_float() {
                place(self.key.normal(index as u64))
            } else {
                self.dtype.widen(self.any_int(index)) as f64
            }
        }
    }
}
