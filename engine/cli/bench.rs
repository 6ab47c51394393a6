//! `kernspec bench`: tests kernels, then times those that pass.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Backends, Specs, say, test};
use crate::refusal::{Exit, Refusal};
use crate::report::{self, Benchmark, Report, Status};
use crate::spec::{Bench, Implementation, Spec};
use crate::tools::Untimed;
use crate::trial::options::seconds;
use crate::trial::{Listing, Options, Outcome, Trial};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    backends: Backends,
    /// The time that one launch may take
    #[arg(long, env = "KERNSPEC_TIMEOUT", default_value = "60", value_parser = seconds, value_name = "SECONDS")]
    timeout: Duration,
    /// Write a JSON report
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
}

pub fn run(Arguments { specs, backends, timeout, report }: &Arguments) -> Result<ExitCode, Refusal> {
    let options =
        Options { backends: backends.names.clone(), timeout: *timeout, report: report.clone(), ..Options::default() };
    let start = Instant::now();
    let (listing, timed) = options.begin(|| {
        let timed = with_benchmarks(specs)?;
        Ok((list(&timed, specs, &options)?, timed))
    })?;
    let report = Report { selections: vec![specs.selection(&options)], ..listing.blank_report(&options) };
    let mut outcomes = test::run_trials(&listing.trials, &options, super::threads());
    for spec in &timed {
        spec.benches.iter().for_each(|bench| time(bench, &listing.trials, &mut outcomes, &options));
    }
    let trials = outcomes.iter().map(|outcome| &outcome.report);
    let table =
        report::benchmark_table(trials.flat_map(|trial| trial.benchmarks.iter().map(|timed| (&trial.name, timed))));
    table.iter().for_each(|table| say!("\n{}", table.text().trim_end()));
    let falls_short = outcomes.iter().flat_map(|outcome| &outcome.report.benchmarks).any(Benchmark::falls_short);
    match test::conclude(&listing, report, outcomes, &options, start)? {
        ExitCode::SUCCESS if table.is_none() => Err(Refusal::unmet("error: nothing was timed")),
        ExitCode::SUCCESS if falls_short => {
            say!("a kernel falls short of its least speedup, as shown above");
            Ok(Exit::Failed.into())
        }
        exit_code => Ok(exit_code),
    }
}

fn with_benchmarks(specs: &Specs) -> Result<Vec<Arc<Spec>>, Refusal> {
    let mut timed = specs.load()?;
    timed.retain(|spec| !spec.benches.is_empty());
    if timed.is_empty() {
        let help = "give one the sizes to time: [bench], and under it `dims = { n = 1000000 }`";
        return Err(Refusal::unmet(format!("error: no spec has a benchmark\n  = help: {help}")));
    }
    Ok(timed)
}

/// Lists the selected trials that have a benchmark, and their baselines, which run even if not selected.
fn list(timed: &[Arc<Spec>], specs: &Specs, options: &Options) -> Result<Listing, Refusal> {
    let mut listing = Listing::new(timed, options, |name| specs.keeps(name))?;
    listing.trials.retain(|trial| {
        let is_composite =
            matches!(trial.kernel().implementation, Implementation::Composite(_)) && trial.target.is_ok();
        let has_benchmark = trial.benches().next().is_some();
        if is_composite && has_benchmark {
            say!("{}  not timed: a composite is plain on purpose", trial.name);
        }
        has_benchmark && !is_composite
    });
    let (mut backends, mut names) = (BTreeSet::new(), BTreeSet::new());
    for trial in listing.trials.iter().filter(|trial| trial.target.is_ok()) {
        for baseline in trial.benches().flat_map(|bench| &bench.baseline) {
            backends.insert(baseline.backend.text.clone());
            names.insert(format!("{}::{}::{}", trial.spec.name(), trial.dtype, baseline.backend.text));
        }
    }
    if !names.is_empty() {
        let is_new = |name: &str| listing.trials.iter().all(|trial| trial.name != name);
        let is_wanted =
            |name: &str| names.contains(name) || name.rsplit_once("::").is_some_and(|(stem, _)| names.contains(stem));
        let options = Options { backends: backends.into_iter().collect(), ..options.clone() };
        let mut baselines = Listing::new(timed, &options, |name| is_wanted(name) && is_new(name))?.trials;
        baselines.retain(|trial| trial.spec.benches.iter().any(|bench| trial.is_baseline_of(bench)));
        listing.trials.extend(baselines);
    }
    Ok(listing)
}

/// Times one benchmark on each of its trials, one at a time, and the baseline first.
fn time(bench: &Bench, trials: &[Trial], outcomes: &mut [Outcome], options: &Options) {
    let is_timed = |trial: &Trial| trial.benches().any(|own| std::ptr::eq(own, bench));
    let is_baseline = |trial: &Trial| {
        let is_over =
            |other: &Trial| is_timed(other) && Arc::ptr_eq(&other.spec, &trial.spec) && other.dtype == trial.dtype;
        trial.is_baseline_of(bench) && trials.iter().any(is_over)
    };
    let mut order =
        Vec::from_iter(trials.iter().zip(outcomes).filter(|(trial, _)| is_timed(trial) || is_baseline(trial)));
    order.sort_by_key(|(trial, _)| !is_baseline(trial));
    let (bar, mut baselines) = (super::progress_bar(order.len(), "benchmarks"), Vec::<(&Trial, f64)>::new());
    for (trial, Outcome { report, is_bad_spec }) in bar.wrap_iter(order.into_iter()) {
        bar.set_message(trial.name.clone());
        let refuse = |reason: &str| bar.suspend(|| say!("{}  not timed: {reason}", trial.name));
        let (Ok(target), Status::Passed) = (&trial.target, report.status) else {
            refuse("it has not passed");
            continue;
        };
        let failure = match trial.time(bench, target, options) {
            Ok(Ok(benchmark)) if is_baseline(trial) => {
                baselines.push((trial, benchmark.seconds));
                report.benchmarks.push(benchmark);
                continue;
            }
            Ok(Ok(benchmark)) => {
                let fastest =
                    baselines.iter().filter(|(other, _)| other.dtype == trial.dtype).min_by(|a, b| a.1.total_cmp(&b.1));
                let (baseline, speedup) =
                    fastest.map(|(other, seconds)| (other.name.clone(), seconds / benchmark.seconds)).unzip();
                report.benchmarks.push(Benchmark { baseline, speedup, ..benchmark });
                continue;
            }
            Ok(Err(Untimed::Cannot(reason))) => {
                refuse(&reason);
                continue;
            }
            Ok(Err(Untimed::Failed(failure))) => *failure,
            Err(error) => {
                *is_bad_spec = true;
                trial.mistake(&error)
            }
        };
        refuse("it fails at the benchmark's sizes");
        (report.status, report.failure, report.benchmarks) = (Status::Failed, Some(failure), Vec::new());
    }
    bar.finish_and_clear();
}
