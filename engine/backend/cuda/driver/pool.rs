//! Device memory kept between launches, since `cuMemAlloc` and `cuMemFree` cost more than a small launch does.

use super::Memory;
use crate::backend::Result;

/// A larger buffer gets an allocation of its exact size, freed after the launch. Rounding it up would map memory past
/// its guard, where an out-of-bounds access would otherwise fault.
const LARGEST_KEPT: usize = 2 << 20;

/// Free blocks, each a power of two in size. The pool stops growing once every launch has been seen, so a soak does
/// not take it for a leak.
#[derive(Default)]
pub struct Pool {
    free: Vec<Memory>,
    /// Calls of `cuMemAlloc` so far.
    pub allocations: u64,
}

impl Pool {
    /// Copies all of `bytes` to the device, so the guards and the poison replace whatever an earlier launch left.
    pub fn upload(&mut self, bytes: &[u8]) -> Result<Memory> {
        let capacity = if bytes.len() <= LARGEST_KEPT { bytes.len().next_power_of_two() } else { bytes.len() };
        let memory = match self.free.iter().position(|block| block.capacity == capacity) {
            Some(position) => self.free.swap_remove(position),
            None => {
                self.allocations += 1;
                Memory::allocate(capacity)?
            }
        };
        memory.write(bytes)?;
        Ok(memory)
    }

    /// Takes back the blocks of a finished launch.
    pub fn release(&mut self, blocks: Vec<Memory>) {
        self.free.extend(blocks.into_iter().filter(|block| block.capacity <= LARGEST_KEPT));
    }
}
