//! The float types that tensors are stored in, and the two that kernels compute in.

use std::borrow::Cow;

use bytemuck::Pod;
use fearless_simd::SimdFloatElement;
use half::{bf16, f16};

use super::convert::{self, Half};
use super::dispatch::Cpu;
use super::math::Approximations;

/// `f64`, `f32`, `f16` or `bf16`. The 16-bit types compute in `f32`, and round to nearest once, on store.
pub trait Float: Pod + Send + Sync + Stored {}

impl Float for f64 {}
impl Float for f32 {}
impl Float for f16 {}
impl Float for bf16 {}

/// Conversions between a [`Float`] and the type that kernels compute it in.
pub trait Stored: Sized {
    type Real: Real;

    fn widen(cpu: Cpu, x: &[Self]) -> Cow<'_, [Self::Real]>;

    /// Calls `compute` to fill a slice as long as `y`, and rounds those values into `y`.
    fn write_rounded(cpu: Cpu, y: &mut [Self], compute: impl FnOnce(&mut [Self::Real]));
}

impl<H: Half> Stored for H {
    type Real = f32;

    fn widen(cpu: Cpu, x: &[H]) -> Cow<'_, [f32]> {
        Cow::Owned(convert::widen(cpu, x))
    }

    fn write_rounded(cpu: Cpu, y: &mut [H], compute: impl FnOnce(&mut [f32])) {
        let mut wide = vec![0.0; y.len()];
        compute(&mut wide);
        convert::narrow(cpu, &wide, y);
    }
}

/// A type that kernels compute in.
pub trait Real: SimdFloatElement + Approximations + Send + Sync + 'static {
    const ZERO: Self;
    const FRACTION_BITS: u32;
    const EXPONENT_BIAS: i32;

    fn from_f64(value: f64) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn shift_bits_left(self, shift: u32) -> Self;
}

macro_rules! impl_real {
    ($($real:ty),*) => {$(
        impl Real for $real {
            const ZERO: Self = 0.0;
            const FRACTION_BITS: u32 = Self::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: i32 = Self::MAX_EXP - 1;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }

            #[inline(always)]
            fn shift_bits_left(self, shift: u32) -> Self {
                Self::from_bits(self.to_bits() << shift)
            }
        }

        impl Stored for $real {
            type Real = Self;

            fn widen(_: Cpu, x: &[Self]) -> Cow<'_, [Self]> {
                Cow::Borrowed(x)
            }

            fn write_rounded(_: Cpu, y: &mut [Self], compute: impl FnOnce(&mut [Self])) {
                compute(y);
            }
        }
    )*};
}
impl_real!(f32, f64);
