//! The messages between the engine and a worker. Each is one line of JSON, then the bytes of its buffers.

use std::io::{self, BufRead, Write};

use kernspec_kernels::primitives::Schedule;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backend::{Buffer, Device, Fault, Launch, Setup, Signature, Source};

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
        instruction_sets: Vec<String>,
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
