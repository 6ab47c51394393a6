//! What can be wrong with one case, and the kind of failure that each defect is reported as.

use std::sync::Arc;

use kernspec_oracles::dtype::Values;

use super::{JudgedOutput, Misshared};
use crate::backend::{Fault, FaultKind};
use crate::spec::FailureKind;

pub enum Defect {
    /// The launch failed. If the worker died, the text is the last lines that it printed.
    Fault(Fault, String),
    StrayWrite(StrayWrite),
    Unwritten {
        output: usize,
        indices: Vec<usize>,
    },
    /// The two launches disagree on these elements. `other` is the result that was not kept.
    Unstable {
        output: usize,
        indices: Vec<usize>,
        other: Arc<Values>,
        cause: Influence,
    },
    /// Some element is outside its bound.
    Wrong {
        output: usize,
    },
    /// Every element is within its bound, but the errors are too large for the promised precision.
    Imprecise {
        output: usize,
    },
    /// Each element is a valid share of a tie's gradient, but together they do not add up to it.
    Misshared {
        output: usize,
        tie: Misshared,
    },
    /// Each step is right, but together they have left the oracle's trajectory.
    Drifted {
        output: usize,
        index: usize,
        expected: f64,
        allowed: f64,
    },
    /// A check cannot be evaluated on the kernel's results.
    Unusable(String),
    /// The formula does not give an example's own outputs.
    Contradicted {
        output: usize,
        index: usize,
        given: Values,
    },
}

/// What a result was found to depend on, though it must not.
#[derive(Clone, Copy, PartialEq)]
pub enum Influence {
    /// Nothing that the engine controls: the same launch gives other results.
    Chance,
    /// Memory outside the tensors.
    Outside,
    /// What an output or a work buffer held before the launch.
    Unwritten,
    /// Input elements that the spec marks `unused`.
    Unused,
    /// The order of threads, or memory that the kernel never initialised.
    Schedule,
}

/// A write out of bounds, or to an input.
pub enum StrayWrite {
    /// `places` count elements from the tensor's first, so those in the leading guard are negative.
    Outside { buffer: usize, places: Vec<isize> },
    /// `indices` are row-major.
    Input { input: usize, indices: Vec<usize>, first_value: Values },
}

impl Defect {
    /// `outputs` are those of the launch that has this defect.
    pub fn kind(&self, outputs: &[JudgedOutput]) -> FailureKind {
        let numeric = |output: usize| match outputs.get(output).and_then(|judged| judged.assessment.worst) {
            Some(mistake) if mistake.is_nonfinite => FailureKind::Nonfinite,
            _ => FailureKind::Accuracy,
        };
        match self {
            Defect::Fault(fault, _) => failure_kind(fault),
            Defect::StrayWrite(StrayWrite::Outside { .. }) | Defect::Unstable { cause: Influence::Outside, .. } => {
                FailureKind::Overrun
            }
            Defect::StrayWrite(StrayWrite::Input { .. }) => FailureKind::InputModified,
            Defect::Unwritten { .. } | Defect::Unstable { cause: Influence::Unwritten, .. } => FailureKind::Unwritten,
            Defect::Unstable { cause: Influence::Chance | Influence::Schedule, .. } => FailureKind::Nondeterministic,
            Defect::Unstable { cause: Influence::Unused, output, .. } | Defect::Wrong { output } => numeric(*output),
            Defect::Imprecise { .. } => FailureKind::Precision,
            Defect::Unusable(_) | Defect::Drifted { .. } | Defect::Misshared { .. } => FailureKind::Accuracy,
            Defect::Contradicted { .. } => FailureKind::Oracle,
        }
    }
}

pub fn failure_kind(fault: &Fault) -> FailureKind {
    match fault.kind {
        FaultKind::Absent | FaultKind::Build | FaultKind::Unsupported => FailureKind::Build,
        FaultKind::Limit | FaultKind::TooManyThreads => FailureKind::Build,
        FaultKind::Crash => FailureKind::Crash,
        FaultKind::Timeout => FailureKind::Timeout,
        FaultKind::StrayAccess => FailureKind::Overrun,
        FaultKind::Race | FaultKind::Uninitialised => FailureKind::Nondeterministic,
        FaultKind::Unwritten => FailureKind::Unwritten,
        FaultKind::InputModified => FailureKind::InputModified,
    }
}
