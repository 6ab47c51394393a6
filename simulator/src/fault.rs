//! Why a program could not be loaded, or why a run stopped.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    /// For the kernel's author. It names the lines, the threads and the element.
    pub message: String,
    /// The line that is most to blame.
    pub location: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The module is not valid PTX or SPIR-V, or the launch does not fit the kernel.
    Invalid,
    /// A kernel can reach an instruction or a function that the simulator does not have.
    Unsupported,
    /// The launch needs more than the simulator can give.
    Limit,
    /// The launch has more threads than [`crate::Settings::most_threads`].
    TooManyThreads,
    OutOfBounds,
    Misaligned,
    /// A trap, a failed `assert`, or a stack overflow.
    Trap,
    /// A data race, or a missing fence or wait.
    Race,
    /// A divergent barrier, or threads that wait for each other for ever.
    Deadlock,
    /// A result depends on uninitialised registers, shared or local memory, or on an idle lane's value.
    Uninitialised,
    /// A result depends on what an output or a work buffer held before it was written.
    Unwritten,
    Timeout,
}

/// A line of the kernel's source or, with no line information, a line of the PTX or an instruction of the SPIR-V.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl FaultKind {
    pub(crate) fn because(self, message: impl Into<String>) -> Fault {
        Fault { kind: self, message: message.into(), location: None }
    }

    /// A fault whose message starts with its line.
    pub(crate) fn at(self, location: Location, message: impl fmt::Display) -> Fault {
        Fault { kind: self, message: format!("{location}: {message}"), location: Some(location) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
