//! The `spirv-sim` backend, which runs WGSL, GLSL and SPIR-V on the virtual GPU.

mod arguments;
mod compile;
mod program;
mod registered;
#[cfg(test)]
mod tests;

use kernspec_oracles::dtype::Dtype;

pub(super) use self::compile::{binary, signatures};
pub use self::registered::BACKENDS;
use super::{Backend, Class, Device, FaultKind, Primitives, Program, Result, Setup, primitives};
use crate::language::{self, Source};

/// These are lavapipe's limits, which few GPUs are below. So a kernel that passes here is portable.
const THREADS: u64 = 1024;
const GROUPS_PER_AXIS: u64 = 65535;
const SHARED_BYTES: u64 = 32 << 10;
const BINDING_BYTES: u64 = 128 << 20;

struct Simulator(Device);

fn open(setup: &Setup) -> Result<Box<dyn Backend>> {
    if setup.index != 0 {
        return Err(FaultKind::Absent.because("spirv-sim has one device: leave out the index"));
    }
    let limits = [
        ("threads per group", THREADS),
        ("groups per axis", GROUPS_PER_AXIS),
        ("shared bytes per group", SHARED_BYTES),
        ("bytes per binding", BINDING_BYTES),
    ];
    Ok(Box::new(Simulator(Device {
        name: "Virtual GPU".into(),
        driver: "SPIR-V".into(),
        class: Class::Diagnostic,
        count: 1,
        dtypes: Dtype::all().collect(),
        limits: limits.into_iter().map(|(name, limit)| (name.into(), limit)).collect(),
    })))
}

impl Backend for Simulator {
    fn device(&self) -> &Device {
        &self.0
    }

    fn primitives(&mut self, is_double: bool) -> Result<Box<dyn Primitives>> {
        primitives::build(self, language::WGSL, is_double)
    }

    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>> {
        Ok(Box::new(program::Loaded::new(source)?))
    }
}
