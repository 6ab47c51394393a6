//! Finds the system's C or C++ compiler, and asks what it is.

use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde::{Deserialize, Serialize};

use super::user_files::{self, SystemFolders};
use super::{cache, dependencies};
use crate::backend::{Fault, FaultKind, Result};
use crate::language::c_family::includes;

/// The value that the compiler gives an uninitialised variable. By default the optimiser often picks zero.
#[derive(Clone, Copy, PartialEq)]
pub enum InitialValue {
    /// As a float, -1.7e38 for GCC and NaN for Clang.
    Pattern,
    Zero,
}

/// Where a language's compiler comes from.
pub struct Origin {
    language: &'static str,
    variable: &'static str,
    default: &'static str,
    package: &'static str,
}

/// GCC or Clang.
pub struct Compiler {
    origin: Origin,
    /// The value of `CC` or `CXX`.
    named: String,
    /// The program, then any arguments.
    pub(super) command: Vec<String>,
    answers: Answers,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Answers {
    /// A `#define` line for each of its own macros.
    pub(super) predefined: String,
    /// Its own include folders, some of which may not exist.
    pub include_folders: Vec<PathBuf>,
    pub(super) system: SystemFolders,
}

impl Compiler {
    pub const C: Origin = Origin { language: "C", variable: "CC", default: "cc", package: "gcc" };
    pub const CPP: Origin = Origin { language: "C++", variable: "CXX", default: "c++", package: "g++" };

    pub fn find(origin: Origin) -> Result<Compiler> {
        let named = env::var(origin.variable).ok().filter(|named| !named.trim().is_empty());
        let named = named.unwrap_or(origin.default.into());
        // The variable may hold a command such as `ccache gcc`, as in `make`, or a path with spaces.
        let words = shlex::split(&named).filter(|words| !words.is_empty() && !PathBuf::from(&named).is_file());
        let command = words.unwrap_or(vec![named.clone()]);
        let compiler = Compiler { origin, command, named, answers: Answers::default() };
        let ask = || serde_json::to_string(&compiler.ask()?).map_err(|error| compiler.absent(error));
        let answers = cache::of_compiler(compiler.origin.variable, &compiler.named, ask)?;
        Ok(Compiler { answers: serde_json::from_str(&answers).map_err(|error| compiler.absent(error))?, ..compiler })
    }

    pub fn answers(&self) -> &Answers {
        &self.answers
    }

    fn ask(&self) -> Result<Answers> {
        let arguments = ["-dM", "-E", "-v", "-x", &self.origin.language.to_lowercase(), "-"];
        let output = self.probe(&arguments, &["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"])?;
        let log = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            return Err(self.absent(log.trim()));
        }
        // The folders that the variable's own options add are the user's too.
        let words = user_files::with_responses(self.command[1..].iter().cloned());
        let mut include_folders = dependencies::include_folders(&log);
        include_folders.retain(|folder| !includes::folders_in(&words).any(|added| added == *folder));
        let search_folders = self.probe(&["-print-search-dirs"], &["LIBRARY_PATH"])?.stdout;
        let mut system = dependencies::library_folders(&String::from_utf8_lossy(&search_folders));
        // Clang does not list the libraries of Apple's SDK, which are beside its headers.
        system.extend(include_folders.iter().flat_map(|folder| [folder.clone(), folder.with_file_name("lib")]));
        let predefined = String::from_utf8_lossy(&output.stdout).into();
        Ok(Answers { predefined, include_folders, system: SystemFolders::new(system) })
    }

    /// The folders that `users_variables` add are the user's, not the system's.
    fn probe(&self, arguments: &[&str], users_variables: &[&str]) -> Result<Output> {
        let mut probe = Command::new(&self.command[0]);
        probe.args(&self.command[1..]).args(arguments).env("LC_ALL", "C").stdin(Stdio::null());
        users_variables.iter().for_each(|variable| _ = probe.env_remove(variable));
        probe.output().map_err(|error| self.absent(error))
    }

    fn absent(&self, cause: impl Display) -> Fault {
        let (Origin { language, variable, package, .. }, named) = (&self.origin, &self.named);
        FaultKind::Absent.because(format!(
            "cannot run the {language} compiler `{named}` ({cause}): \
             install GCC or Clang (`apt-get install {package}`), or name one in {variable}"
        ))
    }

    fn value_of(&self, name: &str) -> Option<&str> {
        self.answers().predefined.split_once(&format!("#define {name} "))?.1.lines().next()
    }

    pub fn is_clang(&self) -> bool {
        self.value_of("__clang__").is_some()
    }

    /// The compiler and its major version, such as `GCC 12`.
    pub fn name(&self) -> String {
        format!("{} {}", if self.is_clang() { "Clang" } else { "GCC" }, self.major_version())
    }

    fn major_version(&self) -> u32 {
        let name = if self.is_clang() { "__clang_major__" } else { "__GNUC__" };
        self.value_of(name).and_then(|version| version.parse().ok()).unwrap_or(0)
    }

    /// The flags that every kernel is built with.
    pub fn common_flags(&self, start: InitialValue) -> Vec<OsString> {
        let mut flags = vec!["-O2", "-fvisibility=hidden", "-fdiagnostics-color=never"];
        flags.extend(cfg!(unix).then_some("-fPIC"));
        let initialise = match start {
            InitialValue::Pattern => "-ftrivial-auto-var-init=pattern",
            InitialValue::Zero => "-ftrivial-auto-var-init=zero",
        };
        flags.extend(self.can_initialise(start).then_some(initialise));
        flags.into_iter().map(OsString::from).collect()
    }

    pub fn can_initialise(&self, start: InitialValue) -> bool {
        self.major_version() >= if start == InitialValue::Zero && self.is_clang() { 16 } else { 12 }
    }
}
