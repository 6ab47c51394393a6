//! The `cuda-host` backend, which emulates CUDA on the CPU. The source is compiled as C++ against the headers in
//! `include`, and each CUDA thread runs as a fiber.

mod abi;
mod compile;
mod diagnostics;
mod fiber;
mod headers;
mod limits;
mod neighbours;
mod rewrite;
mod scheduler;
mod shared;
#[cfg(test)]
mod tests;
mod unsupported;
mod updates;
mod warp;

use std::cell::{LazyCell, RefCell};
use std::rc::Rc;

use kernspec_oracles::dtype::Dtype;

use self::abi::Kernel;
use self::fiber::Stacks;
use self::shared::SharedMemory;
use super::host::{Compiler, FloatMode, InitialValue, Memory, Workspace, sanitize, uninitialised};
use super::registry::{Registered, Server};
use super::{
    Backend, Buffer, Check, Class, Device, FaultKind, Launch, Primitives, Program, Result, Sanitizer, Setup, Timing,
    primitives,
};
use crate::language::{self, ArgumentType, Entry, Signature, Source};

pub const BACKENDS: &[Registered] = &[Registered {
    gives_way_to: Some("cuda-sim"),
    languages: &[language::CUDA],
    is_software: true,
    shares_memory: true,
    sanitizers: &[Sanitizer {
        always_finds: match cfg!(unix) {
            true => &[Check::Alignment, Check::Uninitialised, Check::Races],
            false => &[Check::Alignment, Check::Uninitialised],
        },
        ..Sanitizer::native(language::CUDA, &[Check::Bounds])
    }],
    ..Registered::new("cuda-host", "cuda", Server::Own(open))
}];

pub fn open(setup: &Setup) -> Result<Box<dyn Backend>> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        return Err(FaultKind::Absent.because("cuda-host needs an x86-64 or 64-bit Arm CPU"));
    }
    if setup.index != 0 {
        return Err(FaultKind::Absent.because("cuda-host has one device: leave out the index"));
    }
    if setup.runs_launchers {
        return Err(FaultKind::Absent.because("cuda-host runs no launchers: use `cuda-sim`"));
    }
    let compiler = Compiler::find(Compiler::CPP)?;
    let device = Device {
        name: "CUDA emulator".to_owned(),
        driver: compiler.name(),
        class: Class::Diagnostic,
        count: 1,
        dtypes: Dtype::all().collect(),
        limits: limits::listed(),
    };
    Ok(Box::new(Emulator { device, compiler, stacks: Rc::default(), is_sanitized: setup.sanitize }))
}

struct Emulator {
    device: Device,
    compiler: Compiler,
    stacks: Rc<RefCell<Stacks>>,
    is_sanitized: bool,
}

impl Backend for Emulator {
    fn device(&self) -> &Device {
        &self.device
    }

    fn primitives(&mut self, is_double: bool) -> Result<Box<dyn Primitives>> {
        primitives::build(self, language::CUDA, is_double)
    }

    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>> {
        let passes_null = |entry: &Entry| entry.arguments.iter().flatten().any(|given| *given == ArgumentType::None);
        if source.entries.iter().any(|entry| !entry.places.is_empty() || passes_null(entry)) {
            return Err(FaultKind::Unsupported.because("cuda-host passes no structs and no `None`: use `cuda-sim`"));
        }
        let build = |start| -> Result<Box<dyn Program>> {
            let (workspace, is_sanitized) = (Workspace::new(&self.compiler)?, self.is_sanitized);
            let (entries, shared, library) = compile::compile(&self.compiler, &workspace, source, start)?;
            let ((kernels, signatures), stacks) = (entries.into_iter().unzip(), self.stacks.clone());
            let program = Box::new(Compiled { kernels, signatures, shared, stacks, is_sanitized });
            if is_sanitized { sanitize::emulated(program, &library, source) } else { Ok(program) }
        };
        if self.is_sanitized { build(InitialValue::Pattern) } else { uninitialised::build_twice(&self.compiler, build) }
    }
}

struct Compiled {
    kernels: Vec<Kernel>,
    signatures: Vec<Signature>,
    shared: SharedMemory,
    stacks: Rc<RefCell<Stacks>>,
    is_sanitized: bool,
}

impl Program for Compiled {
    fn signatures(&self) -> Vec<Signature> {
        self.signatures.clone()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let mut memory = Memory::new(buffers)?;
        let _mode = FloatMode::keep();
        let outcome = launch.working_passes().try_for_each(|(index, pass)| {
            let (kernel, geometry) = (&self.kernels[index], limits::check(pass)?);
            let arguments = memory.arguments(pass, buffers);
            kernel.accepts(&arguments)?;
            self.shared.start_pass(kernel, index, pass.shared as usize, launch.variant)?;
            let (stacks, tensors) = (&mut self.stacks.borrow_mut(), LazyCell::new(|| memory.extents(buffers)));
            let kernel_memory = scheduler::KernelMemory {
                tensors: &tensors,
                shared: &mut self.shared,
                is_sanitized: self.is_sanitized,
            };
            scheduler::run(kernel, &arguments, geometry, launch.variant, stacks, kernel_memory)
        });
        memory.finish(buffers);
        outcome
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        Timing::on_host(|| (0..repeats).try_for_each(|_| self.launch(launch, buffers)))
    }
}
