//! Tests of the reductions and normalisations.

use bytemuck::Pod;
use kernspec_kernels::{dot, layernorm, pospop, rmsnorm, softmax, sum};

use crate::support::{Element, LENGTHS, assert_close, cpus, for_each_float, random_bits, uniform};

/// `(rows, cols)` to test: every one of `LENGTHS`, no rows, and shapes tall or wide enough to need several blocks.
fn row_shapes() -> impl Iterator<Item = (usize, usize)> {
    LENGTHS.into_iter().map(|cols| (3, cols)).chain([(0, 5), (1100, 131), (2, 20_011)])
}

#[test]
fn softmax_matches_the_definition_at_any_magnitude() {
    fn check<T: Element>() {
        for (rows, cols) in row_shapes() {
            for (centre, spread) in [(0.0, 4.0), (-1e4, 8.0), (0.0, 1e4)] {
                let (x, x64) = uniform::<T>(rows * cols, 1, centre, spread);
                let mut expected = Vec::new();
                for row in x64.chunks(cols.max(1)) {
                    let largest = row.iter().copied().fold(f64::MIN, f64::max);
                    let total: f64 = row.iter().map(|x| (x - largest).exp()).sum();
                    expected.extend(row.iter().map(|x| (x - largest).exp() / total));
                }
                let case = format!("rows={rows} cols={cols} centre={centre} spread={spread}");
                assert_close(&case, &expected, 0.5, |cpu, y| softmax(cpu, &x, y, cols));
            }
        }
    }
    for_each_float!(check);
}

#[test]
fn softmax_gives_masked_entries_exactly_zero() {
    fn check<T: Element>() {
        let mut x = [T::nearest(f64::NEG_INFINITY); 67];
        let mut expected = [0.0; 67];
        for index in [40, 66] {
            (x[index], expected[index]) = (T::nearest(-3.0), 0.5);
        }
        assert_close("masked", &expected, 0.0, |cpu, y| softmax(cpu, &x, y, 67));
    }
    for_each_float!(check);
}

#[test]
fn layernorm_matches_the_definition_at_a_large_mean() {
    fn check<T: Element>() {
        for (rows, cols) in row_shapes() {
            for centre in [0.0, 300.0] {
                let (x, x64) = uniform::<T>(rows * cols, 1, centre, 2.0);
                let ((weight, weight64), (bias, bias64)) = (uniform(cols, 2, 0.0, 1.0), uniform(cols, 3, 0.0, 1.0));
                let mut expected = Vec::new();
                for row in x64.chunks(cols.max(1)) {
                    let mean = row.iter().sum::<f64>() / cols as f64;
                    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / cols as f64;
                    let scale = (variance + 0.1).sqrt().recip();
                    expected.extend((0..cols).map(|i| (row[i] - mean) * scale * weight64[i] + bias64[i]));
                }
                let case = format!("rows={rows} cols={cols} centre={centre}");
                let scale = 10.0 + 4.0 * centre;
                assert_close(&case, &expected, scale, |cpu, y| layernorm(cpu, &x, &weight, &bias, y, cols, 0.1));
            }
        }
    }
    for_each_float!(check);
}

#[test]
fn rmsnorm_matches_the_definition() {
    fn check<T: Element>() {
        for (rows, cols) in row_shapes() {
            let ((x, x64), (weight, weight64)) = (uniform::<T>(rows * cols, 1, 0.5, 2.0), uniform(cols, 2, 0.0, 1.0));
            let mut expected = Vec::new();
            for row in x64.chunks(cols.max(1)) {
                let root = (row.iter().map(|x| x * x).sum::<f64>() / cols as f64 + 0.1).sqrt();
                expected.extend(row.iter().zip(&weight64).map(|(x, weight)| x / root * weight));
            }
            let case = format!("rows={rows} cols={cols}");
            assert_close(&case, &expected, 10.0, |cpu, y| rmsnorm(cpu, &x, &weight, y, 0.1));
        }
    }
    for_each_float!(check);
}

#[test]
fn sum_matches_a_loop() {
    fn check<T: Element>() {
        for (rows, cols) in row_shapes().chain([(1, 1_000_003)]) {
            let (x, x64) = uniform::<T>(rows * cols, 1, 0.0, 1.0);
            let expected: Vec<f64> = (0..rows).map(|row| x64[row * cols..][..cols].iter().sum()).collect();
            let scale = 4.0 * (cols as f64).sqrt();
            assert_close(&format!("rows={rows} cols={cols}"), &expected, scale, |cpu, y| sum(cpu, &x, y, cols));
        }
    }
    for_each_float!(check);
}

#[test]
fn dot_matches_a_loop() {
    fn check<T: Element>() {
        for (rows, cols) in row_shapes() {
            let [(a, a64), (b, b64)] = [1, 2].map(|seed| uniform::<T>(rows * cols, seed, 0.0, 1.0));
            let product = |row: usize| (row * cols..(row + 1) * cols).map(|i| a64[i] * b64[i]).sum();
            let expected: Vec<f64> = (0..rows).map(product).collect();
            let case = format!("rows={rows} cols={cols}");
            assert_close(&case, &expected, 4.0 * (cols as f64).sqrt(), |cpu, y| dot(cpu, &a, &b, y, cols));
        }
    }
    for_each_float!(check);
}

#[test]
fn pospop_counts_past_the_range_of_an_8_bit_lane() {
    fn check<W: Pod + Into<u64>>(truncate: fn(u64) -> W) {
        for n in LENGTHS.into_iter().chain([70_001]) {
            for words in [random_bits(n, 1).map(truncate).collect(), vec![truncate(u64::MAX); n]] {
                let count = |bit: usize| words.iter().filter(|&&word| word.into() & 1 << bit != 0).count() as u32;
                let expected: Vec<u32> = (0..8 * size_of::<W>()).map(count).collect();
                for cpu in cpus() {
                    let mut y = vec![u32::MAX; expected.len()];
                    pospop(cpu, &words, &mut y);
                    assert_eq!(y, expected, "{cpu:?} n={n}");
                }
            }
        }
    }
    check(|bits| bits as u8);
    check(|bits| bits as u16);
    check(|bits| bits as u32);
    check(|bits| bits);
}
