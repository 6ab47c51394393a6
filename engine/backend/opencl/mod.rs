//! OpenCL C, on a GPU or a processor. The names exist in every build, so that one without the feature can say so.

#[cfg(feature = "opencl")]
mod linked;

use super::Registered;
use crate::spec::Language;

#[cfg(feature = "opencl")]
use linked::open;

pub const BACKENDS: &[Registered] = &[
    Registered {
        name: "opencl",
        family: "opencl",
        languages: &[Language::Opencl],
        runs_unselected: true,
        shares_memory: false,
        open: |setup| open(Kind::Gpu, setup),
        compile_offline: None,
    },
    Registered {
        name: "opencl-cpu",
        family: "opencl",
        languages: &[Language::Opencl],
        runs_unselected: true,
        shares_memory: false,
        open: |setup| open(Kind::Cpu, setup),
        compile_offline: None,
    },
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Accelerators too.
    Gpu,
    Cpu,
}

#[cfg(not(feature = "opencl"))]
fn open(_: Kind, _: &super::Setup) -> super::Result<Box<dyn super::Backend>> {
    Err(super::FaultKind::Absent.because("this build has no OpenCL: build kernspec with `--features opencl`"))
}
