// y[rows, out_features] = x[rows, in_features] * transpose(weight[out_features, in_features]) + bias.
// Launch [cdiv(out_features, 16), cdiv(rows, 16)] groups. kernspec declares the element type T.

struct Params {
    rows: u32,
    in_features: u32,
    out_features: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> weight: array<T>;
@group(0) @binding(3) var<storage, read> bias: array<T>;
@group(0) @binding(4) var<storage, read_write> y: array<T>;

// A workgroup computes TILE x TILE outputs. Each thread computes 2 x 2 of them.
const TILE = 16u;
const SIDE = TILE / 2u;

// Both tiles are indexed by input feature first. Each vec2 holds the two values that one thread needs.
var<workgroup> x_tile: array<array<vec2<f32>, SIDE>, TILE>;
var<workgroup> weight_tile: array<array<vec2<f32>, SIDE>, TILE>;

fn x_at(row: u32, input: u32) -> f32 {
    if row >= params.rows || input >= params.in_features {
        return 0.0;
    }
    return f32(x[row * params.in_features + input]);
}

fn weight_at(output: u32, input: u32) -> f32 {
    if output >= params.out_features || input >= params.in_features {
        return 0.0;
    }
    return f32(weight[output * params.in_features + input]);
}

fn store(row: u32, output: u32, total: f32) {
    if row < params.rows && output < params.out_features {
        y[row * params.out_features + output] = T(total + f32(bias[output]));
    }
}

@compute @workgroup_size(SIDE, SIDE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let row = group.y * TILE + 2u * local.y;
    let loaded_output = group.x * TILE + 2u * local.y;
    var upper = vec2(0.0);
    var lower = vec2(0.0);
    for (var depth = 0u; depth < params.in_features; depth += TILE) {
        for (var i = local.x; i < TILE; i += SIDE) {
            let input = depth + i;
            x_tile[i][local.y] = vec2(x_at(row, input), x_at(row + 1u, input));
            weight_tile[i][local.y] = vec2(weight_at(loaded_output, input), weight_at(loaded_output + 1u, input));
        }
        workgroupBarrier();

        for (var i = 0u; i < TILE; i++) {
            let values = x_tile[i][local.y];
            let weights = weight_tile[i][local.x];
            upper += values.x * weights;
            lower += values.y * weights;
        }
        workgroupBarrier();
    }
    for (var j = 0u; j < 2u; j++) {
        let output = group.x * TILE + 2u * local.x + j;
        store(row, output, upper[j]);
        store(row + 1u, output, lower[j]);
    }
}
