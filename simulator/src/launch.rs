//! What a caller gives to a run: launches, the buffers that they work on, and settings.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel's position among the program's.
    pub kernel: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub shared: u32,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug)]
pub enum Argument {
    /// The address of one of the run's buffers.
    Buffer(usize),
    Bytes(Vec<u8>),
}

/// An allocation in global memory. Any access outside it is a fault.
pub struct Buffer<'a> {
    pub name: &'a str,
    pub role: Role,
    pub bytes: &'a mut [u8],
    /// How many of the last `bytes` may be read but not written.
    pub read_only_tail: usize,
    /// The address of the first byte, modulo 1,024.
    pub misalignment: usize,
    /// Names the element at a byte offset, which may be out of bounds, as in `x[2, 5]`.
    pub element: &'a dyn Fn(i64) -> String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Not expected to be written, so its reads need no shadow state. A write restarts the run with it shadowed.
    Input,
    /// A result that starts uninitialised.
    Output,
    /// A result that starts with values: it is in place, or zeroed.
    Updated,
    /// A work buffer that starts uninitialised.
    Scratch,
    /// A work buffer that starts with values.
    InitialisedScratch,
}

/// Whose an allocation is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A `__device__` or `__constant__` variable.
    Module,
    /// One of the run's buffers.
    Caller,
    /// From `cudaMalloc`.
    Heap,
    /// Pinned or managed memory, which the host reaches too.
    Host,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub schedule: Schedule,
    /// The word that a read of anything uninitialised gets.
    pub poison: u32,
    /// A run that takes longer fails, and names the loop that it was in.
    pub time_limit: Duration,
    /// Runs at most this share of one grid's blocks, the first and the last among them. A run that needs more is then
    /// refused, as past a limit.
    pub sampled_share: Option<f64>,
    /// A launch that would run more is refused before it starts.
    pub most_threads: Option<u64>,
}

/// The order in which threads run. Races are found under either, but each exposes other faults by their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// Blocks, warps and lanes run in ascending order, each for as long as it can.
    Ascending,
    /// They run in descending order, several blocks at once, and give way after each atomic read.
    Interleaved,
}

/// How a shader's workgroup is divided, which Vulkan and WebGPU leave to the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subgroups {
    /// A power of two, up to 64.
    pub size: usize,
    /// Whether each subgroup has consecutive threads, in order. Otherwise they are dealt out in turn, from the last.
    pub is_linear: bool,
}

impl Default for Subgroups {
    fn default() -> Subgroups {
        Subgroups { size: crate::lanes::WARP_SIZE, is_linear: true }
    }
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            schedule: Schedule::Ascending,
            poison: u32::MAX,
            time_limit: Duration::from_secs(60),
            sampled_share: None,
            most_threads: None,
        }
    }
}
