//! C kernels: compiled with the system compiler, and called once for each pass.

mod shim;
#[cfg(test)]
mod tests;

use std::ffi::OsString;

use super::host::{Compiler, FloatMode, Memory, Start, Workspace, dirty_stack, dirty_vector_registers, twins};
use super::{Buffer, Fault, Launch, Program, Result, Timing};
use crate::language::c_family::declarations::{choose, functions};
use crate::language::c_family::preprocessor::{defines, line_directive};
use crate::language::c_family::syntax::Tree;
use crate::language::{self, Signature, Source};

type Call = unsafe extern "C" fn(arguments: *const *const u8);

pub fn build(source: &Source) -> Result<Box<dyn Program>> {
    let compiler = Compiler::c()?;
    twins::build(&compiler, |start| compile(&compiler, source, start))
}

fn compile(compiler: &Compiler, source: &Source, start: Start) -> Result<Box<dyn Program>> {
    let workspace = Workspace::new(compiler)?;
    let mut flags = compiler.common_flags(start);
    // Left as a warning, a forgotten `#include <math.h>` would make `expf` return an `int`.
    flags.push("-Werror=implicit-function-declaration".into());
    flags.extend(source.include.iter().flat_map(|folder| ["-I".into(), OsString::from(folder)]));
    flags.extend(source.options.iter().map(OsString::from));
    // The file goes first, since a linker looks only in the libraries that follow it.
    let command = |text: &str| Ok([vec![workspace.write("kernspec-source.c", text)?.into()], flags.clone()].concat());

    let mut text = defines(&source.defines, language::c::type_name) + &line_directive(&source.path) + &source.text;
    let preprocess: Result<Vec<OsString>> = command(&text);
    // The macros say what `-march=native` has meant here.
    let preprocessed = workspace.preprocess([preprocess?, ["-dD", "-w"].map(OsString::from).into()].concat())?;
    let functions = functions(language::C, &Tree::parse(language::C, &preprocessed));
    let mut signatures = Vec::new();
    for (pass, entry) in source.entries.iter().enumerate() {
        let arguments = entry.arguments.as_deref().unwrap_or_default();
        let signature = choose(&functions, entry.name.as_deref(), &source.path)
            .map_err(Fault::from)
            .and_then(|function| shim::fit(&function.signature, arguments, &source.path));
        // A syntax error can hide a function from the reader, and then the compiler's message is the useful one.
        let signature = signature.or_else(|fault| {
            workspace.run([command(&text)?, vec!["-fsyntax-only".into()]].concat())?;
            Err(fault)
        })?;
        text += &shim::call(pass, &signature.entry, arguments);
        signatures.push(signature);
    }

    let identity = source.options.iter().all(|option| names_no_file(option)).then(|| preprocessed + &text);
    let library = workspace.link(command(&text)?, identity.as_deref())?;
    // SAFETY: `shim::call` defined each of these functions with this type.
    let calls = (0..signatures.len()).map(|pass| unsafe { library.function::<Call>(&shim::name(pass)) });
    Ok(Box::new(Compiled { calls: calls.collect::<Result<_>>()?, signatures }))
}

/// A library or a profile could change, and a cached build would not.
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
            // SAFETY: the shim was written for these arguments. What the kernel then does can harm only this worker.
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
