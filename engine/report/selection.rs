//! What a run was asked for, and which trials its report therefore leaves unshown.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Report, Status, TrialReport};
use crate::plan::Depth;

/// The flags that pick a run's trials and checks. Its seed, depth, case and shard are fields of the report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// The spec files and folders that were given. Paths are relative to the run's working directory.
    pub paths: Vec<String>,
    /// The whole spec folders that `paths` are in, or else the paths themselves. A full run has all their specs.
    pub spec_folders: BTreeSet<String>,
    pub builtin: bool,
    pub checks: bool,
    pub filter: Vec<String>,
    /// Trials that were picked by their whole names.
    pub trials: Vec<String>,
    /// The filters of `cargo test -- --skip`.
    pub skip: Vec<String>,
    /// Empty for every backend that is present.
    pub backends: Vec<String>,
    pub sanitize: bool,
    pub no_sanitize: bool,
    pub huge: bool,
    pub golden: Option<String>,
    pub require_golden: bool,
}

impl Report {
    /// Why the report's passes cannot count towards a certificate or required coverage, if they cannot.
    pub fn lack_of_grounds(&self) -> Option<&'static str> {
        let unrecorded = self.selections.is_empty().then_some("does not record its selection");
        unrecorded.or(self.skips_memory_checks().then_some("was run with --no-sanitize"))
    }

    pub(super) fn skips_memory_checks(&self) -> bool {
        self.selections.iter().any(|selection| selection.no_sanitize)
    }

    /// The depth to which the report's passes count.
    pub fn depth_shown(&self) -> Option<Depth> {
        self.lack_of_grounds().is_none().then_some(self.depth)
    }

    /// Whether `trial` was ignored because its device, which was present, lacks a dtype or an operation.
    pub(super) fn shows_unsupported(&self, trial: &TrialReport) -> bool {
        trial.is_unsupported() && !self.absent.contains_key(&trial.backend)
    }
}

/// The `expected` trials that no report has run in full at `depth`, or shown to be beyond its device.
pub fn unshown<'a>(expected: &'a [TrialReport], reports: &[&Report], depth: Depth) -> Vec<&'a TrialReport> {
    let mut shown = BTreeSet::new();
    for report in reports.iter().filter(|report| report.depth_shown() >= Some(depth)) {
        let has_result = |trial: &&TrialReport| trial.status != Status::Ignored || report.shows_unsupported(trial);
        shown.extend(report.trials.iter().filter(has_result).map(|trial| &trial.name));
    }
    expected.iter().filter(|trial| !shown.contains(&trial.name)).collect()
}
