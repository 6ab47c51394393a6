//! The self-checks' probes of the wgpu API.

use wgpu::BufferUsages;

use super::dispatch;
use super::gpu::Gpu;
use crate::backend::probe::changing_sizes;
use crate::backend::{FaultKind, Probe, Result};

pub fn run(gpu: &Gpu, adapter: &wgpu::Adapter, probe: Probe, is_faulty: bool) -> Result<Option<u64>> {
    Ok(match probe {
        Probe::Allocations => Some(allocations(gpu, is_faulty)?),
        Probe::ForeignBuffer if is_faulty => Some(refuses_buffer_of(gpu, gpu).into()),
        Probe::ForeignBuffer => Some(refuses_buffer_of(gpu, &Gpu::open(adapter)?).into()),
        Probe::Overlap | Probe::UnifiedMemory | Probe::PeerCopy => None,
    })
}

fn allocations(gpu: &Gpu, forgets: bool) -> Result<u64> {
    let mut made = 0;
    gpu.pools.take();
    for size in changing_sizes() {
        let mut bytes = vec![0; size];
        dispatch::run(gpu, &[], &mut [("pooled", &mut bytes)])?;
        if forgets {
            made += gpu.pools.take().made();
        }
    }
    Ok(made + gpu.pools.take().made())
}

fn refuses_buffer_of(gpu: &Gpu, owner: &Gpu) -> bool {
    let descriptor =
        wgpu::BufferDescriptor { label: None, size: 4, usage: BufferUsages::COPY_DST, mapped_at_creation: false };
    let buffer = owner.device.create_buffer(&descriptor);
    let outcome = gpu.checked(FaultKind::Build, || {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.clear_buffer(&buffer, 0, None);
        gpu.queue.submit([encoder.finish()]);
        Ok(())
    });
    outcome.is_err_and(|fault| fault.kind == FaultKind::Build)
}
