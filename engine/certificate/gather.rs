//! Builds a certificate from reports.

use std::collections::{BTreeMap, BTreeSet};

use kernspec_oracles::dtype::Dtype;

use super::status::Evidence;
use super::{BackendSummary, Certificate, Counts, Exception, FORMAT, Policy, RunSummary, SpecResult, SpecSummary};
use crate::plan::Depth;
use crate::report::merge::{NamedReport, Refused, gaps, shared_devices_and_sources, some_of};
use crate::report::{Benchmark, Category, Execution, Soak, Status, TrialReport, unshown};
use crate::spec::catalogue;

/// Builds the certificate of `reports` under `policy`. `expected` has a placeholder for each trial that a full run of
/// their specs has, and `checks` names every self-check that exists.
pub fn gather(
    named: &[NamedReport],
    policy: Policy,
    expected: &[TrialReport],
    checks: &[String],
) -> Refused<Certificate> {
    let mut runs: Vec<RunSummary> = named.iter().map(run).collect::<Refused<_>>()?;
    runs.sort();
    runs.dedup();
    gaps(named).map_or(Ok(()), |gaps| Err((gaps, "add their reports")))?;
    let (devices, sources) = shared_devices_and_sources(named)?;
    let (trials, reports) = (worst_results(named), Vec::from_iter(named.iter().map(|(_, report)| report)));
    let all = || trials.iter().map(|(trial, _)| *trial);
    let mut benchmarks = BTreeMap::<String, Vec<Benchmark>>::new();
    for trial in reports.iter().flat_map(|report| &report.trials).filter(|trial| !trial.benchmarks.is_empty()) {
        benchmarks.entry(trial.name.clone()).or_default().extend(trial.benchmarks.clone());
    }
    let soaks = Vec::from_iter(reports.iter().flat_map(|report| report.soaks.clone()));
    let (unshown, optional) = (unshown(expected, &reports, policy.depth), optional_operations(expected));

    let mut names =
        BTreeSet::from_iter(policy.backends.iter().chain(devices.keys()).chain(all().map(|trial| &trial.backend)));
    names.extend(reports.iter().flat_map(|report| report.absent.keys()));
    let backend = |name: &String| {
        let is_own = |trial: &&TrialReport| trial.backend == *name;
        let meant = expected.iter().chain(all()).filter(is_own).filter(|trial| !trial.category.is_check());
        let meant = BTreeSet::from_iter(meant.map(|trial| catalogue::id(&trial.spec)));
        let has_passes = |(_, report): &&NamedReport| {
            let mut own = report.trials.iter().filter(is_own);
            own.any(|trial| trial.status == Status::Passed && !trial.category.is_check())
        };
        let discounted = |(file, report): &NamedReport| {
            Some(format!("the passes in {file} do not count, since it {}", report.lack_of_grounds()?))
        };
        let evidence = Evidence {
            name,
            device: devices.get(name),
            absence: reports.iter().find_map(|report| report.absent.get(name)),
            trials: trials.iter().copied().filter(|(trial, _)| trial.backend == *name).collect(),
            operations: match policy.operations.is_empty() {
                true => meant.difference(&optional).cloned().collect(),
                false => policy.operations.clone(),
            },
            unshown: unshown.iter().copied().filter(is_own).collect(),
            discounted: named.iter().filter(has_passes).filter_map(discounted).collect(),
            benchmarks: &benchmarks,
            soaks: soaks.iter().filter(|soak| soak.backend == *name).collect(),
        };
        let (status, shortfalls) = evidence.status(&policy, checks);
        let (device, counts) = (evidence.device.cloned(), counts(&evidence));
        (name.clone(), BackendSummary { status, device, operations: evidence.operations, shortfalls, counts })
    };
    let exception = |trial: &TrialReport| Exception {
        trial: trial.name.clone(),
        backend: trial.backend.clone(),
        category: trial.category,
        status: trial.status,
        reason: trial.reason.clone(),
        failure: trial.failure.clone(),
    };
    Ok(Certificate {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        backends: names.into_iter().map(backend).collect(),
        operations: operations(all().filter(|trial| trial.category != Category::Stress)),
        exceptions: all().filter(|trial| trial.status != Status::Passed).map(exception).collect(),
        policy,
        runs,
        benchmarks,
        soaks,
        sources,
        spec_folders: BTreeSet::new(),
    })
}

fn run((name, report): &NamedReport) -> Refused<RunSummary> {
    if let Some(case) = &report.case {
        return Err((format!("{name} is of the one case `{case}`"), "run the trials without `--case`"));
    }
    let unbound =
        || (format!("{name} does not say which files it was made from"), "run its trials again with this kernspec");
    let provenance = report.provenance.clone().ok_or_else(unbound)?;
    let (date, commit, toolchain) = (provenance.date, provenance.commit, provenance.toolchain);
    Ok(RunSummary { date, commit, toolchain, version: report.version.clone(), seed: report.seed, depth: report.depth })
}

fn severity(status: Status) -> u8 {
    match status {
        Status::Ignored => 0,
        Status::Passed => 1,
        Status::Known => 2,
        Status::Failed => 3,
    }
}

/// One result for each trial: a failure in any report wins, and otherwise the deepest run that counts.
fn worst_results(reports: &[NamedReport]) -> Vec<(&TrialReport, Option<Depth>)> {
    let mut worst = BTreeMap::<_, (&TrialReport, Option<Depth>)>::new();
    for (_, report) in reports {
        for (trial, depth) in report.trials.iter().map(|trial| (trial, report.depth_shown())) {
            let known = worst.entry((&trial.name, trial.category)).or_insert((trial, depth));
            if (severity(trial.status), depth) > (severity(known.0.status), known.1) {
                *known = (trial, depth);
            }
        }
    }
    worst.into_values().collect()
}

/// Where the specs are the catalogue, its operations that are not required. Any other spec must pass.
fn optional_operations(expected: &[TrialReport]) -> BTreeSet<String> {
    let (specs, listed) =
        (BTreeSet::from_iter(expected.iter().map(|trial| catalogue::id(&trial.spec))), catalogue::listed());
    let required = listed.iter().filter(|(_, is_required)| *is_required);
    let required = BTreeSet::from_iter(required.map(|(id, _)| catalogue::canonical(id).to_owned()));
    let others = listed.iter().map(|(id, _)| id.clone()).filter(|id| !required.contains(id));
    if required.is_subset(&specs) { others.collect() } else { BTreeSet::new() }
}

fn counts(evidence: &Evidence) -> BTreeMap<Category, Counts> {
    let verdict = |has_failed: bool| if has_failed { Status::Failed } else { Status::Passed };
    let trials = evidence.trials.iter().map(|(trial, _)| (trial.category, trial.status));
    let timed = evidence.timed().map(|(_, benchmark)| (Category::Performance, verdict(benchmark.falls_short())));
    let ran = |soak: &&&Soak| soak.iterations() > 0 || soak.has_failed();
    let soaked = evidence.soaks.iter().filter(ran).map(|soak| (Category::Stress, verdict(soak.has_failed())));
    let mut counts = BTreeMap::<Category, Counts>::new();
    for (category, status) in trials.chain(timed).chain(soaked) {
        let counts = counts.entry(category).or_default();
        *match status {
            Status::Passed => &mut counts.passed,
            Status::Failed => &mut counts.failed,
            Status::Known => &mut counts.known,
            Status::Ignored => &mut counts.ignored,
        } += 1;
    }
    counts
}

fn operations<'a>(trials: impl Iterator<Item = &'a TrialReport>) -> BTreeMap<String, SpecSummary> {
    let mut operations = BTreeMap::<String, SpecSummary>::new();
    for trial in trials {
        let check = Some(trial.category).filter(|category| category.is_check());
        let operation = operations.entry(trial.spec.clone());
        let operation =
            operation.or_insert_with(|| SpecSummary { about: trial.about.clone(), check, cells: BTreeMap::new() });
        let empty = SpecResult {
            status: Status::Ignored,
            passed: String::new(),
            cases: 0,
            unchecked: 0,
            worst_ulp: None,
            bound_used: None,
            f32_rms: None,
        };
        let cell = operation.cells.entry(trial.backend.clone()).or_insert(empty);
        cell.status = std::cmp::max_by_key(cell.status, trial.status, |&status| severity(status));
        cell.cases = cell.cases.saturating_add(trial.cases);
        cell.unchecked = cell.unchecked.saturating_add(trial.unchecked);
        if trial.status == Status::Passed && check.is_some() {
            let caught = some_of("caught", &trial.caught);
            let facts = trial.metrics.iter().map(|(name, value)| format!("{name} = {value}"));
            cell.passed = Vec::from_iter(["passed".into()].into_iter().chain(facts).chain(caught)).join("; ");
        } else if trial.status == Status::Passed {
            let name = trial.kernel.as_ref().map_or(String::new(), |name| format!("::{name}"));
            let mark = if trial.execution == Execution::Composite { "*" } else { "" };
            cell.passed = format!("{} {}{name}{mark}", cell.passed, trial.dtype).trim_start().into();
            let most = |known: Option<f64>, new: Option<f64>| known.into_iter().chain(new).reduce(f64::max);
            cell.worst_ulp = most(cell.worst_ulp, trial.accuracy.map(|accuracy| accuracy.worst_ulp));
            cell.bound_used = most(cell.bound_used, trial.accuracy.map(|accuracy| accuracy.bound_used));
            let in_f32 = trial.accuracy.filter(|_| trial.dtype == Dtype::F32);
            cell.f32_rms = most(cell.f32_rms, in_f32.map(|accuracy| accuracy.rms));
        }
    }
    operations
}
