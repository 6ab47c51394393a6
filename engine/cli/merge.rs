//! `kernspec merge`: joins the reports of shards, or of several machines.

use std::path::PathBuf;
use std::process::ExitCode;

use super::say;
use crate::refusal::{Exit, Refusal};
use crate::report::merge::{NamedReport, gaps, merge};
use crate::report::{Report, Soak, Status, stored_soaks};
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
    // An input must survive a refusal, and so must an earlier merge that holds a soak.
    let is_input = |path: &PathBuf| reports.iter().any(|report| report.canonicalize().ok() == path.canonicalize().ok());
    let is_kept = out.exists() && is_input(out) || !stored_soaks(out).is_empty();
    let options = Options { report: Some(out.clone()), junit: junit.clone(), ..Options::default() };
    let marked = Options { report: (!is_kept).then(|| out.clone()), ..options.clone() };
    let mut merged = marked.begin(|| join(&read_all(reports)?, *partial))?;
    let is_idle = merged.count(Status::Ignored) == merged.trials.len() && merged.soaks.is_empty();
    options.end(&mut merged, is_idle.then(|| Refusal::unmet("error: nothing ran in any of these reports")))?;
    merged.trials.iter().filter_map(|trial| merged.explain(trial)).for_each(|failure| say!("{failure}\n"));
    merged.soaks.iter().for_each(|soak| say!("{}: {}", soak.backend, soak.outcome()));
    say!("{}", merged.totals());
    let has_failed = merged.count(Status::Failed) > 0 || merged.soaks.iter().any(Soak::has_failed);
    Ok(if has_failed { Exit::Failed.into() } else { Exit::Passed.into() })
}

fn join(reports: &[NamedReport], may_be_partial: bool) -> Result<Report, Refusal> {
    let merged = merge(reports).map_err(Refusal::with_help)?;
    match gaps(reports) {
        Some(gaps) if may_be_partial => say!("{gaps}"),
        Some(gaps) => return Err(Refusal::with_help((gaps, "add their reports, or pass --partial"))),
        None => {}
    }
    Ok(merged)
}

/// Reads the reports of runs that finished.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<NamedReport>, Refusal> {
    let read = |path: &PathBuf| {
        let (name, report) = (path.display().to_string(), Report::read(path).map_err(Refusal::bad_input)?);
        let Some(reason) = &report.stopped else { return Ok((name, report)) };
        let reason = reason.lines().next().unwrap_or_default().trim_start_matches("error: ");
        let problem = format!("{name} is of a run that stopped early: {reason}");
        Err(Refusal::with_help((problem, "run it again, or leave it out")))
    };
    paths.iter().map(read).collect()
}
