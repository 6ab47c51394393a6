// y = x[rows, in_features] * transpose(weight[out_features, in_features] * scales), with one scale for each block_size
// weights. A word holds eight signed weights, lowest bits first, and block_size is a multiple of eight.
// Launch [cdiv(out_features, 8), rows] groups. kernspec declares the element type T.

struct Params {
    in_features: u32,
    out_features: u32,
    block_size: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> weight: array<u32>;
@group(0) @binding(3) var<storage, read> scales: array<T>;
@group(0) @binding(4) var<storage, read_write> y: array<T>;

const PER_WORD = 8u;
// A workgroup computes OUTPUTS outputs of one row, with LANES threads per output.
const LANES = 8u;
const OUTPUTS = 8u;

var<workgroup> partials: array<array<f32, LANES>, OUTPUTS>;

// One lane's partial sum of an output, over the words of weights that the lane reads.
fn lane_total(row: u32, output: u32, lane: u32) -> f32 {
    var total = 0.0;
    for (var input = lane * PER_WORD; input < params.in_features; input += LANES * PER_WORD) {
        let place = output * params.in_features + input;
        let word = bitcast<i32>(weight[place / PER_WORD]);
        var unscaled = 0.0;
        for (var i = 0u; i < PER_WORD; i++) {
            unscaled += f32(x[row * params.in_features + input + i]) * f32(extractBits(word, 4u * i, 4u));
        }
        total += unscaled * f32(scales[place / params.block_size]);
    }
    return total;
}

@compute @workgroup_size(LANES, OUTPUTS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let output = group.x * OUTPUTS + local.y;
    if output < params.out_features {
        partials[local.y][local.x] = lane_total(group.y, output, local.x);
    }
    workgroupBarrier();

    if local.x == 0u && output < params.out_features {
        var total = 0.0;
        for (var lane = 0u; lane < LANES; lane++) {
            total += partials[local.y][lane];
        }
        y[group.y * params.out_features + output] = T(total);
    }
}
