//! Runs WGSL kernels through wgpu, on Vulkan, Metal or DX12. `language::wgsl` parses and instruments them.

mod adapter;
pub(super) mod dispatch;
pub(super) mod gpu;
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
use super::{Backend, Device, Primitives, Probe, Program, Result, Setup};
use crate::language::wgsl::instrument::Watch;
use crate::language::wgsl::shader::{self, Shader};
use crate::language::{self, Signature, Source};

pub(super) struct Wgpu {
    pub gpu: Rc<Gpu>,
    adapter: wgpu::Adapter,
    device: Device,
    /// Whether the device cuts long loops short. Probed when the first kernel with a loop is built.
    cuts_loops: Option<bool>,
    is_timed: bool,
}

impl Wgpu {
    pub fn open(kind: AdapterKind, setup: &Setup) -> Result<Wgpu> {
        let (adapter, count) = adapter::choose(kind, setup.index)?;
        let gpu = Gpu::open(&adapter)?;
        let device = adapter::describe(kind, &gpu, count)?;
        Ok(Wgpu { gpu: Rc::new(gpu), adapter, device, cuts_loops: None, is_timed: setup.timed })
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
        let shader = Shader::parse(&source.path, &source.text, &source.defines)?;
        let entries = shader.entries(&source.entries)?;
        if self.cuts_loops.is_none() && entries.iter().any(|entry| entry.usage.loops) {
            self.cuts_loops = Some(program::cuts_loops(&self.gpu)?);
        }
        let watch = Watch { loops: self.cuts_loops == Some(true), barriers: !self.is_timed };
        Ok(Box::new(program::Wgsl::build(&self.gpu, &shader, entries, watch)?))
    }
}

pub fn open(kind: AdapterKind, setup: &Setup) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Wgpu::open(kind, setup)?))
}

pub fn compile_offline(source: &Source) -> Result<Vec<Signature>> {
    Ok(shader::entry_signatures(source)?)
}
