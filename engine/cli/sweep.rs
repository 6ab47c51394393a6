//! `kernspec sweep`: runs an elementwise kernel on every possible input value, and plots its errors.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use super::{Backends, Specs, say};
use crate::refusal::{Exit, Refusal};
use crate::report;
use crate::tools::Sweeper;
use crate::trial::{Listing, Options};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    backends: Backends,
    /// Take the sizes, params and defines of this case [default: large sizes, and the first of the rest]
    #[arg(long, value_name = "ID")]
    case: Option<String>,
    /// Where the plot goes
    #[arg(long, default_value = ".kernspec/sweep.svg", value_name = "FILE.svg")]
    plot: PathBuf,
    /// How many launches run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(Arguments { specs, backends, case, plot, jobs }: &Arguments) -> Result<ExitCode, Refusal> {
    let options = Options { backends: backends.names.clone(), case: case.clone(), ..Options::default() };
    let (listing, mut sweeps) = (Listing::new(&specs.load()?, &options, |name| specs.keeps(name))?, Vec::new());
    for trial in &listing.trials {
        let bad_spec = |error| Refusal::bad_input(trial.spec.render(&error));
        let sweeper = match &trial.target {
            Ok(target) => Sweeper::new(trial, target, &options).map_err(bad_spec)?,
            Err(reason) => Err(reason.as_str()),
        };
        match sweeper {
            Err(reason) => say!("{}  not swept: {reason}", trial.name),
            Ok(sweeper) => {
                let bar = super::progress_bar(sweeper.size() as usize, "values").with_message(trial.name.clone());
                let sweep = sweeper.run(jobs.map_or(super::threads(), usize::from), |values| bar.inc(values));
                bar.finish_and_clear();
                sweeps.push(sweep.map_err(bad_spec).inspect(|sweep| say!("{}", sweep.text()))?);
            }
        }
    }
    listing.notes().iter().for_each(|note| say!("{note}"));
    listing.missed().map_or(Ok(()), Err)?;
    if sweeps.is_empty() {
        return Err(Refusal::unmet("error: nothing was swept"));
    }
    let saved = report::keep_soaks(plot, &[]).and_then(|()| report::replace(plot, report::plot(&sweeps).as_bytes()));
    saved.map_err(|error| Refusal::unwritable(plot, error))?;
    say!("plot: {}", plot.display());
    Ok(if sweeps.iter().all(report::Sweep::has_passed) { Exit::Passed.into() } else { Exit::Failed.into() })
}
