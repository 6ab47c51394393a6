//! One run of a built kernel: its passes, their arguments, and the memory that they work on.

use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

use super::Bytes;

/// No driver asks more of a binding's offset. OpenCL on Apple's GPUs asks for a page.
pub const START_ALIGNMENT: usize = if cfg!(target_vendor = "apple") { 4096 } else { 1024 };

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub passes: Vec<Pass>,
    /// Each case is launched as variants 0 and 1, and must give the same result. Let all that should not matter differ
    /// between them: the order of threads, and what fresh shared memory or registers hold.
    pub variant: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// Which of the source's `entries` it runs. By default, the one at its own position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<usize>,
    /// With a zero among them, the pass does nothing.
    pub groups: [u64; 3],
    /// Threads per group, where the spec gives them.
    pub block: Option<[u64; 3]>,
    /// How many axes the spec wrote in `groups` or `block`.
    pub axes: usize,
    /// Bytes of dynamic shared memory.
    pub shared: u64,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// As the spec has it, for messages. Rust kernels find their arguments by it.
    pub name: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    /// An index into the launch's buffers. Two arguments share one when an output is in place.
    Buffer(usize),
    /// The little-endian bytes of each lane in turn.
    Scalar { dtype: Dtype, bytes: Vec<u8> },
    /// Bytes of local memory.
    Local(u64),
    /// An optional parameter that the spec does not supply. It gets zeros.
    Unset,
}

/// A tensor between two guards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<usize>,
    /// Elements from `start` to the first one.
    pub offset: usize,
    /// Where in `bytes` the kernel's pointer or binding starts: a multiple of 1024, except in C and CUDA, where it may
    /// be any whole number of elements past one.
    pub start: usize,
    /// Where the trailing guard starts, which is `start` for an empty tensor.
    pub end: usize,
    /// A multiple of 256 in length. Unless it is shared, it travels after the message.
    #[serde(skip)]
    pub bytes: Bytes,
}

/// Where a tensor lies in a launch's buffers, for a worker that makes an array of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<usize>,
    pub buffer: usize,
    /// The byte of the first element.
    pub start: usize,
    pub is_output: bool,
}

impl Launch {
    /// The passes that do something, each with the position of its entry.
    pub fn working_passes(&self) -> impl Iterator<Item = (usize, &Pass)> {
        let passes = self.passes.iter().enumerate().filter(|(_, pass)| !pass.groups.contains(&0));
        passes.map(|(position, pass)| (pass.entry.unwrap_or(position), pass))
    }
}

impl Buffer {
    pub fn without_bytes(&self) -> Buffer {
        Buffer {
            name: self.name.clone(),
            shape: self.shape.clone(),
            strides: self.strides.clone(),
            bytes: Bytes::default(),
            ..*self
        }
    }
}
