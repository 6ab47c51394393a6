//! Goldens: what was measured, so that drift inside the tolerance shows in review.

mod file;
mod measure;
mod orphans;

use std::path::PathBuf;

use similar::ChangeTag;
use similar::algorithms::{Capture, Replace, lcs};

use super::definition::Trial;
use super::options::Options;
use super::replay;
use crate::judge::Metrics;
use crate::launch::Target;
use crate::plan::GENERATOR;
use crate::report::{GoldenState, Lock};
use crate::spec::{Margin, Spec};
use file::{Entry, GoldenFile, Summary};

pub use measure::measure;
pub use orphans::check_goldens;

/// The first generator whose digests of specs and measures of accuracy can be compared with this one's.
const OLDEST_COMPARABLE: u32 = 2;

/// How far a measurement may rise above its recorded value: to `factor` times that value, plus `floor`.
#[derive(Clone, Copy)]
struct Rise {
    factor: f64,
    floor: f64,
    /// A recorded value above this is not compared.
    up_to: f64,
}

/// The limits on `rms`, `worst_ulp` and `bound_used`. `None` leaves one uncompared.
type Limits = [Option<Rise>; 3];

const fn rise(factor: f64, floor: f64) -> Option<Rise> {
    Some(Rise { factor, floor, up_to: f64::INFINITY })
}

const SAME_CASES: Limits = [rise(1.25, 0.005), rise(2.0, 1.0), rise(1.5, 0.01)];
/// An earlier generator measured other cases. The RMS of many results hardly moves with them. A worst error of many ULP
/// comes from cancellation, and is the luck of the draw.
const OTHER_CASES: Limits = [rise(1.25, 0.02), Some(Rise { factor: 4.0, floor: 4.0, up_to: 4.0 }), None];
/// Generator 2 measured errors in looser typical errors of `softplus`, `exp2`, `log2`, `pow` and the steps.
const OTHER_BOUNDS: Limits = [rise(1.25, 0.25), OTHER_CASES[1], None];
/// Generator 2 measured only `bound_used` on examples, whose data has not changed.
const ONLY_EXAMPLES: Limits = [None, None, SAME_CASES[2]];

/// What one trial would record.
pub struct Measured {
    summary: Summary,
    entry: Entry,
    /// The limits for an entry of an earlier generator.
    earlier_limits: Limits,
}

pub(super) fn path(spec: &Spec, options: &Options) -> PathBuf {
    options.golden.as_ref().unwrap_or(&spec.location.golden_folder).join(format!("{}.toml", spec.name()))
}

/// The same device gives the same results at any index.
fn key(trial: &Trial, target: &Target) -> String {
    // Each build of a framework picks kernels of its own.
    let build = target.framework.as_ref().and(target.device.driver.split(", ").next());
    let device = build.map_or(target.device.name.clone(), |build| format!("{}, {build}", target.device.name));
    key_before_device(trial, target.wanted.registered.name) + &device
}

fn key_before_device(trial: &Trial, backend: &str) -> String {
    let name = trial.kernel().name.as_ref().map_or(String::new(), |name| format!("::{name}"));
    format!("{}::{backend}{name} on ", trial.dtype)
}

/// Whether the trial has been blessed on any device of its backend.
pub(super) fn has_entry(trial: &Trial, options: &Options) -> bool {
    let start = key_before_device(trial, &trial.backend);
    GoldenFile::read(&path(&trial.spec, options))
        .is_ok_and(|file| file.metrics.keys().any(|key| key.starts_with(&start)))
}

/// The metrics of `now` that are clearly worse than `then`.
fn regressions(then: Metrics, now: Metrics, limits: Limits, is_deterministic: bool) -> Vec<String> {
    // The extremes of a kernel that adds in another order each time wander too far to be held to anything.
    let metrics = [
        ("rms", then.rms, now.rms, true),
        ("worst_ulp", then.worst_ulp, now.worst_ulp, is_deterministic),
        ("bound_used", then.bound_used, now.bound_used, is_deterministic),
    ];
    let worse = metrics.into_iter().zip(limits).filter(|&((_, then, now, is_held), limit)| {
        is_held && limit.is_some_and(|Rise { factor, floor, up_to }| then <= up_to && now > factor * then + floor)
    });
    worse.map(|((name, then, now, _), _)| format!("{name} rose from {then} to {now}")).collect()
}

/// The spec's metrics that differ by more than another backend's may.
fn moved_metrics(spec: &Spec, then: &Entry, now: &Entry) -> Vec<String> {
    let moved = now.metrics.iter().filter_map(|(name, &now)| {
        let (margin, then) = (spec.metrics[name].compare.unwrap_or(Margin::USUAL), then.metrics.get(name).copied());
        let then = then.unwrap_or(f64::NAN);
        (!margin.admits(then, now)).then(|| format!("{name} from {then} to {now}"))
    });
    moved.collect()
}

/// Compares a passing trial with its golden, or blesses it. Fails with the message for the user.
pub fn settle(trial: &Trial, target: &Target, measured: &Measured, options: &Options) -> Result<GoldenState, String> {
    let (path, key, dtype) = (path(&trial.spec, options), key(trial, target), trial.dtype.to_string());
    let unwritable = |error: std::io::Error| format!("cannot write {}: {error}", path.display());
    let _lock = options.bless.then(|| Lock::wait_for(&path)).transpose().map_err(unwritable)?;
    let old = GoldenFile::read(&path)?;
    let is_comparable = |generator: u32| (OLDEST_COMPARABLE..=GENERATOR).contains(&generator);
    let summary = old.reference.get(&dtype).filter(|summary| is_comparable(summary.generator));
    let entry = old.metrics.get(&key).filter(|entry| is_comparable(entry.generator));
    let is_deterministic = trial.kernel().is_deterministic();
    let changes = |from: &Entry, to: &Entry| {
        let limits = if from.generator == to.generator { SAME_CASES } else { measured.earlier_limits };
        regressions(from.accuracy(), to.accuracy(), limits, is_deterministic)
    };
    let moved = |entry: &Entry| moved_metrics(&trial.spec, entry, &measured.entry);
    let new_site = |entry: &Entry| measured.entry.rounds.iter().find(|site| !entry.rounds.contains(site));

    let mut new = old.clone();
    if !summary.is_some_and(|summary| summary.agrees_with(&measured.summary)) {
        new.reference.insert(dtype, measured.summary.clone());
    }
    let holds = |entry: &Entry| {
        entry.generator == GENERATOR
            && entry.cases == measured.entry.cases
            && entry.rounds == measured.entry.rounds
            && moved(entry).is_empty()
            && changes(entry, &measured.entry).is_empty()
            && changes(&measured.entry, entry).is_empty()
    };
    if !entry.is_some_and(holds) {
        new.metrics.insert(key.clone(), measured.entry.clone());
    }
    if new == old {
        return Ok(GoldenState::Holds);
    }
    if options.bless {
        return new.write(&path).map(|()| GoldenState::Blessed).map_err(unwritable);
    }

    let unusable = if old.metrics.contains_key(&key) { GoldenState::Stale } else { GoldenState::Missing };
    let problem = match (summary, entry) {
        (Some(summary), _) if summary.spec != measured.summary.spec => {
            "the spec has changed since its golden was blessed".into()
        }
        // An earlier generator summed the reference over other data, and had other cases.
        (Some(summary), _) if summary.generator == GENERATOR && !summary.agrees_with(&measured.summary) => {
            "the reference values have changed since the golden was blessed".into()
        }
        (_, Some(entry)) if entry.generator == GENERATOR && entry.cases != measured.entry.cases => {
            "the cases have changed since this entry was blessed".into()
        }
        (_, Some(entry)) if new_site(entry).is_some() => {
            format!("the kernel now rounds `{}`", new_site(entry).map_or("", String::as_str))
        }
        (_, Some(entry)) if !moved(entry).is_empty() => format!("a metric has moved: {}", moved(entry).join(", ")),
        (_, Some(entry)) => match changes(entry, &measured.entry) {
            worse if worse.is_empty() && entry.generator < GENERATOR => return Ok(GoldenState::Older),
            worse if worse.is_empty() => {
                return Ok(if holds(entry) { GoldenState::Holds } else { GoldenState::Improved });
            }
            worse => {
                format!("the kernel is within its tolerance, but less accurate than its golden: {}", worse.join(", "))
            }
        },
        (_, None) if options.require_golden => format!("a golden is required, but the entry for `{key}` is {unusable}"),
        (_, None) => return Ok(unusable),
    };
    let diff = diff(&old.to_string(), &new.to_string());
    let command = replay::command(trial, options, None, true);
    Err(format!("{problem}\n--- {}\n+++ this run\n{diff}to accept this: {command}", path.display()))
}

/// The lines that differ. `TextDiff` would compile in every algorithm, a sixth of this crate's code.
fn diff(before: &str, after: &str) -> String {
    let (before, after): (Vec<&str>, Vec<&str>) = (before.lines().collect(), after.lines().collect());
    let mut changes = Replace::new(Capture::new());
    let Ok(()) = lcs::diff(&mut changes, &before, 0..before.len(), &after, 0..after.len());
    let changes = changes.into_inner().into_ops();
    let lines = changes.iter().flat_map(|change| change.iter_changes(&before, &after));
    lines
        .filter(|line| line.tag() != ChangeTag::Equal)
        .map(|line| format!("{}{}\n", line.tag(), line.value()))
        .collect()
}
