//! Compares the metrics of several reports with those of the first, the baseline.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::table::Table;
use super::{Report, Status, TrialReport};
use crate::spec::Margin;

pub struct Comparison {
    table: Table,
    /// A line for each metric that is too far from the baseline's, and for each trial that failed.
    pub differences: Vec<String>,
    /// How many values were compared with the baseline.
    pub compared: usize,
}

/// A trial that ran, and the report that it is in.
#[derive(Clone, Copy)]
struct ComparedTrial<'a> {
    report: usize,
    trial: &'a TrialReport,
}

impl Comparison {
    /// Compares (name, report) pairs. Fails with the reason if the reports are not comparable.
    pub fn new(reports: &[(String, Report)]) -> Result<Comparison, String> {
        reports[1..].iter().try_for_each(|other| matches(&reports[0], other))?;
        let (mut groups, mut columns) = (IndexMap::<_, Vec<ComparedTrial>>::new(), IndexSet::new());
        for (report, (_, Report { trials, .. })) in reports.iter().enumerate() {
            for trial in trials.iter().filter(|trial| trial.status != Status::Ignored) {
                groups.entry((&trial.spec, trial.dtype)).or_default().push(ComparedTrial { report, trial });
                columns.insert((report, &trial.backend, &trial.kernel));
            }
        }
        let heading = |&(report, backend, kernel): &(usize, &String, &Option<String>)| {
            format!(
                "{backend}{} ({})",
                kernel.as_ref().map_or(String::new(), |name| format!("::{name}")),
                reports[report].0
            )
        };
        let rows = vec![["Trial".into(), "Metric".into()].into_iter().chain(columns.iter().map(heading)).collect()];
        let mut comparison =
            Comparison { table: Table { title: "Metrics", rows }, differences: Vec::new(), compared: 0 };

        for ((spec, dtype), runs) in &groups {
            let place = |run: &ComparedTrial| format!("{} in {}", run.trial.name, reports[run.report].0);
            let (passed, failed): (Vec<ComparedTrial>, Vec<ComparedTrial>) =
                runs.iter().partition(|run| run.trial.status == Status::Passed);
            comparison.differences.extend(failed.iter().map(|run| format!("{} did not pass", place(run))));
            let Some(baseline) = passed.first().filter(|run| run.report == 0) else {
                match passed.iter().find(|run| !run.trial.metrics.is_empty()).filter(|_| runs[0].report != 0) {
                    Some(run) => {
                        return Err(format!("{} has no trial in the baseline to be compared with", place(run)));
                    }
                    None => continue,
                }
            };
            let names = |run: &ComparedTrial| BTreeSet::from_iter(run.trial.metrics.keys().cloned());
            for run in &passed {
                if let Some(name) = names(baseline).symmetric_difference(&names(run)).next() {
                    return Err(format!("only one of {} and {} has the metric `{name}`", place(baseline), place(run)));
                }
            }
            for (name, &expected) in &baseline.trial.metrics {
                let (margin, mut cells) =
                    (baseline.trial.compare.get(name).unwrap_or(&Margin::USUAL), vec!["-".into(); columns.len()]);
                for run in &passed {
                    let (found, column) =
                        (run.trial.metrics[name], (run.report, &run.trial.backend, &run.trial.kernel));
                    let differs = !margin.admits(expected, found);
                    cells[columns.get_index_of(&column).unwrap_or(0)] =
                        format!("{:?}{}", found as f32, if differs { " DIFFERS" } else { "" });
                    comparison.compared += usize::from(run.report != 0);
                    let allowed = margin.at(expected);
                    comparison.differences.extend(differs.then(|| {
                        format!(
                            "`{name}` of {} is {found:?}, and the baseline's is {expected:?} ± {allowed:.1e}",
                            place(run)
                        )
                    }));
                }
                comparison.table.rows.push([vec![format!("{spec}::{dtype}"), name.clone()], cells].concat());
            }
        }
        if comparison.compared == 0 && comparison.differences.is_empty() {
            return Err("the reports have no metric in common: give a spec [metrics]".into());
        }
        Ok(comparison)
    }

    pub fn text(&self) -> String {
        self.table.text()
    }
}

fn matches((first, baseline): &(String, Report), (name, other): &(String, Report)) -> Result<(), String> {
    if baseline.seed != other.seed {
        return Err(format!("{first} has the seed {}, and {name} has {}", baseline.seed, other.seed));
    }
    let specs = |report: &Report| -> BTreeSet<String> {
        report.trials.iter().filter(|trial| trial.status != Status::Ignored).map(|trial| trial.spec.clone()).collect()
    };
    match specs(baseline).symmetric_difference(&specs(other)).next() {
        Some(spec) => Err(format!("`{spec}` ran in only one of {first} and {name}")),
        None => Ok(()),
    }
}
