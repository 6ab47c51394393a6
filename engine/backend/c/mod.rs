//! C kernels: compiled with the system compiler, and called once for each pass.

mod debug_info;
mod shim;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs;

use super::host::{
    Compiler, FloatMode, InitialValue, Library, Memory, Workspace, dirty_stack, dirty_vector_registers, sanitize,
    uninitialised,
};
use super::{Buffer, FaultKind, Launch, Program, Result, Timing};
use crate::language::c_family::preprocessor::{defines, line_directive};
use crate::language::{self, Entry, Signature, Source, choose_entry};

type Call = unsafe extern "C" fn(arguments: *const *const u8);

pub fn build(source: &Source) -> Result<Box<dyn Program>> {
    build_with(source, false)
}

pub fn build_sanitized(source: &Source) -> Result<Box<dyn Program>> {
    build_with(source, true)
}

fn build_with(source: &Source, is_sanitized: bool) -> Result<Box<dyn Program>> {
    let compiler = Compiler::c()?;
    let unit = Unit::preprocess(&compiler, source)?;
    let functions = unit.functions()?;
    let (mut signatures, mut shims) = (Vec::new(), String::new());
    for (pass, entry) in source.entries.iter().enumerate() {
        let arguments = entry.arguments.as_deref().unwrap_or_default();
        let signature = shim::fit(choose(&functions, entry, &source.path)?, arguments, &source.path)?;
        shims += &shim::call(pass, &signature.entry, arguments);
        signatures.push(signature);
    }
    let load = |library: &Library| -> Result<Box<dyn Program>> {
        // SAFETY: `shim::call` defined each of these functions with this type.
        let calls = (0..signatures.len()).map(|pass| unsafe { library.function::<Call>(&shim::name(pass)) });
        Ok(Box::new(Compiled { calls: calls.collect::<Result<_>>()?, signatures: signatures.clone() }))
    };
    if is_sanitized {
        let workspace = Workspace::new(&compiler)?;
        let mut command = unit.command(&workspace, InitialValue::Pattern, &shims, &source.options)?;
        command.push(workspace.write("kernspec-hooks.c", sanitize::HOOKS)?.into());
        command.extend(sanitize::flags(&compiler).into_iter().map(OsString::from));
        let library = workspace.link(command, unit.cache_key(&(shims + sanitize::HOOKS)).as_deref())?;
        return sanitize::c(load(&library)?, &library, source);
    }
    uninitialised::build_twice(&compiler, |start| {
        // The loader knows a library by its path, so each build needs a folder of its own.
        let workspace = Workspace::new(&compiler)?;
        let command = unit.command(&workspace, start, &shims, &source.options)?;
        load(&workspace.link(command, unit.cache_key(&shims).as_deref())?)
    })
}

/// The function that a pass names, or else the only one that other files could call.
fn choose<'a>(functions: &'a [debug_info::Function], entry: &Entry, path: &str) -> Result<&'a Signature> {
    let is_offered = |function: &&debug_info::Function| {
        function.is_global && function.signature.entry != "main"
            || Some(&function.signature.entry) == entry.name.as_ref()
    };
    let offered = Vec::from_iter(functions.iter().filter(is_offered).map(|function| &function.signature));
    let names = Vec::from_iter(offered.iter().map(|signature| signature.entry.as_str()));
    Ok(offered[choose_entry(&names, entry.name.as_deref(), path)?])
}

/// A source with its defines, which can be compiled with different code appended.
struct Unit<'a> {
    compiler: &'a Compiler,
    source: &'a Source,
    text: String,
    preprocessed: String,
}

impl<'a> Unit<'a> {
    fn preprocess(compiler: &'a Compiler, source: &'a Source) -> Result<Unit<'a>> {
        let text = defines(&source.defines, language::c::type_name) + &line_directive(&source.path) + &source.text;
        let (unit, workspace) =
            (Unit { compiler, source, text, preprocessed: String::new() }, Workspace::new(compiler)?);
        let mut command = unit.command(&workspace, InitialValue::Pattern, "", &source.options)?;
        // `-dD` keeps the macros, which record what `-march=native` means on this CPU.
        command.extend(["-dD", "-w"].map(OsString::from));
        Ok(Unit { preprocessed: workspace.without_folder(&workspace.preprocess(command)?), ..unit })
    }

    fn command(
        &self,
        workspace: &Workspace,
        start: InitialValue,
        appended: &str,
        options: &[String],
    ) -> Result<Vec<OsString>> {
        // The source goes first, since a linker searches only the libraries that follow it.
        let mut command = vec![workspace.write("kernspec-source.c", &(self.text.clone() + appended))?.into()];
        command.extend(self.compiler.common_flags(start));
        // Left as a warning, a forgotten `#include <math.h>` would make `expf` return an `int`.
        command.push("-Werror=implicit-function-declaration".into());
        command.extend(self.source.include.iter().flat_map(|folder| ["-I".into(), OsString::from(folder)]));
        command.extend(options.iter().map(OsString::from));
        Ok(command)
    }

    /// `None` if the build must not be cached.
    fn cache_key(&self, appended: &str) -> Option<String> {
        self.source.options.iter().all(|option| names_no_file(option)).then(|| self.preprocessed.clone() + appended)
    }

    /// Asks the compiler which functions the source defines, and what they take.
    fn functions(&self) -> Result<Vec<debug_info::Function>> {
        let workspace = Workspace::new(self.compiler)?;
        let object = workspace.path("kernel.o");
        // `-c` takes one source, and the user's own `-g` options could put the DWARF out of reach.
        let is_source = |option: &str| [".c", ".s", ".S"].iter().any(|extension| option.ends_with(extension));
        let is_kept = |option: &&String| !option.starts_with("-g") && (option.starts_with('-') || !is_source(option));
        let options = Vec::from_iter(self.source.options.iter().filter(is_kept).cloned());
        let compile = |appended: &str| {
            let mut command = self.command(&workspace, InitialValue::Pattern, appended, &options)?;
            command.extend(["-c", "-gdwarf-4", "-fno-lto", "-w"].map(OsString::from));
            workspace.make(&object, command, self.cache_key(appended).as_deref())
        };
        let named = self.source.entries.iter().filter_map(|entry| entry.name.as_deref());
        let uses = String::from_iter(named.enumerate().map(|(index, entry)| shim::keep(index, entry)));
        // If only the appended code fails, an entry is misnamed, and the caller lists the right names.
        compile(&uses).or_else(|fault| if uses.is_empty() { Err(fault) } else { compile("") })?;
        let functions = fs::read(&object).map_err(Into::into).and_then(|bytes| debug_info::functions(&bytes));
        functions.map_err(|error| {
            FaultKind::Build.because(format!("cannot read the DWARF that {} compiles to: {error}", self.source.path))
        })
    }
}

/// Whether an option is known to read no file. The cache cannot see a change in a library or a profile.
fn names_no_file(option: &str) -> bool {
    let is_flag = ["-f", "-W"].iter().any(|start| option.starts_with(start)) && !option.contains([',', '=']);
    let is_plain = ["-O", "-m", "-D", "-U", "-g", "-std=", "-ffp-"].iter().any(|start| option.starts_with(start));
    is_plain || is_flag && !option.contains("profile")
}

struct Compiled {
    calls: Vec<Call>,
    signatures: Vec<Signature>,
}

impl Program for Compiled {
    fn signatures(&self) -> Vec<Signature> {
        self.signatures.clone()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let mut memory = Memory::new(buffers)?;
        for (entry, pass) in launch.working_passes() {
            let call = &self.calls[entry];
            let arguments = memory.arguments(pass, buffers);
            let _mode = FloatMode::keep();
            dirty_stack(launch.variant);
            dirty_vector_registers(launch.variant);
            // SAFETY: the shim was generated for these arguments. A faulty kernel can harm only this worker process.
            unsafe { call(arguments.as_ptr()) };
        }
        memory.finish(buffers);
        Ok(())
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        let (mut memory, _mode) = (Memory::new(buffers)?, FloatMode::keep());
        let calls = launch.working_passes().map(|(entry, pass)| (self.calls[entry], memory.arguments(pass, buffers)));
        let calls = Vec::from_iter(calls);
        let timing = Timing::on_host(|| {
            // SAFETY: as in `launch`.
            (0..repeats).flat_map(|_| &calls).for_each(|(call, arguments)| unsafe { call(arguments.as_ptr()) });
            Ok(())
        });
        memory.finish(buffers);
        timing
    }
}
