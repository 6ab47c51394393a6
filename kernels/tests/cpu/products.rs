//! Tests of the matrix products.

use half::{bf16, f16};
use kernspec_kernels::{Float, Linear, int4_matmul, linear, matmul};

use crate::support::{Element, LENGTHS, assert_close, for_each_float, random_bits, uniform};

#[test]
fn matmul_matches_three_loops() {
    fn check<T: Element>() {
        let widths = LENGTHS.map(|n| (7, n, 5));
        for (m, n, k) in widths.into_iter().chain([(0, 3, 4), (3, 4, 0), (1, 1, 1), (6, 9, 256), (53, 47, 515)]) {
            let ((a, a64), (b, b64)) = (uniform::<T>(m * k, 1, 0.0, 1.0), uniform::<T>(k * n, 2, 0.0, 1.0));
            let dot = |at: usize| (0..k).map(|i| a64[at / n * k + i] * b64[i * n + at % n]).sum();
            let expected: Vec<f64> = (0..m * n).map(dot).collect();
            let case = format!("m={m} n={n} k={k}");
            assert_close(&case, &expected, (k as f64).sqrt(), |cpu, c| matmul(cpu, &a, &b, c, m, n, k));
        }
    }
    for_each_float!(check);
}

/// `x · weightᵀ`.
fn projection(shape: &Linear, x: &[f64], weight: &[f64]) -> Vec<f64> {
    let &Linear { rows, in_features: inputs, out_features: outputs } = shape;
    let total = |at: usize| (0..inputs).map(|i| x[at / outputs * inputs + i] * weight[at % outputs * inputs + i]).sum();
    (0..rows * outputs).map(total).collect()
}

#[test]
fn linear_matches_three_loops() {
    fn check<T: Element>() {
        let lengths = LENGTHS.into_iter().flat_map(|length| [(3, length, 7), (2, 5, length)]);
        for (rows, in_features, out_features) in lengths.chain([(0, 3, 4), (70, 515, 47)]) {
            let shape = Linear { rows, in_features, out_features };
            let [x, weight, bias] = [(rows * in_features, 1), (out_features * in_features, 2), (out_features, 3)]
                .map(|(len, seed)| uniform::<T>(len, seed, 0.0, 1.0));
            let products = projection(&shape, &x.1, &weight.1);
            let expected: Vec<f64> = products.iter().zip(bias.1.iter().cycle()).map(|(y, bias)| y + bias).collect();
            assert_close(&format!("{shape:?}"), &expected, (in_features as f64).sqrt(), |cpu, y| {
                linear(cpu, &shape, &x.0, &weight.0, &bias.0, y);
            });
        }
    }
    for_each_float!(check);
}

#[test]
fn int4_matmul_matches_unpacking_first() {
    fn check<T: Element + Float<Real = f32>>() {
        let sizes = [(1, 2, 1, 2), (3, 30, 7, 6), (2, 48, 5, 16), (0, 4, 3, 2), (2, 0, 3, 2), (35, 640, 29, 128)];
        for (rows, in_features, out_features, block_size) in sizes {
            let (shape, count) = (Linear { rows, in_features, out_features }, out_features * in_features);
            let levels: Vec<i8> = random_bits(count, 1).map(|bits| (bits >> 60) as i8 - 8).collect();
            let packed: Vec<u8> = levels.chunks(2).map(|pair| pair[0] as u8 & 15 | (pair[1] as u8) << 4).collect();
            let (x, x64) = uniform::<T>(rows * in_features, 2, 0.0, 1.0);
            let (scales, scales64) = uniform(count / block_size, 3, 0.0, 0.2);
            let weight: Vec<f64> = (0..count).map(|i| f64::from(levels[i]) * scales64[i / block_size]).collect();
            let expected = projection(&shape, &x64, &weight);
            assert_close(&format!("{shape:?}"), &expected, (in_features as f64).sqrt(), |cpu, y| {
                int4_matmul(cpu, &shape, &x, &packed, &scales, y, block_size);
            });
        }
    }
    check::<f32>();
    check::<f16>();
    check::<bf16>();
}
