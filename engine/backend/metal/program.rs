//! A built Metal source, whose arguments are bound by position.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use super::unit::{self, Name, refusal};
use crate::backend::wgpu::dispatch::{self, Binding, Content, Dispatch, Window};
use crate::backend::wgpu::gpu::{Gpu, Pipeline};
use crate::backend::wgpu::stopwatch;
use crate::backend::{Buffer, FaultKind, Launch, Pass, Program, Result, Timing, Value};
use crate::language::shader::{BindingKind, Slot, WORD};
use crate::language::{ArgumentType, Signature, Source};

/// Metal reads a `uint3` as 16 bytes.
const CONSTANT_ALIGNMENT: usize = 16;

const NO_LOCAL: &str = "`local(..)` cannot be passed to Metal: declare the `threadgroup` array inside the kernel, \
    with a size from `defines`";

pub struct Msl {
    gpu: Rc<Gpu>,
    text: String,
    kernels: Vec<Kernel>,
}

struct Kernel {
    name: Name,
    slots: Vec<Slot>,
    /// A pipeline for each threadgroup size, which wgpu fixes at compile time.
    by_block: HashMap<[u64; 3], Pipeline>,
}

impl Msl {
    pub fn build(gpu: &Rc<Gpu>, source: &Source) -> Result<Msl> {
        let unit::Unit { text, kernels: names } = unit::assemble(source)?;
        let mut kernels = Vec::new();
        for (name, entry) in names.into_iter().zip(&source.entries) {
            let mut kernel =
                Kernel { name, slots: slots(source, entry.arguments.as_deref())?, by_block: HashMap::new() };
            // Compile once now, so that a bad source fails at build time and not at its first launch.
            kernel.pipeline(gpu, &text, [1; 3])?;
            kernels.push(kernel);
        }
        Ok(Msl { gpu: Rc::clone(gpu), text, kernels })
    }

    fn dispatches(&mut self, launch: &Launch, buffers: &[Buffer]) -> Result<Vec<Dispatch>> {
        let mut dispatches = Vec::new();
        for (entry, pass) in launch.working_passes() {
            let kernel = &mut self.kernels[entry];
            let entry = kernel.name.written.clone();
            let block = pass.block.filter(|block| !block.contains(&0));
            let block = block
                .ok_or_else(|| FaultKind::Build.because(format!("`{entry}` needs a `block` of one thread or more")))?;
            let pipeline = kernel.pipeline(&self.gpu, &self.text, block)?;
            dispatches.push(Dispatch {
                entry,
                pipeline,
                groups: pass.groups,
                bindings: bindings(&kernel.slots, pass, buffers)?,
            });
        }
        Ok(dispatches)
    }
}

impl Program for Msl {
    fn signatures(&self) -> Vec<Signature> {
        let unknown = |kernel: &Kernel| Signature {
            entry: kernel.name.written.clone(),
            parameters: None,
            ..Signature::default()
        };
        self.kernels.iter().map(unknown).collect()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let dispatches = self.dispatches(launch, buffers)?;
        dispatch::run(&self.gpu, &dispatches, &mut dispatch::memories(buffers))
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        let dispatches = self.dispatches(launch, buffers)?;
        stopwatch::time(&self.gpu, &dispatches, &mut dispatch::memories(buffers), repeats)
    }
}

impl Kernel {
    fn pipeline(&mut self, gpu: &Gpu, text: &str, block: [u64; 3]) -> Result<Pipeline> {
        if let Some(pipeline) = self.by_block.get(&block) {
            return Ok(pipeline.clone());
        }
        let Name { written, in_library } = &self.name;
        gpu.check_block(written, block)?;
        let workgroup_size = block.map(|threads| threads as u32).into();
        let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
            label: Some(written),
            entry_points: Cow::Owned(vec![wgpu::PassthroughShaderEntryPoint {
                name: in_library.into(),
                workgroup_size,
            }]),
            msl: Some(text.into()),
            ..Default::default()
        };
        // SAFETY: the kernel is unvalidated by design, and can corrupt only this worker process.
        let create = || Ok(unsafe { gpu.device.create_shader_module_passthrough(descriptor) });
        let module = gpu.checked(FaultKind::Build, create);
        #[cfg(target_vendor = "apple")]
        let module =
            module.map_err(|fault| compiler_message(gpu, text).map_or(fault, |text| FaultKind::Build.because(text)));
        let pipeline = gpu.pipeline(written, &module?, in_library, &self.slots)?;
        self.by_block.insert(block, pipeline.clone());
        Ok(pipeline)
    }
}

/// Recovers the compiler's error, which wgpu only logs, by compiling again through wgpu-hal.
#[cfg(target_vendor = "apple")]
fn compiler_message(gpu: &Gpu, text: &str) -> Option<String> {
    use wgpu::hal::{self, Device};

    let descriptor =
        hal::ShaderModuleDescriptor { label: None, runtime_checks: wgpu::ShaderRuntimeChecks::unchecked() };
    let input = hal::ShaderInput::Msl { shader: text, num_workgroups: Default::default() };
    // SAFETY: the device is only borrowed to compile, and a library that results is dropped unused.
    match unsafe { gpu.device.as_hal::<hal::api::Metal>()?.create_shader_module(&descriptor, input) } {
        Err(hal::ShaderError::Compilation(message)) => Some(message.replace("\\n", "\n")),
        _ => None,
    }
}

/// wgpu numbers Metal's buffers in the order of their bindings, from 0, so argument N arrives as `[[buffer(N)]]`.
/// Every tensor is writable, which lets two arguments share one.
pub(super) fn slots(source: &Source, arguments: Option<&[ArgumentType]>) -> Result<Vec<Slot>> {
    let arguments =
        arguments.ok_or_else(|| refusal(source, "a Metal kernel needs `args`, in the order of its buffers".into()))?;
    let slot = |(binding, argument): (u32, &ArgumentType)| match argument {
        ArgumentType::Buffer(_) => Ok(Slot::Bound { group: 0, binding, kind: BindingKind::Writable }),
        ArgumentType::Local => Err(refusal(source, NO_LOCAL.into())),
        _ => Ok(Slot::Bound { group: 0, binding, kind: BindingKind::Uniform }),
    };
    (0..).zip(arguments).map(slot).collect()
}

pub(super) fn bindings(slots: &[Slot], pass: &Pass, buffers: &[Buffer]) -> Result<Vec<Binding>> {
    let bound = slots.iter().zip(&pass.arguments).map(|(&slot, argument)| {
        let constant = |given: &[u8]| {
            let mut bytes = given.to_vec();
            bytes.resize(given.len().max(1).next_multiple_of(CONSTANT_ALIGNMENT), 0);
            Content::Assembled { bytes, tensors: Vec::new() }
        };
        let content = match &argument.value {
            &Value::Buffer(memory) => {
                let (start, end) = (buffers[memory].start as u64, buffers[memory].end as u64);
                Content::Tensor(Window { memory, start, size: end - start, open_ended: true, written: true })
            }
            Value::Scalar { bytes, .. } => constant(bytes),
            Value::Unset => constant(&[]),
            Value::Local(_) => return Err(FaultKind::Build.because(NO_LOCAL)),
        };
        let size = if let Content::Assembled { bytes, .. } = &content { bytes.len() as u64 } else { WORD };
        Ok(Binding { name: argument.name.clone(), slot, size, content })
    });
    bound.collect()
}
