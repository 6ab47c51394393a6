//! Whether a whole output is right, and how accurate it is.

use std::ops::Range;

use kernspec_oracles::bulk::{BLOCK, map_ranges};
use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::{Elements, Real, Tiles};
use kernspec_oracles::format::Format;
use kernspec_oracles::vectorised;
use serde::{Deserialize, Serialize};

use super::AcceptanceRule;
use super::rule::Finding;
use super::screen::screen;
use crate::spec::Rule;

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    pub elements: usize,
    pub unchecked: usize,
    /// The unchecked elements that have no hard bound, but count in `errors`.
    pub only_typical: usize,
    /// The elements outside their bounds, in order.
    pub wrong: Vec<usize>,
    /// Of those, the one to show.
    pub worst: Option<Mistake>,
    /// Of error ÷ typical error.
    pub errors: Pool,
    /// Of result − nearest, in ULP, over the elements where only the store's rounding counts.
    pub store_errors: Pool,
    pub worst_ulp: f64,
    /// The same, with the results that are near zero and are not flushed.
    pub worst_ulp_to_zero: f64,
    pub bound_used: f64,
    /// The least relative error that some element would be rejected for.
    pub sensitivity: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Mistake {
    pub index: usize,
    pub is_nonfinite: bool,
    /// Error ÷ allowance.
    excess: f64,
}

/// Store errors need only their sum, and the others only their squares.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pool {
    pub count: usize,
    pub(super) sum: f64,
    pub(super) squares: f64,
}

/// How accurate a kernel was measured to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// On random fills, among the elements that are larger than their own bound.
    pub worst_ulp: f64,
    /// Of error ÷ typical error, on random fills.
    pub rms: f64,
    /// The greatest share of its bound that any element used.
    pub bound_used: f64,
}

impl Pool {
    pub fn add(&mut self, value: f64) {
        self.merge(Pool { count: 1, sum: value, squares: value * value });
    }

    pub fn merge(&mut self, other: Pool) {
        *self =
            Pool { count: self.count + other.count, sum: self.sum + other.sum, squares: self.squares + other.squares };
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    pub fn rms(&self) -> f64 {
        (self.squares / self.count.max(1) as f64).sqrt()
    }

    /// The RMS of error ÷ typical error that no right kernel reaches.
    pub const TYPICAL_LIMIT: f64 = 4.0;

    /// For errors in typical units. The RMS of a few values scatters widely, so it must be further out to count.
    pub fn is_atypical(&self) -> bool {
        self.rms() > Self::TYPICAL_LIMIT.max(12.0 / (self.count as f64).sqrt().sqrt())
    }

    /// For store errors. Truncation leans by half a unit, and rounding to nearest not at all.
    pub fn leans(&self) -> bool {
        self.count > 0 && self.mean().abs() > 0.2 + 1.0 / (self.count as f64).sqrt()
    }
}

pub fn assess(rule: &AcceptanceRule, reference: &Elements, result: &Values) -> Assessment {
    let block = |at: Range<usize>| assess_part(rule, (reference, at.clone()), (result, at));
    Assessment::of_parts(map_ranges(result.len(), BLOCK, &block))
}

/// As [`assess`], for a reference that is never held whole.
pub fn assess_tiles(rule: &AcceptanceRule, reference: &Tiles, result: &Values) -> Assessment {
    let each = |at: Range<usize>| assess_part(rule, (&reference.tile(at.clone()), 0..at.len()), (result, at));
    let tile = |at: Range<usize>| assess_flat(rule, reference, result, at.clone()).unwrap_or_else(|| each(at));
    Assessment::of_parts(map_ranges(result.len(), BLOCK, &tile))
}

/// Passes a tile on its first element, if every reference and every result in it is the same as that one's.
fn assess_flat(rule: &AcceptanceRule, reference: &Tiles, result: &Values, at: Range<usize>) -> Option<Assessment> {
    let Values::Float(results) = result else { return None };
    let (results, count) = (&results[at.clone()], at.len());
    let differences = |results: &[f64]| results.iter().fold(0, |all, it| all | it.to_bits() ^ results[0].to_bits());
    let is_flat = results[0] == results[count - 1] && vectorised!(differences(results)) == 0;
    let flat = Elements::from(vec![is_flat.then(|| reference.flat(at.clone()))??]);
    let first = assess_part(rule, (&flat, 0..1), (result, at.start..at.start + 1));
    let repeated = |pool: Pool| Pool {
        count: count * pool.count,
        sum: count as f64 * pool.sum,
        squares: count as f64 * pool.squares,
    };
    first.wrong.is_empty().then(|| Assessment {
        elements: count,
        unchecked: count * first.unchecked,
        only_typical: count * first.only_typical,
        errors: repeated(first.errors),
        store_errors: repeated(first.store_errors),
        ..first
    })
}

fn assess_part(
    rule: &AcceptanceRule,
    (reference, among): (&Elements, Range<usize>),
    (result, at): (&Values, Range<usize>),
) -> Assessment {
    match (reference, result, rule.dtype.format()) {
        (Elements::Real(reference), Values::Float(result), Some(format)) => {
            let (reference, result) = (&reference[among], &result[at.clone()]);
            screen(rule, format, reference, result)
                .unwrap_or_else(|| one_by_one(rule, format, reference, result, at.start))
        }
        (Elements::Whole(reference), Values::Int(result), None) => {
            let mut assessment = Assessment { elements: at.len(), ..Assessment::default() };
            for ((&reference, &result), index) in reference[among].iter().zip(&result[at.clone()]).zip(at) {
                let finding = rule.whole(reference, result);
                assessment.note(index, finding, 0.0);
                if finding == Finding::Right && reference.value != 0 {
                    let size = (rule.dtype.widen(reference.value) as f64).abs();
                    assessment.would_catch((rule.whole_allowance(reference).floor() + 1.0) / size);
                }
            }
            assessment
        }
        _ => unreachable!("a reference is stored in its output's dtype"),
    }
}

/// `first` is the index of the first.
pub(super) fn one_by_one(
    rule: &AcceptanceRule,
    format: Format,
    reference: &[Real],
    result: &[f64],
    first: usize,
) -> Assessment {
    let mut assessment = Assessment { elements: result.len(), ..Assessment::default() };
    for ((&reference, &result), index) in reference.iter().zip(result).zip(first..) {
        let finding = rule.real(format, reference, result);
        let (error, allowance) = ((result - reference.value).abs(), rule.allowance(format, reference));
        assessment.note(index, finding, error / allowance);
        if finding == Finding::Right && error.is_finite() && reference.value.abs() <= format.max {
            assessment.measure(rule, format, reference, result, allowance);
        }
        // After a few layers the worst case is unbounded, while the typical error is still small.
        if finding == Finding::Unbounded && reference.typical > 0.0 && reference.typical.is_finite() {
            assessment.errors.add(error / rule.typical(format, reference));
            assessment.only_typical += 1;
        }
    }
    assessment
}

/// Zero for a value that is smaller than its own bound, or may be flushed: it can be any number of ULP off and right.
#[inline]
pub fn error_in_ulp(format: Format, reference: Real, result: f64) -> f64 {
    let (size, error) = (reference.value.abs(), (result - reference.value).abs() / format.ulp(reference.value));
    let is_flushed = result == 0.0 && size < format.min_normal();
    if !is_flushed && reference.hard < size && size <= format.max && error.is_finite() { error } else { 0.0 }
}

/// The element that is furthest out in units of its typical error.
pub fn least_typical(rule: &AcceptanceRule, reference: &Elements, result: &Values) -> Option<usize> {
    let (Elements::Real(reference), Values::Float(result), Some(format)) = (reference, result, rule.dtype.format())
    else {
        return None;
    };
    let distances = reference.iter().zip(result).enumerate().filter_map(|(index, (&x, &result))| {
        let distance = one_by_one(rule, format, &[x], &[result], index).errors.rms();
        (distance > 0.0).then_some((index, distance))
    });
    distances.rev().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

/// For an output of `elements` that is judged by a condition. The wrong indices are the condition's own.
pub fn assess_check(condition: &Elements, elements: usize) -> Assessment {
    let Elements::Whole(condition) = condition else { unreachable!("a check is a condition") };
    let mut assessment = Assessment::default();
    for (index, holds) in condition.iter().enumerate() {
        // A comparison that its bound straddles may hold.
        let finding = match (holds.is_unchecked(), holds.value != 0 || holds.slack > 0.0) {
            (true, _) => Finding::Unchecked,
            (_, true) => Finding::Right,
            (_, false) => Finding::Inaccurate,
        };
        assessment.note(index, finding, 0.0);
    }
    let unchecked =
        if condition.is_empty() { elements } else { (assessment.unchecked * elements).div_ceil(condition.len()) };
    Assessment { elements, unchecked, ..assessment }
}

impl Assessment {
    fn of_parts(parts: Vec<Assessment>) -> Assessment {
        let mut whole = Assessment::default();
        for part in parts {
            whole.absorb(&part);
            part.worst.into_iter().for_each(|mistake| whole.keep_if_worst(mistake));
            whole.wrong.extend(part.wrong);
        }
        whole
    }

    /// Counts in other elements, or an earlier step of the same case, but not what was wrong with them.
    pub fn absorb(&mut self, earlier: &Assessment) {
        self.elements += earlier.elements;
        self.unchecked += earlier.unchecked;
        self.only_typical += earlier.only_typical;
        self.errors.merge(earlier.errors);
        self.store_errors.merge(earlier.store_errors);
        self.worst_ulp = self.worst_ulp.max(earlier.worst_ulp);
        self.worst_ulp_to_zero = self.worst_ulp_to_zero.max(earlier.worst_ulp_to_zero);
        self.bound_used = self.bound_used.max(earlier.bound_used);
        earlier.sensitivity.into_iter().for_each(|error| self.would_catch(error));
    }

    #[inline]
    fn note(&mut self, index: usize, finding: Finding, excess: f64) {
        match finding {
            Finding::Right => {}
            Finding::Unchecked | Finding::Unbounded => self.unchecked += 1,
            Finding::Inaccurate | Finding::Nonfinite => {
                self.wrong.push(index);
                let is_nonfinite = finding == Finding::Nonfinite;
                let excess = if is_nonfinite { f64::INFINITY } else { excess.min(f64::MAX) };
                self.keep_if_worst(Mistake { index, is_nonfinite, excess });
            }
        }
    }

    fn keep_if_worst(&mut self, mistake: Mistake) {
        if self.worst.is_none_or(|worst| mistake.excess > worst.excess) {
            self.worst = Some(mistake);
        }
    }

    #[inline]
    fn measure(&mut self, rule: &AcceptanceRule, format: Format, reference: Real, result: f64, allowance: f64) {
        // Squares of smaller errors underflow in the oracle, which would leave the typical error at zero.
        const LEAST_MEASURED: f64 = 1e-140;
        let (value, error, ulp) = (reference.value, (result - reference.value).abs(), format.ulp(reference.value));
        let (is_normal, ulps) = (value.abs() >= 2.0 * format.min_normal(), error_in_ulp(format, reference, result));
        self.worst_ulp_to_zero = self.worst_ulp_to_zero.max(ulps);
        if is_normal {
            self.worst_ulp = self.worst_ulp.max(ulps);
            self.bound_used = self.bound_used.max(error / allowance);
            self.would_catch((allowance + ulp / 2.0) / value.abs());
        }
        let nearest = format.round(value);
        let is_clear_of_tie = ulp / 2.0 - (value - nearest).abs() > 8.0 * reference.typical;
        if is_normal && is_clear_of_tie && nearest != value && rule.model.converts_to_nearest() {
            self.store_errors.add((result.abs() - nearest.abs()) / ulp);
        }
        let typical = rule.typical(format, reference);
        if (LEAST_MEASURED..f64::INFINITY).contains(&typical) {
            self.errors.add(error / typical);
        }
    }

    fn would_catch(&mut self, relative_error: f64) {
        self.sensitivity = Some(self.sensitivity.map_or(relative_error, |least| least.min(relative_error)));
    }

    /// Whether the errors, though all within their bounds, are too large or too one-sided for the promised precision.
    /// It means something only on random fills.
    pub fn is_imprecise(&self, rule: Rule) -> bool {
        matches!(rule, Rule::Derived { .. }) && self.errors.is_atypical()
            || !rule.is_loosened() && self.store_errors.leans()
    }

    /// The quick estimate of the typical error leaves out costly terms, so it can only raise a suspicion.
    pub(super) fn needs_careful_reference(&self, rule: &AcceptanceRule) -> bool {
        rule.is_derived() && (self.errors.rms() > Pool::TYPICAL_LIMIT || self.store_errors.leans())
    }
}
