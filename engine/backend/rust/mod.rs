//! The CPU backends: kernspec's own functions at each instruction set, and a user's Rust or C.

mod builtin;
mod call;
mod host_cpu;

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use kernspec_kernels::primitives::{self, Schedule};
use kernspec_kernels::{Cpu, InstructionSet};
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::suggest;

pub use call::{Call, Element};
pub use host_cpu::instruction_sets;

use super::host::{Memory, dirty_stack, dirty_vector_registers, sanitize};
use super::registry::{Open, Server};
use super::{
    Backend, Buffer, Check, Device, FaultKind, Launch, Primitives, Program, Registered, Result, Sanitizer, Setup,
    Timing, stale,
};
use crate::language::{self, Language, Signature, Source};

pub type Function = Arc<dyn Fn(&Call) + Send + Sync>;

/// The user's functions by name. A worker is the same executable, so it registers the same functions.
pub static FUNCTIONS: OnceLock<IndexMap<String, Function>> = OnceLock::new();

const fn builtin(name: &'static str, open: Open) -> Registered {
    Registered { languages: &[language::BUILTIN_RUST], is_cpu: true, ..Registered::new(name, "cpu", Server::Own(open)) }
}

pub const BACKENDS: &[Registered] = &[
    builtin("cpu-scalar", |setup| open(setup, InstructionSet::Scalar)),
    builtin("cpu-sse2", |setup| open(setup, InstructionSet::Sse2)),
    builtin("cpu-avx2", |setup| open(setup, InstructionSet::Avx2)),
    builtin("cpu-avx512", |setup| open(setup, InstructionSet::Avx512)),
    builtin("cpu-neon", |setup| open(setup, InstructionSet::Neon)),
    Registered {
        languages: &[language::RUST, language::C, language::CPP, language::PYTHON],
        selects_family: true,
        shares_memory: true,
        sanitizers: &[
            Sanitizer::native(language::C, &[Check::Bounds, Check::Alignment]),
            Sanitizer::native(language::CPP, &[Check::Bounds, Check::Alignment]),
            Sanitizer::native(language::RUST, &[Check::Bounds]),
        ],
        ..builtin("cpu", |setup| open(setup, host_cpu::widest()))
    },
];

/// The names of the Rust functions in `language` that a spec can ask for.
pub fn function_names(language: Language) -> Vec<&'static str> {
    if language == language::BUILTIN_RUST {
        return builtin::FUNCTIONS.iter().map(|(name, ..)| *name).collect();
    }
    FUNCTIONS.get().into_iter().flat_map(IndexMap::keys).map(String::as_str).collect()
}

struct CpuBackend {
    device: Device,
    cpu: Cpu,
    is_sanitized: bool,
}

fn open(setup: &Setup, set: InstructionSet) -> Result<Box<dyn Backend>> {
    let name = host_cpu::name(set);
    let cpu = Cpu::new(set).ok_or_else(|| FaultKind::Absent.because(format!("it needs a processor with {name}")))?;
    if setup.index > 0 {
        return Err(FaultKind::Absent.because("the processor is one device, with the index 0"));
    }
    // Scalar code is the baseline for speedups, so it is timed on one thread. A new worker has no thread pool yet.
    if setup.timed && set == InstructionSet::Scalar {
        let alone = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global();
        alone.map_err(|error| FaultKind::Absent.because(format!("it cannot be kept to one thread: {error}")))?;
    }
    let device = Device {
        name: name.into(),
        driver: format!("{} {}", std::env::consts::ARCH, std::env::consts::OS),
        class: host_cpu::class(),
        count: 1,
        dtypes: Dtype::all().collect(),
        limits: IndexMap::new(),
    };
    Ok(Box::new(CpuBackend { device, cpu, is_sanitized: setup.sanitize }))
}

impl Backend for CpuBackend {
    fn device(&self) -> &Device {
        &self.device
    }

    fn primitives(&mut self, _is_double: bool) -> Result<Box<dyn Primitives>> {
        Ok(Box::new(self.cpu))
    }

    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>> {
        let (name, dtype, cpu) = (source.path.as_str(), source.entries[0].dtype, self.cpu);
        let function = match source.language {
            _ if source.language.is_host_code && self.is_sanitized => return super::c::build_sanitized(source),
            _ if source.language.is_host_code => return super::c::build(source),
            _ if source.language == language::BUILTIN_RUST => {
                builtin::find(name, dtype)?.map(|run| Arc::new(move |call: &Call| run(cpu, call)) as Function)
            }
            _ => FUNCTIONS.get().and_then(|functions| functions.get(name)).cloned(),
        };
        let unknown = || {
            format!("no Rust function is registered as `{name}`; {}", suggest(name, function_names(source.language)))
        };
        let function = function.ok_or_else(|| FaultKind::Build.because(unknown()))?;
        let program = Box::new(RustProgram { name: name.into(), dtype, function });
        if self.is_sanitized { sanitize::rust(program) } else { Ok(program) }
    }
}

impl Primitives for Cpu {
    fn run(&mut self, schedule: &Schedule, variant: u32, buffers: &mut Vec<Buffer>) -> Result<()> {
        let mut tensors: Vec<&mut [u8]> = buffers.iter_mut().map(|buffer| &mut buffer.bytes[buffer.start..]).collect();
        primitives::run(*self, schedule, &mut tensors, stale::words(variant));
        Ok(())
    }
}

struct RustProgram {
    name: String,
    dtype: Dtype,
    function: Function,
}

impl Program for RustProgram {
    fn signatures(&self) -> Vec<Signature> {
        vec![Signature { entry: self.name.clone(), parameters: None, ..Signature::default() }]
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let mut memory = Memory::new(buffers)?;
        let call = Call::new(self.dtype, &launch.passes[0].arguments, buffers, memory.bytes());
        // Unsafe Rust can read uninitialised memory, as C can.
        dirty_stack(launch.variant);
        dirty_vector_registers(launch.variant);
        (self.function)(&call);
        drop(call);
        memory.finish(buffers);
        Ok(())
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        let mut memory = Memory::new(buffers)?;
        let timing = Timing::on_host(|| {
            for _ in 0..repeats {
                (self.function)(&Call::new(self.dtype, &launch.passes[0].arguments, buffers, memory.bytes()));
            }
            Ok(())
        });
        memory.finish(buffers);
        timing
    }
}
