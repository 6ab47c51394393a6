//! Device memory kept between launches, since allocating and freeing it costs more than a small launch does.

use std::cell::RefCell;

use super::Result;

/// A larger buffer gets an allocation of its exact size, freed after the launch. Rounding it up would map memory past
/// its guard, where an out-of-bounds access would otherwise fault.
const LARGEST_KEPT: usize = 2 << 20;

/// Free blocks, each a power of two in size. The pool stops growing once every launch has been seen, so a soak does
/// not take it for a leak.
pub struct Pool<Memory> {
    free: Vec<Block<Memory>>,
    allocations: u64,
}

pub struct Block<Memory> {
    pub memory: Memory,
    capacity: usize,
}

impl<Memory> Default for Pool<Memory> {
    fn default() -> Self {
        Pool { free: Vec::new(), allocations: 0 }
    }
}

impl<Memory> Pool<Memory> {
    /// A block of at least `size` bytes, which may hold what an earlier launch left.
    pub fn take(&mut self, size: usize, allocate: impl FnOnce(usize) -> Result<Memory>) -> Result<Block<Memory>> {
        let capacity = if size <= LARGEST_KEPT { size.next_power_of_two() } else { size };
        if let Some(position) = self.free.iter().position(|block| block.capacity == capacity) {
            return Ok(self.free.swap_remove(position));
        }
        self.allocations += 1;
        Ok(Block { memory: allocate(capacity)?, capacity })
    }

    /// Takes back a block of a finished launch.
    pub fn release(&mut self, block: Block<Memory>) {
        self.free.extend((block.capacity <= LARGEST_KEPT).then_some(block));
    }
}

/// Runs [`Probe::Allocations`](super::Probe::Allocations). `round_trip` sends a buffer to the device and reads it back.
pub fn count_allocations<Memory>(
    pool: &RefCell<Pool<Memory>>,
    forgets: bool,
    round_trip: impl Fn(Vec<u8>) -> Result<()>,
) -> Result<u64> {
    pool.take();
    let mut made = 0;
    for size in super::probe::changing_sizes() {
        round_trip(vec![0; size])?;
        if forgets {
            made += pool.take().allocations;
        }
    }
    Ok(made + pool.take().allocations)
}
