//! Turns a trial's failing cases into one failure: the smallest case, the cause, and what to run next.

mod command;
mod describe;
mod pattern;
mod pin;
mod precision;
mod shrink;
mod traits;

use std::collections::BTreeSet;

use kernspec_oracles::error::Result;

use super::options::Options;
use super::trial::Trial;
use crate::case::{CaseRecord, CaseRunner};
use crate::judge::Defect;
use crate::plan::Case;
use crate::report::Failure;
use crate::spec::FailureKind;

pub use command::command;
pub use describe::{comparison, defect, fault};

/// One fault spoils results in several ways. Those that come first here are causes of those that come later.
const CAUSES_FIRST: [FailureKind; 5] = [
    FailureKind::Oracle,
    FailureKind::Overrun,
    FailureKind::InputModified,
    FailureKind::Unwritten,
    FailureKind::Nondeterministic,
];

/// The kind that some failures have as a whole, and the narrower arithmetic that explains them, if any does.
pub fn classify(runner: &mut CaseRunner, failed: &[&CaseRecord]) -> Result<(FailureKind, Vec<String>)> {
    let count = |kind: FailureKind| failed.iter().filter(|record| record.failure == Some(kind)).count();
    let numeric: Vec<&CaseRecord> =
        failed.iter().copied().filter(|record| record.failure.is_some_and(FailureKind::is_numeric)).collect();
    // A wrong index that happens to stray outside in a few cases is still a wrong index.
    let is_by_the_way = |kind| {
        kind == FailureKind::Overrun
            && count(kind) < numeric.len()
            && !failed.iter().any(|record| record.has_stray_write)
    };
    if let Some(kind) = CAUSES_FIRST.into_iter().find(|&kind| count(kind) > 0 && !is_by_the_way(kind)) {
        return Ok((kind, Vec::new()));
    }
    // A crash ends the trial, so it comes last. It is still the thing to mend first.
    if let Some(kind) = failed
        .iter()
        .rev()
        .filter_map(|record| record.failure)
        .find(|kind| matches!(kind, FailureKind::Crash | FailureKind::Timeout) || numeric.is_empty())
    {
        return Ok((kind, Vec::new()));
    }
    let [accuracy, precision, nonfinite] =
        [FailureKind::Accuracy, FailureKind::Precision, FailureKind::Nonfinite].map(count);
    if nonfinite >= accuracy + precision {
        return Ok((FailureKind::Nonfinite, Vec::new()));
    }
    // Narrow arithmetic would show from the first step on.
    let is_from_the_start = numeric.iter().any(|record| record.step == 1);
    let cause = if is_from_the_start { precision::diagnose(runner, &numeric)? } else { Vec::new() };
    Ok((if accuracy == 0 || !cause.is_empty() { FailureKind::Precision } else { FailureKind::Accuracy }, cause))
}

/// `failed` are those of `records` that no `[[known]]` entry expects.
pub fn failure(
    trial: &Trial,
    runner: &mut CaseRunner,
    records: &[CaseRecord],
    failed: &[&CaseRecord],
    options: &Options,
) -> Result<Failure> {
    let plan = runner.plan;
    if options.stops_at_first_failure {
        let (kind, message) = (
            failed[0].failure.unwrap_or(FailureKind::Accuracy),
            failed[0].fault.as_ref().map_or(String::new(), |(fault, printed)| describe::fault(fault, printed)),
        );
        return Ok(Failure::at(kind, plan, &failed[0].case, message));
    }
    let (kind, cause) = classify(runner, failed)?;
    let is_alike =
        |other: FailureKind| other == kind || kind == FailureKind::Precision && other == FailureKind::Accuracy;
    let alike: Vec<&CaseRecord> =
        failed.iter().copied().filter(|record| record.failure.is_some_and(is_alike)).collect();
    let first = alike.first().unwrap_or(&failed[0]);
    let heading = |adjective: &str, case: &Case| match records.len() {
        1 => format!("case: {}", plan.id(case)),
        all => format!("{adjective} case: {}  ({} of {all} cases fail)", plan.id(case), failed.len()),
    };

    let (mut case, mut lines) = (first.case.clone(), Vec::new());
    if let Some((fault, printed)) = &first.fault {
        lines.extend([heading("first failing", &case), describe::fault(fault, printed)]);
        lines.extend(plan.spec.steps.as_ref().map(|_| format!("the first bad step: step {}", first.step)));
        lines.extend(runner.launcher.hints());
    } else {
        let mut findings: Vec<String> = runner.launcher.hints().into_iter().chain(cause).collect();
        let smallest = shrink::shrink(runner, &case, is_alike, options.case.is_none())?;
        case = smallest.instance.case.clone();
        lines.push(heading("smallest", &case));
        if plan.spec.steps.is_some() {
            lines.push(format!("the first bad step: step {} of {}", smallest.step, plan.step_count(&case.settings)?));
        }
        lines.extend(describe::inputs(&smallest).into_iter().chain(describe::defect(&smallest)));
        findings.extend(traits::common(plan, records, failed, &CaseRecord::of(&smallest)));
        let witness = runner.run(witness(&alike).unwrap_or(&case))?;
        let (is_named, pattern) = pattern::pattern(&witness, kind != FailureKind::Precision);
        let needs_cause = matches!(smallest.defect, Some(Defect::Wrong { .. } | Defect::Imprecise { .. }));
        if needs_cause && findings.is_empty() && !is_named {
            findings.push("no known pattern fits these errors".into());
        }
        lines.extend(findings.into_iter().chain(pattern));
        let printed = runner.launcher.discard();
        lines.extend((!printed.is_empty()).then(|| describe::printed(&printed)));
        lines.extend(pin::save(trial, &smallest, options));
    }
    let others = failed.iter().filter_map(|record| record.failure).filter(|&other| !is_alike(other));
    let others: BTreeSet<String> = others.map(|other| other.to_string()).collect();
    if !others.is_empty() {
        lines.push(format!("other cases fail with: {}", Vec::from_iter(others).join(", ")));
    }
    lines.push(format!("replay: {}", command(trial, options, Some(&plan.id(&case)), false)));
    Ok(Failure::at(kind, plan, &case, lines.join("\n")))
}

/// The failing case in which a pattern would show best: a few hundred results of random data, some right, some wrong.
fn witness<'a>(failed: &[&'a CaseRecord]) -> Option<&'a Case> {
    const IDEAL_ELEMENTS: f64 = 400.0;
    let unfitness = |record: &&&CaseRecord| {
        let octaves_off = (record.elements.max(1) as f64 / IDEAL_ELEMENTS).log2().abs() as usize;
        let is_mixed = (3..record.elements.saturating_sub(8)).contains(&record.wrong);
        octaves_off + 3 * usize::from(!record.is_random) + 5 * usize::from(!is_mixed)
    };
    failed.iter().min_by_key(unfitness).map(|record| &record.case)
}
