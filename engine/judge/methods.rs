//! Tests whether a kernel's errors are those that a recognised method makes, and not merely small enough for it.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::Elements;
use kernspec_oracles::format::Format;

use super::{CaseJudge, Judged, JudgedOutput, Judgement, Pool, Written};
use crate::spec::Method;

/// The RMS of error ÷ typical error that a method's own roundings give.
const USUAL_RMS: std::ops::RangeInclusive<f64> = 0.02..=3.0;

impl Judged<'_> {
    /// The verdict on the same results, had the spec allowed `method`.
    pub fn under(self, method: Method) -> Result<Judgement> {
        if self.outputs.is_empty() {
            return Ok(Judgement::default());
        }
        let rules = Vec::from_iter(self.outputs.iter().map(|judged| judged.rule.allowing(method)));
        let written = Vec::from_iter(self.outputs.iter().map(Written::from));
        CaseJudge::new(self.instance, self.inputs, &rules, 1).judge(&written)
    }

    /// Each float result's error in typical errors, positive where the result is too large in magnitude.
    fn signed_errors(self, output: usize) -> Vec<f64> {
        let JudgedOutput { rule, result, .. } = &self.outputs[output];
        let (Elements::Real(reference), Values::Float(result), Some(format)) =
            (self.reference(output), &**result, rule.dtype.format())
        else {
            return Vec::new();
        };
        let each = reference
            .iter()
            .zip(result)
            .map(|(&x, result)| (result - x.value) * x.value.signum() / rule.typical(format, x));
        each.map(|error| if error.is_finite() { error } else { 0.0 }).collect()
    }

    /// The median of allowance ÷ magnitude over the float results.
    pub fn usual_relative_bound(self) -> Option<f64> {
        let mut bounds = Vec::new();
        for (output, JudgedOutput { rule, .. }) in self.outputs.iter().enumerate() {
            if let (Elements::Real(reference), Some(format)) = (self.reference(output), rule.dtype.format()) {
                // The test of typical errors is the keener one on long sums.
                let caught =
                    |x| rule.allowance(format, x).min(Pool::TYPICAL_LIMIT * rule.typical(format, x)) / x.value.abs();
                bounds.extend(reference.iter().copied().map(caught).filter(|bound| bound.is_finite()));
            }
        }
        bounds.sort_by(f64::total_cmp);
        bounds.get(bounds.len() / 2).copied()
    }
}

/// Whether the errors of `cases`, which have plain random data, look like the roundings of `method`: as large as those
/// and no larger, with no bias and no smooth trend.
pub fn are_roundings_of(method: Method, cases: &[Judged]) -> Result<bool> {
    let (mut all, mut leanings, mut trend) = (Pool::default(), Pool::default(), Pool::default());
    for &case in cases {
        let Judgement { outputs, defect: None } = case.under(method)? else { return Ok(false) };
        let case = Judged { outputs: &outputs, ..case };
        for output in 0..outputs.len() {
            let (errors, mut own) = (case.signed_errors(output), Pool::default());
            errors.iter().for_each(|&error| own.add(error));
            if own.rms() > 0.0 {
                all.merge(own);
                leanings.add(own.mean() / own.rms());
                neighbours_products(case, &errors, own.rms(), &mut trend);
            }
        }
    }
    // Tensor cores truncate to TF32, so some bias is that method's own.
    let most_bias = if method == Method::Matmul(Format::TF32) { 0.9 } else { 0.05 };
    let scatter = (leanings.rms().powi(2) - leanings.mean().powi(2)).max(0.0).sqrt();
    let is_biased = leanings.mean().abs() > most_bias + 3.0 * scatter / (leanings.count as f64).sqrt();
    let is_smooth = trend.count >= 64 && trend.mean().abs() > 0.3;
    Ok(USUAL_RMS.contains(&all.rms()) && !is_biased && !is_smooth)
}

/// Adds the products of the errors at neighbouring values of an input. A wrong constant or a poor approximation gives
/// neighbours alike errors, and rounding does not.
fn neighbours_products(case: Judged, errors: &[f64], rms: f64, trend: &mut Pool) {
    let mut strongest = Pool::default();
    for values in case.inputs.values.iter().filter(|values| values.len() == errors.len()) {
        let mut sorted =
            Vec::from_iter(errors.iter().enumerate().map(|(index, error)| (values.get(index).to_f64(), error / rms)));
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        sorted.dedup_by_key(|(value, _)| *value);
        let mut products = Pool::default();
        sorted.windows(2).for_each(|pair| products.add(pair[0].1 * pair[1].1));
        if products.mean().abs() > strongest.mean().abs() {
            strongest = products;
        }
    }
    trend.merge(strongest);
}
