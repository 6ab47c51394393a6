//! The messages between the engine and a worker. Each is one line of JSON, then the bytes of its buffers.

use std::io::{self, BufRead, Write};

use kernspec_kernels::primitives::Schedule;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backend::{Buffer, Device, Fault, Formula, Framework, Launch, Place, Setup, Signature, Source};

pub const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Open {
        protocol: u32,
        backend: String,
        setup: Setup,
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
    },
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
    },
    Built {
        signatures: Vec<Signature>,
    },
    /// The bytes of every buffer follow, at the same sizes.
    Launched {},
    Fault(Fault),
}

pub fn send(stream: &mut impl Write, message: &impl Serialize, buffers: &[Buffer]) -> io::Result<()> {
    let mut stream = io::BufWriter::with_capacity(1 << 16, stream);
    serde_json::to_writer(&mut stream, message)?;
    stream.write_all(b"\n")?;
    buffers.iter().try_for_each(|buffer| stream.write_all(&buffer.bytes))?;
    stream.flush()
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// Fills each buffer's bytes, which already have their length.
pub fn receive_bytes(stream: &mut impl BufRead, buffers: &mut [Buffer]) -> io::Result<()> {
    buffers.iter_mut().try_for_each(|buffer| stream.read_exact(&mut buffer.bytes))
}
