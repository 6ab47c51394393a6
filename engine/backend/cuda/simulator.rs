//! The `cuda-sim` backend, which runs PTX on the virtual GPU.

use kernspec_oracles::dtype::Dtype;
use kernspec_simulator as machine;

use super::compile::{self, Compiled, Kernel, Target, Toolchain};
use super::launch::{Geometry, Limits, Resources};
use super::launcher;
pub(super) use crate::backend::virtual_gpu::notes;
use crate::backend::{
    Backend, Buffer, Class, Device, FaultKind, Launch, Primitives, Program, ProgramNotes, Result, Setup, Timing,
    primitives, virtual_gpu,
};
use crate::language::{self, Signature, Source};

struct Simulator(Device);

pub fn open(setup: &Setup) -> Result<Box<dyn Backend>> {
    if setup.index != 0 {
        return Err(FaultKind::Absent.because("cuda-sim has one device: leave out the index"));
    }
    if setup.runs_launchers {
        Toolchain::get()?.nvcc_for_launchers()?;
    }
    Ok(Box::new(Simulator(Device {
        name: "Virtual GPU".into(),
        driver: if setup.precompiled { "PTX".into() } else { Toolchain::get()?.name() },
        class: Class::Diagnostic,
        count: 1,
        dtypes: Dtype::all().collect(),
        limits: limits(Target::USUAL_CAPABILITY).listed(),
    })))
}

/// From the table of compute capabilities in NVIDIA's programming guide.
pub(super) fn limits(capability: u32) -> Limits {
    let kibibytes = match capability {
        ..70 => 48,
        70..75 => 96,
        75..80 => 64,
        80 | 87 => 163,
        90..120 => 227,
        _ => 99,
    };
    Limits {
        threads: 1024,
        threads_by_axis: [1024, 1024, 64],
        groups_by_axis: [i32::MAX as u64, 65535, 65535],
        shared_memory: kibibytes << 10,
    }
}

impl Backend for Simulator {
    fn device(&self) -> &Device {
        &self.0
    }

    fn primitives(&mut self, is_double: bool) -> Result<Box<dyn Primitives>> {
        primitives::build(self, language::CUDA, is_double)
    }

    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>> {
        if source.launcher.is_some() {
            return Ok(Box::new(launcher::Simulated::new(launcher::build(source, Target::Simulator, false)?)?));
        }
        let compiled = compile::compile(source, Target::Simulator)?;
        let symbols = Vec::from_iter(compiled.kernels.iter().map(|kernel| kernel.symbol.as_str()));
        let path = if source.language.is_precompiled { &source.path } else { &format!("the PTX of {}", source.path) };
        let own_file = |file: &str| compiled.own_files.name_of(file);
        let mut program = machine::Program::load(&compiled.ptx, path, &symbols, &own_file)?;
        if source.is_tiled {
            program.set_tiled();
        }
        for (kernel, loaded) in compiled.kernels.iter().zip(program.kernels()) {
            if u64::from(loaded.shared_bytes) > Limits::STATIC_SHARED {
                let fault = Limits::too_much_static_shared(&kernel.signature.entry, loaded.shared_bytes);
                return Err(fault.kind.because(format!("{}: {}", source.path, fault.message)));
            }
        }
        let Compiled { kernels, capability, fallback, .. } = compiled;
        Ok(Box::new(Loaded { program, kernels, limits: limits(capability), fallback }))
    }
}

struct Loaded {
    program: machine::Program,
    kernels: Vec<Kernel>,
    limits: Limits,
    fallback: Option<String>,
}

impl Program for Loaded {
    fn signatures(&self) -> Vec<Signature> {
        self.kernels.iter().map(|kernel| kernel.signature.clone()).collect()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let Loaded { program, kernels, limits, .. } = self;
        let printed = with_run(program, launch, buffers, |mut run, _| {
            let call = machine::Call { stream: Some(machine::Stream::Default), ..Default::default() };
            for (kernel, pass) in launch.working_passes() {
                let loaded = &run.program().kernels()[kernel];
                let thread_limit = loaded.thread_limit.map_or(limits.threads, u64::from);
                let resources = Resources { thread_limit, shared_bytes: loaded.shared_bytes.into() };
                let Geometry { grid, block, shared } = limits.check(pass, &kernels[kernel], resources)?;
                let (mut arguments, mut structs) = (Vec::new(), Vec::new());
                for packed in kernels[kernel].pack(pass, |buffer| run.buffer_address(buffer))? {
                    arguments.push(machine::Argument::Bytes(packed.passed(|bytes| {
                        let call = machine::Call { what: "a struct in `args`".into(), ..call.clone() };
                        let address = run.allocate(&call, bytes.len(), None)?;
                        run.write(&call, address, bytes)?;
                        structs.push(address);
                        Ok(address)
                    })?));
                }
                run.launch(&call, machine::Launch { kernel, grid, block, shared, arguments })?;
                structs.drain(..).try_for_each(|address| run.free(&call, address))?;
            }
            Ok(run.finish()?)
        })?;
        print!("{printed}");
        Ok(())
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        Timing::on_host(|| (0..repeats).try_for_each(|_| self.launch(launch, buffers)))
    }

    fn notes(&self) -> ProgramNotes {
        ProgramNotes { compiler: self.fallback.clone(), ..notes(&self.program) }
    }
}

/// Starts a run on the buffers, under the launch's schedule and poison.
pub(super) fn with_run<R>(
    program: &mut machine::Program,
    launch: &Launch,
    buffers: &mut [Buffer],
    work: impl FnOnce(machine::Run, machine::Settings) -> Result<R>,
) -> Result<R> {
    let settings = virtual_gpu::settings(launch, buffers);
    launch.first_allocation.into_iter().for_each(|count| program.reserve_allocations(count));
    let namers = Vec::from_iter(buffers.iter().map(virtual_gpu::element_namer));
    let mut allocations = Vec::from_iter(buffers.iter_mut().zip(&namers).map(virtual_gpu::allocation));
    work(program.start(&mut allocations, &settings), settings)
}
