//! A certificate: what reports show of each backend under a policy, bound to the files that they were made from.

mod gather;
mod html;
mod policy;
mod seal;
mod standing;
mod tables;

use std::collections::BTreeMap;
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
    /// Of the kernspec that issued it.
    version: String,
    policy: Policy,
    /// Oldest first, and each only once.
    runs: Vec<Run>,
    backends: BTreeMap<String, Backend>,
    /// By spec. The checks are among them.
    operations: BTreeMap<String, Operation>,
    /// Every trial that did not pass.
    exceptions: Vec<Exception>,
    /// By trial.
    benchmarks: BTreeMap<String, Vec<Benchmark>>,
    soaks: Vec<Soak>,
    pub sources: Sources,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    date: String,
    commit: Option<String>,
    version: String,
    toolchain: String,
    seed: u64,
    depth: Depth,
}

#[derive(Serialize)]
struct Backend {
    status: Standing,
    device: Option<DeviceReport>,
    /// What the policy asks for, and the reports do not show.
    shortfalls: Vec<String>,
    /// No total is stored.
    counts: BTreeMap<Category, Counts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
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
struct Operation {
    about: String,
    /// Only for a check.
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<Category>,
    /// By backend.
    cells: BTreeMap<String, Cell>,
}

/// The trials of one spec on one backend.
#[derive(Serialize)]
struct Cell {
    /// The worst.
    status: Status,
    /// The dtype of each that passed, with the kernel's name, and a `*` for a composite. For a check, what it showed.
    passed: String,
    cases: usize,
    #[serde(skip_serializing_if = "is_zero")]
    unchecked: usize,
    /// The most of any trial that passed.
    worst_ulp: Option<f64>,
    bound_used: Option<f64>,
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

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Certificate {
    pub fn standings(&self) -> impl Iterator<Item = (&String, Standing, &[String])> {
        self.backends.iter().map(|(name, backend)| (name, backend.status, &backend.shortfalls[..]))
    }
}
