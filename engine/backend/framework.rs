//! Frameworks such as PyTorch as backends. Each runs in an external worker program, and computes a spec's formulas.

use kernspec_oracles::dtype::{Dtype, Scalar};
use serde::{Deserialize, Serialize};

use super::{Registered, Server};
use crate::language::{self, Arithmetic};

const CPU: Arithmetic = Arithmetic::CPU;
const CUDA: Arithmetic = language::cuda::ARITHMETIC;
const WGSL: Arithmetic = language::wgsl::ARITHMETIC;
const BURN: Server = burn("kernspec-burn", "cargo install --path workers/burn --features wgpu");
const BURN_FUSION: Server =
    burn("kernspec-burn-fusion", "cargo install --path workers/burn --features wgpu,fusion --bin kernspec-burn-fusion");
const BURN_CUDA: Server = burn("kernspec-burn", "cargo install --path workers/burn --features cuda");
const BURN_CUDA_FUSION: Server =
    burn("kernspec-burn-fusion", "cargo install --path workers/burn --features cuda,fusion --bin kernspec-burn-fusion");

const fn burn(program: &'static str, install: &'static str) -> Server {
    Server::Installed { program, install }
}

pub const BACKENDS: &[Registered] = &[
    row("xla-cpu", "xla", Server::Python, CPU),
    row("xla-cuda", "xla", Server::Python, CUDA),
    row("torch-cpu", "torch", Server::Python, CPU),
    row("torch-cuda", "torch", Server::Python, CUDA),
    row("burn-cpu", "burn", BURN, CPU),
    row("burn-wgpu", "burn", BURN, WGSL),
    row("burn-wgpu-fusion", "burn", BURN_FUSION, WGSL),
    row("burn-cuda", "burn", BURN_CUDA, CUDA),
    row("burn-cuda-fusion", "burn", BURN_CUDA_FUSION, CUDA),
    row("burn-wgpu-cpu", "burn", BURN, WGSL),
    row("burn-wgpu-cpu-fusion", "burn", BURN_FUSION, WGSL),
    row("external", "external", Server::External, CPU),
];

const fn row(name: &'static str, family: &'static str, server: Server, library_arithmetic: Arithmetic) -> Registered {
    Registered { runs_unselected: false, library_arithmetic, ..Registered::new(name, family, server) }
}

/// A framework worker's description of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Framework {
    #[serde(flatten)]
    pub build: FrameworkBuild,
    /// The primitives and formula functions that a step may name.
    pub operations: Vec<String>,
    /// The `operations` that take `f16` and `bf16` directly, and round only once.
    #[serde(default)]
    pub narrow: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameworkBuild {
    pub name: String,
    pub version: String,
    /// Whether the framework may fuse adjacent operations into one kernel.
    pub fusion: bool,
}

/// One case's formulas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// The steps, each after its operands.
    pub steps: Vec<Step>,
    /// The index of the step that gives each output.
    pub results: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub op: String,
    pub args: Vec<Term>,
    pub shape: Vec<usize>,
    pub dtype: Dtype,
}

/// An argument of a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// A float, written as text since JSON has no infinity.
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
    /// The indices of the steps that this step reads.
    pub fn operands(&mut self) -> impl Iterator<Item = &mut usize> {
        let terms = self.args.iter_mut().flat_map(|term| match term {
            Term::List(items) => items.as_mut_slice(),
            term => std::slice::from_mut(term),
        });
        terms.filter_map(|term| if let Term::Step { step } = term { Some(step) } else { None })
    }
}
