// PyTorch's conv2d: x[batch, in_channels, height, width] with
// weight[out_channels, in_channels / groups, kernel_h, kernel_w], plus bias[out_channels].
// Launch cdiv(numel(y), 64) groups or more, along one axis or two. kernspec declares the element type T.

struct Params {
    batch: u32,
    in_channels: u32,
    out_channels: u32,
    height: u32,
    width: u32,
    kernel_h: u32,
    kernel_w: u32,
    stride: u32,
    padding: u32,
    dilation: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> weight: array<T>;
@group(0) @binding(3) var<storage, read> bias: array<T>;
@group(0) @binding(4) var<storage, read_write> y: array<T>;

// The output's length along one axis: zero if the filter does not fit in the padded input.
fn output_size(input: u32, kernel: u32) -> u32 {
    let slack = i32(input + 2u * params.padding) - i32(params.dilation) * (i32(kernel) - 1) - 1;
    return select(0u, u32(slack) / params.stride + 1u, slack >= 0);
}

// The input position that a filter tap reads. A negative position wraps around, so one comparison checks both edges.
fn source(output: u32, tap: u32) -> u32 {
    return output * params.stride + tap * params.dilation - params.padding;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let index = id.y * grid.x * 64u + id.x;
    let out_h = output_size(params.height, params.kernel_h);
    let out_w = output_size(params.width, params.kernel_w);
    if index >= params.batch * params.out_channels * out_h * out_w {
        return;
    }
    let out_col = index % out_w;
    let out_row = index / out_w % out_h;
    let out_channel = index / (out_w * out_h) % params.out_channels;
    let image = index / (out_w * out_h * params.out_channels);

    let group_channels = params.in_channels / params.groups;
    let group = out_channel / (params.out_channels / params.groups);
    let first_plane = image * params.in_channels + group * group_channels;

    var total = 0.0;
    for (var channel = 0u; channel < group_channels; channel++) {
        for (var tap_row = 0u; tap_row < params.kernel_h; tap_row++) {
            let row = source(out_row, tap_row);
            let x_start = ((first_plane + channel) * params.height + row) * params.width;
            let weight_start = ((out_channel * group_channels + channel) * params.kernel_h + tap_row) * params.kernel_w;
            for (var tap_col = 0u; tap_col < params.kernel_w; tap_col++) {
                let col = source(out_col, tap_col);
                if row < params.height && col < params.width {
                    total += f32(x[x_start + col]) * f32(weight[weight_start + tap_col]);
                }
            }
        }
    }
    y[index] = T(total + f32(bias[out_channel]));
}
