//! One folder per API, behind one small trait. Backends run in worker processes, and know nothing of tolerances.

// Some shared code is used only by backends that a Cargo feature can turn off.
#![cfg_attr(not(all(feature = "wgpu", feature = "cuda")), allow(dead_code))]

mod bytes;
pub mod c;
pub mod crash;
mod cuda;
mod cuda_host;
mod device;
#[cfg(test)]
mod driver_testing;
mod fault;
pub mod files_read;
mod framework;
mod host;
mod launch;
mod limits;
#[cfg_attr(not(feature = "wgpu"), path = "metal/registered.rs")]
mod metal;
#[cfg_attr(not(feature = "opencl"), path = "opencl/registered.rs")]
mod opencl;
pub mod path_log;
mod pool;
pub mod primitives;
mod probe;
mod registry;
mod rust;
mod sanitizer;
#[cfg(feature = "wgpu")]
mod shader_arguments;
#[cfg_attr(not(feature = "wgpu"), path = "spirv/registered.rs")]
mod spirv;
mod stale;
mod timing;
mod virtual_gpu;
#[cfg_attr(not(feature = "wgpu"), path = "wgpu/registered.rs")]
mod wgpu;

use crate::language::{Arrays, FastMath, Signature, Source};
use serde::{Deserialize, Serialize};

pub use bytes::Bytes;
pub use device::{Class, Device};
pub use fault::{Fault, FaultKind, Location, Result};
pub use framework::{Formula, Framework, FrameworkBuild, Step, Term};
pub use host::sanitize::in_one_process;
pub use host::{BuildFolder, RUN_VARIABLE, cache_folder, prerequisites};
#[cfg(target_os = "linux")]
pub use host::{FENCE, Fenced};
pub use launch::{Argument, Buffer, Launch, Pass, Role, START_ALIGNMENT, SubgroupShape, Subgroups, TensorView, Value};
pub use primitives::Primitives;
pub use probe::Probe;
pub use registry::{Registered, Server, all, named};
pub use rust::{Call, Element, FUNCTIONS, Function, function_names, instruction_sets};
pub use sanitizer::{Check, Sanitizer};
pub use timing::{Clock, Timing};

/// An open device.
pub trait Backend {
    fn device(&self) -> &Device;
    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>>;
    /// Builds the primitive kernels that composites run on, computing in `f64` or in `f32`.
    fn primitives(&mut self, is_double: bool) -> Result<Box<dyn Primitives>>;
    /// The device memory allocated, if the API reports it.
    fn bytes_in_use(&self) -> Option<u64> {
        None
    }
    /// Runs a self-check's probe. `None` where the backend lacks the feature.
    fn probe(&mut self, _probe: Probe, _is_faulty: bool) -> Result<Option<u64>> {
        Ok(None)
    }
}

/// A built kernel.
pub trait Program {
    /// The signature of each of the source's `entries`, in order.
    fn signatures(&self) -> Vec<Signature>;
    /// Uploads every buffer with its guards, runs the passes in order, and reads every buffer back with its guards.
    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()>;
    /// Like `launch`, but times `repeats` runs of the passes, with no poisoning or other checks between them.
    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing>;
    fn notes(&self) -> ProgramNotes {
        ProgramNotes::default()
    }
    /// Whether each launch takes a process of its own, unless it is [`in_one_process`] with others.
    fn forks_to_launch(&self) -> bool {
        false
    }
}

/// What a backend knows of a built kernel, for the trial's report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProgramNotes {
    /// Where the device can tell: each of the user's lines that has instructions, and whether a launch has run it.
    pub lines: Option<Vec<(Location, bool)>>,
    /// The compiler that built it, if that is not the one that the device names.
    pub compiler: Option<String>,
    /// For each comparison that host code made in the last launch: its place, and its operands' difference.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub comparisons: Vec<(u64, f64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_launches: Option<GpuLaunches>,
    /// Whether the kernel uses subgroups, and the device gives each case those that its launch chose.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub varies_subgroups: bool,
    /// It runs on one core and keeps nothing from one launch to the next, so several workers may share its cases.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub runs_in_copies: bool,
}

/// What a Python kernel has launched so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuLaunches {
    /// `None` where the worker does not see them all.
    pub count: Option<u64>,
    pub fast_math: FastMath,
    /// The most configs of any autotuned kernel among them.
    pub configs: usize,
    /// A line for each kernel of the last call: where it was launched, and with which config.
    pub last: Vec<String>,
    /// Whether Triton's interpreter ran any.
    pub is_interpreted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setup {
    /// The device index: the `1` of `cuda:1`.
    pub index: usize,
    /// Launches run under the backend's [`Sanitizer`], and give only faults, not results.
    pub sanitize: bool,
    /// Launches will be timed, so kernels are built without the checks that would slow them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed: bool,
    /// Selects the Python worker, and the array library that its kernels take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrays: Option<Arrays>,
    /// Its kernels are compiled already, as PTX is, so the device opens with no compiler.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub precompiled: bool,
    /// Its kernels come with host code, which runs in the worker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub runs_launchers: bool,
}
