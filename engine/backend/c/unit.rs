//! One C or C++ file with its defines and flags, which can be compiled with different code appended.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::debug_info::DebugInfo;
use crate::backend::host::{Compiler, InitialValue, Workspace, cache_key};
use crate::backend::{FaultKind, Result};
use crate::language::c::{C, CPP, type_name};
use crate::language::c_family::preprocessor::{defines, line_directive};
use crate::language::{Language, LinkedFile, Source};

const ASSEMBLY: [&str; 2] = ["s", "S"];

pub struct Unit {
    pub compiler: Compiler,
    pub language: Language,
    pub path: String,
    /// The extension of the file that the compiler gets, which tells it the language.
    extension: String,
    text: String,
    include: Vec<PathBuf>,
    options: Vec<String>,
    /// Of the preprocessed text. `None` if its builds must not be cached.
    digest: Option<String>,
}

impl Unit {
    pub fn of_source(source: &Source) -> Result<Unit> {
        Unit::new(source, source.language.extensions[0], &source.path, &source.text, &source.options)
    }

    /// A file of `sources`. Its extension gives its language, or else it has that of `source`.
    pub fn of_linked(source: &Source, file: &LinkedFile) -> Result<Unit> {
        let path = Path::new(&file.path);
        let assembly = ASSEMBLY.into_iter().find(|known| path.extension().is_some_and(|own| own == *known));
        let language = Language::of(path).filter(|language| [C, CPP].contains(language)).unwrap_or(source.language);
        let mut source = source.clone();
        source.include.splice(..0, std::path::absolute(Path::new(".").join(path).with_file_name("")));
        let options = Vec::from_iter(compile_options(file.options.as_ref().unwrap_or(&source.options)));
        Unit::new(&source, assembly.unwrap_or(language.extensions[0]), &file.path, &file.text, &options)
    }

    fn new(source: &Source, extension: &str, path: &str, text: &str, options: &[String]) -> Result<Unit> {
        let language = if CPP.extensions.contains(&extension) { CPP } else { C };
        let compiler = Compiler::find(if language == CPP { Compiler::CPP } else { Compiler::C })?;
        // One list of options serves files of both languages.
        let suits = |option: &&String| !option.starts_with("-std=") || option.contains("++") == (language == CPP);
        let standard = (language == CPP).then(|| "-std=c++17".to_owned());
        let head =
            defines(&source.defines, if language == CPP { |it| type_name(CPP, it) } else { |it| type_name(C, it) });
        let mut unit = Unit {
            compiler,
            language,
            path: path.into(),
            extension: extension.into(),
            // Plain assembly is not preprocessed.
            text: if extension == "s" { text.into() } else { head + &line_directive(path) + text },
            include: source.include.clone(),
            options: standard.into_iter().chain(options.iter().filter(suits).cloned()).collect(),
            digest: None,
        };
        let digest = if extension == "s" { cache_key(text) } else { unit.preprocessed_key()? };
        unit.digest = digest.filter(|_| unit.options.iter().all(|it| names_no_file(it)));
        Ok(unit)
    }

    fn preprocessed_key(&self) -> Result<Option<String>> {
        let workspace = Workspace::new(&self.compiler)?;
        let mut command = self.command(&workspace, InitialValue::Pattern, "");
        // `-dD` keeps the macros, which record what `-march=native` means on this CPU.
        command.extend(["-dD", "-w"].map(OsString::from));
        workspace.preprocessed_key(command, &self.text)
    }

    /// The compiler's arguments, with the source first: a linker searches only the libraries that follow it.
    pub fn command(&self, workspace: &Workspace, start: InitialValue, appended: &str) -> Vec<OsString> {
        self.command_with(workspace, start, appended, self.options.iter().cloned())
    }

    fn command_with(
        &self,
        workspace: &Workspace,
        start: InitialValue,
        appended: &str,
        options: impl Iterator<Item = String>,
    ) -> Vec<OsString> {
        let name = format!("kernspec-source.{}", self.extension);
        let mut command = vec![workspace.add(&name, self.text.clone() + appended).into()];
        command.extend(self.compiler.common_flags(start));
        // So that the linker can drop each function that the entry does not reach.
        command.extend(["-ffunction-sections", "-fdata-sections"].map(OsString::from));
        // Left as a warning, a forgotten `#include <math.h>` would make `expf` return an `int`.
        command.extend((self.language == C).then(|| "-Werror=implicit-function-declaration".into()));
        command.extend(self.include.iter().flat_map(|folder| ["-I".into(), OsString::from(folder)]));
        command.extend(options.map(OsString::from));
        command
    }

    /// `None` if the build must not be cached.
    pub fn cache_key(&self, appended: &str) -> Option<String> {
        Some(self.digest.clone()? + appended)
    }

    /// Compiles it alone. `flags` follow the user's own.
    pub fn object(&self, start: InitialValue, appended: &str, flags: &[&str]) -> Result<Vec<u8>> {
        let workspace = Workspace::new(&self.compiler)?;
        let mut command = self.command_with(&workspace, start, appended, compile_options(&self.options));
        command.extend(["-c"].iter().chain(flags).map(OsString::from));
        workspace.make("kernel.o", command, self.cache_key(appended).as_deref())
    }

    /// Asks the compiler which functions the source defines, and what they take. With `only_appended` it may leave
    /// out all that the appended code does not use, which is most of a library's file.
    pub fn debug_info(&self, appended: &str, only_appended: bool) -> Result<DebugInfo> {
        let mut flags = vec!["-gdwarf-4", "-fno-lto", "-w"];
        // Otherwise Clang leaves out the members of a struct that the file only points to.
        flags.extend(self.compiler.is_clang().then_some("-fstandalone-debug"));
        flags.extend((only_appended && !self.compiler.is_clang()).then_some("-fwhole-program"));
        DebugInfo::read(&self.object(InitialValue::Pattern, appended, &flags)?).map_err(|error| {
            FaultKind::Build.because(format!("cannot read the DWARF that {} compiles to: {error}", self.path))
        })
    }
}

/// The options less other sources, since `-c` takes one, and less `-g`, which could put the DWARF out of reach.
fn compile_options(options: &[String]) -> impl Iterator<Item = String> {
    let is_source = |option: &str| {
        let mut known = C.extensions.iter().chain(CPP.extensions).chain(&ASSEMBLY);
        !option.starts_with('-') && known.any(|known| Path::new(option).extension().is_some_and(|own| own == *known))
    };
    options.iter().filter(move |option| !option.starts_with("-g") && !is_source(option)).cloned()
}

/// Whether an option is known to read no file, but for headers. The cache cannot see a change in a library or a profile.
fn names_no_file(option: &str) -> bool {
    let is_flag = ["-f", "-W"].iter().any(|start| option.starts_with(start)) && !option.contains([',', '=']);
    let plain = ["-O", "-m", "-D", "-U", "-I", "-g", "-std=", "-ffp-", "-pthread"];
    plain.iter().any(|start| option.starts_with(start)) || is_flag && !option.contains("profile")
}
