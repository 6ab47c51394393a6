//! Sums of rows.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::reduce::total;
use super::threads::{BLOCK_LEN, for_each_block, rows_per_block};

/// `y[r]` is the sum of row `r` of `x[y.len(), cols]`.
pub fn sum<T: Float>(cpu: Cpu, x: &[T], y: &mut [T], cols: usize) {
    assert_eq!(x.len(), y.len() * cols, "x must be [y.len(), cols]");
    for_each_block(y, rows_per_block(cols), cols, &|rows, y| {
        T::write_rounded(cpu, y, |y| {
            for (row, y) in rows.zip(y) {
                *y = sum_row(cpu, &x[row * cols..][..cols]);
            }
        });
    });
}

/// A long row is summed in blocks, which lets threads share it and keeps each chain of roundings short.
fn sum_row<T: Float>(cpu: Cpu, row: &[T]) -> T::Real {
    if row.len() <= BLOCK_LEN {
        return sum_block(cpu, &T::widen(cpu, row));
    }
    let blocks: Vec<&[T]> = row.chunks(BLOCK_LEN).collect();
    let mut partials = vec![T::Real::ZERO; blocks.len()];
    for_each_block(&mut partials, 1, BLOCK_LEN, &|range, partial| partial[0] = sum_row(cpu, blocks[range.start]));
    sum_block(cpu, &partials)
}

fn sum_block<R: Real>(cpu: Cpu, x: &[R]) -> R {
    dispatch!(cpu, isa => total(isa, x))
}
