//! Passes a block of floats in vector registers, if every one of them is finite and right, rightly infinite, or unchecked.
//!
//! It repeats what `rule.rs` and `assess.rs` do for such elements, and a test holds it to them. It only ever passes
//! a block: any other goes through those, which alone can fail an element.

use fearless_simd::prelude::*;
use fearless_simd::{Level, f64x4, mask64x4};
use kernspec_oracles::eval::Real;
use kernspec_oracles::format::{Format, power_of_two};

use super::AcceptanceRule;
use super::assess::{Assessment, Pool};
use crate::spec::Rule;

const LANES: usize = 4;

pub fn screen(rule: &AcceptanceRule, format: Format, reference: &[Real], result: &[f64]) -> Option<Assessment> {
    // Rounding to f64 has no bits to spare, and exact rules look at the sign of zero.
    if format == Format::F64 || matches!(rule.tolerance, Rule::Exact | Rule::Bits) || rule.keeps_sign_of_zero {
        return None;
    }
    #[cfg(target_arch = "x86_64")]
    let simd = Level::new().as_avx2()?;
    #[cfg(target_arch = "aarch64")]
    let simd = Level::new().as_neon()?;
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let simd = fearless_simd::Fallback::new();
    simd.vectorize(
        #[inline(always)]
        || match rule.tolerance {
            Rule::Derived { slack } if rule.model.converts_to_nearest() => {
                let terms = Terms::of(rule, format, slack, Interval::Nearest);
                totals(simd, terms, reference, result)
            }
            Rule::Derived { slack } => {
                totals(simd, Terms::of(rule, format, slack, Interval::Outward), reference, result)
            }
            _ => totals(simd, Terms::of(rule, format, 1.0, Interval::Fixed), reference, result),
        },
    )
}

/// What the ends of the range of right results are.
#[derive(Clone, Copy, PartialEq)]
enum Interval {
    /// Those of the bound, each rounded to the nearest value that can be stored.
    Nearest,
    /// The same, each rounded away from the other.
    Outward,
    /// As a fixed rule has them.
    Fixed,
}

/// A rule as plain numbers.
#[derive(Clone, Copy)]
struct Terms {
    interval: Interval,
    slack: f64,
    /// A fixed rule allows so much, so much of the value, and so many ULP.
    fixed: [f64; 3],
    /// The ULP that a store may lose.
    store: f64,
    least_normal: f64,
    /// A result below this size may be zero.
    flushed_below: f64,
    largest: f64,
    /// From this size on, a store must overflow. NaN if the result is then not simply infinite.
    infinite_from: f64,
    /// The ULP of 1.
    epsilon: f64,
    measures_stores: bool,
}

impl Terms {
    #[inline(always)]
    fn of(
        AcceptanceRule { tolerance: rule, model, has_nonfinite, .. }: &AcceptanceRule,
        format: Format,
        slack: f64,
        interval: Interval,
    ) -> Terms {
        Terms {
            interval,
            slack,
            fixed: match *rule {
                Rule::Close { abs, rel } => [abs, rel, 0.0],
                Rule::Ulp(ulps) => [0.0, 0.0, ulps],
                _ => [0.0; 3],
            },
            store: if model.converts_to_nearest() { 0.5 } else { 1.0 },
            least_normal: format.min_normal(),
            flushed_below: if model.may_flush(format) { format.min_normal() } else { f64::NEG_INFINITY },
            largest: if *has_nonfinite { format.max } else { format.max.min(model.compute.max) },
            infinite_from: if *has_nonfinite && format.has_infinity() { 2.0 * format.max } else { f64::NAN },
            epsilon: power_of_two(1 - format.precision),
            measures_stores: model.converts_to_nearest(),
        }
    }

    #[inline(always)]
    fn ulp<S: Simd>(self, x: f64x4<S>) -> f64x4<S> {
        f64x4::from_bits(x.to_bits() & f64::INFINITY.to_bits()).max(self.least_normal) * self.epsilon
    }
}

/// For a multiple of `ulp`. The sum is so large that its own last place is worth that.
#[inline(always)]
fn nearest<S: Simd>(x: f64x4<S>, ulp: f64x4<S>) -> f64x4<S> {
    let rounder = ulp * (3u64 << 51) as f64;
    x + rounder - rounder
}

/// Of a power of two.
#[inline(always)]
fn reciprocal<S: Simd>(ulp: f64x4<S>) -> f64x4<S> {
    f64x4::from_bits(f64x4::splat(ulp.token(), power_of_two(1023)).to_bits() - ulp.to_bits())
}

/// Zero in the other lanes.
#[inline(always)]
fn only<S: Simd>(lanes: mask64x4<S>, x: f64x4<S>) -> f64x4<S> {
    f64x4::from_bits(x.to_bits() & lanes.to_vector().cast_unsigned())
}

#[inline(always)]
fn totals<S: Simd>(simd: S, terms: Terms, reference: &[Real], result: &[f64]) -> Option<Assessment> {
    let ((whole, rest), (results, last)) = (reference.as_chunks::<LANES>(), result.as_chunks::<LANES>());
    let (mut padded, mut padded_results) = ([Real::unchecked(0.0); LANES], [0.0; LANES]);
    padded[..rest.len()].copy_from_slice(rest);
    padded_results[..last.len()].copy_from_slice(last);

    let mut totals = Totals::new(simd);
    for (reference, result) in whole.iter().zip(results) {
        totals.add(terms, reference, result);
    }
    totals.add(terms, &padded, &padded_results);
    let unchecked = totals.unchecked.reduce_sum() as usize - (LANES - rest.len());
    let squares = totals.squares.reduce_sum();
    (totals.passed.all_true() && squares.is_finite()).then(|| Assessment {
        elements: result.len(),
        unchecked,
        errors: Pool { count: result.len() - unchecked - totals.infinite.reduce_sum() as usize, sum: 0.0, squares },
        store_errors: Pool {
            count: totals.stores.reduce_sum() as usize,
            sum: totals.leanings.reduce_sum(),
            squares: 0.0,
        },
        worst_ulp: totals.worst_ulp.reduce_max(),
        worst_ulp_to_zero: totals.worst_ulp_to_zero.reduce_max(),
        bound_used: totals.bound_used.reduce_max(),
        sensitivity: Some(1.0 / totals.keenest.reduce_max()).filter(|least| least.is_finite()),
        ..Assessment::default()
    })
}

/// What the fields of an [`Assessment`] come from, lane by lane.
struct Totals<S: Simd> {
    passed: mask64x4<S>,
    unchecked: f64x4<S>,
    infinite: f64x4<S>,
    squares: f64x4<S>,
    stores: f64x4<S>,
    leanings: f64x4<S>,
    worst_ulp: f64x4<S>,
    worst_ulp_to_zero: f64x4<S>,
    bound_used: f64x4<S>,
    /// The reciprocal of the sensitivity.
    keenest: f64x4<S>,
}

impl<S: Simd> Totals<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = f64x4::splat(simd, 0.0);
        Totals {
            passed: mask64x4::splat(simd, true),
            unchecked: zero,
            infinite: zero,
            squares: zero,
            stores: zero,
            leanings: zero,
            worst_ulp: zero,
            worst_ulp_to_zero: zero,
            bound_used: zero,
            keenest: zero,
        }
    }

    #[inline(always)]
    fn add(&mut self, terms: Terms, reference: &[Real; LANES], result: &[f64; LANES]) {
        let (simd, [a, b, c, d]) = (self.squares.token(), reference);
        let value = f64x4::load_array(simd, [a.value, b.value, c.value, d.value]);
        let hard = f64x4::load_array(simd, [a.hard, b.hard, c.hard, d.hard]);
        let typical = f64x4::load_array(simd, [a.typical, b.typical, c.typical, d.typical]);
        let (result, size) = (f64x4::load_array(simd, *result), value.abs());
        let (error, ulp, margin) = ((result - value).abs(), terms.ulp(value), hard * terms.slack);
        let lanes = Lanes { value, size, hard, typical, result, error, ulp, margin };

        let fixed = size * terms.fixed[1] + terms.fixed[0] + ulp * terms.fixed[2];
        let is_near = error.simd_le(if terms.interval == Interval::Fixed { fixed } else { margin });
        // Within these, nothing overflows.
        let is_moderate =
            size.simd_le(terms.largest) & result.abs().simd_le(terms.largest) & (margin + typical).simd_le(1e100);
        let is_normal = size.simd_ge(2.0 * terms.least_normal);
        if (is_near & is_moderate & is_normal).all_true() {
            // With the masks known, half the work falls away.
            let all = mask64x4::splat(simd, true);
            return self.measure(terms, lanes, fixed, all, all);
        }
        let is_unchecked = hard.is_nan();
        self.unchecked += only(is_unchecked, f64x4::splat(simd, 1.0));
        let is_infinite = size.simd_ge(terms.infinite_from) & (result * value).simd_eq(f64::INFINITY);
        let is_infinite = is_infinite & result.abs().simd_eq(f64::INFINITY) & !is_unchecked;
        self.infinite += only(is_infinite, f64x4::splat(simd, 1.0));
        if !(is_unchecked | is_infinite).all_true() {
            let is_right = is_moderate & (is_near | lanes.round_to_result(terms));
            self.passed &= is_right | is_unchecked | is_infinite;
            self.measure(terms, lanes, fixed, is_right, is_right & is_normal);
        }
    }

    #[inline(always)]
    fn measure(
        &mut self,
        terms: Terms,
        lanes: Lanes<S>,
        fixed: f64x4<S>,
        is_right: mask64x4<S>,
        is_normal: mask64x4<S>,
    ) {
        let Lanes { size, hard, typical, result, error, ulp, margin, .. } = lanes;
        let (mut store_error, mut is_measured) = (ulp * terms.store, is_right & size.simd_gt(hard));
        if !is_normal.all_true() {
            store_error = store_error.max(only(size.simd_lt(terms.flushed_below), size));
            is_measured &= !(result.simd_eq(0.0) & size.simd_lt(terms.least_normal));
        }
        let allowance = if terms.interval == Interval::Fixed { fixed } else { margin + store_error };
        let ulps = only(is_measured, error * reciprocal(ulp));
        self.worst_ulp_to_zero = self.worst_ulp_to_zero.max(ulps);
        self.worst_ulp = self.worst_ulp.max(only(is_normal, ulps));
        self.bound_used = self.bound_used.max(only(is_normal & error.simd_gt(0.0), error / allowance));
        self.keenest = self.keenest.max(only(is_normal, size / (allowance + ulp * 0.5)));
        if terms.measures_stores && (typical * 16.0).simd_lt(ulp).any_true() {
            let nearest = nearest(size, ulp);
            let is_clear_of_tie = (ulp * 0.5 - (size - nearest).abs()).simd_gt(typical * 8.0);
            let shows_store = is_normal & is_clear_of_tie & nearest.simd_ne(size);
            self.stores += only(shows_store, f64x4::splat(size.token(), 1.0));
            self.leanings += only(shows_store, (result.abs() - nearest) * reciprocal(ulp));
        }
        let computed = typical * terms.slack;
        self.squares += only(is_right, error * error / (computed * computed + store_error * store_error * (1.0 / 3.0)));
    }
}

#[derive(Clone, Copy)]
struct Lanes<S: Simd> {
    value: f64x4<S>,
    size: f64x4<S>,
    hard: f64x4<S>,
    typical: f64x4<S>,
    result: f64x4<S>,
    error: f64x4<S>,
    ulp: f64x4<S>,
    /// The bound, with its slack.
    margin: f64x4<S>,
}

impl<S: Simd> Lanes<S> {
    /// Whether a store may make the result of something within the bound.
    #[inline(always)]
    fn round_to_result(self, terms: Terms) -> mask64x4<S> {
        let [below, above] = [self.value - self.margin, self.value + self.margin];
        let [ulp_below, ulp_above] = [terms.ulp(below), terms.ulp(above)];
        let is_zero = self.result.simd_eq(0.0);
        let (low, high) = match terms.interval {
            Interval::Nearest => (nearest(below, ulp_below), nearest(above, ulp_above)),
            Interval::Outward => (
                (below * reciprocal(ulp_below)).floor() * ulp_below,
                (above * reciprocal(ulp_above)).ceil() * ulp_above,
            ),
            Interval::Fixed => return is_zero & self.size.simd_lt(terms.flushed_below),
        };
        low.simd_le(self.result) & self.result.simd_le(high)
            | is_zero & (self.size - self.margin).simd_lt(terms.flushed_below)
    }
}

#[cfg(test)]
mod tests {
    use kernspec_oracles::dtype::Dtype;
    use kernspec_oracles::eval::{MathLibrary, Model};
    use kernspec_oracles::random::Key;

    use super::super::assess::one_by_one;
    use super::*;

    /// Near a power of two or an end of the format, and near an end of what is right.
    fn draw(format: Format, key: Key) -> (Real, f64) {
        let size = match key.below(0, 40) {
            0 => key.pick(1, &[0.0, f64::NAN, f64::INFINITY, format.max, 1.001 * format.max, 1e300]),
            1..8 => format.min_normal() * 3.0 * key.uniform(1),
            8..16 => 4.0 + format.ulp(4.0) * key.normal(1),
            _ => key.normal(1).exp(),
        };
        let (value, ulp) = (key.sign(2) * size, format.ulp(size));
        let hard = match key.below(3, 40) {
            0 => key.pick(4, &[f64::NAN, f64::INFINITY, 1e200, size]),
            _ => ulp * key.pick(4, &[0.0, 0.01, 0.5, 1.0, 3.3]),
        };
        let result = match key.below(5, 40) {
            0 => key.pick(6, &[0.0, f64::NAN, f64::INFINITY, -format.max]),
            1 if size > format.max => f64::INFINITY.copysign(-value),
            _ if size < format.min_normal() && key.below(6, 3) == 0 => 0.0,
            _ => format.round(value + key.sign(6) * key.pick(7, &[0.0, 0.0, hard, hard, hard + ulp / 2.0, 2.0 * ulp])),
        };
        (Real { value, hard, typical: hard / 4.0 }, result)
    }

    #[test]
    fn it_passes_only_what_is_right_and_measures_it_as_one_element_at_a_time_does() {
        let (mut passed, mut right) = (0, 0);
        for key in (0..200_000).map(Key) {
            let dtype = key.pick(0, &[Dtype::F32, Dtype::F32, Dtype::F16, Dtype::Bf16, Dtype::F8e4m3]);
            let (format, library) = (dtype.format().unwrap(), key.pick(1, &[MathLibrary::Cpu, MathLibrary::Wgsl]));
            let rules =
                [Rule::default(), Rule::Derived { slack: 2.0 }, Rule::Ulp(1.5), Rule::Close { abs: 1e-7, rel: 1e-3 }];
            let model = Model { flushes: key.below(2, 4) > 0, ..Model::new(Format::F32, library) };
            let rule = AcceptanceRule {
                dtype,
                tolerance: key.pick(3, &rules),
                model,
                has_nonfinite: library == MathLibrary::Cpu,
                keeps_sign_of_zero: false,
            };
            let (reference, result): (Vec<Real>, Vec<f64>) =
                (0..=key.below(4, 6) as u64).map(|at| draw(format, key.with(9 + at))).unzip();

            let slow = one_by_one(&rule, format, &reference, &result, 0);
            right += usize::from(slow.wrong.is_empty());
            let Some(fast) = screen(&rule, format, &reference, &result) else { continue };
            passed += 1;
            let numbers = |of: &Assessment| {
                let counts =
                    [of.wrong.len(), of.unchecked, of.errors.count, of.store_errors.count].map(|count| count as f64);
                let sizes = [of.worst_ulp, of.worst_ulp_to_zero, of.bound_used, of.errors.squares, of.store_errors.sum];
                [&counts[..], &sizes, &[of.sensitivity.unwrap_or(0.0)]].concat()
            };
            let is_near = |(a, b): (f64, f64)| a == b || (a - b).abs() <= 1e-12 * b.abs();
            let agree = numbers(&fast).into_iter().zip(numbers(&slow)).all(is_near);
            assert!(agree, "{rule:?} {reference:?} {result:?}\n{fast:?}\n{slow:?}");
        }
        #[cfg(target_arch = "x86_64")]
        let right = if Level::new().as_avx2().is_some() { right } else { 0 };
        assert!(10 * passed >= 8 * right, "it passed {passed} of {right}");
    }
}
