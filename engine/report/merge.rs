//! Joins the reports of one run's shards, or of several machines.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};

use super::{DeviceReport, Report, Shard, Sources, Status, TrialReport};

/// A report, with its name for messages.
pub type NamedReport = (String, Report);

/// A result whose error is (problem, suggested fix).
pub type Refused<T> = Result<T, (String, &'static str)>;

/// Merges the reports' devices and source digests. Fails if two reports disagree about either.
pub fn shared_devices_and_sources(reports: &[NamedReport]) -> Refused<(BTreeMap<String, DeviceReport>, Sources)> {
    let (mut devices, mut sources) = (BTreeMap::<String, (&String, &DeviceReport)>::new(), Sources::default());
    for (name, report) in reports {
        for (backend, device) in &report.devices {
            let (other, known) = *devices.entry(backend.clone()).or_insert((name, device));
            if known != device {
                let problem = format!("{backend} is {known} in {other}, but {device} in {name}");
                return Err((
                    problem,
                    "a backend stands for one device and driver: keep these machines' results apart",
                ));
            }
        }
        let own = report.provenance.as_ref().map(|provenance| provenance.sources.clone());
        sources.absorb(own.unwrap_or_default()).map_err(|path| {
            (format!("{name} ran on another {path} than the reports before it"), "run them all on one commit")
        })?;
    }
    Ok((devices.into_iter().map(|(backend, (_, device))| (backend, device.clone())).collect(), sources))
}

/// Names the shards and trials that the runs listed but no report contains.
pub fn gaps(reports: &[NamedReport]) -> Option<String> {
    let reports = || reports.iter().map(|(_, report)| report);
    let present: BTreeSet<&String> = reports().flat_map(|report| &report.trials).map(|trial| &trial.name).collect();
    let (mut shards, mut trials) = (BTreeSet::<Shard>::new(), IndexSet::new());
    // A partial merge lists trials but has no shard number, so it may contain any shard.
    let may_hold = |report: &Report, shard: Shard| report.shard.map_or(!report.listed.is_empty(), |own| own == shard);
    for report in reports() {
        let lacking = Vec::from_iter(report.listed.iter().filter(|name| !present.contains(name)));
        let is_missing = |shard: &Shard| {
            !reports().any(|other| may_hold(other, *shard)) || lacking.iter().any(|name| shard.has(name))
        };
        shards.extend(report.shard.into_iter().flat_map(Shard::siblings).filter(is_missing));
        trials.extend(lacking.into_iter().cloned());
    }
    let lines = Vec::from_iter(some_of("missing shards", shards).into_iter().chain(some_of("missing trials", trials)));
    (!lines.is_empty()).then(|| lines.join("; "))
}

/// Formats a label and the first few names. `None` if there are no names.
pub fn some_of(label: &str, names: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let mut names = names.into_iter();
    let mut shown = Vec::from_iter(names.by_ref().take(8).map(|name| name.to_string()));
    shown.extend(Some(names.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
    (!shown.is_empty()).then(|| format!("{label}: {}", shown.join(", ")))
}

/// Merges one or more reports. If trials are missing, the result keeps the full list in `listed`.
pub fn merge(reports: &[NamedReport]) -> Refused<Report> {
    reports.iter().try_for_each(|other| same_settings(&reports[0], other))?;
    let (devices, sources) = shared_devices_and_sources(reports)?;
    let mut trials = IndexMap::<&String, (&String, Option<Shard>, TrialReport)>::new();
    for (name, report, trial) in
        reports.iter().flat_map(|(name, report)| report.trials.iter().map(move |trial| (name, report, trial)))
    {
        let Some((other, shard, known)) =
            trials.get_mut(&trial.name).filter(|(.., known)| known.status != Status::Ignored)
        else {
            trials.insert(&trial.name, (name, report.shard, trial.clone()));
            continue;
        };
        let verdict =
            |trial: &TrialReport| (trial.status, trial.failure.as_ref().map(|failure| failure.kind), trial.cases);
        if trial.status == Status::Ignored {
            continue;
        } else if verdict(known) != verdict(trial) {
            let problem =
                format!("{} is `{}` in {other}, but `{}` in {name}", trial.name, known.outcome(), trial.outcome());
            return Err((problem, "find out why they conflict, and leave out the report that is out of date"));
        } else if let Some(shard) = shard.filter(|&shard| Some(shard) == report.shard) {
            return Err((format!("{other} and {name} are both shard {shard}"), "give each shard once"));
        } else if known.benchmarks.is_empty() {
            known.benchmarks.clone_from(&trial.benchmarks);
        }
    }

    let reports_only = || reports.iter().map(|(_, report)| report);
    let listed: IndexSet<&String> = reports_only().flat_map(|report| &report.listed).collect();
    let mut merged = Report { run: None, shard: None, devices, ..reports[0].1.clone() };
    merged.trials = trials.into_values().map(|(.., trial)| trial).collect();
    merged.trials.sort_by_key(|trial| listed.get_index_of(&trial.name).unwrap_or(usize::MAX));
    merged.listed = gaps(reports).map_or(Vec::new(), |_| listed.into_iter().cloned().collect());
    merged.selections.clear();
    for selection in reports_only().flat_map(|report| &report.selections) {
        merged.selections.extend((!merged.selections.contains(selection)).then(|| selection.clone()));
    }
    merged.soaks = reports_only().flat_map(|report| report.soaks.clone()).collect();
    merged.absent = reports_only().flat_map(|report| report.absent.clone()).collect();
    merged.absent.retain(|backend, _| !merged.devices.contains_key(backend));
    merged.provenance.iter_mut().for_each(|provenance| provenance.sources = sources.clone());
    Ok(merged)
}

fn same_settings((first_name, first): &NamedReport, (name, other): &NamedReport) -> Refused<()> {
    let settings = |report: &Report| {
        let commit = report.provenance.as_ref().map(|provenance| provenance.commit.clone().unwrap_or("none".into()));
        [
            ("kernspec", report.version.clone()),
            ("seed", report.seed.to_string()),
            ("depth", report.depth.to_string()),
            ("case", report.case.clone().unwrap_or("all".into())),
            ("commit", commit.map_or("unrecorded".into(), |commit| commit.replace("-dirty", ""))),
            ("selection", if report.selections.is_empty() { "unrecorded" } else { "recorded" }.into()),
            ("--no-sanitize", if report.skips_memory_checks() { "on" } else { "off" }.into()),
        ]
    };
    match settings(first).into_iter().zip(settings(other)).find(|(ours, theirs)| ours != theirs) {
        Some(((what, ours), (_, theirs))) => Err((
            format!("{first_name} has {what} {ours}, but {name} has {theirs}"),
            "run every part with the same settings",
        )),
        None => Ok(()),
    }
}
