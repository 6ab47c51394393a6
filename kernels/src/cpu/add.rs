//! Elementwise addition.

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase};

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::threads::{BLOCK_LEN, for_each_block};
use super::vector::{Isa, Scalar, Vector};

/// The types that [`add`] takes: a [`Float`], or `i32`, `u32` or `i8`, whose sums wrap.
pub trait Addend: Pod + Send + Sync + AddBlock {}

impl<T: Pod + Send + Sync + AddBlock> Addend for T {}

/// `y = a + b`.
pub fn add<T: Addend>(cpu: Cpu, a: &[T], b: &[T], y: &mut [T]) {
    assert!(a.len() == y.len() && b.len() == y.len(), "a, b and y must have one length");
    for_each_block(y, BLOCK_LEN, 1, &|block, y| T::add_block(cpu, &a[block.clone()], &b[block], y));
}

pub trait AddBlock: Sized {
    fn add_block(cpu: Cpu, a: &[Self], b: &[Self], y: &mut [Self]);
}

impl<T: Float> AddBlock for T {
    fn add_block(cpu: Cpu, a: &[T], b: &[T], y: &mut [T]) {
        let (a, b) = (T::widen(cpu, a), T::widen(cpu, b));
        T::write_rounded(cpu, y, |y| dispatch!(cpu, isa => add_reals(isa, &a, &b, y)));
    }
}

#[inline(always)]
fn add_reals<I: Isa, R: Real>(isa: I, a: &[R], b: &[R], y: &mut [R]) {
    // Unroll, or the loop overhead would cost as much as the additions.
    const VECTORS: usize = 4;
    let lanes = I::Vector::<R>::LANES;
    let (step, grouped) = (VECTORS * lanes, y.len() - y.len() % (VECTORS * lanes));
    for ((a, b), y) in a.chunks_exact(step).zip(b.chunks_exact(step)).zip(y.chunks_exact_mut(step)) {
        for at in (0..VECTORS).map(|vector| vector * lanes) {
            (isa.load(&a[at..], R::ZERO) + isa.load(&b[at..], R::ZERO)).store(&mut y[at..]);
        }
    }
    for at in (grouped..y.len()).step_by(lanes) {
        (isa.load(&a[at..], R::ZERO) + isa.load(&b[at..], R::ZERO)).store(&mut y[at..]);
    }
}

macro_rules! impl_wrapping_add {
    ($($integer:ty => $vector:ident),*) => {$(
        impl AddBlock for $integer {
            fn add_block(cpu: Cpu, a: &[Self], b: &[Self], y: &mut [Self]) {
                /// Handles full vectors only, and returns how many elements were added.
                #[inline(always)]
                fn add_vectors<S: Simd>(simd: S, a: &[$integer], b: &[$integer], y: &mut [$integer]) -> usize {
                    let lanes = S::$vector::LEN;
                    for ((a, b), y) in a.chunks_exact(lanes).zip(b.chunks_exact(lanes)).zip(y.chunks_exact_mut(lanes)) {
                        (S::$vector::from_slice(simd, a) + S::$vector::from_slice(simd, b)).store_slice(y);
                    }
                    y.len() - y.len() % lanes
                }

                let done = dispatch!(cpu, simd => add_vectors(simd, a, b, y), else 0);
                for index in done..y.len() {
                    y[index] = Scalar::read(&a[index]).wrapping_add(b[index]);
                }
            }
        }
    )*};
}
impl_wrapping_add!(i32 => i32s, u32 => u32s, i8 => i8s);
