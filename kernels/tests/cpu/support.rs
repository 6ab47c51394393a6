//! Test helpers: random inputs, and comparison with a reference on every instruction set that the host has.

use half::{bf16, f16};
use kernspec_kernels::InstructionSet::{Avx2, Avx512, Neon, Scalar, Sse2};
use kernspec_kernels::{Cpu, Float};

/// Lengths that exercise loop tails: zero, either side of each vector width, and past four of the widest vectors.
pub const LENGTHS: [usize; 14] = [0, 1, 2, 3, 5, 7, 8, 9, 15, 17, 31, 33, 64, 131];

pub fn cpus() -> impl Iterator<Item = Cpu> {
    [Scalar, Sse2, Avx2, Avx512, Neon].into_iter().filter_map(Cpu::new)
}

pub trait Element: Float + Into<f64> {
    /// The relative error of rounding to the type.
    const STORE_ERROR: f64;
    /// The error allowed to a computation on values of unit scale.
    const COMPUTE_ERROR: f64;

    fn nearest(value: f64) -> Self;
}

macro_rules! impl_element {
    ($($float:ty: $compute_error:expr, $nearest:expr;)*) => {$(
        impl Element for $float {
            const STORE_ERROR: f64 = 1.0 / (1u64 << Self::MANTISSA_DIGITS) as f64;
            const COMPUTE_ERROR: f64 = $compute_error;

            fn nearest(value: f64) -> Self {
                $nearest(value)
            }
        }
    )*};
}
impl_element! {
    f64: 1e-14, f64::from;
    f32: 1e-6, |value| value as f32;
    f16: 1e-6, f16::from_f64;
    bf16: 1e-6, bf16::from_f64;
}

macro_rules! for_each_float {
    ($check:ident) => {
        $check::<f64>();
        $check::<f32>();
        $check::<half::f16>();
        $check::<half::bf16>();
    };
}
pub(crate) use for_each_float;

pub fn random_bits(len: usize, seed: u64) -> impl Iterator<Item = u64> {
    (0..len as u64).map(move |index| {
        let bits = (index + (seed << 32) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (bits ^ (bits >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
    })
}

/// Random values within `spread` of `centre`: as `T`, and the same values as `f64`.
pub fn uniform<T: Element>(len: usize, seed: u64, centre: f64, spread: f64) -> (Vec<T>, Vec<f64>) {
    let unit = random_bits(len, seed).map(|bits| bits as i64 as f64 / i64::MAX as f64);
    let values: Vec<T> = unit.map(|unit| T::nearest(centre + spread * unit)).collect();
    let exact = values.iter().map(|&value| value.into()).collect();
    (values, exact)
}

/// Runs `kernel` on an output filled with NaN, and compares. `scale` is how much the kernel magnifies rounding errors.
#[track_caller]
pub fn assert_close<T: Element>(case: &str, expected: &[f64], scale: f64, kernel: impl Fn(Cpu, &mut [T])) {
    for cpu in cpus() {
        let mut y = vec![T::nearest(f64::NAN); expected.len()];
        kernel(cpu, &mut y);
        for (index, (&actual, &expected)) in y.iter().zip(expected).enumerate() {
            let (actual, name): (f64, _) = (actual.into(), std::any::type_name::<T>());
            let allowed = T::STORE_ERROR * expected.abs() + T::COMPUTE_ERROR * scale;
            assert!(
                (actual - expected).abs() <= allowed,
                "{cpu:?} {name} {case}: [{index}] is {actual}, not {expected}"
            );
        }
    }
}
