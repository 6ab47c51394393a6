//! Conversion between the 16-bit floats and `f32`.
//!
//! The `half` crate's slice conversions are not used: they detect the CPU themselves, and would ignore the chosen
//! instruction set.

use bytemuck::Pod;
use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::dispatch::{Cpu, dispatch};
use super::vector::Scalar;

/// A 16-bit float. In vectors, each value's bits lie in the low half of a 32-bit lane.
pub trait Half: Pod {
    fn widen_one(self) -> f32;
    fn narrow_one(value: f32) -> Self;
    fn widen_lanes<S: Simd>(bits: S::u32s) -> S::f32s;
    fn narrow_lanes<S: Simd>(values: S::f32s) -> S::u32s;
}

pub fn widen<H: Half>(cpu: Cpu, x: &[H]) -> Vec<f32> {
    let mut y = vec![0.0; x.len()];
    let done = dispatch!(cpu, simd => widen_vectors(simd, x, &mut y), else 0);
    for (x, y) in x[done..].iter().zip(&mut y[done..]) {
        *y = Scalar::read(x).widen_one();
    }
    y
}

/// Rounds to nearest, ties to even.
pub fn narrow<H: Half>(cpu: Cpu, x: &[f32], y: &mut [H]) {
    let done = dispatch!(cpu, simd => narrow_vectors(simd, x, y), else 0);
    for (x, y) in x[done..].iter().zip(&mut y[done..]) {
        *y = H::narrow_one(Scalar::read(x));
    }
}

/// Handles full vectors only, and returns how many elements were converted.
#[inline(always)]
fn widen_vectors<S: Simd, H: Half>(simd: S, x: &[H], y: &mut [f32]) -> usize {
    let step = S::u16s::LEN;
    for (x, y) in x.chunks_exact(step).zip(y.chunks_exact_mut(step)) {
        let (low, high) = S::u16s::from_slice(simd, bytemuck::cast_slice(x)).widen();
        H::widen_lanes::<S>(low).store_slice(&mut y[..step / 2]);
        H::widen_lanes::<S>(high).store_slice(&mut y[step / 2..]);
    }
    x.len() - x.len() % step
}

/// Handles full vectors only, and returns how many elements were converted.
#[inline(always)]
fn narrow_vectors<S: Simd, H: Half>(simd: S, x: &[f32], y: &mut [H]) -> usize {
    let step = S::u16s::LEN;
    for (x, y) in x.chunks_exact(step).zip(y.chunks_exact_mut(step)) {
        let low = H::narrow_lanes::<S>(S::f32s::from_slice(simd, &x[..step / 2]));
        let high = H::narrow_lanes::<S>(S::f32s::from_slice(simd, &x[step / 2..]));
        low.narrow(high).store_slice(bytemuck::cast_slice_mut(y));
    }
    x.len() - x.len() % step
}

/// Shifts right by `shift` bits, rounding to nearest, ties to even.
#[inline(always)]
fn rounding_shift<S: Simd>(bits: S::u32s, shift: u32) -> S::u32s {
    (bits + ((1 << (shift - 1)) - 1) + ((bits >> shift) & 1)) >> shift
}

impl Half for bf16 {
    #[inline]
    fn widen_one(self) -> f32 {
        self.to_f32_const()
    }

    #[inline]
    fn narrow_one(value: f32) -> Self {
        Self::from_f32_const(value)
    }

    #[inline(always)]
    fn widen_lanes<S: Simd>(bits: S::u32s) -> S::f32s {
        S::f32s::from_bits(bits << 16)
    }

    #[inline(always)]
    fn narrow_lanes<S: Simd>(values: S::f32s) -> S::u32s {
        let nan = S::u32s::splat(values.token(), Self::NAN.to_bits().into());
        values.is_nan().select(nan, rounding_shift::<S>(values.to_bits(), 16))
    }
}

const F16_SIGN: u32 = 0x8000;
/// How many more fraction bits f32 has than f16.
const EXTRA_FRACTION_BITS: u32 = 13;
/// How much larger f32's exponent bias is than f16's, in f32's exponent field.
const EXTRA_BIAS: u32 = (127 - 15) << 23;
/// The ULP of 0.5 in f32 is the spacing of f16's subnormals, so adding 0.5 rounds one and leaves it in the low bits.
const SUBNORMAL_MAGIC: f32 = 0.5;

impl Half for f16 {
    #[inline]
    fn widen_one(self) -> f32 {
        self.to_f32_const()
    }

    #[inline]
    fn narrow_one(value: f32) -> Self {
        Self::from_f32_const(value)
    }

    #[inline(always)]
    fn widen_lanes<S: Simd>(bits: S::u32s) -> S::f32s {
        let magnitude = bits & (F16_SIGN - 1);
        let subnormal = S::f32s::from_bits(magnitude | SUBNORMAL_MAGIC.to_bits()) - SUBNORMAL_MAGIC;
        let normal = (magnitude << EXTRA_FRACTION_BITS) + EXTRA_BIAS;
        let nonfinite = normal | f32::INFINITY.to_bits();

        let wide = magnitude.simd_lt(u32::from(Self::INFINITY.to_bits())).select(normal, nonfinite);
        let wide = magnitude.simd_lt(u32::from(Self::MIN_POSITIVE.to_bits())).select(subnormal.to_bits(), wide);
        S::f32s::from_bits(wide | ((bits & F16_SIGN) << 16))
    }

    #[inline(always)]
    fn narrow_lanes<S: Simd>(values: S::f32s) -> S::u32s {
        // Clamp to 2^16, which narrows to the bits of f16's infinity.
        let magnitude = values.abs().min(65536.0);
        let subnormal = (magnitude + SUBNORMAL_MAGIC).to_bits() - SUBNORMAL_MAGIC.to_bits();
        let normal = rounding_shift::<S>(magnitude.to_bits() - EXTRA_BIAS, EXTRA_FRACTION_BITS);
        let nan = S::u32s::splat(values.token(), Self::NAN.to_bits().into());

        let narrow = magnitude.simd_lt(Self::MIN_POSITIVE.to_f32_const()).select(subnormal, normal);
        values.is_nan().select(nan, narrow) | ((values.to_bits() >> 16) & F16_SIGN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InstructionSet::{Avx2, Avx512, Neon, Sse2};

    fn vector_cpus() -> impl Iterator<Item = Cpu> {
        [Sse2, Avx2, Avx512, Neon].into_iter().filter_map(Cpu::new)
    }

    fn same(a: f32, b: f32) -> bool {
        a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
    }

    fn check_widening<H: Half>() {
        let x: Vec<H> = (0..=u16::MAX).map(bytemuck::cast).collect();
        for cpu in vector_cpus() {
            for (bits, y) in widen(cpu, &x).into_iter().enumerate() {
                assert!(same(y, x[bits].widen_one()), "{cpu:?} widens {bits:#x} to {y:e}");
            }
        }
    }

    fn check_narrowing<H: Half>() {
        // Every tie of either type is a multiple of 2^12 in f32's bits.
        let around_ties = (0..=u32::MAX).step_by(1 << 12).flat_map(|bits| [bits.wrapping_sub(1), bits, bits + 1]);
        let x: Vec<f32> = around_ties.map(f32::from_bits).collect();
        for cpu in vector_cpus() {
            let mut y = vec![H::zeroed(); x.len()];
            narrow(cpu, &x, &mut y);
            for (&x, y) in x.iter().zip(y) {
                assert!(same(y.widen_one(), H::narrow_one(x).widen_one()), "{cpu:?} misrounds {x:e}");
            }
        }
    }

    #[test]
    fn vectors_widen_every_value_exactly() {
        check_widening::<f16>();
        check_widening::<bf16>();
    }

    #[test]
    fn vectors_narrow_to_nearest_even() {
        check_narrowing::<f16>();
        check_narrowing::<bf16>();
    }
}
