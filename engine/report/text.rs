//! Formats a report for the terminal.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{Execution, GoldenState, HugeReport, Report, Status, TrialReport};
use crate::backend::{Check, Location};

impl TrialReport {
    /// The text that follows the trial's name on its line.
    pub fn outcome(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or_default();
        match (self.status, &self.failure) {
            (_, Some(failure)) => format!("FAILED: {}", failure.kind),
            (Status::Ignored, _) => format!("ignored: {reason}"),
            (Status::Known, _) => format!("known to fail: {reason}"),
            _ => {
                let mut facts = vec![counted(self.cases, "case")];
                facts
                    .extend(self.launches.map(|count| format!("{count} launch{}", if count == 1 { "" } else { "es" })));
                facts.extend(self.autotune_configs.map(|count| counted(count, "autotune config")));
                facts.extend(self.is_interpreted.then(|| "diagnostic: in Triton's interpreter".into()));
                facts.extend((self.execution == Execution::Composite).then(|| "composite".into()));
                facts.extend(
                    (self.unchecked > 0).then(|| format!("{} of {} elements unchecked", self.unchecked, self.elements)),
                );
                facts.extend(
                    (!self.caught.is_empty()).then(|| format!("caught {}", counted(self.caught.len(), "fault"))),
                );
                facts.extend(
                    (!self.rounding_sites.is_empty()).then(|| counted(self.rounding_sites.len(), "rounding site")),
                );
                let steps = if self.slices_skip_steps { " of the first step" } else { "" };
                facts.extend(self.sliced.map(|count| format!("{count} judged on slices{steps}")));
                facts.extend(self.short_of_spec.as_ref().map(|reason| {
                    let dims = Vec::from_iter(self.largest.iter().map(|(name, size)| format!("{name}={size}")));
                    format!("the largest is {}: {reason}", dims.join(","))
                }));
                facts.extend(self.huge.as_ref().map(|huge| match huge {
                    HugeReport::Passed(id) => format!("and the huge case {id}"),
                    HugeReport::NotRun(reason) => format!("no huge case: {reason}"),
                }));
                facts.extend(self.metrics.iter().map(|(name, &value)| format!("{name} = {:?}", value as f32)));
                facts.extend(self.golden.and_then(|state| match state {
                    GoldenState::Holds => None,
                    GoldenState::Missing => Some("no golden".into()),
                    GoldenState::Improved => Some("better than its golden".into()),
                    GoldenState::Older => Some("older golden".into()),
                    GoldenState::Blessed | GoldenState::Stale => Some(format!("golden {state}")),
                }));
                facts.extend(
                    self.unsanitized.as_ref().map(|reason| format!("no check of {}: {reason}", self.not_checked())),
                );
                facts.extend(self.compiler.as_ref().map(|compiler| format!("compiled by {compiler}")));
                facts.extend(self.unreached.as_ref().and_then(unreached));
                format!("ok ({})", facts.join(", "))
            }
        }
    }

    /// The kinds of fault that were not looked for, as in "bounds or races". Empty if there are none.
    fn not_checked(&self) -> String {
        let nouns =
            Vec::from_iter(Check::ALL.into_iter().filter(|check| !self.checked.contains(check)).map(Check::noun));
        match nouns.split_last() {
            Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
            _ => nouns.concat(),
        }
    }
}

/// Such as "no case ran k.cu:12 or 3 other lines". The JSON report lists them all.
fn unreached(lines: &BTreeSet<Location>) -> Option<String> {
    let others = (lines.len() > 1).then(|| format!(" or {}", counted(lines.len() - 1, "other line")));
    Some(format!("no case ran {}{}", lines.first()?, others.unwrap_or_default()))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Report {
    /// The full failure message, or `None` for a trial that did not fail.
    pub fn explain(&self, trial: &TrialReport) -> Option<String> {
        let failure = trial.failure.as_ref()?;
        let device = self.devices.get(&trial.backend).map_or(String::new(), |device| {
            format!(
                "    on {}, {}",
                device.name,
                trial.runtime.as_ref().or(trial.compiler.as_ref()).unwrap_or(&device.driver)
            )
        });
        Some(format!("{} failed: {}{device}\n  {}", trial.name, failure.kind, failure.message.replace('\n', "\n  ")))
    }

    /// One line for each thing that this run's passes do not prove.
    pub fn caveats(&self) -> Vec<String> {
        let count = |state| self.trials.iter().filter(|trial| trial.golden == Some(state)).count();
        let unchecked: usize =
            self.trials.iter().filter(|trial| trial.status == Status::Passed).map(|trial| trial.unchecked).sum();
        let caveats = [
            (
                count(GoldenState::Missing),
                "trial",
                "passed on tolerance alone: --bless (KERNSPEC_BLESS=1) records the accuracy, so that drift shows",
            ),
            (
                count(GoldenState::Older),
                "trial",
                "met a golden from an earlier release, with a wider margin: --bless (KERNSPEC_BLESS=1) renews it",
            ),
            (
                count(GoldenState::Stale),
                "trial",
                "passed on tolerance alone, with a stale golden entry: --bless (KERNSPEC_BLESS=1) renews it",
            ),
            (unchecked, "element", "went unchecked, where the formula has no bound"),
        ];
        let mut gaps: IndexMap<String, usize> = IndexMap::new();
        for trial in self.trials.iter().filter(|trial| trial.status == Status::Passed) {
            if (1..Check::ALL.len()).contains(&trial.checked.len()) {
                *gaps.entry(format!("passed with no check of {}", trial.not_checked())).or_default() += 1;
            }
        }
        caveats
            .into_iter()
            .chain(gaps.iter().map(|(text, &count)| (count, "trial", text.as_str())))
            .filter(|(count, ..)| *count > 0)
            .map(|(count, noun, text)| format!("{} {text}", counted(count, noun)))
            .collect()
    }

    pub fn totals(&self) -> String {
        let [passed, failed, known, ignored] =
            [Status::Passed, Status::Failed, Status::Known, Status::Ignored].map(|status| self.count(status));
        let cases = counted(self.trials.iter().map(|trial| trial.cases).sum(), "case");
        format!("{passed} passed, {failed} failed, {known} known, {ignored} ignored; {cases}")
    }
}
