//! A built WGSL kernel: binds each pass's arguments to its variables, and launches it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::rc::Rc;

use naga::{AddressSpace, StorageAccess};

use super::bindings::{self, SharedWords};
use super::dispatch::{self, Binding, Content, Dispatch, Window};
use super::gpu::{self, Gpu, Pipeline, within};
use super::stopwatch;
use crate::backend::{Argument, Buffer, Fault, FaultKind, Launch, Pass, Program, Result, Timing, Value};
use crate::language::shader::{BindingKind, Field, Slot, WORD, source_of_draft};
use crate::language::wgsl::instrument::{self, Alarm, Instrumented, instrument};
use crate::language::wgsl::shader::{self, EntryPoint, Shader};
use crate::language::{self, Signature, SourceError};

const CUT_SHORT: &str = "the device cut the kernel's loops short, as Mesa 22's lavapipe does after 65,535 iterations \
    in all. Either the kernel never ends, or it needs a newer Mesa: install conda-forge's `mesa-lavapipe`, and set \
    VK_ICD_FILENAMES to its `share/vulkan/icd.d/lvp_icd.*.json`";

pub struct Wgsl {
    gpu: Rc<Gpu>,
    kernels: Vec<Kernel>,
}

struct Kernel {
    entry: EntryPoint,
    instrumented: Instrumented,
    /// A pipeline for each set of binding kinds seen. The sets differ only when an output is in place.
    pipelines: Vec<(Vec<Slot>, Pipeline)>,
}

impl Wgsl {
    pub fn build(gpu: &Rc<Gpu>, shader: &Shader, entries: Vec<EntryPoint>, watches_loops: bool) -> Result<Wgsl> {
        let mut kernels = Vec::new();
        for entry in entries {
            let used = shader.resolve(&shader.module, &shader.info, &entry.name)?;
            let capabilities = gpu::capabilities(gpu.device.features());
            if let Err(SourceError(message)) = shader::validate(&shader.text, &used, capabilities) {
                let name = &entry.name;
                return Err(
                    FaultKind::Limit.because(format!("`{name}` needs a feature that this device lacks:\n{message}"))
                );
            }
            gpu.check_block(&entry.name, entry.block.map(u64::from))?;
            let allowed = gpu.limits.max_compute_workgroup_storage_size;
            within(&entry.name, entry.shared_bytes, "bytes of workgroup memory", allowed)?;

            let instrumented = instrument(shader, &entry, watches_loops && entry.usage.loops)?;
            let own = entry.resources.iter().map(|resource| resource.slot);
            let slots = own.chain([instrumented.settings]).chain(instrumented.alarm).collect();
            let mut kernel = Kernel { entry, instrumented, pipelines: Vec::new() };
            kernel.pipeline(gpu, slots)?;
            kernels.push(kernel);
        }
        Ok(Wgsl { gpu: Rc::clone(gpu), kernels })
    }

    fn dispatch<R>(
        &mut self,
        launch: &Launch,
        buffers: &mut [Buffer],
        run: impl FnOnce(&Gpu, &[Dispatch], &mut [(&str, &mut [u8])]) -> Result<R>,
    ) -> Result<R> {
        let (mut dispatches, mut padding) = (Vec::new(), SharedWords::default());
        for (entry, pass) in launch.working_passes() {
            let kernel = &mut self.kernels[entry];
            if kernel.entry.usage.subgroups {
                self.gpu.check_subgroups(launch)?;
            }
            dispatches.push(kernel.dispatch(&self.gpu, pass, buffers)?);
            padding.save(&kernel.entry.resources, pass, buffers);
        }

        let mut alarm = Alarm::default();
        let mut memories = dispatch::memories(buffers);
        if self.kernels.iter().any(|kernel| kernel.instrumented.alarm.is_some()) {
            memories.push(("alarm", &mut alarm));
        }
        let outcome = run(&self.gpu, &dispatches, &mut memories)?;
        padding.restore(buffers);
        if alarm == Alarm::default() { Ok(outcome) } else { Err(FaultKind::Timeout.because(CUT_SHORT)) }
    }
}

impl Program for Wgsl {
    fn signatures(&self) -> Vec<Signature> {
        self.kernels.iter().map(|kernel| kernel.entry.signature()).collect()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        self.dispatch(launch, buffers, dispatch::run)
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        self.dispatch(launch, buffers, |gpu, dispatches, memories| stopwatch::time(gpu, dispatches, memories, repeats))
    }
}

impl Kernel {
    fn dispatch(&mut self, gpu: &Gpu, pass: &Pass, buffers: &[Buffer]) -> Result<Dispatch> {
        let (entry, mut bindings, mut lengths) = (self.entry.name.clone(), Vec::new(), Vec::new());
        for (resource, arguments) in bindings::split(&entry, &self.entry.resources, pass)? {
            bindings.push(bindings::bind(resource, arguments, buffers, true)?);
            lengths.push(resource.fields.iter().zip(arguments).find_map(|both| length(both, buffers)).unwrap_or(0));
        }
        widen_aliases(&mut bindings);

        let bytes = instrument::settings(&lengths);
        let (size, content) = (bytes.len() as u64, Content::Assembled { bytes, tensors: Vec::new() });
        bindings.push(Binding { name: "settings".into(), slot: self.instrumented.settings, size, content });
        if let Some(slot) = self.instrumented.alarm {
            let size = size_of::<Alarm>() as u64;
            let window = Window { memory: buffers.len(), start: 0, size, open_ended: false, written: true };
            bindings.push(Binding { name: "alarm".into(), slot, size, content: Content::Tensor(window) });
        }
        let pipeline = self.pipeline(gpu, bindings.iter().map(|binding| binding.slot).collect())?;
        Ok(Dispatch { entry, pipeline, groups: pass.groups, bindings })
    }

    fn pipeline(&mut self, gpu: &Gpu, slots: Vec<Slot>) -> Result<Pipeline> {
        if let Some((_, pipeline)) = self.pipelines.iter().find(|(known, _)| *known == slots) {
            return Ok(pipeline.clone());
        }
        let mut module = self.instrumented.module.clone();
        for (_, global) in module.global_variables.iter_mut() {
            if let Some(naga::ResourceBinding { group, binding }) = global.binding
                && slots.contains(&Slot::Bound { group, binding, kind: BindingKind::Writable })
            {
                global.space = AddressSpace::Storage { access: StorageAccess::LOAD | StorageAccess::STORE };
            }
        }
        let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some(&self.entry.name), source };
        let module = gpu.checked(FaultKind::Build, || Ok(gpu.device.create_shader_module(descriptor)))?;
        let pipeline = gpu.pipeline(&self.entry.name, &module, &self.entry.name, &slots)?;
        self.pipelines.push((slots, pipeline.clone()));
        Ok(pipeline)
    }
}

/// The `arrayLength` of a runtime-sized array. A packed tensor's partial last word counts as an element.
fn length((field, argument): (&Field, &Argument), buffers: &[Buffer]) -> Option<u32> {
    let (Some(stride), &Value::Buffer(index)) = (field.stride, &argument.value) else { return None };
    let bytes = (buffers[index].end - buffers[index].start) as u64;
    Some((bytes.next_multiple_of(stride.min(WORD)) / stride) as u32)
}

/// Makes a read-only binding writable if it aliases a writable one, since WebGPU rejects the mix. Binding a copy
/// instead would hide the races of an in-place kernel.
fn widen_aliases(bindings: &mut [Binding]) {
    let memory = |binding: &Binding| match binding.content {
        Content::Tensor(window) => Some(window.memory),
        Content::Assembled { .. } => None,
    };
    let writable: HashSet<_> =
        bindings.iter().filter(|binding| binding.slot.is(BindingKind::Writable)).filter_map(memory).collect();
    for binding in
        bindings.iter_mut().filter(|binding| memory(binding).is_some_and(|memory| writable.contains(&memory)))
    {
        if let Slot::Bound { kind, .. } = &mut binding.slot {
            *kind = BindingKind::Writable;
        }
    }
}

/// Whether the device cuts loops short. Runs a loop that is longer than any known limit.
pub fn cuts_loops(gpu: &Rc<Gpu>) -> Result<bool> {
    const LONG_LOOP: &str = "
        @group(0) @binding(0) var<storage, read_write> state: u32;
        @compute @workgroup_size(1)
        fn main() {
            var value = state;
            for (var trip = 0u; trip < 100000u; trip++) { value = value * value + trip; }
            state = value;
        }";
    let shader = Shader::of(&source_of_draft(language::WGSL, "loop probe", LONG_LOOP))?;
    let mut probe = Wgsl::build(gpu, &shader, vec![shader.entry(None)?], true)?;
    let arguments = vec![Argument { name: "state".into(), value: Value::Unset }];
    let pass = Pass { entry: None, groups: [1; 3], block: None, axes: 1, shared: 0, arguments };
    match probe.launch(&Launch { passes: vec![pass], variant: 0, ..Launch::default() }, &mut []) {
        Err(Fault { kind: FaultKind::Timeout, .. }) => Ok(true),
        other => other.map(|()| false),
    }
}
