//! False-alarm tests: right kernels that use different algorithms must all pass. `.ci/extended` tries a million cases.

use std::process::ExitCode;

use kernspec::{Call, Suite};

type Sum = fn(&[f32]) -> f32;

const SUMS: [(&str, Sum); 4] =
    [("sequential", sequential), ("pairwise", pairwise), ("blocked", blocked), ("compensated", compensated)];

fn main() -> ExitCode {
    let mut suite = Suite::new("tests/methods/specs");
    for (name, sum) in SUMS {
        suite = suite.kernel(format!("sum {name}"), move |call| rows(call, |x, y| y[0] = sum(x)));
    }
    suite
        .kernel("matmul separate", |call| matmul(call, |a, b, sum| a * b + sum))
        .kernel("matmul fused", |call| matmul(call, f32::mul_add))
        .kernel("softmax two-pass", |call| rows(call, two_pass_softmax))
        .kernel("softmax online", |call| rows(call, online_softmax))
        .kernel("variance two-pass", |call| rows(call, |x, y| y[0] = two_pass_moments(x).1))
        .kernel("variance welford", |call| rows(call, |x, y| y[0] = welford_moments(x).1))
        .kernel("layernorm two-pass", |call| {
            layernorm(call, two_pass_moments, |x, mean, scale, w, b| (x - mean) * scale * w + b)
        })
        .kernel("layernorm welford", |call| {
            layernorm(call, welford_moments, |x, mean, scale, w, b| (x - mean).mul_add(scale * w, b))
        })
        .run()
}

fn rows(call: &Call, kernel: impl Fn(&[f32], &mut [f32])) {
    let y = call.output::<f32>("y");
    let width = y.len() / call.dim("rows");
    call.input::<f32>("x").chunks(call.dim("cols")).zip(y.chunks_mut(width)).for_each(|(x, y)| kernel(x, y));
}

fn sequential(x: &[f32]) -> f32 {
    x.iter().sum()
}

fn pairwise(x: &[f32]) -> f32 {
    if x.len() <= 2 { sequential(x) } else { pairwise(&x[..x.len() / 2]) + pairwise(&x[x.len() / 2..]) }
}

/// Sums in eight lanes, as SIMD code does.
fn blocked(x: &[f32]) -> f32 {
    let mut lanes = [0.0; 8];
    x.iter().enumerate().for_each(|(at, x)| lanes[at % 8] += x);
    pairwise(&lanes)
}

fn compensated(x: &[f32]) -> f32 {
    let step = |(sum, lost): (f32, f32), x: &f32| {
        let next = sum + (x - lost);
        (next, (next - sum) - (x - lost))
    };
    x.iter().fold((0.0, 0.0), step).0
}

fn matmul(call: &Call, multiply_add: fn(f32, f32, f32) -> f32) {
    let (a, b, n, k) = (call.input::<f32>("a"), call.input::<f32>("b"), call.dim("n"), call.dim("k"));
    for (at, c) in call.output::<f32>("c").iter_mut().enumerate() {
        *c = (0..k).fold(0.0, |sum, step| multiply_add(a[at / n * k + step], b[step * n + at % n], sum));
    }
}

fn two_pass_softmax(x: &[f32], y: &mut [f32]) {
    let top = x.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    y.iter_mut().zip(x).for_each(|(y, x)| *y = (x - top).exp());
    let total = sequential(y);
    y.iter_mut().for_each(|y| *y /= total);
}

fn online_softmax(x: &[f32], y: &mut [f32]) {
    let step =
        |(top, total): (f32, f32), &x: &f32| (top.max(x), total * (top - top.max(x)).exp() + (x - top.max(x)).exp());
    let (top, total) = x.iter().fold((f32::NEG_INFINITY, 0.0), step);
    y.iter_mut().zip(x).for_each(|(y, x)| *y = (x - top).exp() * total.recip());
}

fn two_pass_moments(x: &[f32]) -> (f32, f32) {
    let mean = sequential(x) / x.len() as f32;
    (mean, x.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / x.len() as f32)
}

fn welford_moments(x: &[f32]) -> (f32, f32) {
    let step = |(mean, squares): (f32, f32), (seen, x): (usize, &f32)| {
        let next = mean + (x - mean) / (seen + 1) as f32;
        (next, squares + (x - mean) * (x - next))
    };
    let (mean, squares) = x.iter().enumerate().fold((0.0, 0.0), step);
    (mean, squares / x.len() as f32)
}

fn layernorm(call: &Call, moments: fn(&[f32]) -> (f32, f32), normalise: fn(f32, f32, f32, f32, f32) -> f32) {
    let (weight, bias) = (call.input::<f32>("weight"), call.input::<f32>("bias"));
    rows(call, |x, y| {
        let (mean, variance) = moments(x);
        let scale = (variance + call.param("eps") as f32).sqrt().recip();
        (0..x.len()).for_each(|at| y[at] = normalise(x[at], mean, scale, weight[at], bias[at]));
    });
}
