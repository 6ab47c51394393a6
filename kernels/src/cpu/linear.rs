//! A linear layer, whose weights have one row for each output.

use std::borrow::Cow;
use std::ops::Range;

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::products::dot_each_row;
use super::threads::{for_each_block, rows_per_block};
use super::vector::{Isa, Vector};

/// Rows of `x` that share the cost of widening or unpacking each weight.
const BLOCK_ROWS: usize = 32;

/// The sizes of `y[rows, out_features] = x[rows, in_features] · weight[out_features, in_features]ᵀ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Linear {
    pub rows: usize,
    pub in_features: usize,
    pub out_features: usize,
}

/// `y = x · weightᵀ + bias`.
pub fn linear<T: Float>(cpu: Cpu, shape: &Linear, x: &[T], weight: &[T], bias: &[T], y: &mut [T]) {
    let &Linear { in_features, out_features, .. } = shape;
    assert!(weight.len() == out_features * in_features && bias.len() == out_features, "the layer must fit {shape:?}");
    project(cpu, shape, x, &|range| T::widen(cpu, &weight[range]), Some(&T::widen(cpu, bias)), y);
}

/// Returns the widened or dequantised weights at a range of flat indices, which covers complete rows.
pub type Panels<'a, R> = dyn Fn(Range<usize>) -> Cow<'a, [R]> + Sync + 'a;

/// Like [`linear`], but fetches the weights one panel of rows at a time. A panel stays in cache for many rows of `x`.
pub fn project<T: Float>(
    cpu: Cpu,
    shape: &Linear,
    x: &[T],
    panels: &Panels<T::Real>,
    bias: Option<&[T::Real]>,
    y: &mut [T],
) {
    let &Linear { rows, in_features, out_features } = shape;
    assert!(x.len() == rows * in_features && y.len() == rows * out_features, "x and y must fit {shape:?}");
    let panel_rows = rows_per_block(in_features).next_multiple_of(4);
    for_each_block(y, BLOCK_ROWS * out_features, in_features.div_ceil(4), &|block, y| {
        let x = T::widen(cpu, &x[block.start / out_features * in_features..block.end / out_features * in_features]);
        T::write_rounded(cpu, y, |y| {
            for first in (0..out_features).step_by(panel_rows) {
                let end = out_features.min(first + panel_rows);
                let panel = panels(first * in_features..end * in_features);
                for (row, y) in y.chunks_mut(out_features).enumerate() {
                    dot_each_row(cpu, &x[row * in_features..][..in_features], &panel, &mut y[first..end]);
                }
            }
            if let Some(bias) = bias {
                add_to_each_row(cpu, bias, y);
            }
        });
    });
}

fn add_to_each_row<R: Real>(cpu: Cpu, bias: &[R], y: &mut [R]) {
    for y in y.chunks_mut(bias.len()) {
        dispatch!(cpu, isa => add_in_place(isa, bias, y));
    }
}

#[inline(always)]
fn add_in_place<I: Isa, R: Real>(isa: I, x: &[R], y: &mut [R]) {
    let lanes = I::Vector::<R>::LANES;
    for (x, y) in x.chunks(lanes).zip(y.chunks_mut(lanes)) {
        (isa.load(y, R::ZERO) + isa.load(x, R::ZERO)).store(y);
    }
}
