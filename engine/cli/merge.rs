//! `kernspec merge`: joins the reports of shards, or of several machines.

use std::path::PathBuf;
use std::process::ExitCode;

use super::say;
use crate::refusal::{Exit, Refusal};
use crate::report::merge::{NamedReport, gaps, merge};
use crate::report::{Report, Soak, Status};
use crate::trial::Options;

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON reports of shards, or of other machines
    #[arg(value_name = "REPORT", required = true)]
    reports: Vec<PathBuf>,
    /// Where the merged report goes
    #[arg(long, value_name = "FILE.json")]
    out: PathBuf,
    /// Write it as JUnit too
    #[arg(long, value_name = "FILE.xml")]
    junit: Option<PathBuf>,
    /// Accept missing shards and trials. The result records them, and no certificate takes it alone
    #[arg(long)]
    partial: bool,
}

pub fn run(Arguments { reports, out, junit, partial }: &Arguments) -> Result<ExitCode, Refusal> {
    let reports = read_all(reports)?;
    let merged = merge(&reports).map_err(Refusal::with_help)?;
    match gaps(&reports) {
        Some(gaps) if *partial => say!("{gaps}"),
        Some(gaps) => return Err(Refusal::with_help((gaps, "add their reports, or pass --partial"))),
        None => {}
    }
    Options { report: Some(out.clone()), junit: junit.clone(), ..Options::default() }.write(&merged)?;
    merged.trials.iter().filter_map(|trial| merged.explain(trial)).for_each(|failure| say!("{failure}\n"));
    merged.soaks.iter().for_each(|soak| say!("{}: {}", soak.backend, soak.outcome()));
    say!("{}", merged.totals());
    if merged.count(Status::Failed) > 0 || merged.soaks.iter().any(Soak::has_failed) {
        Ok(Exit::Failed.into())
    } else if merged.count(Status::Ignored) == merged.trials.len() && merged.soaks.is_empty() {
        Err(Refusal::unmet("error: nothing ran in any of these reports"))
    } else {
        Ok(Exit::Passed.into())
    }
}

pub fn read_all(paths: &[PathBuf]) -> Result<Vec<NamedReport>, Refusal> {
    let read = |path: &PathBuf| Ok((path.display().to_string(), Report::read(path).map_err(Refusal::bad_input)?));
    paths.iter().map(read).collect()
}
