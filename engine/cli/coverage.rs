//! `kernspec coverage`: shows which operations passed on which backends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use indexmap::IndexSet;

use super::{Specs, merge, say};
use crate::backend;
use crate::launch::{Wanted, selection};
use crate::plan::Depth;
use crate::refusal::{Exit, Refusal};
use crate::report::merge::NamedReport;
use crate::report::{Coverage, Scope, Status, unshown};
use crate::spec::{catalogue, read_text};
use crate::trial::{Expected, listing, provenance};

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON reports, as `kernspec test --report` writes them
    #[arg(value_name = "REPORT")]
    reports: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Exit 1 unless full, current runs passed every required id, on each backend that ran or that `--backend` names
    #[arg(long)]
    require: bool,
    /// Your own required ids, one to a line, in place of the catalogue's
    #[arg(long, value_name = "FILE")]
    ids: Option<PathBuf>,
    /// Your specs, whose kernels count as never run where no report has them [default: the catalogue, unless `--ids` is given]
    #[arg(long, value_name = "PATH")]
    specs: Vec<PathBuf>,
    /// Show these backends only
    #[arg(long = "backend", value_delimiter = ',', value_name = "NAMES")]
    backends: Vec<String>,
    /// The folder that the runs began in, whose files `--require` compares with the reports
    #[arg(long, default_value = ".", value_name = "DIR")]
    root: PathBuf,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
}

pub fn run(
    Arguments { reports, format, require, ids, specs, backends, root }: &Arguments,
) -> Result<ExitCode, Refusal> {
    let named = merge::read_all(reports)?;
    named.iter().try_for_each(|report| check_report(report, require.then_some(root)))?;
    let reports = Vec::from_iter(named.into_iter().map(|(_, report)| report));
    let builtin = ids.is_none() && specs.is_empty();
    let loaded = match builtin || !specs.is_empty() {
        true => Specs { paths: specs.clone(), builtin, ..Specs::default() }.load()?,
        false => Vec::new(),
    };
    let mut selected = selection::wanted(backends)?;
    let reported = selection::frameworks()
        .filter(|known| backends.is_empty() && reports.iter().any(|report| report.devices.contains_key(&known.name)));
    selected.extend(reported.map(|known| Wanted { is_required: true, ..known }));
    let kernels = listing::unrun_trials(&loaded, &selected);

    let trials = || reports.iter().flat_map(|report| &report.trials);
    let in_use: IndexSet<&String> = kernels.iter().chain(trials()).map(|trial| &trial.backend).collect();
    let mut shown: IndexSet<&String> = selected.iter().map(|wanted| &wanted.name).collect();
    shown.retain(|name| {
        in_use.contains(name)
            || backends.contains(name) && !backend::named(name).is_some_and(|known| known.selects_family)
    });
    shown.extend(in_use.into_iter().filter(|_| backends.is_empty()));
    let has_run = |name: &String| trials().any(|trial| trial.backend == *name && trial.status != Status::Ignored);
    let shown: Vec<String> = shown.into_iter().cloned().collect();
    let held: Vec<String> = shown.iter().filter(|name| has_run(name) || backends.contains(name)).cloned().collect();

    let ids = ids.as_deref().map_or_else(|| Ok(catalogue::listed()), read_ids)?;
    let coverage = Coverage::new(&Scope { ids, backends: shown, kernels: &kernels }, &reports);
    match format {
        Format::Text => say!("{}", coverage.text()),
        Format::Markdown => say!("{}", coverage.markdown()),
        Format::Json => say!("{}", serde_json::to_string_pretty(&coverage).expect("a matrix has only text keys")),
    }
    if !require {
        return Ok(Exit::Passed.into());
    }
    let reports = Vec::from_iter(&reports);
    let mut expected = Expected::of(&reports, root)?.trials;
    let names = BTreeSet::from_iter(expected.iter().map(|trial| trial.name.clone()));
    expected.extend(kernels.into_iter().filter(|trial| !builtin && !names.contains(&trial.name)));
    let mut unmet = coverage.shortfalls(&held, &unshown(&expected, &reports, Depth::Standard));
    unmet.extend(
        held.is_empty().then(|| "nothing has run: give the report of `kernspec test --report FILE.json`".into()),
    );
    if unmet.is_empty() {
        return Ok(Exit::Passed.into());
    }
    unmet.iter().for_each(|line| super::complain!("error: {line}"));
    Ok(Exit::Failed.into())
}

/// Refuses a report that covers nothing. With `root`, also one that is no evidence about the files that are there.
fn check_report((name, report): &NamedReport, root: Option<&PathBuf>) -> Result<(), Refusal> {
    if let Some(case) = &report.case {
        let problem = format!("{name} is of the one case `{case}`, which covers no operation");
        return Err(Refusal::with_help((problem, "run the trials without `--case`")));
    }
    let Some(root) = root else { return Ok(()) };
    let refuse = |lack: &str| {
        Refusal::with_help((format!("{name} {lack}, so its passes do not count"), "run its trials again in full"))
    };
    report.lack_of_grounds().map_or(Ok(()), |lack| Err(refuse(lack)))?;
    let provenance = report.provenance.as_ref().ok_or_else(|| refuse("does not say which files it was made from"))?;
    provenance::require_current(&provenance.sources, root)
}

/// Reads a file of required ids, one to a line. A `#` starts a comment.
fn read_ids(path: &Path) -> Result<Vec<(String, bool)>, Refusal> {
    let refuse = |place: String, problem: String| {
        let help = "list one id to a line, such as `math.softmax`, or a spec's name with dots";
        Refusal::bad_input(format!("error: {}{place}: {problem}\n  = help: {help}", path.display()))
    };
    let text = read_text(path).map_err(|error| refuse(String::new(), error.to_string()))?;
    let mut ids = IndexSet::new();
    for (line, number) in text.lines().map(|line| line.split('#').next().unwrap_or(line).trim()).zip(1..) {
        if line.contains([',', '"', '=', '{', '[']) {
            return Err(refuse(format!(":{number}"), format!("`{line}` is no id")));
        }
        ids.extend((!line.is_empty()).then(|| catalogue::id(line)));
    }
    if ids.is_empty() {
        return Err(refuse(String::new(), "it has no id, so nothing would be required".into()));
    }
    Ok(ids.into_iter().map(|id| (id, true)).collect())
}
