//! Uploads a launch's buffers, runs its passes and reads the buffers back, in one submission.

use std::num::NonZeroU64;
use std::sync::mpsc;

use wgpu::{BufferUsages, CommandEncoder};

use super::gpu::{Gpu, Pipeline, within};
use crate::backend::{Buffer, FaultKind, Result};
use crate::language::shader::{BindingKind, Slot, WORD};

pub struct Dispatch {
    pub entry: String,
    pub pipeline: Pipeline,
    pub groups: [u64; 3],
    pub bindings: Vec<Binding>,
}

pub struct Binding {
    pub name: String,
    pub slot: Slot,
    /// The minimum binding size in bytes.
    pub size: u64,
    pub content: Content,
}

pub enum Content {
    /// The tensor, bound in place.
    Tensor(Window),
    /// A temporary buffer for this pass. Tensors are copied in at their offsets, and back out if the kernel writes
    /// them.
    Assembled { bytes: Vec<u8>, tensors: Vec<(u64, Window)> },
}

/// A byte range of one of the launch's buffers.
#[derive(Clone, Copy)]
pub struct Window {
    pub memory: usize,
    pub start: u64,
    /// The number of bytes that the kernel must be able to access.
    pub size: u64,
    /// Whether the binding also covers the trailing guard.
    pub open_ended: bool,
    pub written: bool,
}

/// Device buffers kept between launches, since allocating them costs more than a small launch.
#[derive(Default)]
pub struct Pools {
    kernel: Pool,
    readback: Pool,
}

#[derive(Default)]
struct Pool {
    buffers: Vec<wgpu::Buffer>,
    taken: usize,
    made: u64,
}

impl Pools {
    /// How many buffers the pools have allocated.
    pub fn made(&self) -> u64 {
        self.kernel.made + self.readback.made
    }
}

impl Pool {
    fn take(&mut self, gpu: &Gpu, name: &str, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        within(name, size, "bytes in one buffer", gpu.limits.max_buffer_size)?;
        if self.buffers.get(self.taken).is_none_or(|kept| kept.size() < size) {
            // The limit is an odd number on DX12 and Mesa, and a mapped size must be a multiple of 4.
            let size = size.next_power_of_two().max(WORD).min(gpu.limits.max_buffer_size / WORD * WORD);
            let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
            let replaced = self.taken..self.buffers.len().min(self.taken + 1);
            self.buffers.splice(replaced, [gpu.device.create_buffer(&descriptor)]);
            self.made += 1;
        }
        self.taken += 1;
        Ok(self.buffers[self.taken - 1].clone())
    }
}

/// Each buffer's bytes, with its name for messages.
pub fn memories(buffers: &mut [Buffer]) -> Vec<(&str, &mut [u8])> {
    buffers.iter_mut().map(|buffer| (&*buffer.name, &mut *buffer.bytes)).collect()
}

pub fn run(gpu: &Gpu, dispatches: &[Dispatch], memories: &mut [(&str, &mut [u8])]) -> Result<()> {
    let record = |recorder: &mut Recorder| {
        dispatches.iter().try_for_each(|dispatch| recorder.bind(dispatch).map(|bound| recorder.record(&bound, None)))
    };
    submit(gpu, memories, |memory| reach(dispatches, memory), record)
}

/// Uploads `memories`, runs the commands from `record`, and reads the results back. `reach` gives the minimum size of
/// each device buffer.
pub fn submit(
    gpu: &Gpu,
    memories: &mut [(&str, &mut [u8])],
    reach: impl Fn(usize) -> u64,
    record: impl FnOnce(&mut Recorder) -> Result<()>,
) -> Result<()> {
    let mut pools = gpu.pools.take();
    (pools.kernel.taken, pools.readback.taken) = (0, 0);
    gpu.checked(FaultKind::Crash, || {
        let encoder = gpu.device.create_command_encoder(&Default::default());
        let mut recorder = Recorder { gpu, pool: &mut pools.kernel, encoder, memories: Vec::new() };
        for (index, (name, bytes)) in memories.iter().enumerate() {
            let buffer = recorder.upload(name, bytes, reach(index))?;
            recorder.memories.push((buffer, bytes.len() as u64));
        }
        record(&mut recorder)?;

        let mut readbacks = Vec::new();
        for ((buffer, size), (name, _)) in recorder.memories.iter().zip(&*memories) {
            let readback = pools.readback.take(gpu, name, *size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
            recorder.encoder.copy_buffer_to_buffer(buffer, 0, &readback, 0, *size);
            readbacks.push(readback);
        }
        gpu.queue.submit([recorder.encoder.finish()]);
        download(gpu, &readbacks, memories)
    })?;
    // After a fault the buffers may be invalid or still mapped, so the pools are kept only on success.
    gpu.pools.replace(pools);
    Ok(())
}

/// The end of the furthest binding into `memory`. A fixed-size array may be longer than the tensor and its guard.
pub fn reach(dispatches: &[Dispatch], memory: usize) -> u64 {
    let ends = dispatches.iter().flat_map(|dispatch| &dispatch.bindings).map(|binding| match binding.content {
        Content::Tensor(window) if window.memory == memory => window.start + binding.size,
        _ => 0,
    });
    ends.max().unwrap_or(0).next_multiple_of(WORD)
}

fn download(gpu: &Gpu, readbacks: &[wgpu::Buffer], memories: &mut [(&str, &mut [u8])]) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| FaultKind::Crash.because(format!("cannot read the results: {error}"));
    let (sender, mapped) = mpsc::channel();
    for readback in readbacks {
        let sender = sender.clone();
        readback.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
    }
    gpu.device.poll(wgpu::PollType::wait_indefinitely()).map_err(|error| failed(&error))?;
    mapped.try_iter().try_for_each(|result| result.map_err(|error| failed(&error)))?;
    for (readback, (_, bytes)) in readbacks.iter().zip(memories) {
        bytes.copy_from_slice(&readback.get_mapped_range(..).map_err(|error| failed(&error))?[..bytes.len()]);
        readback.unmap();
    }
    Ok(())
}

pub struct Recorder<'a> {
    pub gpu: &'a Gpu,
    pool: &'a mut Pool,
    pub encoder: CommandEncoder,
    /// Each device buffer and the length of its data. A pooled buffer may be larger.
    pub memories: Vec<(wgpu::Buffer, u64)>,
}

/// A dispatch with its bind groups created, which can be recorded any number of times.
pub struct Bound<'a> {
    dispatch: &'a Dispatch,
    groups: Vec<(u32, wgpu::BindGroup)>,
    immediates: Option<&'a [u8]>,
    /// The copies to make before the pass, each with whether to copy it back afterwards.
    transfers: Vec<(Transfer, bool)>,
}

/// A copy between a tensor and its position in an assembled binding.
struct Transfer {
    memory: wgpu::Buffer,
    start: u64,
    assembled: wgpu::Buffer,
    offset: u64,
    size: u64,
}

impl Recorder<'_> {
    /// Uploads `bytes`, padded with zeros up to `size`.
    pub fn upload(&mut self, name: &str, bytes: &[u8], size: u64) -> Result<wgpu::Buffer> {
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let length = bytes.len() as u64;
        let buffer = self.pool.take(self.gpu, name, size.max(length), usage)?;
        self.gpu.queue.write_buffer(&buffer, 0, bytes);
        if size > length {
            self.encoder.clear_buffer(&buffer, length, Some(size - length));
        }
        Ok(buffer)
    }

    /// The number of bytes available to a window, including the guard if the window is open-ended.
    fn extent(&self, window: Window) -> u64 {
        let rest = self.memories[window.memory].1 - window.start;
        if window.open_ended { rest } else { window.size.next_multiple_of(WORD).min(rest) }
    }

    /// Returns the buffer, offset and size to bind. Adds the copies that the pass needs to `transfers`.
    fn place(&mut self, binding: &Binding, transfers: &mut Vec<(Transfer, bool)>) -> Result<(wgpu::Buffer, u64, u64)> {
        let limit = if binding.slot.is(BindingKind::Uniform) {
            self.gpu.limits.max_uniform_buffer_binding_size
        } else {
            self.gpu.limits.max_storage_buffer_binding_size
        } / WORD
            * WORD;
        let windows = match &binding.content {
            Content::Tensor(window) => &[(0, *window)],
            Content::Assembled { tensors, .. } => tensors.as_slice(),
        };
        let (mut needed, mut wanted) = (binding.size, binding.size);
        for &(offset, window) in windows {
            needed = needed.max(offset + window.size);
            wanted = wanted.max(offset + self.extent(window));
        }
        within(&binding.name, needed, "bytes in one binding", limit)?;
        // The limit can only cut off part of the guard.
        let size = wanted.next_multiple_of(WORD).min(limit);

        match &binding.content {
            Content::Tensor(window) => Ok((self.memories[window.memory].0.clone(), window.start, size)),
            Content::Assembled { bytes, tensors } => {
                let assembled = self.upload(&binding.name, bytes, size)?;
                for &(offset, window) in tensors {
                    let (memory, start) = (self.memories[window.memory].0.clone(), window.start);
                    let size = self.extent(window).min(size - offset);
                    transfers
                        .push((Transfer { memory, start, assembled: assembled.clone(), offset, size }, window.written));
                }
                Ok((assembled, 0, size))
            }
        }
    }

    pub fn bind<'d>(&mut self, dispatch: &'d Dispatch) -> Result<Bound<'d>> {
        for (groups, axis) in dispatch.groups.into_iter().zip(["x", "y", "z"]) {
            let allowed = self.gpu.limits.max_compute_workgroups_per_dimension;
            within(&dispatch.entry, groups, &format!("groups along {axis}"), allowed)?;
        }
        let (mut placed, mut transfers, mut immediates) = (Vec::new(), Vec::new(), None);
        for binding in &dispatch.bindings {
            match (binding.slot, &binding.content) {
                (Slot::Bound { group, binding: number, .. }, _) => {
                    placed.push((group, number, self.place(binding, &mut transfers)?));
                }
                (Slot::Immediate { .. }, Content::Assembled { bytes, tensors }) if tensors.is_empty() => {
                    immediates = Some(&bytes[..]);
                }
                (Slot::Immediate { .. }, _) => {
                    let message = format!("the immediate `{}` cannot take a tensor: make it a uniform", binding.name);
                    return Err(FaultKind::Build.because(message));
                }
            }
        }

        let mut groups = Vec::new();
        for (group, layout) in (0..).zip(&dispatch.pipeline.layouts) {
            let Some(layout) = layout else { continue };
            let entries = placed.iter().filter(|place| place.0 == group).map(|(_, binding, (buffer, offset, size))| {
                let range = wgpu::BufferBinding { buffer, offset: *offset, size: NonZeroU64::new(*size) };
                wgpu::BindGroupEntry { binding: *binding, resource: wgpu::BindingResource::Buffer(range) }
            });
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries.collect::<Vec<_>>() };
            groups.push((group, self.gpu.device.create_bind_group(&descriptor)));
        }
        Ok(Bound { dispatch, groups, immediates, transfers })
    }

    pub fn record(&mut self, bound: &Bound, timestamp_writes: Option<wgpu::ComputePassTimestampWrites>) {
        for (Transfer { memory, start, assembled, offset, size }, _) in &bound.transfers {
            self.encoder.copy_buffer_to_buffer(memory, *start, assembled, *offset, *size);
        }
        let mut pass = self.encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        pass.set_pipeline(&bound.dispatch.pipeline.compiled);
        bound.groups.iter().for_each(|(number, group)| pass.set_bind_group(*number, group, &[]));
        if let Some(bytes) = bound.immediates {
            pass.set_immediates(0, bytes);
        }
        let [x, y, z] = bound.dispatch.groups.map(|groups| groups as u32);
        pass.dispatch_workgroups(x, y, z);
        drop(pass);
        for (Transfer { memory, start, assembled, offset, size }, _) in bound.transfers.iter().filter(|(_, back)| *back)
        {
            self.encoder.copy_buffer_to_buffer(assembled, *offset, memory, *start, *size);
        }
    }
}
