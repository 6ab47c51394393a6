// y = (x - mean) / sqrt(variance + eps) * weight + bias in each row, with the biased variance.
// Launch one group per row. kernspec declares the element type T.

struct Params {
    cols: u32,
    eps: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> weight: array<T>;
@group(0) @binding(3) var<storage, read> bias: array<T>;
@group(0) @binding(4) var<storage, read_write> y: array<T>;

const THREADS = 256u;

var<workgroup> partials: array<f32, THREADS>;

// Sums `value` over the workgroup, and returns the sum to every thread.
fn group_sum(thread: u32, value: f32) -> f32 {
    partials[thread] = value;
    workgroupBarrier();
    for (var span = THREADS / 2u; span > 0u; span /= 2u) {
        if thread < span {
            partials[thread] += partials[thread + span];
        }
        workgroupBarrier();
    }
    let result = partials[0];
    // No thread may overwrite the shared array until every thread has read it.
    workgroupBarrier();
    return result;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let start = group.x * params.cols;
    let count = f32(params.cols);

    var total = 0.0;
    for (var col = thread; col < params.cols; col += THREADS) {
        total += f32(x[start + col]);
    }
    let mean = group_sum(thread, total) / count;

    // The variance takes a second pass, because E[x^2] - E[x]^2 cancels when the mean is large.
    var squares = 0.0;
    for (var col = thread; col < params.cols; col += THREADS) {
        let deviation = f32(x[start + col]) - mean;
        squares += deviation * deviation;
    }
    let scale = inverseSqrt(group_sum(thread, squares) / count + params.eps);

    for (var col = thread; col < params.cols; col += THREADS) {
        y[start + col] = T((f32(x[start + col]) - mean) * scale * f32(weight[col]) + f32(bias[col]));
    }
}
