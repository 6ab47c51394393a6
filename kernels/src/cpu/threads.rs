//! Splits an output into blocks for the thread pool. Only sizes decide the blocks, so the number of threads cannot
//! change a result.

use std::ops::Range;

use rayon::prelude::*;

/// Elements that a task works on: few enough that they stay in cache between passes.
pub const BLOCK_LEN: usize = 1 << 13;

/// Below about this many arithmetic steps, waking other threads costs more than it saves.
const PARALLEL_WORK: usize = 1 << 17;

/// The number of rows of `cols` elements that fit in a block, and at least one.
pub fn rows_per_block(cols: usize) -> usize {
    (BLOCK_LEN / cols.max(1)).max(1)
}

/// Calls `task` with the index range and the elements of each block of `y`. `work_per_element`, in arithmetic steps,
/// decides whether to use threads.
pub fn for_each_block<T: Send>(
    y: &mut [T],
    block_len: usize,
    work_per_element: usize,
    task: &(dyn Fn(Range<usize>, &mut [T]) + Sync),
) {
    if y.is_empty() {
        return;
    }
    let run = |(index, block): (usize, &mut [T])| task(index * block_len..index * block_len + block.len(), block);
    if y.len() > block_len && y.len().saturating_mul(work_per_element) >= PARALLEL_WORK {
        y.par_chunks_mut(block_len).enumerate().for_each(run);
    } else {
        y.chunks_mut(block_len).enumerate().for_each(run);
    }
}
