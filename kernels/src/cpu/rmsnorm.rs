//! RMS normalisation over rows.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::reduce::sum_squared_deviations;
use super::threads::{for_each_block, rows_per_block};
use super::vector::{Isa, Vector};

/// `y = x / sqrt(mean(x²) + eps) · weight` in each row, which is as long as `weight`.
pub fn rmsnorm<T: Float>(cpu: Cpu, x: &[T], weight: &[T], y: &mut [T], eps: f64) {
    let (cols, weight) = (weight.len(), T::widen(cpu, weight));
    assert!(x.len() == y.len() && x.len().is_multiple_of(cols), "x and y must be [rows, weight.len()]");
    for_each_block(y, rows_per_block(cols) * cols, 2, &|block, y| {
        T::write_rounded(cpu, y, |y| rmsnorm_block(cpu, &T::widen(cpu, &x[block]), &weight, y, Real::from_f64(eps)));
    });
}

fn rmsnorm_block<R: Real>(cpu: Cpu, x: &[R], weight: &[R], y: &mut [R], eps: R) {
    for (x, y) in x.chunks(weight.len()).zip(y.chunks_mut(weight.len())) {
        dispatch!(cpu, isa => rmsnorm_row(isa, x, weight, y, eps));
    }
}

#[inline(always)]
fn rmsnorm_row<I: Isa, R: Real>(isa: I, x: &[R], weight: &[R], y: &mut [R], eps: R) {
    let mean_square = sum_squared_deviations(isa, x, R::ZERO) / R::from_f64(x.len() as f64);
    let scale = isa.splat(R::from_f64(1.0) / (mean_square + eps).sqrt());
    let lanes = I::Vector::<R>::LANES;
    for ((x, weight), y) in x.chunks(lanes).zip(weight.chunks(lanes)).zip(y.chunks_mut(lanes)) {
        (isa.load(x, R::ZERO) * scale * isa.load(weight, R::ZERO)).store(y);
    }
}
