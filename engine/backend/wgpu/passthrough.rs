//! A built GLSL or SPIR-V kernel. Its module goes straight to the Vulkan driver, since naga reads few real shaders.

use std::borrow::Cow;
use std::rc::Rc;

use kernspec_simulator::shader::Binding;
use wgpu::Features;

use super::bindings::{self, SharedWords};
use super::dispatch::{self, Dispatch};
use super::gpu::{Gpu, Pipeline};
use super::stopwatch;
use crate::backend::{Buffer, FaultKind, Launch, Program, Result, Timing};
use crate::language::shader::Slot;
use crate::language::spirv::{Binary, EntryPoint};
use crate::language::{Entry, Signature};

/// The device feature that each capability needs, by the start of its name.
const FEATURES: [(&str, Features); 6] = [
    ("Float16", Features::SHADER_F16),
    ("Float64", Features::SHADER_F64),
    ("Int64Atomics", Features::SHADER_INT64_ATOMIC_ALL_OPS),
    ("Int64", Features::SHADER_INT64),
    ("AtomicFloat", Features::SHADER_FLOAT32_ATOMIC),
    ("GroupNonUniform", Features::SUBGROUP),
];

/// wgpu cannot ask a driver about these. Mesa 22's lavapipe lacks them, and would give wrong results with no error.
const NOT_IN_SOFTWARE: [&str; 6] = [
    "GroupNonUniformClustered",
    "GroupNonUniformRotate",
    "GroupNonUniformPartitioned",
    "Cooperative",
    "BFloat16",
    "Float8",
];

pub struct Passthrough {
    gpu: Rc<Gpu>,
    kernels: Vec<(EntryPoint, Pipeline)>,
    uses_subgroups: bool,
}

impl Passthrough {
    pub fn build(gpu: &Rc<Gpu>, binary: &Binary, entries: &[Entry]) -> Result<Passthrough> {
        let (module, path) = (binary.module()?, &binary.path);
        let wgpu::AdapterInfo { backend: api, device_type, .. } = gpu.device.adapter_info();
        if api != wgpu::Backend::Vulkan {
            return Err(FaultKind::Unsupported.because(format!("{path} needs Vulkan, and this device is on {api:?}")));
        }
        for capability in module.capabilities() {
            if device_type == wgpu::DeviceType::Cpu && NOT_IN_SOFTWARE.iter().any(|start| capability.starts_with(start))
            {
                let problem = format!("{path} needs `{capability}`, which a software adapter may lack");
                return Err(FaultKind::Unsupported.because(problem));
            }
            let needed = FEATURES.iter().find(|(start, _)| capability.starts_with(start));
            if needed.is_some_and(|&(_, feature)| !gpu.device.features().contains(feature)) {
                return Err(FaultKind::Limit.because(format!("{path} needs `{capability}`, which this device lacks")));
            }
        }
        let mut kernels = Vec::new();
        for entry in binary.entries(entries)? {
            let (name, block) = (&entry.declared.name, entry.declared.block);
            gpu.check_block(name, block.map(u64::from))?;
            let slots = Vec::from_iter(entry.resources.iter().map(|resource| resource.slot));
            let mut words = module.with_binding_numbers(|binding| position_in_set(binding, &slots));
            // lavapipe compiles at the first launch, and takes minutes over a loop of 256 steps that is unrolled.
            if device_type == wgpu::DeviceType::Cpu {
                module.keep_loops_rolled(&mut words);
            }
            let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
                label: Some(name),
                entry_points: Cow::Owned(vec![wgpu::PassthroughShaderEntryPoint {
                    name: name.into(),
                    workgroup_size: block.into(),
                }]),
                spirv: Some(words.into()),
                ..Default::default()
            };
            // SAFETY: the kernel is unvalidated by design, and can corrupt only this worker process.
            let create = || Ok(unsafe { gpu.device.create_shader_module_passthrough(descriptor) });
            let pipeline = gpu.pipeline(name, &gpu.checked(FaultKind::Build, create)?, name, &slots)?;
            kernels.push((entry, pipeline));
        }
        let uses_subgroups = module.capabilities().any(|capability| capability.starts_with("GroupNonUniform"));
        Ok(Passthrough { gpu: Rc::clone(gpu), kernels, uses_subgroups })
    }

    fn dispatch<R>(
        &self,
        launch: &Launch,
        buffers: &mut [Buffer],
        run: impl FnOnce(&Gpu, &[Dispatch], &mut [(&str, &mut [u8])]) -> Result<R>,
    ) -> Result<R> {
        if self.uses_subgroups {
            self.gpu.check_subgroups(launch)?;
        }
        let (mut dispatches, mut padding) = (Vec::new(), SharedWords::default());
        for (index, pass) in launch.working_passes() {
            let (entry, pipeline) = &self.kernels[index];
            let name = entry.declared.name.clone();
            let resources = bindings::split(&name, &entry.resources, pass)?.into_iter().zip(&entry.measured);
            // An array's length is that of its binding, so one that is measured cannot cover the guard.
            let bound = resources
                .map(|((resource, arguments), is_measured)| bindings::bind(resource, arguments, buffers, !is_measured));
            let bindings = bound.collect::<Result<_>>()?;
            dispatches.push(Dispatch { entry: name, pipeline: pipeline.clone(), groups: pass.groups, bindings });
            padding.save(&entry.resources, pass, buffers);
        }
        let outcome = run(&self.gpu, &dispatches, &mut dispatch::memories(buffers))?;
        padding.restore(buffers);
        Ok(outcome)
    }
}

/// wgpu numbers the bindings of a set from 0 with no gaps, whatever numbers its layout was given.
fn position_in_set(Binding { set, number }: Binding, slots: &[Slot]) -> u32 {
    let is_before =
        |slot: &&Slot| matches!(**slot, Slot::Bound { group, binding, .. } if group == set && binding < number);
    slots.iter().filter(is_before).count() as u32
}

impl Program for Passthrough {
    fn signatures(&self) -> Vec<Signature> {
        self.kernels.iter().map(|(entry, _)| entry.signature()).collect()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        self.dispatch(launch, buffers, dispatch::run)
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        self.dispatch(launch, buffers, |gpu, dispatches, memories| stopwatch::time(gpu, dispatches, memories, repeats))
    }
}
