//! Chooses the command for a backend's worker: this executable, Python with the embedded scripts, or an installed
//! program.

use std::ffi::OsString;
use std::process::{self, Command};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;
use std::{env, io};

use tempfile::TempDir;

use crate::backend::{RUN_VARIABLE, Registered, Server, Setup};
use crate::language::python;

/// Names a command, such as an emulator, through which this executable's own workers are started.
const RUNNER_VARIABLE: &str = "KERNSPEC_RUNNER";
const EXTERNAL_VARIABLE: &str = "KERNSPEC_EXTERNAL";

pub fn has_runner() -> bool {
    env::var(RUNNER_VARIABLE).is_ok_and(|runner| !runner.trim().is_empty())
}

fn words_of(variable: &str) -> io::Result<Vec<OsString>> {
    let words = split(&env::var(variable).unwrap_or_default(), std::path::MAIN_SEPARATOR);
    let words = words.ok_or_else(|| io::Error::other(format!("{variable} has an unclosed quote")))?;
    Ok(words.into_iter().map(Into::into).collect())
}

/// Splits a command as a POSIX shell does, except that the system's path `separator` never escapes anything.
fn split(command: &str, separator: char) -> Option<Vec<String>> {
    // No variable can hold a zero byte.
    let words = shlex::split(&command.replace(separator, "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', &separator.to_string())).collect())
}

/// The program that serves `backend`. Python kernels need the Python worker, whichever device they are for.
pub fn server(backend: &Registered, setup: Setup) -> Server {
    if setup.arrays.is_some() { Server::Python } else { backend.server }
}

/// The command that starts a worker, and the folder of unpacked scripts, which must outlive the process.
pub fn for_server(server: Server) -> io::Result<(Command, Option<TempDir>)> {
    let words = match server {
        Server::Own(_) => [words_of(RUNNER_VARIABLE)?, vec![env::current_exe()?.into()]].concat(),
        Server::Python => return python::package::command().map(|(command, folder)| (command, Some(folder))),
        Server::Installed { program, .. } => vec![program.into()],
        Server::External => words_of(EXTERNAL_VARIABLE)?,
    };
    let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("no command is given"))?;
    let mut command = Command::new(program);
    command.args(arguments).envs(matches!(server, Server::Own(_)).then_some((super::ROLE_VARIABLE, "1")));
    command.envs(RUN.lock().ok().and_then(|run| Some((RUN_VARIABLE, run.clone()?))));
    Ok((command, None))
}

static RUN: Mutex<Option<String>> = Mutex::new(None);

/// The workers that start from now on share what their compilers say, with each other and with no earlier one.
pub fn begin_run() {
    *RUN.lock().unwrap_or_else(PoisonError::into_inner) = Some(format!("{} {:?}", process::id(), SystemTime::now()));
}

/// The message for a worker that does not start, with the fix.
pub fn start_failure(server: Server, error: &io::Error) -> String {
    match server {
        Server::Own(_) => {
            format!("its worker cannot start: {error}; under an emulator, name that in {RUNNER_VARIABLE}")
        }
        Server::Python => python::cannot_start(error),
        Server::Installed { install, .. } => {
            format!("its worker is not on the PATH ({error}): in kernspec's repository, run `{install}`")
        }
        Server::External => format!("its worker cannot start: {error}; put its command in {EXTERNAL_VARIABLE}"),
    }
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_windows_path_keeps_its_backslashes() {
        let words = split(r#""C:\Program Files\node.exe" ..\worker.js '\\host\share' "out\""#, '\\').unwrap();
        assert_eq!(words, [r"C:\Program Files\node.exe", r"..\worker.js", r"\\host\share", r"out\"]);
        assert_eq!(split(r"node my\ folder/worker.js", '/').unwrap(), ["node", "my folder/worker.js"]);
    }
}
