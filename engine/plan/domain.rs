//! Enumerates every value that a float input may have, in order, for sweeps.

use std::ops::RangeInclusive;

use kernspec_oracles::bulk::generate;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::vectorised;

use crate::spec::Allow;

/// A set of floats, stored as ranges of ranks: -0 has rank -1, +0 has rank 0, and the next float has the next rank.
pub struct Domain {
    dtype: Dtype,
    runs: Vec<RangeInclusive<i64>>,
}

impl Domain {
    /// The allowed values from `low` to `high`. `None` unless `dtype` is a float of at most 32 bits.
    pub fn new(dtype: Dtype, (low, high): (f64, f64), allow: Allow) -> Option<Domain> {
        let format = dtype.format().filter(|_| dtype.bits() <= 32)?;
        let sign = 1 << (dtype.bits() - 1);
        let rank = |value: f64| {
            let bits = dtype.float_to_bits(value) as i64;
            if bits & sign == 0 { bits } else { sign - 1 - bits }
        };
        // As in generated cases, subnormals need `allow` except in f16 and the 8-bit formats.
        let least =
            if allow.subnormal || dtype == Dtype::F16 || format.is_8_bit() { 1 } else { rank(format.min_normal()) };
        let (first, last) = (rank(low), rank(high));
        let within = |from: i64, to: i64| from.max(first)..=to.min(last);
        let special = |is_allowed: bool, value: f64| is_allowed.then(|| rank(value)..=rank(value));
        let runs = [
            special(allow.negative_infinity && format.has_infinity(), f64::NEG_INFINITY),
            Some(within(i64::MIN, -1 - least)),
            special(allow.negative_zero, -0.0),
            Some(within(0, 0)),
            Some(within(least, i64::MAX)),
            special(allow.infinity && format.has_infinity(), f64::INFINITY),
            special(allow.nan, f64::NAN),
        ];
        Some(Domain { dtype, runs: runs.into_iter().flatten().filter(|run| !run.is_empty()).collect() })
    }

    pub fn size(&self) -> u64 {
        self.runs.iter().map(|run| (run.end() - run.start() + 1) as u64).sum()
    }

    /// The `length` values from position `first` on. Past the end, the last value repeats.
    pub fn run(&self, first: u64, length: usize) -> Vec<f64> {
        let (last, rank) = (first + length as u64 - 1, self.rank(first));
        if self.dtype == Dtype::F32 && last < self.size() && self.rank(last) - rank == length as i64 - 1 {
            return generate(length, &|at, values| {
                // A range of `i64` in the zip would keep the loop from vectorising.
                vectorised!({
                    let first = rank + at.start as i64;
                    for (offset, value) in values.iter_mut().enumerate() {
                        *value = f32::from_bits(bits(first + offset as i64, 32) as u32).into();
                    }
                })
            });
        }
        (first..=last).map(|position| self.value(position.min(self.size() - 1))).collect()
    }

    #[inline]
    pub fn value(&self, position: u64) -> f64 {
        self.dtype.float_from_bits(bits(self.rank(position), self.dtype.bits()))
    }

    #[inline]
    fn rank(&self, position: u64) -> i64 {
        let mut left = position as i64;
        for run in &self.runs {
            let rank = run.start() + left;
            if rank <= *run.end() {
                return rank;
            }
            left = rank - run.end() - 1;
        }
        unreachable!("{position} is past the domain's size")
    }
}

#[inline(always)]
fn bits(rank: i64, width: usize) -> u64 {
    (if rank < 0 { (1 << (width - 1)) - 1 - rank } else { rank }) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_everything_allowed_each_value_comes_once_and_in_order() {
        let allow = Allow { nan: true, infinity: true, negative_infinity: true, negative_zero: true, subnormal: true };
        for (dtype, size) in [(Dtype::F16, 63_491), (Dtype::Bf16, 65_283), (Dtype::F8e4m3, 255)] {
            let largest = dtype.format().unwrap().max;
            let domain = Domain::new(dtype, (-largest, largest), allow).unwrap();
            let values = Vec::from_iter((0..domain.size()).map(|position| domain.value(position)));
            assert_eq!(values.len(), size, "{dtype}");
            assert!(values[..size - 1].is_sorted_by(|a, b| a.total_cmp(b).is_lt()) && values[size - 1].is_nan());
        }
    }

    #[test]
    fn a_range_keeps_its_ends_and_leaves_out_what_is_not_allowed() {
        let domain = |low, high| Domain::new(Dtype::F32, (low, high), Allow::default()).unwrap();
        assert_eq!((domain(1.0, 2.0).size(), domain(-2.0, -1.0).value(1 << 23)), ((1 << 23) + 1, -1.0));
        let least = f64::from(f32::MIN_POSITIVE);
        assert_eq!([0, 1, 2].map(|position| domain(-least, least).value(position)), [-least, 0.0, least]);
    }

    #[test]
    fn a_run_has_the_values_of_its_positions_across_gaps_and_past_the_end() {
        let domain = Domain::new(Dtype::F32, (-1.0, 1.0), Allow::default()).unwrap();
        for first in [0, domain.size() / 2 - 2500, domain.size() / 2 + 1, domain.size() - 9] {
            let each = (first..first + 5000).map(|position| domain.value(position.min(domain.size() - 1)));
            assert!(domain.run(first, 5000) == Vec::from_iter(each), "from {first}");
        }
    }
}
