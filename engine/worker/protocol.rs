//! The messages between the engine and a worker. Each is one line of JSON, then the bytes of its buffers.

use std::io::{self, BufRead, Read, Write};

use kernspec_kernels::primitives::Schedule;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Usage;
use crate::backend::{Buffer, Bytes, Device, Fault, Formula, Framework, Launch, Place, Probe, Setup, Timing};
use crate::language::{Signature, Source};

pub const VERSION: u32 = 1;
const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Open {
        protocol: u32,
        backend: String,
        setup: Setup,
        /// The path of a file in memory that the worker may map.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        memory: Option<String>,
    },
    Build {
        program: usize,
        source: Source,
    },
    /// `sizes` gives the length of each buffer's bytes.
    Launch {
        program: usize,
        launch: Launch,
        buffers: Vec<Buffer>,
        sizes: Vec<usize>,
        /// Only for Python.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tensors: Vec<Place>,
        /// What each byte of memory that the kernel allocates is to hold.
        #[serde(default)]
        fill: u8,
        /// Asks for the time of so many runs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        repeats: Option<u32>,
        /// Where each buffer lies in the memory that is shared. With these, no bytes travel.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        regions: Vec<Region>,
    },
    /// A launch on each tensor repeated so many `times`. Its answer has every buffer twice, as `repeat::fold` says.
    Repeat {
        program: usize,
        launch: Launch,
        buffers: Vec<Buffer>,
        sizes: Vec<usize>,
        times: Vec<usize>,
    },
    /// A framework's launch.
    Evaluate {
        #[serde(flatten)]
        formula: Formula,
        tensors: Vec<Place>,
        variant: u32,
        sizes: Vec<usize>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        repeats: Option<u32>,
    },
    /// Builds the primitives, unless the worker has them already.
    Prepare {
        is_double: bool,
    },
    /// A launch of the primitives.
    Compose {
        schedule: Schedule,
        variant: u32,
        buffers: Vec<Buffer>,
        sizes: Vec<usize>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        regions: Vec<Region>,
    },
    /// This and `Probe` are only for kernspec's own workers.
    Usage {},
    Probe {
        probe: Probe,
        is_faulty: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub offset: u64,
    pub capacity: usize,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Opened {
        device: Device,
        #[serde(default)]
        instruction_sets: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        framework: Option<Box<Framework>>,
        /// It has opened the `memory`.
        #[serde(default)]
        maps_memory: bool,
    },
    Built {
        signatures: Vec<Signature>,
    },
    /// The bytes of every buffer follow, at the same sizes.
    Launched {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timing: Option<Timing>,
    },
    Usage(Usage),
    Counted(Option<u64>),
    Fault(Fault),
}

pub fn send(stream: &mut impl Write, message: &impl Serialize, buffers: &[Buffer]) -> io::Result<()> {
    let mut stream = io::BufWriter::with_capacity(1 << 16, stream);
    serde_json::to_writer(&mut stream, message)?;
    stream.write_all(b"\n")?;
    buffers.iter().filter(|buffer| travels(buffer)).try_for_each(|buffer| stream.write_all(&buffer.bytes))?;
    stream.flush()
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::with_capacity(2048);
    if stream.take(MAX_LINE_BYTES).read_line(&mut line)? as u64 == MAX_LINE_BYTES {
        let message = format!("a message may have {} MiB", MAX_LINE_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    Ok(serde_json::from_str(&line)?)
}

/// Fills each buffer's bytes, which already have their length.
pub fn receive_bytes(stream: &mut impl BufRead, buffers: &mut [Buffer]) -> io::Result<()> {
    buffers.iter_mut().filter(|buffer| travels(buffer)).try_for_each(|buffer| stream.read_exact(&mut buffer.bytes))
}

pub fn travels(buffer: &Buffer) -> bool {
    matches!(buffer.bytes, Bytes::Own(_))
}
