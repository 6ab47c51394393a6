// y = x * (1 + erf(x / sqrt(2))) / 2. Launch cdiv(n, 256) groups. kernspec declares the element type T.

struct Params {
    n: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read_write> y: array<T>;

// WGSL has no erf. The polynomial is the Chebyshev interpolant of cdf(-a) * exp(a * a / 2) in a / (a + 3), for a up
// to 15, where the tail has underflowed.
fn normal_cdf(value: f32) -> f32 {
    let a = min(abs(value), 15.0);
    let ratio = a / (a + 3.0);
    var series = 0.027741015;
    series = series * ratio - 0.095078066;
    series = series * ratio + 0.08714914;
    series = series * ratio + 0.006240638;
    series = series * ratio + 0.0637765;
    series = series * ratio - 0.15926853;
    series = series * ratio - 0.28687412;
    series = series * ratio + 1.0531456;
    series = series * ratio - 1.1968261;
    series = series * ratio + 0.5;
    let tail = series * exp(-0.5 * a * a);
    return select(1.0 - tail, tail, value < 0.0);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < params.n {
        let value = f32(x[id.x]);
        y[id.x] = T(value * normal_cdf(value));
    }
}
