//! Loops over many elements: in vector registers, a block at a time, and on every core.

use std::ops::Range;

use bytemuck::Zeroable;
use rayon::prelude::*;

/// Elements that are worked on together: enough to pay for the call, few enough to stay in cache.
pub const BLOCK: usize = 2048;
/// With fewer blocks than this, waking another thread costs more than it saves.
const BLOCKS_PER_TASK: usize = 4;

/// Evaluates an expression with AVX2 where the processor has it. Only inlined code gets those instructions, and it gives
/// the same bits either way, since Rust neither fuses nor reorders arithmetic unasked.
#[macro_export]
macro_rules! vectorised {
    ($work:expr) => {
        $crate::bulk::with_wide_vectors(
            #[inline(always)]
            || $work,
        )
    };
}

#[inline(always)]
pub fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
        return fearless_simd::Simd::vectorize(avx2, work);
    }
    work()
}

/// `if`, with both sides evaluated. A branch would draw loads into it, and then the loop would not vectorise.
#[inline(always)]
pub fn choose(holds: bool, then: f64, otherwise: f64) -> f64 {
    std::hint::select_unpredictable(holds, then, otherwise)
}

/// Maps each block of `items`, which is given with its place.
pub fn map_blocks<T: Send, R: Send>(
    items: &mut [T],
    block: usize,
    work: &(dyn Fn(Range<usize>, &mut [T]) -> R + Sync),
) -> Vec<R> {
    let each = |(number, items): (usize, &mut [T])| work(number * block..number * block + items.len(), items);
    if items.len() < 2 * BLOCKS_PER_TASK * block {
        return items.chunks_mut(block).enumerate().map(each).collect();
    }
    items.par_chunks_mut(block).enumerate().with_min_len(BLOCKS_PER_TASK).map(each).collect()
}

/// Maps each block of the indices below `length`.
pub fn map_ranges<R: Send>(length: usize, block: usize, work: &(dyn Fn(Range<usize>) -> R + Sync)) -> Vec<R> {
    map_blocks(&mut vec![(); length], block, &|at, _| work(at))
}

/// A vector whose blocks `fill` writes. They start as zeros.
pub fn generate<T: Zeroable + Send>(length: usize, fill: &(dyn Fn(Range<usize>, &mut [T]) + Sync)) -> Vec<T> {
    let mut all = Vec::with_capacity(length);
    let room = &mut all.spare_capacity_mut()[..length];
    ask_for_large_pages(room);
    map_blocks(room, BLOCK, &|at, block| {
        // SAFETY: it writes zeros to the whole block, and those are a valid `T`.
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

/// Faulting small pages in costs more than filling them does.
#[cfg(target_os = "linux")]
fn ask_for_large_pages<T>(room: &mut [T]) {
    const LARGE_PAGE: usize = 2 << 20;
    let start = room.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(LARGE_PAGE);
    if let Some(length @ LARGE_PAGE..) = size_of_val(room).checked_sub(skipped) {
        // SAFETY: the range lies within `room`, and this advice changes no byte of it.
        unsafe { libc::madvise(start.add(skipped).cast(), length - length % LARGE_PAGE, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_large_pages<T>(_: &mut [T]) {}

/// The greatest of `sizes`, or zero. None is NaN. They are compared as integers, which vectorises.
#[inline(always)]
pub fn greatest_size(sizes: impl Iterator<Item = f64>) -> f64 {
    let mut greatest = 0;
    for size in sizes {
        greatest = greatest.max(size.to_bits() as i64);
    }
    f64::from_bits(greatest as u64)
}
