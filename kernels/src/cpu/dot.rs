//! Dot products of rows.

use super::dispatch::Cpu;
use super::float::Float;
use super::products::dot_each_row;
use super::threads::{for_each_block, rows_per_block};

/// `y[r]` is the dot product of row `r` of `a[y.len(), cols]` with the same row of `b`.
pub fn dot<T: Float>(cpu: Cpu, a: &[T], b: &[T], y: &mut [T], cols: usize) {
    assert!(a.len() == y.len() * cols && b.len() == a.len(), "a and b must be [y.len(), cols]");
    for_each_block(y, rows_per_block(cols), cols, &|rows, y| {
        let [a, b] = [a, b].map(|matrix| T::widen(cpu, &matrix[rows.start * cols..rows.end * cols]));
        T::write_rounded(cpu, y, |y| {
            for (row, y) in y.chunks_mut(1).enumerate() {
                dot_each_row(cpu, &a[row * cols..][..cols], &b[row * cols..][..cols], y);
            }
        });
    });
}
