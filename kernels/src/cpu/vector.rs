//! One vector interface for SIMD and for scalar code, so that each kernel is written once.
//!
//! `fearless_simd`'s own fallback works on arrays of lanes, which the compiler turns back into vector instructions.
//! [`Scalar`] has one lane instead.

use std::ops::{Add, Div, Mul, Sub};

use fearless_simd::{Select, Simd, SimdBase, SimdFloat};

use super::float::Real;

/// The most lanes in any vector: f32 in AVX-512.
pub const MAX_LANES: usize = 16;

/// A token for an instruction set.
pub trait Isa: Copy {
    type Vector<R: Real>: Vector<Self, R>;

    #[inline(always)]
    fn splat<R: Real>(self, value: R) -> Self::Vector<R> {
        Vector::splat(self, value)
    }

    /// Loads from the start of `values`. Lanes past its end hold `padding`.
    #[inline(always)]
    fn load<R: Real>(self, values: &[R], padding: R) -> Self::Vector<R> {
        let lanes = Self::Vector::<R>::LANES;
        match values.get(..lanes) {
            Some(full) => Vector::load_full(self, full),
            None => Vector::load_full(self, &padded(values, padding)[..lanes]),
        }
    }
}

#[cold]
fn padded<R: Real>(values: &[R], padding: R) -> [R; MAX_LANES] {
    let mut lanes = [padding; MAX_LANES];
    lanes[..values.len()].copy_from_slice(values);
    lanes
}

/// One register of the instruction set `I`, with lanes of type `R`.
pub trait Vector<I, R: Real>:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;

    fn splat(isa: I, value: R) -> Self;
    fn load_full(isa: I, lanes: &[R]) -> Self;
    fn store_full(self, lanes: &mut [R]);
    /// `self * factor + addend`, fused if the instruction set has FMA.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The absolute value.
    fn magnitude(self) -> Self;
    /// The square root.
    fn root(self) -> Self;
    /// The even and the odd lanes of `self` followed by `next`.
    fn unzip(self, next: Self) -> (Self, Self);
    /// The inverse of `unzip`.
    fn zip(self, odd: Self) -> (Self, Self);
    /// `then` in the lanes where `self < limit`, and `otherwise` in the rest, which include those with a NaN.
    fn select_lt(self, limit: Self, then: Self, otherwise: Self) -> Self;
    /// Moves the lowest bits of each lane into its exponent field.
    fn shift_into_exponent(self) -> Self;
    fn sum_lanes(self) -> R;
    fn max_lane(self) -> R;

    /// Stores to the start of `values`, dropping the lanes past its end.
    #[inline(always)]
    fn store(self, values: &mut [R]) {
        if let Some(full) = values.get_mut(..Self::LANES) {
            self.store_full(full);
        } else {
            let mut lanes = [R::ZERO; MAX_LANES];
            self.store_full(&mut lanes[..Self::LANES]);
            values.copy_from_slice(&lanes[..values.len()]);
        }
    }
}

impl<S: Simd> Isa for S {
    type Vector<R: Real> = R::Native<S>;
}

impl<S: Simd, R: Real, V: SimdFloat<S, Element = R>> Vector<S, R> for V {
    const LANES: usize = V::LEN;

    #[inline(always)]
    fn splat(simd: S, value: R) -> Self {
        SimdBase::splat(simd, value)
    }

    #[inline(always)]
    fn load_full(simd: S, lanes: &[R]) -> Self {
        V::from_slice(simd, lanes)
    }

    #[inline(always)]
    fn store_full(self, lanes: &mut [R]) {
        self.store_slice(lanes);
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        SimdFloat::mul_add(self, factor, addend)
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        self.abs()
    }

    #[inline(always)]
    fn root(self) -> Self {
        self.sqrt()
    }

    #[inline(always)]
    fn unzip(self, next: Self) -> (Self, Self) {
        self.deinterleave(next)
    }

    #[inline(always)]
    fn zip(self, odd: Self) -> (Self, Self) {
        self.interleave(odd)
    }

    #[inline(always)]
    fn select_lt(self, limit: Self, then: Self, otherwise: Self) -> Self {
        self.simd_lt(limit).select(then, otherwise)
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        V::from_bits(self.to_bits() << R::FRACTION_BITS)
    }

    #[inline(always)]
    fn sum_lanes(self) -> R {
        self.reduce_sum()
    }

    #[inline(always)]
    fn max_lane(self) -> R {
        self.reduce_max()
    }
}

/// The token for no vector instructions.
#[derive(Clone, Copy)]
pub struct Scalar;

impl Scalar {
    /// A volatile read, which keeps the compiler from auto-vectorising the loop around it.
    #[inline(always)]
    pub fn read<T: Copy>(element: &T) -> T {
        // SAFETY: a reference is aligned and points to an initialised value.
        unsafe { std::ptr::read_volatile(element) }
    }

    /// A volatile write, which keeps the compiler from merging neighbouring stores into a vector one.
    #[inline(always)]
    pub fn write<T: Copy>(element: &mut T, value: T) {
        // SAFETY: a mutable reference is aligned and valid for writes.
        unsafe { std::ptr::write_volatile(element, value) }
    }
}

impl Isa for Scalar {
    type Vector<R: Real> = R;
}

impl<R: Real> Vector<Scalar, R> for R {
    const LANES: usize = 1;

    #[inline(always)]
    fn splat(_: Scalar, value: R) -> R {
        value
    }

    #[inline(always)]
    fn load_full(_: Scalar, lanes: &[R]) -> R {
        Scalar::read(&lanes[0])
    }

    #[inline(always)]
    fn store_full(self, lanes: &mut [R]) {
        Scalar::write(&mut lanes[0], self);
    }

    #[inline(always)]
    fn mul_add(self, factor: R, addend: R) -> R {
        self * factor + addend
    }

    #[inline(always)]
    fn magnitude(self) -> R {
        self.abs()
    }

    #[inline(always)]
    fn root(self) -> R {
        self.sqrt()
    }

    #[inline(always)]
    fn unzip(self, next: R) -> (R, R) {
        (self, next)
    }

    #[inline(always)]
    fn zip(self, odd: R) -> (R, R) {
        (self, odd)
    }

    #[inline(always)]
    fn select_lt(self, limit: R, then: R, otherwise: R) -> R {
        if self < limit { then } else { otherwise }
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> R {
        self.shift_bits_left(R::FRACTION_BITS)
    }

    #[inline(always)]
    fn sum_lanes(self) -> R {
        self
    }

    #[inline(always)]
    fn max_lane(self) -> R {
        self
    }
}
