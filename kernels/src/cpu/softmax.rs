//! Softmax over rows.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::math::exp_nonpositive;
use super::products::multiply;
use super::reduce::{maximum, total};
use super::threads::{for_each_block, rows_per_block};
use super::vector::{Isa, Vector};

/// The softmax of each row of `cols` elements. An entry of `-inf` gives 0, but a row of nothing else gives NaN.
pub fn softmax<T: Float>(cpu: Cpu, x: &[T], y: &mut [T], cols: usize) {
    assert!(x.len() == y.len() && x.len().is_multiple_of(cols), "x and y must be [rows, cols]");
    for_each_block(y, rows_per_block(cols) * cols, 4, &|block, y| {
        let x = T::widen(cpu, &x[block]);
        T::write_rounded(cpu, y, |y| softmax_block(cpu, &x, y, cols));
    });
}

pub fn softmax_block<R: Real>(cpu: Cpu, x: &[R], y: &mut [R], cols: usize) {
    for (x, y) in x.chunks(cols).zip(y.chunks_mut(cols)) {
        dispatch!(cpu, isa => softmax_row(isa, x, y));
    }
}

#[inline(always)]
fn softmax_row<I: Isa, R: Real>(isa: I, x: &[R], y: &mut [R]) {
    let lanes = I::Vector::<R>::LANES;
    let largest = maximum(isa, x);
    for (x, y) in x.chunks(lanes).zip(y.chunks_mut(lanes)) {
        exp_nonpositive::<I, R>(isa, isa.load(x, largest) - isa.splat(largest)).store(y);
    }
    multiply(isa, y, R::from_f64(1.0) / total(isa, y));
}
