//! Runs shaders through wgpu: WGSL on Vulkan, Metal or DX12, and GLSL and SPIR-V on Vulkan.

mod adapter;
mod bindings;
pub(super) mod dispatch;
pub(super) mod gpu;
mod passthrough;
mod primitives;
mod probes;
mod program;
mod registered;
pub(super) mod stopwatch;

#[cfg(test)]
mod tests;

use std::rc::Rc;

pub(super) use adapter::AdapterKind;
use gpu::Gpu;

pub use self::registered::BACKENDS;
use super::primitives::OnDevice;
use super::{Backend, Device, Primitives, Probe, Program, Result, Setup, spirv};
use crate::language::wgsl::shader::Shader;
use crate::language::{self, Source};

pub(super) struct Wgpu {
    pub gpu: Rc<Gpu>,
    adapter: wgpu::Adapter,
    device: Device,
    /// Whether the device cuts long loops short. Probed when the first kernel with a loop is built.
    cuts_loops: Option<bool>,
}

impl Wgpu {
    pub fn open(kind: AdapterKind, setup: &Setup) -> Result<Wgpu> {
        let (adapter, count) = adapter::choose(kind, setup.index)?;
        let gpu = Gpu::open(&adapter)?;
        let device = adapter::describe(kind, &gpu, count)?;
        Ok(Wgpu { gpu: Rc::new(gpu), adapter, device, cuts_loops: None })
    }
}

impl Backend for Wgpu {
    fn device(&self) -> &Device {
        &self.device
    }

    fn bytes_in_use(&self) -> Option<u64> {
        self.gpu.device.generate_allocator_report().map(|report| report.total_allocated_bytes)
    }

    fn probe(&mut self, probe: Probe, is_faulty: bool) -> Result<Option<u64>> {
        probes::run(&self.gpu, &self.adapter, probe, is_faulty)
    }

    fn primitives(&mut self, is_double: bool) -> Result<Box<dyn Primitives>> {
        let source = super::primitives::source(language::WGSL, is_double);
        Ok(Box::new(OnDevice(Box::new(primitives::Pipelines::build(&self.gpu, &source)?))))
    }

    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>> {
        if let Some(binary) = spirv::binary(source)? {
            return Ok(Box::new(passthrough::Passthrough::build(&self.gpu, &binary, &source.entries)?));
        }
        let shader = Shader::of(source)?;
        let entries = shader.entries(&source.entries)?;
        if self.cuts_loops.is_none() && entries.iter().any(|entry| entry.usage.loops) {
            self.cuts_loops = Some(program::cuts_loops(&self.gpu)?);
        }
        Ok(Box::new(program::Wgsl::build(&self.gpu, &shader, entries, self.cuts_loops == Some(true))?))
    }
}

pub fn open(kind: AdapterKind, setup: &Setup) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Wgpu::open(kind, setup)?))
}
