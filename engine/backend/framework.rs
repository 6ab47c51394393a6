//! Whole frameworks as backends. Each runs in a worker that is another program, and computes a spec's formulas.

use kernspec_oracles::dtype::{Dtype, Scalar};
use serde::{Deserialize, Serialize};

use super::{FaultKind, Registered};
use crate::spec::Language;

const fn framework(name: &'static str, family: &'static str) -> Registered {
    let open = |_: &_| Err(FaultKind::Absent.because("a framework has a worker of its own"));
    Registered { runs_unselected: false, ..Registered::new(name, family, &[Language::Formula], open) }
}

pub const BACKENDS: &[Registered] = &[
    framework("xla-cpu", "xla"),
    framework("xla-cuda", "xla"),
    framework("torch-cpu", "torch"),
    framework("torch-cuda", "torch"),
    framework("burn-cpu", "burn"),
    framework("burn-wgpu", "burn"),
    framework("burn-wgpu-fusion", "burn"),
    framework("burn-cuda", "burn"),
    framework("burn-cuda-fusion", "burn"),
    framework("burn-wgpu-cpu", "burn"),
    framework("burn-wgpu-cpu-fusion", "burn"),
    framework("external", "external"),
];

impl Registered {
    pub fn is_framework(&self) -> bool {
        self.languages == [Language::Formula]
    }

    /// The language that a library's own kernels are in, on this backend.
    pub fn library_language(&self) -> Language {
        let devices = [("cuda", Language::Cuda), ("wgpu", Language::Wgsl)];
        devices.into_iter().find(|(device, _)| self.name.contains(device)).map_or(Language::C, |(_, language)| language)
    }
}

/// What a framework's worker says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Framework {
    #[serde(flatten)]
    pub build: FrameworkBuild,
    /// The primitives and formula functions that a step may name.
    pub operations: Vec<String>,
    /// Those of them that take `f16` and `bf16` as they are, and round once.
    #[serde(default)]
    pub narrow: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameworkBuild {
    pub name: String,
    pub version: String,
    /// Whether it may merge neighbouring operations into one kernel.
    pub fusion: bool,
}

/// One case's formulas.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Formula {
    /// Each comes after those that it names.
    pub steps: Vec<Step>,
    /// The step that gives each output.
    pub results: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub op: String,
    pub args: Vec<Term>,
    pub shape: Vec<usize>,
    pub dtype: Dtype,
}

/// An argument of a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Term {
    None,
    Bool(bool),
    Int(i64),
    Text(String),
    List(Vec<Term>),
    Step {
        step: usize,
    },
    /// As text, since JSON has no infinity.
    Real {
        real: String,
    },
}

impl From<Scalar> for Term {
    fn from(number: Scalar) -> Term {
        match number {
            Scalar::Bool(value) => Term::Bool(value),
            Scalar::Int(value) => Term::Int(value),
            Scalar::Float(value) => Term::Real { real: format!("{value:?}") },
        }
    }
}

impl Step {
    /// The numbers of the steps that it names.
    pub fn operands(&mut self) -> impl Iterator<Item = &mut usize> {
        let terms = self.args.iter_mut().flat_map(|term| match term {
            Term::List(items) => items.as_mut_slice(),
            term => std::slice::from_mut(term),
        });
        terms.filter_map(|term| if let Term::Step { step } = term { Some(step) } else { None })
    }
}
