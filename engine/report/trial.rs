//! The result of one trial.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

use super::Benchmark;
use crate::judge::{Control, Metrics};
use crate::plan::{Case, Plan};
use crate::spec::{FailureKind, Kernel, Margin, Spec};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialReport {
    pub name: String,
    pub spec: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub about: String,
    /// The id of the catalogue operation that the spec inherits from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    pub dtype: Dtype,
    pub backend: String,
    /// The kernel's `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    pub execution: Execution,
    #[serde(default)]
    pub category: Category,
    /// Whether its spec states a least speedup for it, which only `kernspec bench` checks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub claims_speedup: bool,
    /// The operations that a framework was asked for, on one small case.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub operations: BTreeSet<String>,
    /// The interpreter and the library that a Python kernel ran on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    pub status: Status,
    /// Why it is ignored, or known to fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub cases: usize,
    /// Of all outputs, the unchecked ones included.
    pub elements: usize,
    pub unchecked: usize,
    #[serde(default)]
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Metrics>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub metrics: IndexMap<String, f64>,
    /// For each metric that has a rule of its own, how far another backend's may be from it.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub compare: IndexMap<String, Margin>,
    /// The greatest distance of a carried output from the oracle's trajectory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trajectory_error: Option<f64>,
    /// The least relative error in all results that would have failed the trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub smallest_error_caught: Option<f64>,
    /// Whether each negative control was rejected.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub controls: BTreeMap<Control, bool>,
    /// For a check, the faults that it was given and caught.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caught: Vec<String>,
    /// Present where `--huge` asked for that case, and all the others passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub huge: Option<HugeReport>,
    /// What `kernspec bench` timed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub benchmarks: Vec<Benchmark>,
    /// Absent where no golden was consulted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub golden: Option<GoldenState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HugeReport {
    /// With the case's id.
    Passed(String),
    /// With the reason.
    NotRun(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Execution {
    /// By the backend's primitive kernels, one step of the formula at a time.
    Composite,
    /// By a kernel that was written for the operation.
    Direct,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    /// One launch of one kernel.
    #[default]
    Unit,
    /// Several kernels or steps that work together: passes, a composite, a framework.
    Integration,
    /// A runtime check.
    Hardware,
    Performance,
    Stress,
    Safety,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Known,
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GoldenState {
    Holds,
    /// The kernel is clearly more accurate than its entry.
    Improved,
    Blessed,
    Missing,
    /// From another case generator.
    Stale,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// Null where the failure is of no one case.
    pub case: Option<String>,
    pub dims: IndexMap<String, usize>,
    pub message: String,
}

impl fmt::Display for GoldenState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Category {
    pub fn is_check(self) -> bool {
        matches!(self, Category::Hardware | Category::Safety)
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Failure {
    pub fn new(kind: FailureKind, message: String) -> Failure {
        Failure { kind, case: None, dims: IndexMap::new(), message }
    }

    pub fn at(kind: FailureKind, plan: &Plan, case: &Case, message: String) -> Failure {
        Failure { kind, case: Some(plan.id(case)), dims: plan.dims(case), message }
    }
}

impl TrialReport {
    /// The reason to ignore a trial whose device cannot hold a dtype.
    pub fn lack(device: &str, dtype: Dtype) -> String {
        format!("{device} has no {dtype}")
    }

    pub fn lack_of_operation(framework: &str, operation: &str) -> String {
        format!("{framework} has no operation `{operation}`")
    }

    /// Whether it is ignored for one of those two reasons.
    pub fn is_unsupported(&self) -> bool {
        let mut lacks = Dtype::all().map(|dtype| Self::lack("", dtype)).chain([" has no operation ".into()]);
        lacks.any(|lack| self.reason.as_ref().is_some_and(|reason| reason.contains(&lack)))
    }

    /// A trial that has not run.
    pub fn ignored(name: &str, spec: &Spec, kernel: &Kernel, dtype: Dtype, backend: &str) -> TrialReport {
        let is_joint = !kernel.is_handwritten() || kernel.passes().len() > 1 || spec.steps.is_some();
        TrialReport {
            about: spec.about.clone(),
            op: spec.operation.clone(),
            kernel: kernel.name.clone(),
            execution: if kernel.is_handwritten() { Execution::Direct } else { Execution::Composite },
            category: if is_joint { Category::Integration } else { Category::Unit },
            compare: spec.metrics.iter().filter_map(|(name, metric)| Some((name.clone(), metric.compare?))).collect(),
            ..TrialReport::blank(name, spec.name(), dtype, backend)
        }
    }

    pub fn blank(name: &str, spec: &str, dtype: Dtype, backend: &str) -> TrialReport {
        TrialReport {
            name: name.into(),
            spec: spec.into(),
            about: String::new(),
            op: None,
            dtype,
            backend: backend.into(),
            kernel: None,
            execution: Execution::Direct,
            category: Category::Unit,
            claims_speedup: false,
            operations: BTreeSet::new(),
            runtime: None,
            status: Status::Ignored,
            reason: None,
            cases: 0,
            elements: 0,
            unchecked: 0,
            seconds: 0.0,
            accuracy: None,
            metrics: IndexMap::new(),
            compare: IndexMap::new(),
            trajectory_error: None,
            smallest_error_caught: None,
            controls: BTreeMap::new(),
            caught: Vec::new(),
            huge: None,
            benchmarks: Vec::new(),
            golden: None,
            failure: None,
        }
    }
}
