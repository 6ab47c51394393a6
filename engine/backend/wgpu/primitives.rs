//! Runs composites on wgpu. One launch has dozens of passes, so the primitives share one layout and one compute pass,
//! and are not instrumented as a user's kernel is.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::rc::Rc;

use wgpu::{BufferBinding, BufferBindingType};

use super::dispatch::{self, Recorder};
use super::gpu::{Gpu, within};
use crate::backend::{Buffer, FaultKind, Launch, Pass, Program, Result, Timing, Value};
use crate::language::shader::WORD;
use crate::language::wgsl::shader::Shader;
use crate::language::{Signature, Source};

/// The bindings of every primitive: the cells, the step table, the step's offset in that table, and the tensor.
const BINDINGS: [BufferBindingType; 4] = [
    BufferBindingType::Storage { read_only: false },
    BufferBindingType::Storage { read_only: true },
    BufferBindingType::Uniform,
    BufferBindingType::Storage { read_only: false },
];

pub struct Pipelines {
    gpu: Rc<Gpu>,
    layout: wgpu::BindGroupLayout,
    pipelines: Vec<wgpu::ComputePipeline>,
}

impl Pipelines {
    pub fn build(gpu: &Rc<Gpu>, source: &Source) -> Result<Pipelines> {
        let (shader, device) = (Shader::of(source)?, &gpu.device);
        let binding = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty,
                has_dynamic_offset: ty == BufferBindingType::Uniform,
                min_binding_size: None,
            },
            count: None,
        };
        gpu.checked(FaultKind::Build, || {
            let (label, entries) = (Some(source.path.as_str()), &Vec::from_iter((0..).zip(BINDINGS).map(binding)));
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
            let whole =
                wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
            let (whole, naga) =
                (device.create_pipeline_layout(&whole), wgpu::ShaderSource::Naga(Cow::Owned(shader.module)));
            let module = device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source: naga });
            let pipelines = source.entries.iter().map(|entry| gpu.compile(&whole, &module, entry.name.as_deref()));
            Ok(Pipelines { gpu: Rc::clone(gpu), layout, pipelines: pipelines.collect() })
        })
    }

    fn record(&self, recorder: &mut Recorder, launch: &Launch, starts: &[u64]) -> Result<()> {
        let (limits, mut entries) = (&self.gpu.limits, Vec::new());
        let spacing = limits.min_uniform_buffer_offset_alignment;
        for value in launch.passes.iter().flat_map(|pass| &pass.arguments).map(|argument| &argument.value) {
            if let Value::Scalar { bytes, .. } = value {
                entries.extend(bytes.iter().copied().chain(std::iter::repeat(0)).take(spacing as usize));
            }
        }
        let entries = recorder.upload("entries", &entries, WORD)?;
        let window = |memory: usize| {
            let ((buffer, length), offset) = (&recorder.memories[memory], starts[memory]);
            within("a composite", length - offset, "bytes in one binding", limits.max_storage_buffer_binding_size)?;
            Result::Ok(BufferBinding { buffer, offset, size: NonZeroU64::new(length - offset) })
        };
        let (tensors, entry) =
            (starts.len() - 2, BufferBinding { buffer: &entries, offset: 0, size: NonZeroU64::new(WORD) });
        let bind_group = |tensor: usize| {
            let bound = [window(tensors)?, window(tensors + 1)?, entry.clone(), window(tensor)?];
            let entry =
                |(binding, range)| wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) };
            let entries = &Vec::from_iter((0..).zip(bound).map(entry));
            Ok(self.gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &self.layout,
                entries,
            }))
        };
        let by_tensor: Vec<wgpu::BindGroup> = (0..tensors).map(bind_group).collect::<Result<_>>()?;

        let mut compute = recorder.encoder.begin_compute_pass(&Default::default());
        for ((entry, pass), position) in launch.working_passes().zip(0..) {
            compute.set_pipeline(&self.pipelines[entry]);
            compute.set_bind_group(0, &by_tensor[tensor_of(pass)], &[position * spacing]);
            compute.dispatch_workgroups(pass.groups[0] as u32, 1, 1);
        }
        Ok(())
    }
}

/// The tensor that a pass binds. A pass that uses none gets the first.
fn tensor_of(pass: &Pass) -> usize {
    if let Some(Value::Buffer(tensor)) = pass.arguments.get(3).map(|argument| &argument.value) { *tensor } else { 0 }
}

impl Program for Pipelines {
    fn signatures(&self) -> Vec<Signature> {
        Vec::new()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let starts: Vec<u64> = buffers.iter().map(|buffer| buffer.start as u64).collect();
        let mut memories = dispatch::memories(buffers);
        dispatch::submit(&self.gpu, &mut memories, |_| 0, |recorder| self.record(recorder, launch, &starts))
    }

    fn time(&mut self, _: &Launch, _: &mut [Buffer], _: u32) -> Result<Timing> {
        Err(FaultKind::Limit.because("a composite is not timed"))
    }
}
