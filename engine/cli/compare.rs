//! `kernspec compare`: compares the metrics in reports with a baseline's.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{merge, say};
use crate::refusal::{Exit, Refusal};
use crate::report::Comparison;

#[derive(clap::Args)]
pub struct Arguments {
    /// The report to hold the others against, such as the CPU's
    #[arg(value_name = "BASELINE.json")]
    baseline: PathBuf,
    /// Reports of the same specs and seed
    #[arg(value_name = "OTHER.json", required = true)]
    others: Vec<PathBuf>,
}

pub fn run(Arguments { baseline, others }: &Arguments) -> Result<ExitCode, Refusal> {
    let reports = merge::read_all(&[std::slice::from_ref(baseline), others].concat())?;
    let comparison = Comparison::new(&reports).map_err(|problem| {
        Refusal::bad_input(format!(
            "error: {problem}\n  = help: run the same specs, with the same seed, on each backend"
        ))
    })?;
    say!("{}", comparison.text().trim_end());
    comparison.differences.iter().for_each(|difference| say!("{difference}"));
    say!("{} values compared, {} differences", comparison.compared, comparison.differences.len());
    Ok(if comparison.differences.is_empty() { Exit::Passed.into() } else { Exit::Failed.into() })
}
