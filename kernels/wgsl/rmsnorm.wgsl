// y = x / sqrt(mean(x * x) + eps) * weight in each row. Launch one group per row.
// kernspec declares the element type T.

struct Params {
    cols: u32,
    eps: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> weight: array<T>;
@group(0) @binding(3) var<storage, read_write> y: array<T>;

const THREADS = 64u;

var<workgroup> squares: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let start = group.x * params.cols;
    var own = 0.0;
    for (var col = thread; col < params.cols; col += THREADS) {
        let value = f32(x[start + col]);
        own += value * value;
    }
    squares[thread] = own;
    workgroupBarrier();

    // Every thread adds up all the partial sums. That needs one barrier, where a tree reduction needs seven.
    var total = 0.0;
    for (var part = 0u; part < THREADS; part++) {
        total += squares[part];
    }
    let scale = inverseSqrt(total / f32(params.cols) + params.eps);
    for (var col = thread; col < params.cols; col += THREADS) {
        y[start + col] = T(f32(x[start + col]) * scale * f32(weight[col]));
    }
}
