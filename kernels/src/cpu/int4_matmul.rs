//! A matmul with signed 4-bit weights, which are dequantised a few rows at a time.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::dispatch::{Cpu, dispatch};
use super::float::Float;
use super::linear::{Linear, project};
use super::products::multiply;
use super::vector::Scalar;

/// `y = x · (weight · scales)ᵀ`, with one scale for each `block_size` weights.
///
/// Each byte of `weight` holds two weights, the low nibble first. `block_size` must be even, and divide `in_features`.
pub fn int4_matmul<T: Float<Real = f32>>(
    cpu: Cpu,
    shape: &Linear,
    x: &[T],
    weight: &[u8],
    scales: &[T],
    y: &mut [T],
    block_size: usize,
) {
    let divides = block_size > 0 && block_size.is_multiple_of(2) && shape.in_features.is_multiple_of(block_size);
    assert!(divides, "block_size must be even, and divide in_features");
    let count = shape.out_features * shape.in_features;
    assert_eq!([2 * weight.len(), block_size * scales.len()], [count; 2], "weight and scales must fit {shape:?}");
    let scales = T::widen(cpu, scales);
    let panels = |range: Range<usize>| {
        let bytes = &weight[range.start / 2..range.end / 2];
        Cow::Owned(dequantise(cpu, bytes, &scales[range.start / block_size..], block_size))
    };
    project(cpu, shape, x, &panels, None, y);
}

fn dequantise(cpu: Cpu, bytes: &[u8], scales: &[f32], block_size: usize) -> Vec<f32> {
    let bytes: &[i8] = bytemuck::cast_slice(bytes);
    let mut values = vec![0.0; 2 * bytes.len()];
    let done = dispatch!(cpu, simd => unpack_vectors(simd, bytes, &mut values), else 0);
    for (byte, pair) in bytes[done..].iter().zip(values[2 * done..].chunks_mut(2)) {
        let byte = Scalar::read(byte);
        Scalar::write(&mut pair[0], f32::from(byte << 4 >> 4));
        Scalar::write(&mut pair[1], f32::from(byte >> 4));
    }
    dispatch!(cpu, isa => for (block, &scale) in values.chunks_mut(block_size).zip(scales) {
        multiply(isa, block, scale);
    });
    values
}

/// Handles full vectors only, and returns how many bytes were unpacked.
#[inline(always)]
fn unpack_vectors<S: Simd>(simd: S, bytes: &[i8], values: &mut [f32]) -> usize {
    let (step, lanes) = (S::i8s::LEN, S::f32s::LEN);
    for (bytes, values) in bytes.chunks_exact(step).zip(values.chunks_exact_mut(2 * step)) {
        let (front, back) = S::i8s::from_slice(simd, bytes).widen();
        let ((a, b), (c, d)) = (front.widen(), back.widen());
        for (wide, values) in [a, b, c, d].into_iter().zip(values.chunks_exact_mut(2 * lanes)) {
            let (first, second) = (wide << 28 >> 28).interleave(wide >> 4);
            first.to_float::<S::f32s>().store_slice(&mut values[..lanes]);
            second.to_float::<S::f32s>().store_slice(&mut values[lanes..]);
        }
    }
    bytes.len() - bytes.len() % step
}
