//! `kernspec mutate`: adds small bugs to a kernel, and lists those that its spec does not catch.

use std::env;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use indexmap::IndexMap;

use super::{Backends, Specs, say};
use crate::parallel::in_parallel;
use crate::plan::Depth;
use crate::refusal::{Exit, Refusal};
use crate::report::Status;
use crate::spec::{Implementation, SourceKernel};
use crate::tools::Fate;
use crate::tools::mutate::{Mutant, files};
use crate::trial::{Listing, Options, Trial, replay};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    backends: Backends,
    /// Draw other sizes and values
    #[arg(long, env = "KERNSPEC_SEED", default_value_t = 0, value_name = "N")]
    seed: u64,
    /// How many cases to run
    #[arg(long, env = "KERNSPEC_DEPTH", value_enum, default_value_t)]
    depth: Depth,
    /// Check the accesses to memory of more and larger cases
    #[arg(long)]
    sanitize: bool,
    /// Leave out the launches that check accesses to memory
    #[arg(long, env = "KERNSPEC_NO_SANITIZE", value_parser = FalseyValueParser::new())]
    no_sanitize: bool,
    /// How many mutants run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Refusal> {
    let Arguments { specs, backends, seed, depth, sanitize, no_sanitize, jobs } = arguments;
    let options = Options {
        backends: backends.names.clone(),
        seed: *seed,
        depth: *depth,
        sanitize: *sanitize,
        no_sanitize: *no_sanitize,
        stops_at_first_failure: true,
        ..Options::default()
    };
    let loaded = specs.load()?;
    let listing = Listing::new(&loaded, &options, |name| specs.keeps(name))?;
    let mut kernels: IndexMap<(&str, usize), (&SourceKernel, Vec<&Trial>)> = IndexMap::new();
    for trial in &listing.trials {
        let reason = match (&trial.target, &trial.kernel().implementation) {
            (Err(reason), _) => reason.clone(),
            (_, Implementation::Source(source)) if source.language.can_mutate => {
                kernels.entry((trial.spec.name(), trial.kernel)).or_insert((source, Vec::new())).1.push(trial);
                continue;
            }
            (_, Implementation::Source(source)) => format!("there are no mutations for {}", source.language.name),
            (_, Implementation::Rust(_)) => "a Rust kernel has no source here".into(),
            _ => "a composite has no source of its own".into(),
        };
        say!("{}: not mutated: {reason}", trial.name);
    }
    if kernels.is_empty() {
        return Err(Refusal::unmet("error: nothing ran: no kernel with a source can run here"));
    }

    let (mut fates, mut file_count) = (Vec::new(), 0);
    for (kernel, trials) in kernels.values() {
        let trials =
            trials.iter().map(|&trial| Ok((trial, with_time_limit(trial, &options)?))).collect::<Result<Vec<_>, _>>();
        listing.missed().map_or(Ok(()), Err)?;
        let trials = trials?;
        for file in files::of(kernel) {
            let fate_of = |mutant: &Mutant| {
                mutant.fate(&file, &trials).map_err(|error| Refusal::unwritable(&env::temp_dir(), error))
            };
            if file.is_header() && fate_of(&Mutant::breaking())? != Fate::Invalid {
                say!("{}: not mutated: the build does not include it", file.path);
                continue;
            }
            let bar = super::progress_bar(file.mutants.len(), "mutants").with_message(file.path.clone());
            let own = in_parallel(&file.mutants, jobs.map_or(super::threads(), usize::from), |mutant| {
                (fate_of(mutant), bar.inc(1)).0
            });
            bar.finish_and_clear();
            let own: Vec<Fate> = own.into_iter().collect::<Result<_, _>>()?;
            for (mutant, _) in file.mutants.iter().zip(&own).filter(|(_, fate)| **fate == Fate::Survived) {
                say!("survived: {}", mutant.describe(&file.path, &file.text));
            }
            say!("{}: {}", file.path, score(&own));
            fates.extend(own);
            file_count += 1;
        }
    }
    if file_count > 1 {
        say!("in all: {}", score(&fates));
    }
    if !fates.contains(&Fate::Survived) {
        return Ok(Exit::Passed.into());
    }
    say!("a survivor either computes the same thing, or shows a size, param or value that the spec leaves out");
    Ok(Exit::Failed.into())
}

/// Runs the unmutated trial, and makes its total time the timeout for each launch of a mutant, since many mutants hang.
fn with_time_limit(trial: &Trial, options: &Options) -> Result<Options, Refusal> {
    // A driver may compile a mutant during its first launch, whereas the original came from a cache.
    const MIN_SECONDS: f64 = 5.0;
    // Some are right but thousands of times slower, and would take hours with each launch just inside its timeout.
    const TIMEOUTS_IN_ALL: u32 = 10;
    let report = trial.run(options).report;
    if report.status != Status::Passed {
        let problem = format!("error: {} does not pass as it stands ({})", trial.name, report.outcome());
        return Err(Refusal {
            exit: Exit::Failed,
            message: format!("{problem}\n  = help: see why with `{}`", replay::command(trial, options, None, false)),
        });
    }
    let timeout = Duration::from_secs_f64(report.seconds.max(MIN_SECONDS));
    Ok(Options { timeout, total_timeout: Some(TIMEOUTS_IN_ALL * timeout), ..options.clone() })
}

fn score(fates: &[Fate]) -> String {
    let [killed, survived, invalid] =
        [Fate::Killed, Fate::Survived, Fate::Invalid].map(|fate| fates.iter().filter(|other| **other == fate).count());
    format!("{killed} of {} mutants killed, {survived} survived; {invalid} more did not build", killed + survived)
}
