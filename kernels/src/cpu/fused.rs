//! A fused elementwise kernel: multiply, add, ReLU and a sigmoid gate in one pass over memory.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::math::exp_nonpositive;
use super::threads::{BLOCK_LEN, for_each_block};
use super::vector::{Isa, Vector};

/// `y = relu(a · b + c) · sigmoid(a)`.
pub fn fused<T: Float>(cpu: Cpu, a: &[T], b: &[T], c: &[T], y: &mut [T]) {
    assert_eq!([a.len(), b.len(), c.len()], [y.len(); 3], "a, b, c and y must have one length");
    for_each_block(y, BLOCK_LEN, 4, &|block, y| {
        let [a, b, c] = [a, b, c].map(|input| T::widen(cpu, &input[block.clone()]));
        T::write_rounded(cpu, y, |y| fused_block(cpu, [&a, &b, &c], y));
    });
}

fn fused_block<R: Real>(cpu: Cpu, inputs: [&[R]; 3], y: &mut [R]) {
    dispatch!(cpu, isa => fused_vectors(isa, inputs, y));
}

#[inline(always)]
fn fused_vectors<I: Isa, R: Real>(isa: I, [a, b, c]: [&[R]; 3], y: &mut [R]) {
    let (zero, one) = (isa.splat(R::ZERO), isa.splat(R::from_f64(1.0)));
    for at in (0..y.len()).step_by(I::Vector::<R>::LANES) {
        let gate = isa.load(&a[at..], R::ZERO);
        let affine = gate.mul_add(isa.load(&b[at..], R::ZERO), isa.load(&c[at..], R::ZERO));
        let decay = exp_nonpositive::<I, R>(isa, zero - gate.magnitude());
        let sigmoid = gate.select_lt(zero, decay, one) / (one + decay);
        (affine.select_lt(zero, zero, affine) * sigmoid).store(&mut y[at..]);
    }
}
