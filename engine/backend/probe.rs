//! Probes: the self-checks that test a device API directly, where no kernel could show the behaviour.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Result;

/// A probe returns a count: 1 for success and 0 for failure, except for `Allocations`. Each has a deliberately faulty
/// version, which shows that the self-check can fail.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    /// Counts device allocations over many launches of varying sizes. The faulty version pools no buffers.
    Allocations,
    /// Another device's buffer is rejected. The faulty version passes the device's own buffer.
    ForeignBuffer,
    /// A copy completes while an earlier kernel is still running. The faulty version puts both in one queue.
    Overlap,
    /// A kernel and the host see each other's writes with no copy. The faulty version's kernel works on a copy.
    UnifiedMemory,
    /// Bytes are copied to another device. The faulty version copies only half of them.
    PeerCopy,
}

/// The size in bytes of the buffer in each launch of [`Probe::Allocations`].
pub fn changing_sizes() -> impl Iterator<Item = usize> {
    (0..200).map(|launch| 4 * (1 + launch * 7919 % 4096))
}

pub const WORDS: usize = 4096;

/// Test data in which every word is different.
pub fn pattern() -> Vec<u32> {
    (1..=WORDS as u32).map(|word| word.wrapping_mul(0x9e37_79b9)).collect()
}

/// The body of a kernel, in OpenCL C or CUDA, whose thread `i` scrambles `words[i]` `turns` times.
pub const STIR: &str = "unsigned word = words[i];
    for (unsigned turn = 0; turn < turns; turn++) word = (word ^ (word >> 15)) * 1664525u + 1u;
    words[i] = word;";

/// The expected result of one turn of [`STIR`] on [`pattern`].
pub fn stirred() -> Vec<u32> {
    pattern().into_iter().map(|word| (word ^ (word >> 15)).wrapping_mul(1_664_525).wrapping_add(1)).collect()
}

/// Doubles the kernel's length until a copy overtakes it, or until several long kernels have blocked the copy.
pub fn ever_overlaps(mut overlaps: impl FnMut(u32) -> Result<bool>) -> Result<bool> {
    const LONG: Duration = Duration::from_millis(150);
    let (mut turns, mut long_attempts) = (1u32 << 20, 0);
    while long_attempts < 5 {
        let start = Instant::now();
        if overlaps(turns)? {
            return Ok(true);
        }
        match turns.checked_mul(2).filter(|_| start.elapsed() < LONG) {
            Some(more) => turns = more,
            None => long_attempts += 1,
        }
    }
    Ok(false)
}
