//! Turns a trial's failing cases into one failure: the smallest case, the cause, and what to run next.

use std::collections::BTreeSet;
use std::path::Path;

use kernspec_oracles::error::Result;

use super::{classify, confinement, describe, pattern, pin, shrink};
use crate::case::{CaseRecord, CaseRunner};
use crate::judge::Defect;
use crate::plan::Case;
use crate::report::Failure;
use crate::spec::FailureKind;

/// What the user needs to run a failing case again.
pub struct Replay<'a> {
    /// Gives the command that runs the case with this id.
    pub command: &'a dyn Fn(&str) -> String,
    /// The folder in which the case's tensors are saved, in a file named after the trial.
    pub folder: &'a Path,
    pub trial_name: &'a str,
    /// False if the user asked for one case by its id.
    pub may_shrink: bool,
}

/// `failed` are those of `records` that no `[[known]]` entry expects.
pub fn explain(
    runner: &mut CaseRunner,
    records: &[CaseRecord],
    failed: &[&CaseRecord],
    replay: &Replay,
) -> Result<Failure> {
    let plan = runner.plan;
    let (kind, cause) = classify::kind_and_cause(runner, failed)?;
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
        let smallest = shrink::shrink(runner, &case, is_alike, replay.may_shrink)?;
        case = smallest.instance.case.clone();
        lines.push(heading("smallest", &case));
        if plan.spec.steps.is_some() {
            lines.push(format!("the first bad step: step {} of {}", smallest.step, plan.step_count(&case.settings)?));
        }
        lines.extend(describe::inputs(&smallest).into_iter().chain(describe::defect(&smallest)));
        findings.extend(confinement::common(plan, records, failed, &CaseRecord::of(&smallest)));
        let witness = runner.run(witness(&alike).unwrap_or(&case))?;
        let (is_named, pattern_lines) = pattern::find(&witness, kind != FailureKind::Precision);
        let needs_cause = matches!(smallest.defect, Some(Defect::Wrong { .. } | Defect::Imprecise { .. }));
        if needs_cause && findings.is_empty() && !is_named {
            findings.push("no known pattern fits these errors".into());
        }
        lines.extend(findings.into_iter().chain(pattern_lines));
        let printed = runner.launcher.discard();
        lines.extend((!printed.is_empty()).then(|| describe::printed(&printed)));
        lines.extend(pin::save(&smallest, replay));
    }
    let others = failed.iter().filter_map(|record| record.failure).filter(|&other| !is_alike(other));
    let others: BTreeSet<String> = others.map(|other| other.to_string()).collect();
    if !others.is_empty() {
        lines.push(format!("other cases fail with: {}", Vec::from_iter(others).join(", ")));
    }
    lines.push(format!("replay: {}", (replay.command)(&plan.id(&case))));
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
