//! C and C++ kernels: compiled with the system compiler, and called once for each pass.

mod call;
mod debug_info;
mod link;
mod parameters;
mod shim;
#[cfg(test)]
mod tests;
mod unit;

use self::call::Call;
use self::debug_info::{DebugInfo, Function};
use self::link::Files;
use self::unit::Unit;
use super::host::{
    FloatMode, InitialValue, Library, Memory, Workspace, dirty_stack, dirty_vector_registers, sanitize, uninitialised,
};
use super::{Buffer, FaultKind, Launch, Program, Result, Timing};
use crate::language::c::{CPP, type_name};
use crate::language::candidate::Candidate;
use crate::language::{Entry, Place, Signature, Source, choose_entry};

type Shim = unsafe extern "C" fn(arguments: *const *const u8) -> std::ffi::c_int;

pub fn build(source: &Source) -> Result<Box<dyn Program>> {
    build_with(source, false)
}

pub fn build_sanitized(source: &Source) -> Result<Box<dyn Program>> {
    build_with(source, true)
}

fn build_with(source: &Source, is_sanitized: bool) -> Result<Box<dyn Program>> {
    let (main, host) = (Unit::of_source(source)?, source.launcher.clone().unwrap_or_default());
    let calls = calls(&main, source)?;
    let shim = shim::passes(source.language, &calls, host.setup.as_deref());
    let files =
        Files { main, linked: host.linked.iter().map(|file| Unit::of_linked(source, file)).collect::<Result<_>>()? };
    let load = |library: &Library| -> Result<Box<dyn Program>> {
        // SAFETY: `shim::passes` defined each of these functions with this type.
        let shims = (0..calls.len()).map(|pass| unsafe { library.function::<Shim>(&shim::name(pass)) });
        let signatures = calls.iter().map(|call| call.signature.clone()).collect();
        Ok(Box::new(Compiled { calls: shims.collect::<Result<_>>()?, signatures, gives_results: !is_sanitized }))
    };
    let compiler = &files.main.compiler;
    // The loader knows a library by its path, so each build needs a folder of its own.
    let plain = |start| load(&files.link(&Workspace::new(compiler)?, start, &shim, false)?);
    if is_sanitized {
        let workspace = Workspace::new(compiler)?;
        let library = files.link(&workspace, InitialValue::Pattern, &shim, true)?;
        // The trial makes the plain build anyway. It is not worth compiling again.
        let plain = files.are_cached().then(|| plain(InitialValue::Pattern)).transpose()?;
        return sanitize::c(load(&library)?, plain, &library, source);
    }
    uninitialised::build_twice(compiler, plain)
}

/// The functions that `kernspec new` could draft: the one that the source's entry names, or else each global one.
pub fn candidates(source: &Source) -> Result<Vec<Candidate>> {
    let info = Unit::of_source(source)?.debug_info(&pointers(source), source.entries[0].name.is_some())?;
    let functions = match source.entries[0].name {
        Some(_) => vec![function(&info, source, 0)?],
        None => info.global_functions(),
    };
    Ok(functions.iter().map(parameters::candidate).collect())
}

fn name_of(entry: &Entry, source: &Source) -> Option<String> {
    Some(entry.name.as_ref()?.replace("{T}", type_name(source.language, entry.dtype)))
}

/// A pointer to each function that a pass names.
fn pointers(source: &Source) -> String {
    let pointer = |(pass, entry)| Some(shim::pointer(source.language, pass, &name_of(entry, source)?));
    source.entries.iter().enumerate().filter_map(pointer).collect()
}

/// The function that a pass names, or else the only one that other files could call.
fn function<'a>(info: &'a DebugInfo, source: &Source, pass: usize) -> Result<Function<'a>> {
    let name = name_of(&source.entries[pass], source);
    if let Some(function) = name.as_ref().and_then(|name| info.function_behind(&shim::pointer_name(pass), name)) {
        return Ok(function);
    }
    let mut offered = info.global_functions();
    let names = Vec::from_iter(offered.iter().map(|function| function.name.as_str()));
    Ok(offered.swap_remove(choose_entry(&names, name.as_deref(), &source.path)?))
}

fn calls(unit: &Unit, source: &Source) -> Result<Vec<Call>> {
    let pointers = pointers(source);
    // If only the appended code fails, an entry is misnamed or, in C++, has no one address.
    let (info, unaddressed) = match unit.debug_info(&pointers, source.entries.iter().all(|entry| entry.name.is_some()))
    {
        Err(fault) if !pointers.is_empty() => (unit.debug_info("", false)?, Some(fault)),
        info => (info?, None),
    };
    let call = |(pass, entry): (usize, &Entry)| {
        let function = function(&info, source, pass);
        let direct =
            || call::by_address(function.as_ref().map_err(Clone::clone)?, entry, source.language, &source.path);
        let name = function.as_ref().map(|function| function.name.clone()).ok().or(name_of(entry, source));
        let Some(name) = name.filter(|_| source.language == CPP) else { return direct() };
        if let Some(cause) = &unaddressed {
            let with_cause = |fault| FaultKind::Build.because(format!("{}\n{fault}", cause.message));
            return call::by_resolution(&name, entry, &source.path).map_err(|fault| with_cause(fault.message));
        }
        // The parameters that `args` leaves out may have defaults.
        let given = Place::parameter_count(&entry.all_places());
        let is_short = function.as_ref().is_ok_and(|function| given < function.parameters.len());
        let compiles =
            |call: &Call| unit.debug_info(&shim::passes(CPP, std::slice::from_ref(call), None), true).is_ok();
        let resolved = is_short.then(|| call::by_resolution(&name, entry, &source.path).ok()).flatten();
        resolved.filter(compiles).map_or_else(direct, Ok)
    };
    source.entries.iter().enumerate().map(call).collect()
}

struct Compiled {
    calls: Vec<Shim>,
    signatures: Vec<Signature>,
    /// Otherwise no one looks whether they depend on what the stack held.
    gives_results: bool,
}

impl Program for Compiled {
    fn signatures(&self) -> Vec<Signature> {
        self.signatures.clone()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let (mut memory, mut unfit) = (Memory::new(buffers)?, None);
        for (entry, pass) in launch.working_passes() {
            let call = &self.calls[entry];
            let arguments = memory.arguments(pass, buffers);
            let _mode = FloatMode::keep();
            if self.gives_results {
                dirty_stack(launch.variant);
            }
            dirty_vector_registers(launch.variant);
            // SAFETY: the shim was generated for these arguments. A faulty kernel can harm only this worker process.
            let status = unsafe { call(arguments.as_ptr()) };
            unfit = unfit.or(usize::try_from(status - 1).ok().and_then(|position| pass.arguments.get(position)));
        }
        memory.finish(buffers);
        let refuse =
            |name| FaultKind::Crash.because(format!("the function returned an integer that `{name}` cannot hold"));
        unfit.map_or(Ok(()), |output| Err(refuse(&output.name)))
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        let (mut memory, _mode) = (Memory::new(buffers)?, FloatMode::keep());
        let calls = launch.working_passes().map(|(entry, pass)| (self.calls[entry], memory.arguments(pass, buffers)));
        let calls = Vec::from_iter(calls);
        let timing = Timing::on_host(|| {
            // SAFETY: as in `launch`.
            (0..repeats).flat_map(|_| &calls).for_each(|(call, arguments)| _ = unsafe { call(arguments.as_ptr()) });
            Ok(())
        });
        memory.finish(buffers);
        timing
    }
}
