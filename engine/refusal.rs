//! How a command ends: its exit code, and the error of one that refuses to run.

use std::io;
use std::path::Path;
use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    /// A bad spec, or bad usage.
    BadInput = 2,
    /// A required backend is missing, or nothing ran.
    BackendMissing = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(exit as u8)
    }
}

/// Why a run did not start, or did not count.
#[derive(Debug)]
pub struct Refusal {
    pub exit: Exit,
    /// Ready to print.
    pub message: String,
}

impl Refusal {
    pub fn bad_input(message: impl Into<String>) -> Refusal {
        Refusal { exit: Exit::BadInput, message: message.into() }
    }

    /// Bad input, given as the problem and its fix.
    pub fn with_help((problem, help): (String, &str)) -> Refusal {
        Refusal::bad_input(format!("error: {problem}\n  = help: {help}"))
    }

    pub fn unwritable(path: &Path, error: io::Error) -> Refusal {
        let help = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space; what the file held is kept",
            io::ErrorKind::ResourceBusy => "name another file, or move that one away",
            _ => "give a path in a folder that you can write to",
        };
        Refusal::with_help((format!("cannot write {}: {error}", path.display()), help))
    }

    pub fn unmet(message: impl Into<String>) -> Refusal {
        Refusal { exit: Exit::BackendMissing, message: message.into() }
    }
}
