//! Which program serves a backend: this one, Python with the scripts that this one carries, or one that is installed.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

use crate::backend::{Registered, Setup};

/// A command that this program's own workers are started through, such as an emulator.
const RUNNER_VARIABLE: &str = "KERNSPEC_RUNNER";
const PYTHON_VARIABLE: &str = "KERNSPEC_PYTHON";
const EXTERNAL_VARIABLE: &str = "KERNSPEC_EXTERNAL";
/// Each with its path.
const SCRIPTS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python.rs"));

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Own,
    Python,
    Burn { fusion: bool },
    External,
}

pub fn has_runner() -> bool {
    env::var(RUNNER_VARIABLE).is_ok_and(|runner| !runner.trim().is_empty())
}

fn words_of(variable: &str) -> io::Result<Vec<OsString>> {
    let words = shlex::split(&env::var(variable).unwrap_or_default());
    Ok(words
        .ok_or_else(|| io::Error::other(format!("{variable} has an unclosed quote")))?
        .into_iter()
        .map(Into::into)
        .collect())
}

fn python() -> OsString {
    env::var_os(PYTHON_VARIABLE).filter(|path| !path.is_empty()).unwrap_or("python3".into())
}

impl Program {
    pub fn of(backend: &Registered, setup: Setup) -> Program {
        match backend.family {
            "burn" => Program::Burn { fusion: backend.name.ends_with("-fusion") },
            "external" => Program::External,
            _ if backend.is_framework() || setup.arrays.is_some() => Program::Python,
            _ => Program::Own,
        }
    }

    /// With the folder that must last as long as the process.
    pub fn command(self) -> io::Result<(Command, Option<TempDir>)> {
        let folder = (self == Program::Python).then(unpack_scripts).transpose()?;
        let words = match self {
            Program::Own => [words_of(RUNNER_VARIABLE)?, vec![env::current_exe()?.into()]].concat(),
            Program::Python => [python()].into_iter().chain(folder.iter().map(|folder| folder.path().into())).collect(),
            Program::Burn { fusion } => vec![if fusion { "kernspec-burn-fusion" } else { "kernspec-burn" }.into()],
            Program::External => words_of(EXTERNAL_VARIABLE)?,
        };
        let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("no command is given"))?;
        let mut command = Command::new(program);
        command.args(arguments).envs((self == Program::Own).then_some((super::ROLE_VARIABLE, "1")));
        Ok((command, folder))
    }

    /// What to say where it does not start.
    pub fn remedy(self, error: &io::Error) -> String {
        match self {
            Program::Own => {
                format!("its worker cannot start: {error}; under an emulator, name that in {RUNNER_VARIABLE}")
            }
            Program::Python => format!(
                "{} cannot start: {error}; run `apt install python3 python3-pip` or `brew install python`, or name an \
                 interpreter in {PYTHON_VARIABLE}",
                python().display()
            ),
            Program::Burn { fusion } => format!(
                "its worker is not on the PATH ({error}): in kernspec's repository, run `cargo install --path \
                 workers/burn --features {}`",
                if fusion { "wgpu,fusion --bin kernspec-burn-fusion" } else { "wgpu" }
            ),
            Program::External => format!("its worker cannot start: {error}; put its command in {EXTERNAL_VARIABLE}"),
        }
    }
}

fn unpack_scripts() -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("kernspec-python-").tempdir()?;
    for (path, text) in SCRIPTS.iter().map(|(path, text)| (folder.path().join(path), text)) {
        fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        fs::write(path, text)?;
    }
    Ok(folder)
}
