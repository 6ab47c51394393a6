//! Whether a whole output is right, and how accurate it is.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::{Elements, Real};
use kernspec_oracles::format::Format;
use serde::{Deserialize, Serialize};

use super::Standard;
use super::standard::Finding;
use crate::spec::Rule;

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    pub elements: usize,
    pub unchecked: usize,
    /// The elements outside their bounds, in order.
    pub wrong: Vec<usize>,
    /// Of those, the one to show.
    pub worst: Option<Mistake>,
    /// The element that is furthest out in units of its typical error.
    pub least_typical: Option<usize>,
    /// Of error ÷ typical error.
    pub errors: Pool,
    /// Of result − nearest, in ULP, over the elements where only the store's rounding counts.
    pub store_errors: Pool,
    pub worst_ulp: f64,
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

#[derive(Clone, Copy, Debug, Default)]
pub struct Pool {
    pub count: usize,
    sum: f64,
    squares: f64,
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
        self.count > 0 && (self.sum / self.count as f64).abs() > 0.2 + 1.0 / (self.count as f64).sqrt()
    }
}

pub fn assess(standard: &Standard, reference: &Elements, result: &Values) -> Assessment {
    let mut assessment = Assessment { elements: result.len(), ..Assessment::default() };
    match (reference, result, standard.dtype.format()) {
        (Elements::Real(reference), Values::Float(result), Some(format)) => {
            let mut furthest = 0.0;
            for (index, (&reference, &result)) in reference.iter().zip(result).enumerate() {
                let finding = standard.real(format, reference, result);
                let (error, allowance) = ((result - reference.value).abs(), standard.allowance(format, reference));
                assessment.note(index, finding, error / allowance);
                if finding == Finding::Right && error.is_finite() && reference.value.abs() <= format.max {
                    let distance = assessment.measure(standard, format, reference, result, allowance);
                    if distance > furthest {
                        (furthest, assessment.least_typical) = (distance, Some(index));
                    }
                }
            }
        }
        (Elements::Whole(reference), Values::Int(result), None) => {
            for (index, (&reference, &result)) in reference.iter().zip(result).enumerate() {
                let finding = standard.whole(reference, result);
                assessment.note(index, finding, 0.0);
                if finding == Finding::Right && reference.value != 0 {
                    let size = (standard.dtype.widen(reference.value) as f64).abs();
                    assessment.would_catch((standard.whole_allowance(reference).floor() + 1.0) / size);
                }
            }
        }
        _ => unreachable!("a reference is stored in its output's dtype"),
    }
    assessment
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
    /// Counts in an earlier step of the same case, which had nothing wrong.
    pub fn absorb(&mut self, earlier: &Assessment) {
        self.elements += earlier.elements;
        self.unchecked += earlier.unchecked;
        self.errors.merge(earlier.errors);
        self.store_errors.merge(earlier.store_errors);
        self.worst_ulp = self.worst_ulp.max(earlier.worst_ulp);
        self.bound_used = self.bound_used.max(earlier.bound_used);
        earlier.sensitivity.into_iter().for_each(|error| self.would_catch(error));
    }

    #[inline]
    fn note(&mut self, index: usize, finding: Finding, excess: f64) {
        match finding {
            Finding::Right => {}
            Finding::Unchecked => self.unchecked += 1,
            Finding::Inaccurate | Finding::Nonfinite => {
                self.wrong.push(index);
                let is_nonfinite = finding == Finding::Nonfinite;
                let mistake = Mistake {
                    index,
                    is_nonfinite,
                    excess: if is_nonfinite { f64::INFINITY } else { excess.min(f64::MAX) },
                };
                if self.worst.is_none_or(|worst| mistake.excess > worst.excess) {
                    self.worst = Some(mistake);
                }
            }
        }
    }

    /// Gives the error in typical units.
    #[inline]
    fn measure(&mut self, standard: &Standard, format: Format, reference: Real, result: f64, allowance: f64) -> f64 {
        // Squares of smaller errors underflow in the oracle, which would leave the typical error at zero.
        const LEAST_MEASURED: f64 = 1e-140;
        let (value, error, ulp) = (reference.value, (result - reference.value).abs(), format.ulp(reference.value));
        let is_normal = value.abs() >= 2.0 * format.min_normal();
        if is_normal {
            self.bound_used = self.bound_used.max(error / allowance);
            self.would_catch((allowance + ulp / 2.0) / value.abs());
        }
        if is_normal && value.abs() > reference.hard {
            self.worst_ulp = self.worst_ulp.max(error / ulp);
        }
        let nearest = format.round(value);
        let is_clear_of_tie = ulp / 2.0 - (value - nearest).abs() > 8.0 * reference.typical;
        if is_normal && is_clear_of_tie && nearest != value && standard.model.converts_to_nearest() {
            self.store_errors.add((result.abs() - nearest.abs()) / ulp);
        }
        let typical = standard.typical(format, reference);
        if !(LEAST_MEASURED..f64::INFINITY).contains(&typical) {
            return 0.0;
        }
        self.errors.add(error / typical);
        error / typical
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
}
