//! Scaled dot-product attention, a few queries at a time, so that their scores stay in cache.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::matmul::add_product;
use super::products::{dot_each_row, multiply};
use super::softmax::softmax_block;
use super::threads::for_each_block;

const TILE_QUERIES: usize = 24;

/// The sizes and settings of attention, with PyTorch's meaning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The batch size times the number of heads.
    pub heads: usize,
    pub q_len: usize,
    pub kv_len: usize,
    pub head_dim: usize,
    /// Whether query `i` sees only keys 0 to `i`.
    pub causal: bool,
    pub scale: f64,
}

impl Attention {
    fn visible_keys(&self, query: usize) -> usize {
        if self.causal { self.kv_len.min(query + 1) } else { self.kv_len }
    }
}

/// `y = softmax(q · kᵀ · scale) · v` for each head, or zeros if there are no keys.
///
/// `q` and `y` are `[heads, q_len, head_dim]`, and `k` and `v` are `[heads, kv_len, head_dim]`.
pub fn sdpa<T: Float>(cpu: Cpu, shape: &Attention, q: &[T], k: &[T], v: &[T], y: &mut [T]) {
    let (queries, keys) = (shape.q_len * shape.head_dim, shape.kv_len * shape.head_dim);
    let lengths = [queries, keys, keys, queries].map(|length| shape.heads * length);
    assert_eq!([q.len(), k.len(), v.len(), y.len()], lengths, "q, k, v and y must fit {shape:?}");
    for_each_block(y, queries, shape.kv_len.div_ceil(2), &|block, y| {
        let [k, v] = [k, v].map(|all| T::widen(cpu, &all[block.start / queries * keys..][..keys]));
        T::write_rounded(cpu, y, |y| attend(cpu, shape, &T::widen(cpu, &q[block]), &k, &v, y));
    });
}

/// Attention for one head.
fn attend<R: Real>(cpu: Cpu, shape: &Attention, q: &[R], k: &[R], v: &[R], y: &mut [R]) {
    let &Attention { kv_len, head_dim, .. } = shape;
    y.fill(R::ZERO);
    if kv_len == 0 {
        return;
    }
    for_each_block(y, TILE_QUERIES * head_dim, kv_len.div_ceil(2), &|tile, y| {
        let queries = tile.start / head_dim..tile.end / head_dim;
        let keys = shape.visible_keys(queries.end - 1);
        let (mut scores, mut weights) = (vec![R::ZERO; keys], vec![R::ZERO; queries.len() * keys]);
        for (query, weights) in queries.clone().zip(weights.chunks_mut(keys)) {
            let visible = shape.visible_keys(query);
            let scores = &mut scores[..visible];
            dot_each_row(cpu, &q[query * head_dim..][..head_dim], k, scores);
            dispatch!(cpu, isa => multiply(isa, scores, R::from_f64(shape.scale)));
            softmax_block(cpu, scores, &mut weights[..visible], visible);
        }
        add_product(cpu, &weights, &v[..keys * head_dim], y, queries.len(), head_dim, keys);
    });
}
