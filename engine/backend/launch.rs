//! One run of a built kernel: its passes, their arguments, and the memory that they work on.

use std::time::Duration;

use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

use super::Bytes;

/// An alignment that satisfies every driver's rule for a binding's offset. OpenCL on Apple's GPUs needs a page.
pub const START_ALIGNMENT: usize = if cfg!(target_vendor = "apple") { 4096 } else { 1024 };

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub passes: Vec<Pass>,
    /// Each case is launched as variants 0 and 1, which must give the same result. A backend should vary everything
    /// that must not matter between them: thread order, and the initial contents of shared memory and registers.
    pub variant: u32,
    /// When the engine will end the worker. A device that stops just before can say where the kernel was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// Whether a launcher first forgets its earlier calls, as if its program had just started.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restarts_host_code: bool,
    /// The position of the config that each of a Python kernel's autotuners must take. `None` lets them choose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<usize>,
    /// On the virtual GPU, the allocation number of the first buffer. The caller then knows each buffer's address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_allocation: Option<usize>,
    /// On a device that `samples_blocks`, the greatest share of the grid's to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled_share: Option<f64>,
    /// On such a device, a launch that would run more is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_threads: Option<u64>,
    /// `Some` for a shader.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subgroups: Option<Subgroups>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subgroups {
    /// The only sizes that the kernel is meant for. Empty if it must work with any.
    pub stated_sizes: Vec<u32>,
    /// For a device that can vary them. A case's launches all get the same, since the order of a sum depends on it.
    pub chosen: SubgroupShape,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubgroupShape {
    pub size: u32,
    /// Whether each subgroup has consecutive threads, in order.
    pub is_linear: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// The index of the source's entry to run. Defaults to the pass's own position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<usize>,
    /// The number of thread blocks on each axis. If any is zero, the pass is skipped.
    pub groups: [u64; 3],
    /// The threads per block, if the spec gives them.
    pub block: Option<[u64; 3]>,
    /// How many axes the spec wrote in `groups` or `block`.
    pub axes: usize,
    /// Bytes of dynamic shared memory.
    pub shared: u64,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// The name in the spec, for messages. Rust kernels look their arguments up by it.
    pub name: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    /// An index into the launch's buffers. Two arguments share one when an output is in place.
    Buffer(usize),
    /// A number or vector, as the little-endian bytes of each lane in turn.
    Scalar { dtype: Dtype, bytes: Vec<u8> },
    /// The size in bytes of a local (shared) memory argument.
    Local(u64),
    /// An optional parameter that the spec does not supply, which is filled with zeros.
    Unset,
}

/// A tensor between two guards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// The stride of each axis, in elements.
    pub strides: Vec<usize>,
    /// The number of elements from `start` to the tensor's first element.
    pub offset: usize,
    /// Where in `bytes` the kernel's pointer or binding starts. This is a multiple of [`START_ALIGNMENT`], plus any
    /// number of elements in a language that takes pointers.
    pub start: usize,
    /// Where the trailing guard starts, which is `start` for an empty tensor.
    pub end: usize,
    /// How many bytes after `end` the kernel may read.
    #[serde(default)]
    pub reads_past: usize,
    #[serde(default)]
    pub role: Role,
    /// The tensor and its guards, a multiple of 256 bytes long. Sent after the message, unless it is in shared memory.
    #[serde(skip)]
    pub bytes: Bytes,
}

/// What a kernel may do with a buffer, for a device that follows uninitialised memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Input,
    /// A result that starts uninitialised.
    Output,
    /// A result that starts with values: it is in place, or zeroed.
    #[default]
    Updated,
    /// A work buffer that starts uninitialised.
    Scratch,
    /// A work buffer that starts with values.
    InitialisedScratch,
}

/// Where a tensor is in a launch's buffers, for a worker that wraps it in an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorView {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// The stride of each axis, in elements.
    pub strides: Vec<usize>,
    pub buffer: usize,
    /// The byte offset of the first element.
    pub start: usize,
    pub is_output: bool,
}

impl Launch {
    /// The passes that have at least one thread block, each with the index of its entry.
    pub fn working_passes(&self) -> impl Iterator<Item = (usize, &Pass)> {
        let passes = self.passes.iter().enumerate().filter(|(_, pass)| !pass.groups.contains(&0));
        passes.map(|(position, pass)| (pass.entry.unwrap_or(position), pass))
    }
}

impl Buffer {
    /// The part of `bytes` that the kernel may read.
    pub fn readable(&self) -> std::ops::Range<usize> {
        self.start..self.end + self.reads_past
    }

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
