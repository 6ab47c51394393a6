//! A built source, and its launches.

use std::rc::Rc;

use ocl::ffi;

use super::api::{self, Event, Kernel, Slot};
use super::compile::Compiler;
use super::memory::Resident;
use super::reflect::{self, Declared, Types};
use super::variants::{self, Soiler, Variant};
use super::{Kind, Session};
use crate::backend::{Buffer, Fault, FaultKind, Launch, Pass, Program, Result, Timing, Value, limits, stale};
use crate::language::{Parameter, ParameterType, Signature, Source};

pub struct Built {
    entries: Vec<EntryPoint>,
    soiler: Option<Soiler>,
    source: Source,
    session: Rc<Session>,
}

struct EntryPoint {
    name: String,
    kernel: Kernel,
    /// What variant 1 runs, where there is one.
    mirrored: Option<Kernel>,
    declared: Vec<Declared>,
    parameters: Vec<Parameter>,
    required_block: Option<[u64; 3]>,
    /// Of the arrays that the kernel declares itself.
    local_bytes: u64,
}

impl Built {
    pub fn new(session: &Rc<Session>, source: &Source) -> Result<Built> {
        let compiler = Compiler::new(session, source)?;
        let program = compiler.build("", "")?;
        let varies = session.oclgrind.is_none();
        let mirrors = varies && session.kind == Kind::Cpu && variants::can_mirror(source);
        // A source that declares the id functions itself cannot take the macros, and is none the worse for that.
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
        let types = Types::probe(&compiler, entries.iter().flat_map(|entry| &entry.declared))?;
        for entry in &mut entries {
            let parameters = entry.declared.iter().map(|declared| declared.parameter(&types, &source.path));
            entry.parameters = parameters.collect::<Result<_>>()?;
        }

        let soiler = (varies && entries.iter().any(EntryPoint::uses_local_memory)).then(|| Soiler::new(session));
        Ok(Built { entries, soiler: soiler.transpose()?, source: source.clone(), session: Rc::clone(session) })
    }

    /// With no `variant`, the kernel runs as it would for its user.
    fn enqueue(
        &self,
        entry: &EntryPoint,
        pass: &Pass,
        variant: Option<Variant>,
        residents: &[Resident],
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
        entry.bind(kernel, pass, residents)?;
        if let Some((soiler, variant)) = self.soiler.as_ref().zip(variant).filter(|_| local_bytes > 0) {
            soiler.soil(&self.session, local_bytes, variant.stale_word)?;
        }
        // The source's required size may have more axes than the spec wrote.
        let axes = pass.axes.max(1 + block.iter().rposition(|&size| size > 1).unwrap_or(0));
        let global = [0, 1, 2].map(|axis| (pass.groups[axis] * block[axis]) as usize);
        queue.enqueue(kernel, axes, global, block.map(|size| size as usize)).or_else(|error| {
            // Asked only now, since some drivers run larger groups than they own to.
            let kernel_limit = kernel.group_number(ffi::CL_KERNEL_WORK_GROUP_SIZE)?;
            limits::at_most(format_args!("threads per group of `{}`", entry.name), threads, kernel_limit)?;
            Err(refusal(error, pass))
        })
    }

    fn upload(&self, launch: &Launch, buffers: &[Buffer]) -> Result<Vec<Resident>> {
        let upload = |(index, buffer)| Resident::upload(&self.session, buffer, self.is_constant(launch, index));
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

impl Program for Built {
    fn signatures(&self) -> Vec<Signature> {
        let signature = |entry: &EntryPoint| Signature {
            entry: entry.name.clone(),
            parameters: Some(entry.parameters.clone()),
            block: entry.required_block.map(|block| block.map(|size| size as u32)),
        };
        self.entries.iter().map(signature).collect()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let (session, residents) = (&*self.session, self.upload(launch, buffers)?);
        let variant = Variant { mirrored: launch.variant % 2 == 1, stale_word: stale::word(launch.variant, buffers) };
        let mut passes = launch.working_passes().peekable();
        while let Some((entry, pass)) = passes.next() {
            let entry = &self.entries[entry];
            let enqueued = self.enqueue(entry, pass, Some(variant), &residents);
            // Waiting tells which of a user's passes died. It would cost a composite's many more than they do.
            if enqueued.is_ok() && passes.peek().is_some_and(|(_, next)| next.entry.is_some()) {
                continue;
            }
            // Whatever became of this pass, nothing may still be running when the memory goes.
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
        residents.iter().zip(buffers).try_for_each(|(resident, buffer)| resident.download(session, buffer))
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        let residents = self.upload(launch, buffers)?;
        let passes = (0..repeats).flat_map(|_| launch.working_passes());
        let events = passes.map(|(entry, pass)| self.enqueue(&self.entries[entry], pass, None, &residents));
        let events: Result<Vec<Event>> = events.collect();
        self.session.queue.finish()?;
        let nanoseconds = match &events?[..] {
            [] => 0,
            all => all[all.len() - 1].span()?.end.saturating_sub(all[0].span()?.start),
        };
        residents.iter().zip(buffers).try_for_each(|(resident, buffer)| resident.download(&self.session, buffer))?;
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

    fn bind(&self, kernel: &Kernel, pass: &Pass, residents: &[Resident]) -> Result<()> {
        limits::arity(&self.name, self.parameters.len(), pass)?;
        for (index, (parameter, argument)) in self.parameters.iter().zip(&pass.arguments).enumerate() {
            match (parameter.takes, &argument.value) {
                (ParameterType::Buffer { .. }, &Value::Buffer(buffer)) => {
                    kernel.set(index, Slot::Memory(residents[buffer].pointer()))?
                }
                // OpenCL refuses a size of zero.
                (ParameterType::Local, &Value::Local(bytes)) => {
                    kernel.set(index, Slot::Local(bytes.max(1) as usize))?
                }
                (ParameterType::Scalar { dtype, lanes }, Value::Scalar { bytes, .. })
                    if bytes.len() == lanes * dtype.size() =>
                {
                    // A vector of three lanes takes the room of four.
                    let mut padded = bytes.clone();
                    padded.resize(lanes.next_power_of_two() * dtype.size(), 0);
                    kernel.set(index, Slot::Bytes(&padded))?
                }
                (ParameterType::Opaque { size }, Value::Scalar { bytes, .. }) if bytes.len() == size => {
                    kernel.set(index, Slot::Bytes(bytes))?
                }
                _ => return Err(limits::misfit(&self.name, index, argument)),
            }
        }
        Ok(())
    }
}
