//! `kernspec test --checks`: runs the self-checks on each backend.

use std::process::ExitCode;
use std::sync::Arc;

use super::{Specs, say};
use crate::launch::{Target, selection, target};
use crate::parallel::in_parallel;
use crate::refusal::{Exit, Refusal};
use crate::report::{Report, Selection, Status};
use crate::tools::self_checks;
use crate::trial::{Options, provenance};

pub fn run(specs: &Specs, options: &Options, jobs: usize) -> Result<ExitCode, Refusal> {
    let selection =
        Selection { checks: true, filter: specs.filter.clone(), trials: specs.trial.clone(), ..options.selection(&[]) };
    let mut report =
        Report { shard: options.shard, selections: vec![selection], ..Report::new(options.seed, options.depth) };
    let mut trials = Vec::new();
    for target in options.begin(|| open_backends(options, &mut report))? {
        trials.extend(self_checks::all().map(|check| (check.trial_name(target.name()), check, target.clone())));
    }
    trials.retain(|(name, ..)| specs.keeps(name));
    if let Some(shard) = options.shard {
        report.listed = trials.iter().map(|(name, ..)| name.clone()).collect();
        trials.retain(|(name, ..)| shard.has(name));
    }
    report.provenance = Some(provenance::of_checks(report.devices.keys()));

    let width = trials.iter().map(|(name, ..)| name.len()).max().unwrap_or(0);
    report.trials = in_parallel(&trials, jobs, |(name, check, target)| {
        let done = check.run(target, options);
        say!("{name:width$}  {}", done.outcome());
        done
    });
    report.trials.iter().filter_map(|trial| report.explain(trial)).for_each(|failure| say!("\n{failure}"));
    say!();
    report.absent.iter().for_each(|(name, reason)| say!("absent: {name}: {reason}"));
    say!("{}", report.totals());
    let is_idle = report.count(Status::Ignored) == report.trials.len() && report.listed.is_empty();
    options.end(&mut report, is_idle.then(|| Refusal::unmet("error: no check ran")))?;
    Ok(if report.count(Status::Failed) == 0 { Exit::Passed.into() } else { Exit::Failed.into() })
}

/// Opens the selected backends, and notes in `report` which are present.
fn open_backends(options: &Options, report: &mut Report) -> Result<Vec<Arc<Target>>, Refusal> {
    let (wanted, mut targets) = (selection::wanted(&options.backends)?, Vec::new());
    for (backend, found) in wanted.iter().zip(target::probe(&wanted)) {
        match found {
            Ok(target) => {
                report.devices.insert(backend.name.clone(), target.described());
                targets.push(target);
            }
            Err(reason) if backend.is_required => {
                return Err(Refusal::unmet(format!(
                    "error: the backend `{}` is required, but absent: {reason}",
                    backend.name
                )));
            }
            Err(reason) => _ = report.absent.insert(backend.name.clone(), reason),
        }
    }
    Ok(targets)
}
