//! Layer normalisation over rows.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::reduce::{sum_squared_deviations, total};
use super::threads::{for_each_block, rows_per_block};
use super::vector::{Isa, Vector};

/// `y = (x - mean) / sqrt(variance + eps) · weight + bias` in each row of `cols` elements, with the biased variance.
pub fn layernorm<T: Float>(cpu: Cpu, x: &[T], weight: &[T], bias: &[T], y: &mut [T], cols: usize, eps: f64) {
    assert!(x.len() == y.len() && x.len().is_multiple_of(cols), "x and y must be [rows, cols]");
    assert!(weight.len() == cols && bias.len() == cols, "weight and bias must be [cols]");
    let (weight, bias) = (T::widen(cpu, weight), T::widen(cpu, bias));
    for_each_block(y, rows_per_block(cols) * cols, 2, &|block, y| {
        let x = T::widen(cpu, &x[block]);
        T::write_rounded(cpu, y, |y| layernorm_block(cpu, &x, &weight, &bias, y, Real::from_f64(eps)));
    });
}

fn layernorm_block<R: Real>(cpu: Cpu, x: &[R], weight: &[R], bias: &[R], y: &mut [R], eps: R) {
    for (x, y) in x.chunks(weight.len()).zip(y.chunks_mut(weight.len())) {
        dispatch!(cpu, isa => layernorm_row(isa, x, weight, bias, y, eps));
    }
}

#[inline(always)]
fn layernorm_row<I: Isa, R: Real>(isa: I, x: &[R], weight: &[R], bias: &[R], y: &mut [R], eps: R) {
    let count = R::from_f64(x.len() as f64);
    let mean = total(isa, x) / count;
    // Use a second pass: the one-pass E[x²] - E[x]² cancels when the mean is large.
    let variance = sum_squared_deviations(isa, x, mean) / count;
    let scale = isa.splat(R::from_f64(1.0) / (variance + eps).sqrt());

    let lanes = I::Vector::<R>::LANES;
    let affine = weight.chunks(lanes).zip(bias.chunks(lanes));
    for ((x, y), (weight, bias)) in x.chunks(lanes).zip(y.chunks_mut(lanes)).zip(affine) {
        let normalised = (isa.load(x, mean) - isa.splat(mean)) * scale;
        normalised.mul_add(isa.load(weight, R::ZERO), isa.load(bias, R::ZERO)).store(y);
    }
}
