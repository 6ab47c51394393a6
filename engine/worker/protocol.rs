//! The messages between the engine and a worker. Each is one line of JSON, then the bytes of its buffers.

use std::io::{self, BufRead, Read, Write};

use kernspec_kernels::primitives::Schedule;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Usage;
use super::series::Entry;
use crate::backend::{
    Buffer, Bytes, Device, Fault, Formula, Framework, Launch, Probe, ProgramNotes, Setup, TensorView, Timing,
};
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
        /// The path of a shared memory file that the worker may map.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        memory: Option<String>,
    },
    Build {
        program: usize,
        source: Source,
    },
    /// Launches a built kernel. `sizes` gives each buffer's length in bytes.
    Launch {
        program: usize,
        launch: Launch,
        buffers: Vec<Buffer>,
        sizes: Vec<usize>,
        /// Where each tensor is in the buffers. Only the Python worker gets this.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tensors: Vec<TensorView>,
        /// The byte with which to fill any memory that the kernel allocates.
        #[serde(default)]
        fill: u8,
        /// Asks for the time of this many runs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        repeats: Option<u32>,
        /// Where each buffer is in shared memory. Only the bytes of one with no region, or an empty one, follow.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        regions: Vec<Region>,
    },
    /// Has a framework compute a formula.
    Evaluate {
        #[serde(flatten)]
        formula: Formula,
        tensors: Vec<TensorView>,
        variant: u32,
        sizes: Vec<usize>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        repeats: Option<u32>,
    },
    /// Builds the primitives, unless the worker has them already.
    Prepare {
        is_double: bool,
    },
    /// Runs a composite on the prepared primitives.
    Compose {
        schedule: Schedule,
        variant: u32,
        buffers: Vec<Buffer>,
        sizes: Vec<usize>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        regions: Vec<Region>,
    },
    /// Runs many launches or composites, and gets one answer. The last of the `regions` is the stage: see `series.rs`.
    Series {
        entries: Vec<Entry>,
        regions: Vec<Region>,
    },
    /// Asks for the worker's resource usage. Only this executable's workers get `Usage` and `Probe`.
    Usage {},
    Notes {
        program: usize,
    },
    Probe {
        probe: Probe,
        is_faulty: bool,
    },
}

impl Request {
    /// The buffers of a launch or a composite, with their sizes and regions.
    pub(super) fn memory(&mut self) -> Option<(&mut Vec<Buffer>, &[usize], &[Region])> {
        match self {
            Request::Launch { buffers, sizes, regions, .. } | Request::Compose { buffers, sizes, regions, .. } => {
                Some((buffers, sizes, regions))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub offset: u64,
    pub capacity: usize,
    /// It must get no page that the kernel does not touch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sparse: bool,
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
        /// Whether the worker has opened the request's `memory` file.
        #[serde(default)]
        maps_memory: bool,
    },
    Built {
        signatures: Vec<Signature>,
    },
    /// A launch finished. The bytes of every buffer follow, at the sizes of the request.
    Launched {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timing: Option<Timing>,
    },
    /// The user's files that the worker has newly read, such as headers and modules. The reply itself follows.
    Read(Vec<String>),
    Usage(Usage),
    Notes(ProgramNotes),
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

/// Reads each buffer's bytes from the stream. The buffers must already have their lengths.
pub fn receive_bytes(stream: &mut impl BufRead, buffers: &mut [Buffer]) -> io::Result<()> {
    buffers.iter_mut().filter(|buffer| travels(buffer)).try_for_each(|buffer| stream.read_exact(&mut buffer.bytes))
}

/// Whether a buffer's bytes go over the socket, as they do unless they are in shared memory.
pub fn travels(buffer: &Buffer) -> bool {
    matches!(buffer.bytes, Bytes::Own(_))
}
