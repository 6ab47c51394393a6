//! Rotary position embedding.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::threads::{for_each_block, rows_per_block};
use super::vector::{Isa, Vector};

/// The layout of `x[sequences, seq_len, head_dim]`, and the position of its first token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rope {
    pub seq_len: usize,
    pub head_dim: usize,
    /// Whether a pair is two neighbours, as in GPT-J. Otherwise it is one element from each half of a row, as in NeoX.
    pub interleaved: bool,
    pub offset: usize,
}

/// Rotates the pairs of token `t` by row `offset + t` of `cos` and `sin`, which are `[positions, head_dim / 2]`.
pub fn rope<T: Float>(cpu: Cpu, shape: &Rope, x: &[T], cos: &[T], sin: &[T], y: &mut [T]) {
    let &Rope { seq_len, head_dim, interleaved, offset } = shape;
    assert!(head_dim.is_multiple_of(2), "head_dim must be even");
    assert!(x.len() == y.len() && x.len().is_multiple_of(seq_len * head_dim), "x and y must fit {shape:?}");
    let pairs = head_dim / 2;
    let used = offset * pairs..(offset + seq_len) * pairs;
    assert!(cos.len().min(sin.len()) >= used.end, "cos and sin must have offset + seq_len rows");

    let (cos, sin) = (T::widen(cpu, &cos[used.clone()]), T::widen(cpu, &sin[used]));
    for_each_block(y, rows_per_block(head_dim) * head_dim, 2, &|block, y| {
        let (first_row, x) = (block.start / head_dim, T::widen(cpu, &x[block]));
        T::write_rounded(cpu, y, |y| {
            for (row, (x, y)) in (first_row..).zip(x.chunks(head_dim).zip(y.chunks_mut(head_dim))) {
                let angles = row % seq_len * pairs;
                rope_row(cpu, interleaved, x, &cos[angles..][..pairs], &sin[angles..][..pairs], y);
            }
        });
    });
}

fn rope_row<R: Real>(cpu: Cpu, interleaved: bool, x: &[R], cos: &[R], sin: &[R], y: &mut [R]) {
    dispatch!(cpu, isa => rope_vectors(isa, interleaved, x, cos, sin, y));
}

#[inline(always)]
fn rope_vectors<I: Isa, R: Real>(isa: I, interleaved: bool, x: &[R], cos: &[R], sin: &[R], y: &mut [R]) {
    let (lanes, pairs) = (I::Vector::<R>::LANES, cos.len());
    for pair in (0..pairs).step_by(lanes) {
        let (front, back) =
            if interleaved { (2 * pair..x.len(), x.len().min(2 * pair + lanes)) } else { (pair..pairs, pairs + pair) };
        let loaded = (isa.load(&x[front.clone()], R::ZERO), isa.load(&x[back..], R::ZERO));
        let (first, second) = if interleaved { loaded.0.unzip(loaded.1) } else { loaded };
        let (c, s) = (isa.load(&cos[pair..], R::ZERO), isa.load(&sin[pair..], R::ZERO));
        let rotated = (first * c - second * s, second * c + first * s);
        let stored = if interleaved { rotated.0.zip(rotated.1) } else { rotated };
        stored.0.store(&mut y[front]);
        stored.1.store(&mut y[back..]);
    }
}
