//! The map primitive: applies an elementwise operation to slices, in vectors of the chosen instruction set.

use bytemuck::Pod;
use fearless_simd::Select as _;
use fearless_simd::prelude::*;

use crate::cpu::dispatch::{Cpu, dispatch};
use crate::cpu::float::Real;
use crate::cpu::vector::Scalar;
use crate::primitives::Operation::{self, *};

/// The most lanes in any vector: f32 in AVX-512.
const MAX_LANES: usize = 16;

/// The types that a slot can hold: `f32`, `f64`, `i64` and `u64`.
pub trait Element: Pod + Default {
    fn from_integer(value: i64) -> Self;
    fn to_integer(self) -> i64;
    /// Computes `y = operation(operands)`. Each operand must be as long as `y`, even one that the operation ignores.
    fn map(cpu: Cpu, operation: Operation, operands: [&[Self]; 3], y: &mut [Self]);
}

macro_rules! elements {
    ($($element:ident in $vector:ident: $one:ident, $lanes:ident;)*) => {$(
        impl Element for $element {
            fn from_integer(value: i64) -> Self {
                value as Self
            }

            fn to_integer(self) -> i64 {
                self as i64
            }

            fn map(cpu: Cpu, operation: Operation, [a, b, c]: [&[Self]; 3], y: &mut [Self]) {
                #[inline(always)]
                fn vectors<S: Simd>(simd: S, operation: Operation, [a, b, c]: [&[$element]; 3], y: &mut [$element]) {
                    let (lanes, zero) = (S::$vector::LEN, S::$vector::splat(simd, 0 as $element));
                    for (at, y) in (0..).step_by(lanes).zip(y.chunks_mut(lanes)) {
                        let a = load::<S, S::$vector>(simd, &a[at..]);
                        let (b, c) = (load::<S, S::$vector>(simd, &b[at..]), load::<S, S::$vector>(simd, &c[at..]));
                        let result = match shared::<S, _>(operation, [a, b, c], zero, zero + 1 as $element) {
                            Some(result) => result,
                            None => $lanes!($element, S::$vector, operation, a, b),
                        };
                        match y.len() {
                            length if length == lanes => result.store_slice(y),
                            length => y.copy_from_slice(&result.as_slice()[..length]),
                        }
                    }
                }

                dispatch!(cpu, simd => vectors(simd, operation, [a, b, c], y), else {
                    for (index, y) in y.iter_mut().enumerate() {
                        let (a, b) = (Scalar::read(&a[index]), b[index]);
                        *y = match compared(operation, [a, b, c[index]], 0 as Self, 1 as Self) {
                            Some(result) => result,
                            None => $one!($element, operation, a, b),
                        };
                    }
                })
            }
        }
    )*};
}

#[inline(always)]
fn load<S: Simd, V: SimdBase<S, Element: Pod + Default>>(simd: S, values: &[V::Element]) -> V {
    if let Some(full) = values.get(..V::LEN) {
        return V::from_slice(simd, full);
    }
    let mut padded = [V::Element::default(); MAX_LANES];
    padded[..values.len()].copy_from_slice(values);
    V::from_slice(simd, &padded[..V::LEN])
}

/// The operations that float and integer vectors share. `None` for any other.
#[inline(always)]
fn shared<S: Simd, V: SimdBase<S>>(operation: Operation, [a, b, c]: [V; 3], zero: V, one: V) -> Option<V> {
    Some(match operation {
        Copy => a,
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Min => (a.simd_le(b) | a.simd_ne(a)).select(a, b),
        Max => (a.simd_ge(b) | a.simd_ne(a)).select(a, b),
        Less => a.simd_lt(b).select(one, zero),
        LessOrEqual => a.simd_le(b).select(one, zero),
        Equal => a.simd_eq(b).select(one, zero),
        NotEqual => a.simd_eq(b).select(zero, one),
        Precedes => (a.simd_lt(b) | a.simd_eq(a) & b.simd_ne(b)).select(one, zero),
        Select => a.simd_eq(zero).select(c, b),
        _ => return None,
    })
}

/// The scalar operations that only compare and select. `None` for any other.
#[inline(always)]
fn compared<E: PartialOrd + Pod>(operation: Operation, [a, b, c]: [E; 3], zero: E, one: E) -> Option<E> {
    let is_nan = |x: E| x.partial_cmp(&x).is_none();
    let (holds, then, otherwise) = match operation {
        Copy => (true, a, a),
        Min => (a <= b || is_nan(a), a, b),
        Max => (a >= b || is_nan(a), a, b),
        Less => (a < b, one, zero),
        LessOrEqual => (a <= b, one, zero),
        Equal => (a == b, one, zero),
        NotEqual => (a == b, zero, one),
        Precedes => (a < b || !is_nan(a) && is_nan(b), one, zero),
        Select => (a == zero, c, b),
        _ => return None,
    };
    Some(if holds { then } else { otherwise })
}

/// 2^`FRACTION_BITS` plus the exponent bias. Adding it to an exponent leaves the biased exponent in the low bits.
fn exponent_magic<R: Real>() -> R {
    R::from_f64((1u64 << R::FRACTION_BITS) as f64 + f64::from(R::EXPONENT_BIAS))
}

/// The float operations. Scalars and vectors have the same method names, so one macro serves both.
macro_rules! float_op {
    ($element:ident, $type:ty, $operation:ident, $a:ident, $b:ident) => {
        match $operation {
            Add => $a + $b,
            Sub => $a - $b,
            Mul => $a * $b,
            Div => $a / $b,
            CopySign => $a.copysign($b),
            Floor => $a.floor(),
            Trunc => $a.trunc(),
            Round => $a.round_ties_even(),
            Sqrt => $a.sqrt(),
            Exponent => {
                let counting = ((1u64 << $element::FRACTION_BITS) as $element).to_bits();
                <$type>::from_bits($a.abs().to_bits() >> $element::FRACTION_BITS | counting)
                    - exponent_magic::<$element>()
            }
            PowerOfTwo => <$type>::from_bits(($a + exponent_magic::<$element>()).to_bits() << $element::FRACTION_BITS),
            other => unreachable!("the processor has no {other:?} of reals"),
        }
    };
}

macro_rules! scalar_float_op {
    ($element:ident, $operation:ident, $a:ident, $b:ident) => {
        float_op!($element, $element, $operation, $a, $b)
    };
}

macro_rules! scalar_integer_op {
    ($element:ident, $operation:ident, $a:ident, $b:ident) => {
        match $operation {
            Add => $a.wrapping_add($b),
            Sub => $a.wrapping_sub($b),
            Mul => $a.wrapping_mul($b),
            Div if $b == 0 => 0,
            Div => $a.wrapping_div($b),
            And => $a & $b,
            Or => $a | $b,
            Xor => $a ^ $b,
            ShiftLeft => $a << ($b & 63),
            ShiftRight => $a >> ($b & 63),
            Popcount => $a.count_ones().into(),
            other => unreachable!("the processor has no {other:?} of wholes"),
        }
    };
}

macro_rules! integer_op {
    ($element:ident, $type:ty, $operation:ident, $a:ident, $b:ident) => {
        match $operation {
            And => $a & $b,
            Or => $a | $b,
            Xor => $a ^ $b,
            ShiftLeft => $a << ($b & 63),
            ShiftRight => $a >> ($b & 63),
            Popcount => $a.count_ones(),
            // None of these instruction sets has SIMD integer division, so go lane by lane.
            _ => <$type>::from_fn($a.token(), |lane| {
                let (a, b) = ($a[lane], $b[lane]);
                scalar_integer_op!($element, $operation, a, b)
            }),
        }
    };
}

elements! {
    f32 in f32s: scalar_float_op, float_op;
    f64 in f64s: scalar_float_op, float_op;
    i64 in i64s: scalar_integer_op, integer_op;
    u64 in u64s: scalar_integer_op, integer_op;
}
