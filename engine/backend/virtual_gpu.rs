//! What `cuda-sim` and `spirv-sim` share: the simulator's view of a launch's buffers, and its faults as the engine's.

use std::time::Duration;

use kernspec_simulator as machine;

use super::{Buffer, Fault, FaultKind, Launch, Location, ProgramNotes, Role, stale};

/// A launch with no timeout of its own is stopped by the engine.
const NO_TIMEOUT: Duration = Duration::from_secs(1 << 24);
/// The share of a timeout that the simulator takes. The rest is for its answer, which names the loop, to arrive.
const SHARE_OF_TIMEOUT: f64 = 0.85;

pub fn notes(program: &machine::Program) -> ProgramNotes {
    let lines = program.lines().into_iter().map(|line| (line.location.into(), line.is_reached));
    ProgramNotes { lines: Some(lines.collect()), runs_in_copies: !program.has_variables(), ..ProgramNotes::default() }
}

/// A launch's schedule and poison.
pub fn settings(launch: &Launch, buffers: &[Buffer]) -> machine::Settings {
    machine::Settings {
        schedule: match launch.variant % 2 {
            0 => machine::Schedule::Ascending,
            _ => machine::Schedule::Interleaved,
        },
        poison: stale::word(launch.variant, buffers),
        time_limit: launch.timeout.map_or(NO_TIMEOUT, |timeout| timeout.mul_f64(SHARE_OF_TIMEOUT)),
        sampled_share: launch.sampled_share,
        most_threads: launch.most_threads,
    }
}

/// Names the element at a byte offset as `x[12]`, counting from the kernel's pointer.
pub fn element_namer(buffer: &Buffer) -> impl Fn(i64) -> String + use<> {
    let (name, size) = (buffer.name.clone(), buffer.dtype.size() as i64);
    move |byte| format!("{name}[{}]", byte.div_euclid(size))
}

/// The tensor without its guards, since the simulator stops any access outside it.
pub fn allocation<'a>((buffer, element): (&'a mut Buffer, &'a impl Fn(i64) -> String)) -> machine::Buffer<'a> {
    let readable = buffer.readable();
    machine::Buffer {
        name: &buffer.name,
        role: match buffer.role {
            Role::Input => machine::Role::Input,
            // A kernel writes half a byte by reading the whole. The poison shows whether it keeps the other half.
            Role::Output if buffer.dtype.bits() < 8 => machine::Role::Updated,
            Role::Scratch if buffer.dtype.bits() < 8 => machine::Role::InitialisedScratch,
            Role::Output => machine::Role::Output,
            Role::Updated => machine::Role::Updated,
            Role::Scratch => machine::Role::Scratch,
            Role::InitialisedScratch => machine::Role::InitialisedScratch,
        },
        read_only_tail: buffer.reads_past,
        misalignment: buffer.start % 1024,
        bytes: &mut buffer.bytes[readable],
        element,
    }
}

impl From<machine::Fault> for Fault {
    fn from(fault: machine::Fault) -> Fault {
        let kind = match fault.kind {
            machine::FaultKind::Invalid => FaultKind::Build,
            machine::FaultKind::Unsupported => FaultKind::Unsupported,
            machine::FaultKind::Limit => FaultKind::Limit,
            machine::FaultKind::TooManyThreads => FaultKind::TooManyThreads,
            machine::FaultKind::OutOfBounds => FaultKind::StrayAccess,
            machine::FaultKind::Misaligned | machine::FaultKind::Trap => FaultKind::Crash,
            machine::FaultKind::Race | machine::FaultKind::Deadlock => FaultKind::Race,
            machine::FaultKind::Uninitialised => FaultKind::Uninitialised,
            machine::FaultKind::Unwritten => FaultKind::Unwritten,
            machine::FaultKind::Timeout => FaultKind::Timeout,
        };
        Fault { kind, message: fault.message, location: fault.location.map(Location::from) }
    }
}

impl From<Location> for machine::Location {
    fn from(Location { file, line }: Location) -> machine::Location {
        machine::Location { file, line }
    }
}

impl From<machine::Location> for Location {
    fn from(machine::Location { file, line }: machine::Location) -> Location {
        Location { file, line }
    }
}
