//! Links a kernel with its `sources` into a library, from which all that the entry cannot reach is dropped.

use std::ffi::OsString;
use std::thread::available_parallelism;

use sha2::{Digest, Sha256};

use super::unit::Unit;
use crate::backend::host::{Compiler, InitialValue, Library, Workspace, sanitize};
use crate::backend::{Result, cache_folder};
use crate::language::c::{C, CPP};
use crate::parallel::in_parallel;

/// A library's own exports would keep their code, and so need every symbol that it uses.
const EXPORTS: &str = "{ global: kernspec_*; local: *; };\n";
const EMPTY_ARCHIVE: &str = "!<arch>\n";

pub struct Files {
    pub main: Unit,
    pub linked: Vec<Unit>,
}

impl Files {
    pub fn are_cached(&self) -> bool {
        cache_folder().is_some() && self.linked.iter().chain([&self.main]).all(|unit| unit.cache_key("").is_some())
    }

    /// `workspace` is for the compiler of the main file, to which the `shim` is appended.
    pub fn link(&self, workspace: &Workspace, start: InitialValue, shim: &str, is_sanitized: bool) -> Result<Library> {
        let flags = |unit: &Unit| if is_sanitized { sanitize::flags(&unit.compiler) } else { Vec::new() };
        let threads = if self.linked.len() > 1 { available_parallelism().map_or(1, usize::from) } else { 1 };
        let mut objects = in_parallel(&self.linked, threads, |unit| unit.object(start, "", &flags(unit)));
        objects.extend(is_sanitized.then(hooks));
        let (mut command, mut digest) = (self.main.command(workspace, start, shim), Sha256::new());
        for (number, object) in objects.into_iter().enumerate() {
            let object = object?;
            digest.update(Sha256::digest(&object));
            command.insert(1 + number, workspace.add(&format!("linked-{number}.o"), object).into());
        }
        if is_sanitized && !workspace.words(&command).iter().any(|word| word.contains("-fsanitize")) {
            // GCC always links UBSan's runtime, which the hooks replace and many systems lack. It finds this one first.
            workspace.add("libubsan.a", EMPTY_ARCHIVE);
            command.splice(1..1, ["-L".into(), workspace.path(".").into()]);
        }
        command.extend(flags(&self.main).into_iter().map(OsString::from));
        if self.main.language == C && self.linked.iter().any(|unit| unit.language == CPP) {
            command.push(if cfg!(target_vendor = "apple") { "-lc++" } else { "-lstdc++" }.into());
        }
        if cfg!(target_vendor = "apple") {
            command.push("-Wl,-dead_strip,-exported_symbol,_kernspec_*".into());
        } else {
            command.push("-Wl,--gc-sections".into());
        }
        if cfg!(target_os = "linux") {
            let mut script = OsString::from("--version-script=");
            script.push(workspace.add("exports", EXPORTS));
            command.extend(["-Xlinker".into(), script]);
        }
        let key = self.main.cache_key(&format!("{shim}{:?}", digest.finalize().as_slice()));
        workspace.link(command, key.as_deref()).map_err(|mut fault| {
            for (number, unit) in self.linked.iter().enumerate() {
                fault.message = fault.message.replace(&format!("linked-{number}.o"), &unit.path);
            }
            if fault.message.to_lowercase().contains("undefined reference")
                || fault.message.contains("Undefined symbols")
            {
                fault.message +=
                    "\nthe entry can reach that symbol: list its file in `sources`, or its library in `options`";
            }
            fault
        })
    }
}

/// The sanitizer's functions, which are C whatever the kernel is.
fn hooks() -> Result<Vec<u8>> {
    let compiler = Compiler::find(Compiler::C)?;
    let workspace = Workspace::new(&compiler)?;
    let mut command = vec![workspace.add("kernspec-hooks.c", sanitize::HOOKS).into(), "-c".into(), "-w".into()];
    command.extend(compiler.common_flags(InitialValue::Pattern));
    workspace.make("hooks.o", command, Some(sanitize::HOOKS))
}
