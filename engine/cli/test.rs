//! `kernspec test`: runs the selected trials, and reports their results.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Instant;

use super::output::coloured_outcome;
use super::{Specs, say};
use crate::parallel::in_parallel;
use crate::refusal::{Exit, Refusal};
use crate::report::{Report, Status};
use crate::trial::provenance;
use crate::trial::{Front, Listing, Options, Outcome, Trial};
use crate::worker::caller;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    options: Options,
    /// Run the runtime and safety checks of each backend, in place of specs
    #[arg(long, conflicts_with_all = ["paths", "builtin", "case", "bless", "sanitize", "huge", "require_golden"])]
    checks: bool,
    /// Keep running, and rerun the trials that each saved file affects
    #[arg(long, conflicts_with_all = ["builtin", "checks", "shard"])]
    watch: bool,
    /// How many trials run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(Arguments { specs, options, checks, watch, jobs }: &Arguments) -> Result<ExitCode, Refusal> {
    let (start, jobs) = (Instant::now(), jobs.map_or(super::threads(), usize::from));
    if *checks {
        return super::checks::run(specs, options, jobs);
    }
    if *watch {
        return super::watch::run(specs, options, jobs);
    }
    let front = if caller::is_present() { Front::Python } else { Front::CommandLine };
    let options = &Options { front, ..options.clone() };
    let listing = options.begin(|| Listing::new(&specs.load()?, options, |name| specs.keeps(name)))?;
    let report = Report { selections: vec![specs.selection(options)], ..listing.blank_report(options) };
    let outcomes = run_trials(&listing.trials, options, jobs);
    conclude(&listing, report, outcomes, options, start)
}

/// Runs the trials in parallel, printing a line for each as it finishes.
pub fn run_trials(trials: &[Trial], options: &Options, jobs: usize) -> Vec<Outcome> {
    let bar = super::progress_bar(trials.len(), "trials");
    let width = trials.iter().map(|trial| trial.name.chars().count()).max().unwrap_or(0);
    let outcomes = in_parallel(trials, jobs, |trial| {
        bar.set_message(trial.name.clone());
        let outcome = trial.run(options);
        bar.suspend(|| say!("{:width$}  {}", trial.name, coloured_outcome(&outcome.report)));
        bar.inc(1);
        outcome
    });
    bar.finish_and_clear();
    outcomes
}

/// Explains the failures, writes the reports, and gives the exit status.
pub fn conclude(
    listing: &Listing,
    mut report: Report,
    outcomes: Vec<Outcome>,
    options: &Options,
    start: Instant,
) -> Result<ExitCode, Refusal> {
    let has_bad_spec = outcomes.iter().any(|outcome| outcome.is_bad_spec);
    report.trials = outcomes.into_iter().map(|outcome| outcome.report).collect();
    provenance::add_files_read(&mut report, &listing.trials);
    for failure in report.trials.iter().filter_map(|trial| report.explain(trial)) {
        say!("\n{failure}");
    }
    say!();
    listing.notes().into_iter().chain(report.caveats()).for_each(|note| say!("{note}"));
    say!("{} in {:.1} s", report.totals(), start.elapsed().as_secs_f64());
    // An empty shard is no error: the listing has already checked that some shard has work.
    let is_idle = options.shard.is_none() && report.count(Status::Ignored) == report.trials.len();
    let bad_spec = has_bad_spec.then(|| Refusal::bad_input("error: a spec is bad, as shown above"));
    options.end(&mut report, listing.missed().or(bad_spec).or_else(|| is_idle.then(|| listing.nothing_ran())))?;
    Ok(if report.count(Status::Failed) == 0 { Exit::Passed.into() } else { Exit::Failed.into() })
}
