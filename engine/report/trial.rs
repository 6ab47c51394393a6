//! The result of one trial.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

use super::Benchmark;
use crate::backend::{Check, Location};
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
    /// The catalogue operations whose formulas the spec replaces. The trial does not count for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    pub dtype: Dtype,
    pub backend: String,
    /// The kernel's `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    pub execution: Execution,
    #[serde(default)]
    pub category: Category,
    /// Whether the spec requires a minimum speedup of this trial, which only `kernspec bench` checks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub claims_speedup: bool,
    /// The operations that a framework was asked for, on one small case.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub operations: BTreeSet<String>,
    /// The interpreter and the library that a Python kernel ran on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// The compiler that built the kernel, if that is not the one that the device names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<String>,
    pub status: Status,
    /// Why the trial is ignored, or known to fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub cases: usize,
    /// How many GPU kernels a Python kernel launched, where the device can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launches: Option<u64>,
    /// The most configs of any autotuned kernel among them. Each has cases of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autotune_configs: Option<usize>,
    /// Whether Triton's interpreter ran the kernel, which says little of its compiled code.
    #[serde(default, rename = "interpreted", skip_serializing_if = "std::ops::Not::not")]
    pub is_interpreted: bool,
    /// The number of output elements in all cases, including the unchecked ones.
    pub elements: usize,
    pub unchecked: usize,
    /// The kinds of fault that were looked for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub checked: BTreeSet<Check>,
    /// Why the backend's sanitizer did not check this kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsanitized: Option<String>,
    /// The kernel's lines that no case ran, where the device can tell and every case passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreached: Option<BTreeSet<Location>>,
    #[serde(default)]
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Metrics>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub metrics: IndexMap<String, f64>,
    /// How far another backend's value may differ, for each metric that sets its own margin.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub compare: IndexMap<String, Margin>,
    /// In a spec with `[steps]`, the largest distance of a carried output from the oracle's trajectory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trajectory_error: Option<f64>,
    /// The smallest relative error that, applied to every result, would have failed the trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub smallest_error_caught: Option<f64>,
    /// The intermediates that the kernel was seen to round to its 16-bit dtype, and was allowed to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounding_sites: Vec<String>,
    /// Whether each negative control was rejected.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub controls: BTreeMap<Control, bool>,
    /// The injected faults that a self-check caught.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caught: Vec<String>,
    /// The dims of the largest case that ran.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub largest: IndexMap<String, usize>,
    /// Why no case had every dim at its largest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub short_of_spec: Option<String>,
    /// How many of the cases were judged on slices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sliced: Option<usize>,
    /// Whether those ran only the first of several steps.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub slices_skip_steps: bool,
    /// The huge case's result, if `--huge` was given and all other cases passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub huge: Option<HugeReport>,
    /// Timings from `kernspec bench`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub benchmarks: Vec<Benchmark>,
    /// The comparison with the golden, or `None` if no golden was consulted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub golden: Option<GoldenState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HugeReport {
    /// The huge case passed. Holds its id.
    Passed(String),
    /// The huge case did not run. Holds the reason.
    NotRun(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Execution {
    /// Run by the backend's primitive kernels, one step of the formula at a time.
    Composite,
    /// Run by a kernel that was written for the operation.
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
    /// A self-check of the backend's runtime.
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
    /// The kernel is clearly more accurate than its golden entry.
    Improved,
    Blessed,
    Missing,
    /// The entry is from an earlier case generator, and holds with the wider margin for other cases.
    Older,
    /// The entry is from a case generator whose measurements cannot be compared with this one's.
    Stale,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// The failing case's id. Null if the failure belongs to no single case.
    pub case: Option<String>,
    pub dims: IndexMap<String, usize>,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub element: Option<WrongElement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The keys to add under `[tolerance]`, if a recognised method explains the errors and the trial passed with them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<toml::Table>,
}

/// One wrong element of an output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrongElement {
    pub output: String,
    /// Its position along each axis.
    pub index: Vec<usize>,
    /// A number, or one of the strings `NaN`, `inf` and `-inf`.
    pub result: serde_json::Value,
    pub expected: serde_json::Value,
    /// How far the result may be from the expected value. Null where that is not finite.
    pub bound: Option<f64>,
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
        Failure { kind, case: None, dims: IndexMap::new(), message, element: None, location: None, tolerance: None }
    }

    pub fn at(kind: FailureKind, plan: &Plan, case: &Case, message: String) -> Failure {
        Failure { case: Some(plan.id(case)), dims: plan.dims(case), ..Failure::new(kind, message) }
    }
}

impl TrialReport {
    /// The reason for ignoring a trial whose device does not support a dtype.
    pub fn lack(device: &str, dtype: Dtype) -> String {
        format!("{device} has no {dtype}")
    }

    pub fn lack_of_operation(framework: &str, operation: &str) -> String {
        format!("{framework} has no operation `{operation}`")
    }

    /// Whether the trial was ignored for an unsupported dtype or operation.
    pub fn is_unsupported(&self) -> bool {
        let mut lacks = Dtype::all().map(|dtype| Self::lack("", dtype)).chain([" has no operation ".into()]);
        lacks.any(|lack| self.reason.as_ref().is_some_and(|reason| reason.contains(&lack)))
    }

    /// The report of a trial that has not run.
    pub fn ignored(name: &str, spec: &Spec, kernel: &Kernel, dtype: Dtype, backend: &str) -> TrialReport {
        let is_joint = !kernel.is_handwritten() || kernel.passes().len() > 1 || spec.steps.is_some();
        TrialReport {
            about: spec.about.clone(),
            op: spec.operation.clone(),
            replaces: spec.replaced_operations.clone(),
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
            replaces: Vec::new(),
            dtype,
            backend: backend.into(),
            kernel: None,
            execution: Execution::Direct,
            category: Category::Unit,
            claims_speedup: false,
            operations: BTreeSet::new(),
            runtime: None,
            compiler: None,
            unreached: None,
            status: Status::Ignored,
            reason: None,
            cases: 0,
            launches: None,
            autotune_configs: None,
            is_interpreted: false,
            elements: 0,
            unchecked: 0,
            checked: BTreeSet::new(),
            unsanitized: None,
            seconds: 0.0,
            accuracy: None,
            metrics: IndexMap::new(),
            compare: IndexMap::new(),
            trajectory_error: None,
            smallest_error_caught: None,
            rounding_sites: Vec::new(),
            controls: BTreeMap::new(),
            caught: Vec::new(),
            largest: IndexMap::new(),
            short_of_spec: None,
            sliced: None,
            slices_skip_steps: false,
            huge: None,
            benchmarks: Vec::new(),
            golden: None,
            failure: None,
        }
    }
}
