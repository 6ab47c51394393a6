//! Turns a trial's failing cases into one failure: the smallest case, the cause, and what to run next.

use std::collections::BTreeSet;
use std::path::Path;

use kernspec_oracles::error::Result;

use super::advice;
use super::{classify, confinement, describe, pattern, pin, shrink};
use crate::backend::{Fault, FaultKind};
use crate::case::{CaseRecord, CaseRunner};
use crate::plan::Case;
use crate::report::Failure;
use crate::spec::FailureKind;
use crate::spec::Method;

/// What the user needs to run a failing case again.
pub struct Replay<'a> {
    /// Gives the command that runs the case with this id, or else the whole trial.
    pub command: &'a dyn Fn(Option<&str>) -> String,
    /// Runs the whole trial again with a method's key, and says whether it passes.
    pub passes_with: &'a dyn Fn(Method) -> bool,
    /// Runs a case under the backend's sanitizer, and gives the fault that it finds.
    pub sanitize: &'a dyn Fn(&Case) -> Result<Option<Fault>>,
    /// The folder in which the case's tensors are saved, in a file named after the trial.
    pub folder: &'a Path,
    pub trial_name: &'a str,
    /// False if the user asked for one case by its id.
    pub may_shrink: bool,
    /// Whether the user has a spec to add an example to.
    pub has_spec_file: bool,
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
    let method = cause.methods.iter().copied().find(|&method| (replay.passes_with)(method));
    let kind = if method.is_some() { FailureKind::Precision } else { kind };
    let is_alike =
        |other: FailureKind| other == kind || kind == FailureKind::Precision && other == FailureKind::Accuracy;
    let alike: Vec<&CaseRecord> =
        failed.iter().copied().filter(|record| record.failure.is_some_and(is_alike)).collect();
    // An example cannot be shrunk. That of a call is only a model for the other cases, while a spec's is pinned on purpose.
    let generated = alike.iter().find(|it| !replay.has_spec_file && !it.case.is_example() && it.fault.is_none());
    let first = generated.or(alike.first()).unwrap_or(&failed[0]);
    let heading = |adjective: &str, case: &Case| match records.len() {
        1 => format!("case: {}", plan.id(case)),
        all => format!("{adjective} case: {}  ({} of {all} cases fail)", plan.id(case), failed.len()),
    };

    let (mut case, mut lines) = (first.case.clone(), Vec::new());
    // A hang costs too much to repeat, and a race may pass by chance.
    let mut fails_again = matches!(kind, FailureKind::Crash | FailureKind::Overrun | FailureKind::InputModified);
    let (mut element, mut location, mut is_repeat) = (None, None, false);
    if let Some((fault, printed)) = &first.fault {
        lines.push(heading("first failing", &case));
        let is_repeatable = matches!(fault.kind, FaultKind::Crash | FaultKind::StrayAccess | FaultKind::Race);
        let found = if is_repeatable { (replay.sanitize)(&case)? } else { None };
        location = [Some(fault), found.as_ref()].into_iter().find_map(|fault| fault?.location.clone());
        lines.push(match found {
            // The same finding, with its line.
            Some(found) if found.cause() == fault.cause() => describe::fault(&found, printed),
            Some(found) => format!("{}\nthe sanitizer finds: {}", describe::fault(fault, printed), found.message),
            // The crash may be the host code's, and its message says whose it is.
            None if plan.kernel.has_launcher() && fault.kind == FaultKind::Crash => {
                describe::with_printed(&fault.message, printed)
            }
            None => describe::fault(fault, printed),
        });
        lines.extend(plan.spec.steps.as_ref().map(|_| format!("the first bad step: step {}", first.step)));
        lines.extend(runner.launcher.hints());
        lines.extend(runner.launcher.subgroups_hint(plan, &case));
    } else {
        let mut findings: Vec<String> = runner.launcher.hints().into_iter().chain(cause.evidence).collect();
        findings.extend(method.map(|method| advice::lines(runner, method)).transpose()?.unwrap_or_default());
        let smallest = shrink::shrink(runner, &case, is_alike, replay.may_shrink)?;
        case = smallest.instance.case.clone();
        (element, fails_again) =
            (describe::wrong_element(&smallest), smallest.defect.is_some() && kind != FailureKind::Nondeterministic);
        lines.push(heading("smallest", &case));
        if plan.spec.steps.is_some() {
            lines.push(format!("the first bad step: step {} of {}", smallest.step, plan.step_count(&case.settings)?));
        }
        lines.extend(describe::inputs(&smallest).into_iter().chain(describe::defect(&smallest)));
        findings.extend(runner.launcher.subgroups_hint(plan, &case));
        findings.extend(confinement::common(plan, records, failed, &CaseRecord::of(&smallest)));
        if !kind.is_numeric() || smallest.clues.also_reads_outside {
            let found = (replay.sanitize)(&case)?;
            findings.extend(found.as_ref().map(|found| format!("the sanitizer finds: {}", found.message)));
            location = found.and_then(|found| found.location);
        }
        let witness = runner.run(witness(&alike).unwrap_or(&case))?;
        let (is_named, pattern_lines) = pattern::find(&witness, kind != FailureKind::Precision);
        let needs_cause = smallest.inexact_output().is_some();
        if needs_cause && findings.is_empty() && !is_named {
            findings.push("no known pattern fits these errors".into());
        }
        lines.extend(findings.into_iter().chain(pattern_lines));
        lines.extend(runner.launches_in(&case)?);
        let printed = runner.launcher.discard();
        lines.extend((!printed.is_empty()).then(|| describe::printed(&printed)));
        lines.extend(pin::save(&smallest, replay));
        is_repeat = smallest.clues.repeats_earlier_result;
    }
    let passes_alone = fails_again && runner.run_alone(&case)?.defect.is_none();
    // A replay starts with the stale cache probe, which may be the only earlier call that is needed.
    let needs_earlier_cases = passes_alone && {
        runner.launcher.discard();
        runner.run(&case)?.defect.is_none()
    };
    lines.extend(match (passes_alone, needs_earlier_cases) {
        (false, _) => None,
        (_, false) if is_repeat => Some("it passes alone, but repeats the result of an earlier call on other inputs: it caches results"),
        (_, false) => Some("it passes alone, and fails after an earlier call on other inputs: the kernel keeps state between calls"),
        (_, true) => Some("it passes alone, and fails after earlier cases: the kernel keeps state between calls, so the replay runs them too"),
    }.map(String::from));
    let others = failed.iter().filter_map(|record| record.failure).filter(|&other| !is_alike(other));
    let others: BTreeSet<String> = others.map(|other| other.to_string()).collect();
    if !others.is_empty() {
        lines.push(format!("other cases fail with: {}", Vec::from_iter(others).join(", ")));
    }
    lines.push(format!("replay: {}", (replay.command)((!needs_earlier_cases).then_some(&plan.id(&case)))));
    let tolerance =
        method.map(|method| [method.setting()].into_iter().map(|(key, value)| (key.into(), value)).collect());
    Ok(Failure { element, location, tolerance, ..Failure::at(kind, plan, &case, lines.join("\n")) })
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
