//! Tests of the elementwise kernels.

use std::f64::consts::FRAC_1_SQRT_2;
use std::fmt::Debug;

use kernspec_kernels::{Adam, AdamState, Addend, Cpu, adam, add, fused, gelu};

use crate::support::{Element, LENGTHS, assert_close, cpus, for_each_float, random_bits, uniform};

// SAFETY: this is the signature of C's `erf`, which takes any value.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
}

#[test]
fn add_rounds_floats_once() {
    fn check<T: Element>() {
        for n in LENGTHS.into_iter().chain([140_001]) {
            let ((a, a64), (b, b64)) = (uniform::<T>(n, 1, 0.0, 1.0), uniform::<T>(n, 2, 0.0, 9.0));
            let expected: Vec<f64> = (0..n).map(|i| a64[i] + b64[i]).collect();
            assert_close(&format!("n={n}"), &expected, 0.0, |cpu, y| add(cpu, &a, &b, y));
        }
    }
    for_each_float!(check);
}

#[test]
fn add_wraps_integers() {
    fn check<T: Addend + PartialEq + Debug>(truncate: fn(u64) -> T) {
        for n in LENGTHS.into_iter().chain([140_001]) {
            let [a, b] = [1, 2].map(|seed| random_bits(n, seed).map(truncate).collect::<Vec<T>>());
            let sums = random_bits(n, 1).zip(random_bits(n, 2)).map(|(a, b)| a.wrapping_add(b));
            let expected: Vec<T> = sums.map(truncate).collect();
            for cpu in cpus() {
                let mut y = vec![truncate(0x55); n];
                add(cpu, &a, &b, &mut y);
                assert!(y == expected, "{cpu:?} n={n}");
            }
        }
    }
    check(|bits| bits as i32);
    check(|bits| bits as u32);
    check(|bits| bits as i8);
}

#[test]
fn gelu_matches_the_erf_form() {
    fn check<T: Element>() {
        for n in LENGTHS.into_iter().chain([40_001]) {
            for spread in [6.0, 6e4] {
                let (x, x64) = uniform::<T>(n, 1, 0.0, spread);
                let expected: Vec<f64> = x64.iter().map(|x| x * (1.0 + erf(x * FRAC_1_SQRT_2)) / 2.0).collect();
                assert_close(&format!("n={n} spread={spread}"), &expected, 0.5, |cpu, y| gelu(cpu, &x, y));
            }
        }
    }
    for_each_float!(check);
}

#[test]
fn fused_matches_its_steps_where_exp_would_overflow() {
    fn check<T: Element>() {
        for n in LENGTHS.into_iter().chain([40_001]) {
            for spread in [4.0, 900.0] {
                let (a, a64) = uniform::<T>(n, 1, 0.0, spread);
                let [(b, b64), (c, c64)] = [2, 3].map(|seed| uniform(n, seed, 0.0, 1.0));
                let chain = |i: usize| (a64[i] * b64[i] + c64[i]).max(0.0) / (1.0 + (-a64[i]).exp());
                let expected: Vec<f64> = (0..n).map(chain).collect();
                assert_close(&format!("n={n} spread={spread}"), &expected, spread, |cpu, y| fused(cpu, &a, &b, &c, y));
            }
        }
    }
    for_each_float!(check);
}

pub const OPTIMISER: Adam = Adam { lr: 0.1, beta1: 0.9, beta2: 0.999, eps: 0.01, weight_decay: 0.2, step: 1 };

/// Runs one Adam step, and writes the next `param`, `exp_avg` and `exp_avg_sq` one after another in `y`.
pub fn adam_into<T: Element>(cpu: Cpu, settings: &Adam, inputs: [&[T]; 4], y: &mut [T]) {
    let [grad, param, exp_avg, exp_avg_sq] = inputs;
    let now = AdamState { param, exp_avg, exp_avg_sq };
    let (param, averages) = y.split_at_mut(grad.len());
    let (exp_avg, exp_avg_sq) = averages.split_at_mut(grad.len());
    adam(cpu, settings, grad, now, AdamState { param, exp_avg, exp_avg_sq });
}

#[test]
fn adam_matches_the_published_update() {
    fn check<T: Element>() {
        for (n, step) in LENGTHS.into_iter().chain([40_001]).zip([1, 2, 7, 1000].into_iter().cycle()) {
            let Adam { lr, beta1, beta2, eps, weight_decay, .. } = OPTIMISER;
            let [grad, param, mean] = [1, 2, 3].map(|seed| uniform::<T>(n, seed, 0.0, 1.0));
            let square = uniform(n, 4, 0.6, 0.5);
            let next = |i: usize| {
                let g = grad.1[i] + weight_decay * param.1[i];
                let (m, v) = (beta1 * mean.1[i] + (1.0 - beta1) * g, beta2 * square.1[i] + (1.0 - beta2) * g * g);
                let [m_hat, v_hat] = [(m, beta1), (v, beta2)].map(|(x, beta)| x / (1.0 - beta.powf(step as f64)));
                [param.1[i] - lr * m_hat / (v_hat.sqrt() + eps), m, v]
            };
            let expected: Vec<f64> = (0..3 * n).map(|at| next(at % n)[at / n]).collect();
            assert_close(&format!("n={n} step={step}"), &expected, 1.0, |cpu, y| {
                adam_into(cpu, &Adam { step, ..OPTIMISER }, [&grad.0, &param.0, &mean.0, &square.0], y);
            });
        }
    }
    for_each_float!(check);
}
