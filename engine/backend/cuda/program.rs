//! Launches and times the kernels of a module that is loaded on the GPU.

use std::rc::Rc;

use super::compile::{Compiled, Kernel};
use super::driver::{Function, Gpu, Module};
use super::nvrtc::{Job, Nvrtc};
use crate::backend::{Buffer, Fault, FaultKind, Launch, Pass, Program, Result, Timing, Value, limits, stale};
use crate::language::{ParameterType, Signature};

pub struct CudaProgram {
    entries: Vec<(Kernel, Function)>,
    _module: Module,
    poisoner: Rc<SharedMemoryPoisoner>,
    gpu: Rc<Gpu>,
}

impl CudaProgram {
    pub fn load(
        gpu: &Rc<Gpu>,
        poisoner: &Rc<SharedMemoryPoisoner>,
        compiled: Compiled,
        path: &str,
    ) -> Result<CudaProgram> {
        gpu.enter()?;
        let in_file = |fault: Fault| fault.kind.because(format!("{path}: {}", fault.message));
        let module = Module::load(&compiled.image).map_err(in_file)?;
        let entry = |kernel: Kernel| module.function(&kernel.symbol).map(|function| (kernel, function));
        let entries = compiled.kernels.into_iter().map(entry).collect::<Result<_>>().map_err(in_file)?;
        Ok(CudaProgram { entries, _module: module, poisoner: Rc::clone(poisoner), gpu: Rc::clone(gpu) })
    }

    /// Checks a pass against the limits, and returns a closure that enqueues it.
    fn ready(&self, entry: usize, pass: &Pass, pointers: &[u64]) -> Result<impl Fn() -> Result<()>> {
        let (kernel, function) = &self.entries[entry];
        let (name, most) = (&kernel.name, &self.gpu.limits);
        let block = pass.block.ok_or_else(|| {
            FaultKind::Build
                .because(format!("the spec must give the threads per block of `{name}`, as in `block = [256]`"))
        })?;
        let threads = limits::block(block, most.threads_by_axis, most.threads)?;
        let what = format_args!("threads per group of `{name}`, given its registers and `__launch_bounds__`");
        limits::at_most(what, threads, function.thread_limit)?;
        limits::by_axis("groups", pass.groups, most.groups_by_axis)?;
        let shared_bytes = function.shared_bytes.saturating_add(pass.shared);
        limits::at_most("bytes of shared memory", shared_bytes, most.shared_memory)?;

        let arguments = arguments(kernel, pass, pointers)?;
        // SAFETY: we hold the module, and `arguments` has matched each argument to its parameter.
        Ok(move || unsafe { function.launch(pass.groups, block, pass.shared, &arguments) })
    }

    /// Uploads the buffers, and calls `work` with the device pointer to each tensor.
    fn on_device<R>(&self, buffers: &mut [Buffer], work: impl FnOnce(&[u64]) -> Result<R>) -> Result<R> {
        let total = buffers.iter().map(|buffer| buffer.bytes.len() as u64).sum();
        limits::at_most("bytes of memory", total, self.gpu.limits.memory)?;
        let starts = Vec::from_iter(buffers.iter().map(|buffer| buffer.start as u64));
        let mut contents = Vec::from_iter(buffers.iter_mut().map(|buffer| &mut *buffer.bytes));
        self.gpu.with_buffers(&mut contents, |addresses| {
            work(&Vec::from_iter(addresses.iter().zip(starts).map(|(address, start)| address + start)))
        })
    }

    /// Enqueues passes, each with the position of its entry, and waits once for them all.
    fn run(&self, passes: &[(usize, &Pass)], pointers: &[u64], stale: u32) -> Result<()> {
        // Every pass is checked first, so that a refused pass leaves no earlier one running.
        let enqueues: Vec<_> =
            passes.iter().map(|&(entry, pass)| self.ready(entry, pass, pointers)).collect::<Result<_>>()?;
        for (position, (&(entry, pass), enqueue)) in passes.iter().zip(enqueues).enumerate() {
            let uses_shared_memory = self.entries[entry].1.shared_bytes + pass.shared > 0;
            let poisoned = if uses_shared_memory { self.poisoner.poison(&self.gpu, stale) } else { Ok(()) };
            poisoned.and_then(|()| enqueue()).map_err(|fault| self.locate(fault, passes, position))?;
        }
        self.gpu.finish().map_err(|fault| self.locate(fault, passes, passes.len() - 1))
    }

    /// Names the pass at which the driver reported a fault. Launches are asynchronous, so the cause may lie earlier.
    fn locate(&self, fault: Fault, passes: &[(usize, &Pass)], position: usize) -> Fault {
        let (name, message) = (&self.entries[passes[position].0].0.name, fault.message);
        fault.kind.because(match position {
            0 => format!("in `{name}`, {message}"),
            _ => format!(
                "in pass {} of {} (`{name}`) or an earlier one, {message}. \
                 With CUDA_LAUNCH_BLOCKING=1, the pass named is the one at fault",
                position + 1,
                passes.len()
            ),
        })
    }
}

/// Encodes each argument and checks its size, since the driver reads a parameter's full size whatever it is given.
fn arguments(kernel: &Kernel, pass: &Pass, pointers: &[u64]) -> Result<Vec<Vec<u8>>> {
    limits::arity(&kernel.name, kernel.parameters.len(), pass)?;
    let pairs = kernel.parameters.iter().zip(&pass.arguments).enumerate();
    pairs
        .map(|(index, (&(takes, size), argument))| {
            let bytes = match (takes, &argument.value) {
                (ParameterType::Buffer { .. } | ParameterType::Opaque { .. }, &Value::Buffer(buffer)) => {
                    Some(pointers[buffer].to_le_bytes().to_vec())
                }
                (ParameterType::Scalar { .. } | ParameterType::Opaque { .. }, Value::Scalar { bytes, .. }) => {
                    Some(bytes.clone())
                }
                _ => None,
            };
            bytes.filter(|bytes| bytes.len() == size).ok_or_else(|| limits::misfit(&kernel.name, index, argument))
        })
        .collect()
}

impl Program for CudaProgram {
    fn signatures(&self) -> Vec<Signature> {
        self.entries.iter().map(|(kernel, _)| kernel.signature()).collect()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let stale = stale::word(launch.variant, buffers);
        let passes = Vec::from_iter(launch.working_passes());
        // A wait after each of a user's passes tells which one crashed. A composite's passes name their entries, and
        // are so many and so small that waiting would cost more than they do.
        let mut batches = passes.chunk_by(|_, (_, next)| next.entry.is_some());
        self.on_device(buffers, |pointers| batches.try_for_each(|batch| self.run(batch, pointers, stale)))
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        self.on_device(buffers, |pointers| {
            let passes = launch.working_passes().map(|(entry, pass)| self.ready(entry, pass, pointers));
            let passes: Vec<_> = passes.collect::<Result<_>>()?;
            self.gpu.time(|| (0..repeats).flat_map(|_| &passes).try_for_each(|enqueue| enqueue()))
        })
    }
}

/// Fills shared memory with poison. Otherwise an uninitialised read would find the values of the kernel's last launch.
pub struct SharedMemoryPoisoner {
    function: Function,
    _module: Module,
}

impl SharedMemoryPoisoner {
    const SOURCE: &str = r#"extern "C" __global__ void poison(unsigned count, unsigned pattern) {
        extern __shared__ unsigned words[];
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x) ((volatile unsigned*)words)[i] = pattern;
    }"#;

    pub fn new(gpu: &Gpu, nvrtc: &Nvrtc) -> Result<SharedMemoryPoisoner> {
        let job = Job { text: Self::SOURCE, headers: &[], names: &[], options: &[nvrtc.architecture(gpu.capability)] };
        let output = nvrtc.compile(&job).map_err(|log| FaultKind::Build.because(log))?;
        gpu.enter()?;
        let module = Module::load(&output.image)?;
        Ok(SharedMemoryPoisoner { function: module.function("poison")?, _module: module })
    }

    /// Each block takes all the shared memory of one multiprocessor, so the blocks spread over all of them.
    fn poison(&self, gpu: &Gpu, word: u32) -> Result<()> {
        let bytes = gpu.limits.shared_memory - self.function.shared_bytes;
        let arguments = [bytes as u32 / 4, word].map(|word| word.to_le_bytes().to_vec());
        // SAFETY: we hold the module, and the kernel takes two 32-bit words.
        unsafe { self.function.launch([2 * gpu.limits.multiprocessors, 1, 1], [256, 1, 1], bytes, &arguments) }
    }
}
