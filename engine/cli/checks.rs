//! `kernspec test --checks`: runs the self-checks on each backend.

use std::process::ExitCode;

use super::{Specs, say};
use crate::launch::{selection, target};
use crate::parallel::in_parallel;
use crate::refusal::{Exit, Refusal};
use crate::report::{Report, Status};
use crate::tools::self_checks;
use crate::trial::{Options, provenance};

pub fn run(specs: &Specs, options: &Options, jobs: usize) -> Result<ExitCode, Refusal> {
    let wanted = selection::wanted(&options.backends, false)?;
    let (mut report, mut trials) =
        (Report { shard: options.shard, ..Report::new(options.seed, options.depth) }, Vec::new());
    for (backend, found) in wanted.iter().zip(target::probe(&wanted)) {
        match found {
            Ok(target) => {
                report.devices.insert(backend.name.clone(), target.described());
                trials.extend(self_checks::all().map(|check| (check.trial_name(&backend.name), check, target.clone())));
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
    options.write(&report)?;
    match report.count(Status::Failed) {
        0 if report.count(Status::Passed) == 0 && report.listed.is_empty() => {
            Err(Refusal::unmet("error: no check ran"))
        }
        0 => Ok(Exit::Passed.into()),
        _ => Ok(Exit::Failed.into()),
    }
}
