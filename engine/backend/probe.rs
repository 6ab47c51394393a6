//! What the runtime checks ask of an API itself, where no kernel could show it.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Result;

/// Each gives a count. For all but the first it is 1 where all went as it should, and otherwise 0.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    /// Of device buffers, in many launches of changing sizes. The faulty twin keeps none between them.
    Allocations,
    /// Another device's buffer is refused. The twin's buffer is its own.
    ForeignBuffer,
    /// A copy ends, whole, while an earlier kernel has not. The twin puts both in one queue.
    Overlap,
    /// A kernel and the host see each other's writes, with no copy. The twin's kernel works on a copy.
    UnifiedMemory,
    /// Bytes reach another device. The twin copies only half of them.
    PeerCopy,
}

pub const WORDS: usize = 4096;

/// No two of its words are alike.
pub fn pattern() -> Vec<u32> {
    (1..=WORDS as u32).map(|word| word.wrapping_mul(0x9e37_79b9)).collect()
}

/// The body of a kernel whose thread `i` stirs `words[i]` so many `turns`, in OpenCL C or in CUDA.
pub const STIR: &str = "unsigned word = words[i];
    for (unsigned turn = 0; turn < turns; turn++) word = (word ^ (word >> 15)) * 1664525u + 1u;
    words[i] = word;";

/// The pattern after one turn.
pub fn stirred() -> Vec<u32> {
    pattern().into_iter().map(|word| (word ^ (word >> 15)).wrapping_mul(1_664_525).wrapping_add(1)).collect()
}

/// Tries ever more turns, until a copy overtakes the kernel or several long kernels have held it back.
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
