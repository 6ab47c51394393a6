// y[r] is the sum of row r of x. Launch one group per row. kernspec declares the element type T.

struct Params {
    cols: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read_write> y: array<T>;

const THREADS = 256u;

var<workgroup> partials: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let start = group.x * params.cols;
    var total = 0.0;
    for (var col = thread; col < params.cols; col += THREADS) {
        total += f32(x[start + col]);
    }

    partials[thread] = total;
    for (var span = THREADS / 2u; span > 0u; span /= 2u) {
        workgroupBarrier();
        if thread < span {
            partials[thread] += partials[thread + span];
        }
    }
    if thread == 0u {
        y[group.x] = T(partials[0]);
    }
}
