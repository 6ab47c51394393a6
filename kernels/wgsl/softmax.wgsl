// The softmax of each row of x. Launch one group per row. kernspec declares the element type T.

struct Params {
    cols: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read_write> y: array<T>;

// The lowest finite f32, since WGSL has no literal for infinity.
const LOWEST = -0x1.fffffep+127f;
const THREADS = 256u;

var<workgroup> partials: array<f32, THREADS>;

// Finds the maximum of `value` over the workgroup, and returns it to every thread.
fn group_max(thread: u32, value: f32) -> f32 {
    partials[thread] = value;
    workgroupBarrier();
    for (var span = THREADS / 2u; span > 0u; span /= 2u) {
        if thread < span {
            partials[thread] = max(partials[thread], partials[thread + span]);
        }
        workgroupBarrier();
    }
    let result = partials[0];
    // No thread may overwrite the shared array until every thread has read it.
    workgroupBarrier();
    return result;
}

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

    var largest = LOWEST;
    for (var col = thread; col < params.cols; col += THREADS) {
        largest = max(largest, f32(x[start + col]));
    }
    largest = group_max(thread, largest);

    var total = 0.0;
    for (var col = thread; col < params.cols; col += THREADS) {
        total += exp(f32(x[start + col]) - largest);
    }
    total = group_sum(thread, total);

    // The exponentials are recomputed, because storing them in y would round them twice when T is f16.
    for (var col = thread; col < params.cols; col += THREADS) {
        y[start + col] = T(exp(f32(x[start + col]) - largest) / total);
    }
}
