//! A built OpenCL program: binds its arguments and launches its kernels.

use std::rc::Rc;

use ocl::ffi;

use super::api::{self, Event, Kernel, KernelArgument};
use super::compile::Compiler;
use super::memory::DeviceBuffer;
use super::reflect::{self, Declared, Typedefs};
use super::variants::{self, LocalMemoryPoisoner, Variant};
use super::{DeviceKind, Session};
use crate::backend::{Buffer, Fault, FaultKind, Launch, Pass, Program, Result, Timing, Value, limits, stale};
use crate::language::{FastMath, Parameter, ParameterType, Signature, Source};

pub struct OpenclProgram {
    entries: Vec<EntryPoint>,
    fast_math: FastMath,
    poisoner: Option<LocalMemoryPoisoner>,
    source: Source,
    session: Rc<Session>,
}

struct EntryPoint {
    name: String,
    kernel: Kernel,
    /// The build with reversed thread ids, which variant 1 runs if it exists.
    mirrored: Option<Kernel>,
    declared: Vec<Declared>,
    parameters: Vec<Parameter>,
    required_block: Option<[u64; 3]>,
    /// The local memory that the kernel declares itself, in bytes.
    local_bytes: u64,
}

impl OpenclProgram {
    pub fn new(session: &Rc<Session>, source: &Source) -> Result<OpenclProgram> {
        let compiler = Compiler::new(session, source)?;
        let program = compiler.build("", "")?;
        let varies = session.oclgrind.is_none();
        let mirrors = varies && session.kind == DeviceKind::Cpu && variants::can_mirror(source);
        // A source that declares the id functions itself does not compile with the macros, and just runs unmirrored.
        let mirrored = mirrors.then(|| compiler.build(variants::MIRROR, "").ok()).flatten();

        let mut entries = Vec::new();
        for entry in &source.entries {
            let name = reflect::choose(&program, entry, &source.path)?;
            let unloadable =
                |error| FaultKind::Build.because(format!("cannot load `{name}` of {}: {error}", source.path));
            let kernel = program.kernel(&name).map_err(unloadable)?;
            entries.push(EntryPoint {
                mirrored: mirrored.as_ref().map(|program| program.kernel(&name)).transpose()?,
                declared: Declared::all_of(&kernel)?,
                parameters: Vec::new(),
                required_block: kernel.required_block()?,
                local_bytes: kernel.group_number(ffi::CL_KERNEL_LOCAL_MEM_SIZE)?,
                name,
                kernel,
            });
        }
        let types = Typedefs::probe(&compiler, entries.iter().flat_map(|entry| &entry.declared))?;
        for entry in &mut entries {
            let parameters = entry.declared.iter().map(|declared| declared.parameter(&types, &source.path));
            entry.parameters = parameters.collect::<Result<_>>()?;
        }

        let fast_math = compiler.fast_math(&Vec::from_iter(entries.iter().map(|entry| entry.name.as_str())))?;
        let poisoner =
            (varies && entries.iter().any(EntryPoint::uses_local_memory)).then(|| LocalMemoryPoisoner::new(session));
        Ok(OpenclProgram {
            entries,
            fast_math,
            poisoner: poisoner.transpose()?,
            source: source.clone(),
            session: Rc::clone(session),
        })
    }

    /// Enqueues one pass. With no `variant`, the kernel runs unmodified and local memory is not poisoned.
    fn enqueue(
        &self,
        entry: &EntryPoint,
        pass: &Pass,
        variant: Option<Variant>,
        device_buffers: &[DeviceBuffer],
    ) -> Result<Event> {
        let Session { queue, limits: most, .. } = &*self.session;
        let block = entry.block(pass)?;
        let threads = limits::block(block, most.threads_by_axis, most.threads)?;
        let local_bytes = pass.arguments.iter().fold(entry.local_bytes, |sum, argument| match argument.value {
            Value::Local(bytes) => sum.saturating_add(bytes),
            _ => sum,
        });
        limits::at_most("bytes of local memory", local_bytes, most.local_memory)?;
        for (groups, threads) in pass.groups.into_iter().zip(block) {
            limits::at_most("groups along one axis", groups, usize::MAX as u64 / threads)?;
        }

        let mirrored = entry.mirrored.as_ref().filter(|_| variant.is_some_and(|variant| variant.mirrored));
        let kernel = mirrored.unwrap_or(&entry.kernel);
        entry.bind(kernel, pass, device_buffers)?;
        if let Some((poisoner, variant)) = self.poisoner.as_ref().zip(variant).filter(|_| local_bytes > 0) {
            poisoner.poison(&self.session, local_bytes, variant.stale_word)?;
        }
        // The source's required size may have more axes than the spec wrote.
        let axes = pass.axes.max(1 + block.iter().rposition(|&size| size > 1).unwrap_or(0));
        let global = [0, 1, 2].map(|axis| (pass.groups[axis] * block[axis]) as usize);
        queue.enqueue(kernel, axes, global, block.map(|size| size as usize)).or_else(|error| {
            // Check the kernel's own limit only after a failure, since some drivers run larger groups than they report.
            let kernel_limit = kernel.group_number(ffi::CL_KERNEL_WORK_GROUP_SIZE)?;
            limits::at_most(format_args!("threads per group of `{}`", entry.name), threads, kernel_limit)?;
            Err(refusal(error, pass))
        })
    }

    fn upload(&self, launch: &Launch, buffers: &[Buffer]) -> Result<Vec<DeviceBuffer>> {
        let upload = |(index, buffer)| DeviceBuffer::upload(&self.session, buffer, self.is_constant(launch, index));
        buffers.iter().enumerate().map(upload).collect()
    }

    fn is_constant(&self, launch: &Launch, buffer: usize) -> bool {
        let mut bound =
            launch.working_passes().flat_map(|(entry, pass)| self.entries[entry].declared.iter().zip(&pass.arguments));
        bound.any(|(declared, argument)| declared.is_constant_buffer() && argument.value == Value::Buffer(buffer))
    }
}

fn refusal(error: api::Error, pass: &Pass) -> Fault {
    match error.status {
        ffi::CL_INVALID_GLOBAL_WORK_SIZE | ffi::CL_INVALID_WORK_GROUP_SIZE | ffi::CL_OUT_OF_RESOURCES => {
            FaultKind::Limit.because(format!("the device refuses this launch of {:?} groups: {error}", pass.groups))
        }
        _ => error.into(),
    }
}

impl Program for OpenclProgram {
    fn signatures(&self) -> Vec<Signature> {
        let signature = |entry: &EntryPoint| Signature {
            entry: entry.name.clone(),
            parameters: Some(entry.parameters.clone()),
            block: entry.required_block.map(|block| block.map(|size| size as u32)),
            fast_math: self.fast_math,
        };
        self.entries.iter().map(signature).collect()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let (session, device_buffers) = (&*self.session, self.upload(launch, buffers)?);
        let variant = Variant { mirrored: launch.variant % 2 == 1, stale_word: stale::word(launch.variant, buffers) };
        let mut passes = launch.working_passes().peekable();
        while let Some((entry, pass)) = passes.next() {
            let entry = &self.entries[entry];
            let enqueued = self.enqueue(entry, pass, Some(variant), &device_buffers);
            // Waiting after each pass shows which one crashed, but would dominate the time of a composite's many
            // passes.
            if enqueued.is_ok() && passes.peek().is_some_and(|(_, next)| next.entry.is_some()) {
                continue;
            }
            // Even after an error, nothing may still be running when the buffers are freed.
            let finished = session.queue.finish();
            enqueued?;
            finished.map_err(|error| {
                let name = &entry.name;
                FaultKind::Crash.because(format!("`{name}` died, most often from an access outside a buffer: {error}"))
            })?;
            if let Some(oclgrind) = &session.oclgrind {
                oclgrind.verdict(&self.source)?;
            }
        }
        device_buffers
            .into_iter()
            .zip(buffers)
            .try_for_each(|(device_buffer, buffer)| device_buffer.download(session, buffer))
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        let device_buffers = self.upload(launch, buffers)?;
        let passes = (0..repeats).flat_map(|_| launch.working_passes());
        let events = passes.map(|(entry, pass)| self.enqueue(&self.entries[entry], pass, None, &device_buffers));
        let events: Result<Vec<Event>> = events.collect();
        self.session.queue.finish()?;
        let nanoseconds = match &events?[..] {
            [] => 0,
            all => all[all.len() - 1].span()?.end.saturating_sub(all[0].span()?.start),
        };
        device_buffers
            .into_iter()
            .zip(buffers)
            .try_for_each(|(device_buffer, buffer)| device_buffer.download(&self.session, buffer))?;
        Ok(Timing::on_device(nanoseconds as f64 / 1e9))
    }
}

impl EntryPoint {
    fn uses_local_memory(&self) -> bool {
        self.local_bytes > 0 || self.parameters.iter().any(|parameter| parameter.takes == ParameterType::Local)
    }

    fn block(&self, pass: &Pass) -> Result<[u64; 3]> {
        let name = &self.name;
        match (pass.block, self.required_block) {
            (Some(given), Some(required)) if given != required => Err(FaultKind::Build
                .because(format!("`block` is {given:?}, but the `reqd_work_group_size` of `{name}` is {required:?}"))),
            (Some(block), _) | (None, Some(block)) => Ok(block),
            (None, None) => Err(FaultKind::Build.because(format!(
                "`{name}` has no `reqd_work_group_size`, so the spec must give one, as in `block = [64]`"
            ))),
        }
    }

    fn bind(&self, kernel: &Kernel, pass: &Pass, device_buffers: &[DeviceBuffer]) -> Result<()> {
        limits::arity(&self.name, self.parameters.len(), pass)?;
        for (index, (parameter, argument)) in self.parameters.iter().zip(&pass.arguments).enumerate() {
            match (parameter.takes, &argument.value) {
                (ParameterType::Buffer { .. }, &Value::Buffer(buffer)) => {
                    kernel.set(index, KernelArgument::Memory(device_buffers[buffer].pointer()))?
                }
                // OpenCL refuses a size of zero.
                (ParameterType::Local, &Value::Local(bytes)) => {
                    kernel.set(index, KernelArgument::Local(bytes.max(1) as usize))?
                }
                (ParameterType::Scalar { dtype, lanes }, Value::Scalar { bytes, .. })
                    if bytes.len() == lanes * dtype.size() =>
                {
                    // A three-lane vector has the size of four lanes.
                    let mut padded = bytes.clone();
                    padded.resize(lanes.next_power_of_two() * dtype.size(), 0);
                    kernel.set(index, KernelArgument::Bytes(&padded))?
                }
                (ParameterType::Opaque { size }, Value::Scalar { bytes, .. }) if bytes.len() == size => {
                    kernel.set(index, KernelArgument::Bytes(bytes))?
                }
                _ => return Err(limits::misfit(&self.name, index, argument)),
            }
        }
        Ok(())
    }
}
