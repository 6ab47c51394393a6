//! Tests of attention and of rotary position embedding.

use kernspec_kernels::{Attention, Rope, rope, sdpa};

use crate::support::{Element, LENGTHS, assert_close, for_each_float, uniform};

#[test]
fn rope_rotates_each_pair_by_its_tokens_angle() {
    fn check<T: Element>() {
        let sizes = LENGTHS.into_iter().map(|pairs| (3, pairs)).chain([(0, 4), (700, 33)]);
        for ((seq_len, pairs), interleaved) in sizes.flat_map(|size| [(size, false), (size, true)]) {
            let shape = Rope { seq_len, head_dim: 2 * pairs, interleaved, offset: 5 };
            let (x, x64) = uniform::<T>(2 * seq_len * shape.head_dim, 1, 0.0, 1.0);
            let [(cos, cos64), (sin, sin64)] = [2, 3].map(|seed| uniform((seq_len + 9) * pairs, seed, 0.0, 1.0));
            let mut expected = x64.clone();
            for (row, pair) in (0..2 * seq_len).flat_map(|row| (0..pairs).map(move |pair| (row, pair))) {
                let cols = if interleaved { [2 * pair, 2 * pair + 1] } else { [pair, pairs + pair] };
                let [first, second] = cols.map(|col| row * shape.head_dim + col);
                let angle = (shape.offset + row % seq_len) * pairs + pair;
                expected[first] = x64[first] * cos64[angle] - x64[second] * sin64[angle];
                expected[second] = x64[first] * sin64[angle] + x64[second] * cos64[angle];
            }
            assert_close(&format!("{shape:?}"), &expected, 0.5, |cpu, y| rope(cpu, &shape, &x, &cos, &sin, y));
        }
    }
    for_each_float!(check);
}

pub const ATTENTION: Attention = Attention { heads: 2, q_len: 53, kv_len: 70, head_dim: 33, causal: true, scale: 0.3 };

fn plain_attention(shape: &Attention, q: &[f64], k: &[f64], v: &[f64]) -> Vec<f64> {
    let &Attention { q_len, kv_len, head_dim, .. } = shape;
    let mut y = Vec::new();
    for (row, q) in q.chunks(head_dim.max(1)).enumerate() {
        let keys = (0..kv_len).filter(|&key| !shape.causal || key <= row % q_len);
        let starts = keys.map(|key| (row / q_len * kv_len + key) * head_dim);
        let weight = |start: usize| (shape.scale * q.iter().zip(&k[start..]).map(|(q, k)| q * k).sum::<f64>()).exp();
        let weights: Vec<(usize, f64)> = starts.map(|start| (start, weight(start))).collect();
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        let mix =
            |feature: usize| weights.iter().map(|(start, weight)| weight / total * v[start + feature]).sum::<f64>();
        y.extend((0..head_dim).map(mix));
    }
    y
}

#[test]
fn sdpa_matches_the_definition() {
    fn check<T: Element>() {
        let sizes = LENGTHS.into_iter().flat_map(|length| [(length, 9, 5), (9, length, 5), (3, 6, length)]);
        for (q_len, kv_len, head_dim) in sizes.chain([(53, 300, 40)]) {
            for causal in [false, true] {
                let shape = Attention { q_len, kv_len, head_dim, causal, ..ATTENTION };
                let [q, k, v] = [(q_len, 1), (kv_len, 2), (kv_len, 3)]
                    .map(|(len, seed)| uniform::<T>(shape.heads * len * head_dim, seed, 0.0, 1.0));
                let expected = plain_attention(&shape, &q.1, &k.1, &v.1);
                assert_close(&format!("{shape:?}"), &expected, 2.0, |cpu, y| sdpa(cpu, &shape, &q.0, &k.0, &v.0, y));
            }
        }
    }
    for_each_float!(check);
}
