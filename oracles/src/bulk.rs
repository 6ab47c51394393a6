//! Helpers for loops over large tensors: SIMD dispatch, cache-sized blocks, and a thread pool.

use std::ops::Range;

use bytemuck::Zeroable;
use rayon::prelude::*;

/// Elements in a block: enough to amortise a call, and few enough to stay in cache.
pub const BLOCK: usize = 2048;
/// In bytes.
pub const HUGE_PAGE: usize = 2 << 20;
/// With fewer blocks than this, waking another thread costs more than it saves.
const BLOCKS_PER_TASK: usize = 4;
/// With more, one core may be left to finish alone.
const MOST_BLOCKS_PER_TASK: usize = 64;

/// Evaluates an expression with AVX-512 or AVX2 enabled, if the CPU has it.
///
/// Only inlined code gets those instructions. The result has the same bits either way, since Rust never fuses or
/// reorders float arithmetic by itself. Return a running result, since one that is borrowed may stay in memory.
#[macro_export]
macro_rules! vectorised {
    ($work:expr) => {
        $crate::bulk::with_widest_vectors(
            #[inline(always)]
            || $work,
        )
    };
}

#[inline(always)]
pub fn with_widest_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        let level = fearless_simd::Level::new();
        if let Some(avx512) = level.as_avx512() {
            return fearless_simd::Simd::vectorize(avx512, work);
        }
        if let Some(avx2) = level.as_avx2() {
            return fearless_simd::Simd::vectorize(avx2, work);
        }
    }
    work()
}

/// A branch-free select. With `if`, the compiler would move loads into the branches, and the loop would not vectorise.
#[inline(always)]
pub fn choose(holds: bool, then: f64, otherwise: f64) -> f64 {
    std::hint::select_unpredictable(holds, then, otherwise)
}

/// Calls `work` with the index range and the elements of each block of `items`, in parallel if there are many blocks.
pub fn map_blocks<T: Send, R: Send>(
    items: &mut [T],
    block: usize,
    work: &(dyn Fn(Range<usize>, &mut [T]) -> R + Sync),
) -> Vec<R> {
    let each = |(number, items): (usize, &mut [T])| work(number * block..number * block + items.len(), items);
    if items.len() < 2 * BLOCKS_PER_TASK * block {
        return items.chunks_mut(block).enumerate().map(each).collect();
    }
    items
        .par_chunks_mut(block)
        .enumerate()
        .with_min_len(BLOCKS_PER_TASK)
        .with_max_len(MOST_BLOCKS_PER_TASK)
        .map(each)
        .collect()
}

/// Splits `0..length` into blocks, and calls `work` with the index range of each.
pub fn map_ranges<R: Send>(length: usize, block: usize, work: &(dyn Fn(Range<usize>) -> R + Sync)) -> Vec<R> {
    map_blocks(&mut vec![(); length], block, &|at, _| work(at))
}

/// Builds a vector block by block. `fill` gets each block's index range and its elements, which start as zeros.
pub fn generate<T: Zeroable + Send>(length: usize, fill: &(dyn Fn(Range<usize>, &mut [T]) + Sync)) -> Vec<T> {
    let mut all = Vec::with_capacity(length);
    let memory = &mut all.spare_capacity_mut()[..length];
    request_huge_pages(memory);
    map_blocks(memory, BLOCK, &|at, block| {
        // SAFETY: `write_bytes` zeroes the entire block, and zeros are a valid `T`.
        let block = unsafe {
            block.as_mut_ptr().write_bytes(0, block.len());
            block.assume_init_mut()
        };
        fill(at, block);
    });
    // SAFETY: every block has been written.
    unsafe { all.set_len(length) };
    all
}

/// Asks Linux for transparent huge pages: the page faults of a large tensor cost more than filling it.
#[cfg(target_os = "linux")]
fn request_huge_pages<T>(memory: &mut [T]) {
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    if let Some(length @ HUGE_PAGE..) = size_of_val(memory).checked_sub(skipped) {
        // SAFETY: the range lies within `memory`, and this advice changes no byte of it.
        unsafe { libc::madvise(start.add(skipped).cast(), length - length % HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn request_huge_pages<T>(_: &mut [T]) {}

/// The largest of `magnitudes`, or zero if there are none. No magnitude may be NaN. Comparing their bits as integers
/// lets the loop vectorise.
#[inline(always)]
pub fn max_magnitude(magnitudes: impl Iterator<Item = f64>) -> f64 {
    let mut greatest = 0;
    for magnitude in magnitudes {
        greatest = greatest.max(magnitude.to_bits() as i64);
    }
    f64::from_bits(greatest as u64)
}
