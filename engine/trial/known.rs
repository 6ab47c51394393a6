//! Sets expected failures apart from new ones.

use kernspec_oracles::error::Result;
use kernspec_oracles::format::Format;

use super::definition::Trial;
use crate::case::{CaseRecord, CaseRunner};
use crate::diagnose::classify;
use crate::launch::Target;
use crate::launch::selection::is_listed;
use crate::plan::{Case, Plan};
use crate::spec::{FailureKind, Known, Method};

pub struct Sorted<'a> {
    pub unexpected: Vec<&'a CaseRecord>,
    /// The entries that account for some failure, and those that account for none.
    pub met: Vec<&'a Known>,
    pub unmet: Vec<&'a Known>,
}

/// The entries of the spec that apply to this trial.
pub fn entries<'a>(trial: &'a Trial, target: &Target) -> Vec<&'a Known> {
    let (name, driver) = (&target.device.name, &target.device.driver);
    let applies = |known: &&Known| {
        is_listed(target.wanted.registered, &known.backends)
            && known.dtypes.as_ref().is_none_or(|dtypes| dtypes.contains(&trial.dtype))
            && known
                .kernels
                .as_ref()
                .is_none_or(|names| trial.kernel().name.as_ref().is_some_and(|name| names.contains(name)))
            && known
                .device
                .as_ref()
                .is_none_or(|glob| [name, driver, &format!("{name} {driver}")].iter().any(|text| glob.matches(text)))
    };
    trial.spec.known.iter().filter(applies).collect()
}

pub fn covers(known: &Known, plan: &Plan, case: &Case) -> Result<bool> {
    let Some(condition) = &known.when else { return Ok(true) };
    Ok(plan.scalars(&case.settings, false).scalar(condition)?.to_f64() != 0.0)
}

pub fn sort<'a>(runner: &mut CaseRunner, records: &'a [CaseRecord], entries: &[&'a Known]) -> Result<Sorted<'a>> {
    let failed = records.iter().filter(|record| record.failure.is_some());
    let mut sorted = Sorted { unexpected: failed.collect(), met: Vec::new(), unmet: Vec::new() };
    for &entry in entries {
        let before = sorted.unexpected.len();
        sorted.unexpected = unexpected(runner, sorted.unexpected, entry)?;
        if sorted.unexpected.len() < before { &mut sorted.met } else { &mut sorted.unmet }.push(entry);
    }
    Ok(sorted)
}

/// The failures that `entry` does not account for.
fn unexpected<'a>(runner: &mut CaseRunner, failed: Vec<&'a CaseRecord>, entry: &Known) -> Result<Vec<&'a CaseRecord>> {
    let mut covered = Vec::new();
    for &record in &failed {
        if covers(entry, runner.plan, &record.case)? {
            covered.push(record);
        }
    }
    // One loss of precision fails some cases as `accuracy` and some as `precision`. The graver kind covers both. The
    // milder one does only if it is the kind that the report would give.
    let is_inexact = |kind| matches!(kind, FailureKind::Accuracy | FailureKind::Precision);
    let inexact = Vec::from_iter(covered.iter().copied().filter(|record| record.failure.is_some_and(is_inexact)));
    covered.retain(|record| record.failure == Some(entry.kind));
    if is_inexact(entry.kind)
        && covered.len() < inexact.len()
        && (entry.kind == FailureKind::Accuracy && !covered.is_empty()
            || classify::kind_and_cause(runner, &inexact)?.0 == entry.kind)
    {
        for record in inexact {
            // No narrow arithmetic explains a result that even bf16 would not give.
            let is_gross = |runner: &mut CaseRunner| -> Result<bool> {
                Ok(!runner.run(&record.case)?.judged().is_within_bounds_under(Method::Compute(Format::BF16))?)
            };
            if record.failure == Some(FailureKind::Precision)
                || entry.kind == FailureKind::Precision && !is_gross(runner)?
            {
                covered.push(record);
            }
        }
    }
    Ok(failed.into_iter().filter(|record| !covered.iter().any(|other| std::ptr::eq(*other, *record))).collect())
}
