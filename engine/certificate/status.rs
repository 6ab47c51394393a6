//! Decides one backend's certification status, by comparing its results with the policy.

use std::collections::{BTreeMap, BTreeSet};

use super::{CertificationStatus, Policy};
use crate::backend::{self, Class};
use crate::plan::Depth;
use crate::report::merge::some_of;
use crate::report::{Benchmark, DeviceReport, Soak, Status, TrialReport, format_duration};
use crate::spec::catalogue;

const SOFTWARE_DEVICES: [&str; 7] =
    ["llvmpipe", "lavapipe", "swiftshader", "basic render", "oclgrind", "emulator", "qemu"];

/// Everything that the reports say about one backend.
pub struct Evidence<'a> {
    pub name: &'a str,
    pub device: Option<&'a DeviceReport>,
    /// Why the backend was not available.
    pub absence: Option<&'a String>,
    /// Each trial, with the depth to which a pass of it counts.
    pub trials: Vec<(&'a TrialReport, Option<Depth>)>,
    /// The ids of the operations that must pass.
    pub operations: Vec<String>,
    /// The trials that a full run has, and that no report shows at the policy's depth.
    pub unshown: Vec<&'a TrialReport>,
    /// A line for each report of the backend whose passes do not count.
    pub discounted: Vec<String>,
    /// The timings of all backends, by trial name.
    pub benchmarks: &'a BTreeMap<String, Vec<Benchmark>>,
    pub soaks: Vec<&'a Soak>,
}

/// Whether a backend's results come from software or an emulator. A report's device class alone is not trusted: an
/// external worker states its own, and a report can be edited. An unknown device counts as software.
fn is_software(backend: &str, device: Option<&DeviceReport>) -> bool {
    let Some(device) = device else { return true };
    let description = device.to_string().to_lowercase();
    device.class == Class::Diagnostic
        || backend::named(backend).is_some_and(|known| known.is_software)
        || SOFTWARE_DEVICES.iter().any(|name| description.contains(name))
}

impl Evidence<'_> {
    /// The backend's status, and every requirement that it does not meet.
    pub fn status(&self, policy: &Policy, checks: &[String]) -> (CertificationStatus, Vec<String>) {
        if self.trials.iter().all(|(trial, _)| trial.status == Status::Ignored) && self.soaks.is_empty() {
            let reason =
                self.absence.map_or("no report has a result from it".into(), |reason| format!("absent: {reason}"));
            return (CertificationStatus::NotRun, vec![reason]);
        }
        let assurance = [self.missing_soak(policy), self.missing_checks(policy, checks), self.missing_timings(policy)];
        let lacks = [
            (CertificationStatus::Failed, self.failures(policy)),
            (
                CertificationStatus::Diagnostic,
                Vec::from_iter(
                    (is_software(self.name, self.device) || self.trials.iter().any(|(trial, _)| trial.is_interpreted))
                        .then(|| "it is software or an emulator, which certifies no hardware".into()),
                ),
            ),
            (CertificationStatus::Experimental, self.missing_operations(policy)),
            (CertificationStatus::FeatureComplete, assurance.into_iter().flatten().collect()),
        ];
        let status = lacks
            .iter()
            .find(|(_, lines)| !lines.is_empty())
            .map_or(CertificationStatus::Certified, |(status, _)| *status);
        (status, lacks.into_iter().flat_map(|(_, lines)| lines).collect())
    }

    pub fn timed(&self) -> impl Iterator<Item = (&String, &Benchmark)> {
        let names = BTreeSet::from_iter(self.trials.iter().map(|(trial, _)| &trial.name));
        let own = self.benchmarks.iter().filter(move |(name, _)| names.contains(name));
        own.flat_map(|(name, all)| all.iter().map(move |benchmark| (name, benchmark)))
    }

    fn with(&self, status: Status) -> impl Iterator<Item = &TrialReport> {
        self.trials.iter().map(|(trial, _)| *trial).filter(move |trial| trial.status == status)
    }

    fn failures(&self, policy: &Policy) -> Vec<String> {
        let slow = self.timed().filter(|(_, benchmark)| policy.speedups && benchmark.falls_short());
        let lines = [
            some_of("failed", self.with(Status::Failed).map(|trial| &trial.name)),
            some_of("below the least speedup", slow.map(|(name, _)| name)),
        ];
        let soaks = self
            .soaks
            .iter()
            .filter(|soak| soak.has_failed())
            .map(|soak| format!("its soak failed: {}", soak.outcome()));
        lines.into_iter().flatten().chain(soaks).collect()
    }

    fn missing_operations(&self, policy: &Policy) -> Vec<String> {
        if self.operations.is_empty() {
            return vec!["no spec has a kernel for it".into()];
        }
        // With no list in the policy, each spec stands for itself, whatever operation it computes.
        let ids = |trial: &TrialReport| match policy.operations.is_empty() {
            true => vec![catalogue::canonical(&catalogue::id(&trial.spec)).to_owned()],
            false => trial.ids().collect(),
        };
        let deep_enough =
            self.trials.iter().filter(|(trial, depth)| trial.status == Status::Passed && *depth >= Some(policy.depth));
        let mut passed = BTreeSet::from_iter(deep_enough.flat_map(|(trial, _)| ids(trial)));
        self.with(Status::Known).chain(self.with(Status::Failed)).flat_map(ids).for_each(|id| _ = passed.remove(&id));
        let canonical = |id: &String| catalogue::canonical(&catalogue::id(id)).to_owned();
        let (met, unmet): (Vec<_>, Vec<_>) = self.operations.iter().partition(|id| passed.contains(&canonical(id)));
        let met = BTreeSet::from_iter(met.into_iter().map(canonical));
        let left_out = self.unshown.iter().filter(|trial| ids(trial).iter().any(|id| met.contains(id)));
        let lines = [
            some_of(&format!("not passed at depth {}", policy.depth), unmet),
            some_of(&format!("not run at depth {}", policy.depth), left_out.map(|trial| &trial.name)),
        ];
        let mut lines = Vec::from_iter(lines.into_iter().flatten());
        if !lines.is_empty() {
            lines.extend(self.discounted.clone());
        }
        lines
    }

    /// Checks that every passing trial was in one soak of the full length. Separate soaks do not add up.
    fn missing_soak(&self, policy: &Policy) -> Option<String> {
        let (needed, longest) = (policy.soak_seconds, self.soaks.iter().map(|soak| soak.seconds()).reduce(f64::max));
        match longest {
            _ if needed == 0.0 => return None,
            None => return Some(format!("no soak, of the {} required", format_duration(needed))),
            Some(longest) if longest < needed => {
                return Some(format!(
                    "soaked for {}, of the {} required",
                    format_duration(longest),
                    format_duration(needed)
                ));
            }
            Some(_) => {}
        }
        let sound = self.soaks.iter().filter(|soak| soak.seconds() >= needed && soak.has_trend());
        let soaked = BTreeSet::from_iter(sound.flat_map(|soak| &soak.trials));
        let passed = self.with(Status::Passed).filter(|trial| !trial.category.is_check()).map(|trial| &trial.name);
        some_of(
            &format!("in no soak of {} whose growth was measured", format_duration(needed)),
            passed.filter(|name| !soaked.contains(name)),
        )
    }

    /// Checks that every self-check was reported. An ignored one counts, since it says why the device cannot run it.
    fn missing_checks(&self, policy: &Policy, checks: &[String]) -> Option<String> {
        let is_reported =
            |check: &String| self.trials.iter().any(|(trial, _)| trial.category.is_check() && trial.spec == *check);
        some_of("checks not run", checks.iter().filter(|check| policy.checks && !is_reported(check)))
    }

    fn missing_timings(&self, policy: &Policy) -> Option<String> {
        let checked =
            BTreeSet::from_iter(self.timed().filter(|(_, timed)| timed.least_speedup.is_some()).map(|(name, _)| name));
        let claiming = self.with(Status::Passed).filter(|trial| policy.speedups && trial.claims_speedup);
        some_of(
            "a least speedup was not measured",
            claiming.map(|trial| &trial.name).filter(|name| !checked.contains(name)),
        )
    }
}
