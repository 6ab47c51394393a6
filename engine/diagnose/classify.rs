//! Gives one kind to the failures of many cases.

use kernspec_oracles::error::Result;

use super::precision::{self, Cause};
use crate::case::{CaseRecord, CaseRunner};
use crate::spec::FailureKind;

/// One bug can fail in several ways. Earlier kinds here are causes of later ones.
const CAUSES_FIRST: [FailureKind; 5] = [
    FailureKind::Oracle,
    FailureKind::Overrun,
    FailureKind::InputModified,
    FailureKind::Unwritten,
    FailureKind::Nondeterministic,
];

/// The kind of the `failed` cases together, and the narrower arithmetic that explains them, if any does.
pub fn kind_and_cause(runner: &mut CaseRunner, failed: &[&CaseRecord]) -> Result<(FailureKind, Cause)> {
    let count = |kind: FailureKind| failed.iter().filter(|record| record.failure == Some(kind)).count();
    let numeric: Vec<&CaseRecord> =
        failed.iter().copied().filter(|record| record.failure.is_some_and(FailureKind::is_numeric)).collect();
    // A wrong index that happens to read out of bounds in a few cases is still a wrong index.
    let is_incidental = |kind| {
        kind == FailureKind::Overrun
            && count(kind) < numeric.len()
            && !failed.iter().any(|record| record.has_stray_write)
    };
    if let Some(kind) = CAUSES_FIRST.into_iter().find(|&kind| count(kind) > 0 && !is_incidental(kind)) {
        return Ok((kind, Cause::default()));
    }
    // A crash ends the trial, so it comes last. It is still the thing to fix first.
    if let Some(kind) = failed
        .iter()
        .rev()
        .filter_map(|record| record.failure)
        .find(|kind| matches!(kind, FailureKind::Crash | FailureKind::Timeout) || numeric.is_empty())
    {
        return Ok((kind, Cause::default()));
    }
    let [accuracy, precision, nonfinite] =
        [FailureKind::Accuracy, FailureKind::Precision, FailureKind::Nonfinite].map(count);
    if nonfinite >= accuracy + precision {
        return Ok((FailureKind::Nonfinite, Cause::default()));
    }
    // Narrow arithmetic would show from the first step on.
    let is_from_the_start = numeric.iter().any(|record| record.step == 1);
    let cause = if is_from_the_start { precision::diagnose(runner, &numeric)? } else { Cause::default() };
    Ok((if accuracy == 0 || cause.evidence.is_some() { FailureKind::Precision } else { FailureKind::Accuracy }, cause))
}
