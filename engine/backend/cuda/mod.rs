//! The `cuda` backend, which runs CUDA on an NVIDIA GPU. NVRTC and the driver are loaded at run time.

mod compile;
mod driver;
mod fast_math;
mod headers;
#[cfg(all(test, target_os = "linux"))]
mod launch_tests;
mod nvrtc;
mod program;
mod ptx;
mod registered;
mod signature;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use kernspec_oracles::dtype::Dtype;

use self::driver::Gpu;
use self::nvrtc::Nvrtc;
use self::program::{CudaProgram, SharedMemoryPoisoner};
pub use self::registered::BACKENDS;
use super::{Backend, Class, Device, FaultKind, Primitives, Probe, Program, Result, Setup, primitives};
use crate::language::{self, Signature, Source};

/// The compute capability that `kernspec check` compiles for when there is no GPU.
const OFFLINE_CAPABILITY: i32 = 90;

struct Cuda {
    device: Device,
    gpu: Rc<Gpu>,
    nvrtc: &'static Nvrtc,
    poisoner: Rc<SharedMemoryPoisoner>,
}

pub fn open(setup: &Setup) -> Result<Box<dyn Backend>> {
    let gpu = Rc::new(Gpu::open(setup.index)?);
    let nvrtc = Nvrtc::get()?;
    let (major, minor) = nvrtc.version();
    let driver = format!("CUDA {}, NVRTC {major}.{minor}", gpu.driver_version);
    // The poisoner is the first code to be loaded, so a failure here means that NVRTC and the driver do not match.
    let poisoner = SharedMemoryPoisoner::new(&gpu, nvrtc).map_err(|fault| {
        let remedy = match gpu.capability {
            ..75 => "NVRTC 12, since 13 needs compute capability 7.5",
            _ => "an NVRTC of the driver's major version",
        };
        FaultKind::Absent
            .because(format!("cannot load code on the {} ({driver}): install {remedy}. {}", gpu.name, fault.message))
    })?;

    let most = &gpu.limits;
    let limits = [
        ("threads per group", most.threads),
        ("groups along x", most.groups_by_axis[0]),
        ("groups along y", most.groups_by_axis[1]),
        ("groups along z", most.groups_by_axis[2]),
        ("bytes of shared memory", most.shared_memory),
        ("bytes of memory", most.memory),
    ];
    let limits = limits.into_iter().chain(gpu.is_exclusive.then_some((Device::PROCESS_LIMIT, 1)));
    let device = Device {
        name: gpu.name.clone(),
        driver,
        class: Class::Hardware,
        count: gpu.count,
        dtypes: Dtype::all().collect(),
        limits: limits.map(|(name, limit)| (name.to_owned(), limit)).collect(),
    };
    Ok(Box::new(Cuda { device, gpu, nvrtc, poisoner: Rc::new(poisoner) }))
}

impl Backend for Cuda {
    fn device(&self) -> &Device {
        &self.device
    }

    fn bytes_in_use(&self) -> Option<u64> {
        Some(driver::bytes_in_use())
    }

    fn probe(&mut self, probe: Probe, is_faulty: bool) -> Result<Option<u64>> {
        driver::probes::run(&self.gpu, self.nvrtc, probe, is_faulty)
    }

    fn primitives(&mut self, is_double: bool) -> Result<Box<dyn Primitives>> {
        primitives::build(self, language::CUDA, is_double)
    }

    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>> {
        let compiled = compile::compile(self.nvrtc, source, self.gpu.capability)?;
        Ok(Box::new(CudaProgram::load(&self.gpu, &self.poisoner, compiled, &source.path)?))
    }
}

pub fn compile_offline(source: &Source) -> Result<Vec<Signature>> {
    let compiled = compile::compile(Nvrtc::get()?, source, OFFLINE_CAPABILITY)?;
    Ok(compiled.kernels.iter().map(compile::Kernel::signature).collect())
}
