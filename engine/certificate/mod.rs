//! Certificates: each backend's status under a policy, derived from reports and tied to the source files tested.

mod gather;
mod html;
mod policy;
mod seal;
mod status;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use gather::gather;
pub use policy::Policy;
pub use seal::{Sealed, SignOff};

use crate::plan::Depth;
use crate::report::{Benchmark, Category, DeviceReport, Failure, Soak, Sources, Status};

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Certificate {
    format: u32,
    /// The version of kernspec that issued the certificate.
    version: String,
    policy: Policy,
    /// The runs behind the reports, oldest first and without duplicates.
    runs: Vec<RunSummary>,
    backends: BTreeMap<String, BackendSummary>,
    /// Results by spec name, self-checks included.
    operations: BTreeMap<String, SpecSummary>,
    /// Every trial that did not pass.
    exceptions: Vec<Exception>,
    /// Timings by trial name.
    benchmarks: BTreeMap<String, Vec<Benchmark>>,
    soaks: Vec<Soak>,
    pub sources: Sources,
    /// A spec that appears in one of these, and is not among `sources`, invalidates the certificate.
    pub spec_folders: BTreeSet<String>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct RunSummary {
    date: String,
    commit: Option<String>,
    version: String,
    toolchain: String,
    seed: u64,
    depth: Depth,
}

#[derive(Serialize)]
struct BackendSummary {
    status: CertificationStatus,
    device: Option<DeviceReport>,
    /// The ids of the operations that it is held to.
    operations: Vec<String>,
    /// The policy's requirements that the reports do not meet.
    shortfalls: Vec<String>,
    /// Result counts by category. Totals are computed for display.
    counts: BTreeMap<Category, Counts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CertificationStatus {
    #[serde(rename = "certified")]
    Certified,
    #[serde(rename = "feature-complete")]
    FeatureComplete,
    #[serde(rename = "experimental")]
    Experimental,
    #[serde(rename = "diagnostic")]
    Diagnostic,
    #[serde(rename = "failed")]
    Failed,
    #[serde(rename = "not run")]
    NotRun,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    passed: usize,
    failed: usize,
    known: usize,
    ignored: usize,
}

#[derive(Serialize)]
struct SpecSummary {
    about: String,
    /// The category of a self-check. `None` for other specs.
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<Category>,
    /// Results by backend name.
    cells: BTreeMap<String, SpecResult>,
}

/// The trials of one spec on one backend.
#[derive(Serialize)]
struct SpecResult {
    /// The worst status among the trials.
    status: Status,
    /// The dtypes that passed, each with its kernel's name and a `*` for a composite. For a self-check, its findings.
    passed: String,
    cases: usize,
    #[serde(skip_serializing_if = "is_zero")]
    unchecked: usize,
    /// The largest error among the trials that passed.
    worst_ulp: Option<f64>,
    bound_used: Option<f64>,
    /// The RMS error in f32, in typical errors. In a narrower dtype, the store's rounding hides the kernel's own error.
    f32_rms: Option<f64>,
}

#[derive(Serialize)]
struct Exception {
    trial: String,
    backend: String,
    category: Category,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl fmt::Display for CertificationStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Certificate {
    pub fn statuses(&self) -> impl Iterator<Item = (&String, CertificationStatus, &[String])> {
        self.backends.iter().map(|(name, backend)| (name, backend.status, &backend.shortfalls[..]))
    }
}
