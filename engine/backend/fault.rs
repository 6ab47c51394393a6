//! Why a device did not open, a kernel did not build, or a launch did not finish.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::language::SourceError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// A message for the kernel's author: the cause, its location in the source if known, and the fix.
    pub message: String,
    /// The line that is most to blame, where the backend knows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    /// There is no such device, driver or compiler here.
    Absent,
    /// The source does not compile, or its parameters do not fit the spec.
    Build,
    /// The kernel uses something that this software device lacks, and may still be right.
    Unsupported,
    /// The launch asks for more than the device has.
    Limit,
    /// It has more threads than its own `most_threads`, so only some of its blocks should run.
    TooManyThreads,
    Crash,
    /// The kernel did not finish: it hung, or the device cut it short.
    Timeout,
    /// A checker saw an out-of-bounds access.
    StrayAccess,
    /// A checker saw a data race, a divergent barrier, or work that continued after the launch.
    Race,
    /// A checker saw a result depend on uninitialised shared memory or registers.
    Uninitialised,
    /// A checker saw a result depend on what an output or a work buffer held before the launch.
    Unwritten,
    /// An input was changed in a way that its bytes do not show.
    InputModified,
}

/// A line of a kernel's source, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl FaultKind {
    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault { kind: self, message: message.into(), location: None }
    }
}

impl Fault {
    /// Blames a line, and starts the message with it.
    pub fn at(self, location: Location) -> Fault {
        Fault { message: format!("{location}: {}", self.message), location: Some(location), ..self }
    }

    /// Any other fault leaves the worker fit for use.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind, FaultKind::Crash | FaultKind::Timeout)
    }

    /// The message, without the line that it starts with.
    pub fn cause(&self) -> &str {
        let rest = self.location.as_ref().and_then(|location| self.message.strip_prefix(&format!("{location}: ")));
        rest.unwrap_or(&self.message)
    }
}

impl From<SourceError> for Fault {
    fn from(SourceError(message): SourceError) -> Fault {
        FaultKind::Build.because(message)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}
