//! A virtual GPU. It runs PTX and SPIR-V, a warp at a time, and checks every access.
//!
//! It knows nothing of specs or tolerances. Load a [`Program`], and [`Program::run`] its kernels on some [`Buffer`]s. Or
//! [`Program::start`] a [`Run`], and allocate, copy and launch on streams, as host code does.

mod analysis;
mod code;
mod fault;
mod lanes;
mod launch;
mod machine;
mod memory;
mod number;
mod program;
mod ptx;
mod race;
mod run;
pub mod shader;

pub use fault::{Fault, FaultKind, Location, Result};
pub use launch::{Argument, Buffer, Launch, Owner, Role, Schedule, Settings, Subgroups};
pub use program::{KernelInfo, Line, Module, Parameter, Program, ShaderInfo};
pub use run::{Awaited, Call, Run, Stream};
