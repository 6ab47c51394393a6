// PyTorch's max_pool2d of x[batch, channels, height, width]. Launch cdiv(numel(y), 64) groups.
// kernspec declares the element type T.

struct Params {
    batch: u32,
    channels: u32,
    height: u32,
    width: u32,
    kernel_size: u32,
    stride: u32,
    padding: u32,
    dilation: u32,
    ceil_mode: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read_write> y: array<T>;

// The lowest finite f32, since WGSL has no literal for infinity.
const LOWEST = -0x1.fffffep+127f;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let size = vec2(params.width, params.height);
    // `ceil_mode` adds a window that extends past the end, unless it would start in the padding.
    let overhang = params.ceil_mode * (params.stride - 1u);
    let last_start = size + 2u * params.padding + overhang - params.dilation * (params.kernel_size - 1u) - 1u;
    let windows = min(last_start, size + params.padding - 1u) / params.stride + 1u;

    let plane = id.x / (windows.x * windows.y);
    if plane >= params.batch * params.channels {
        return;
    }
    // A position in the leading padding wraps around as a u32, so one comparison checks both edges.
    let corner = vec2(id.x % windows.x, id.x / windows.x % windows.y) * params.stride - params.padding;
    var largest = LOWEST;
    for (var i = 0u; i < params.kernel_size; i++) {
        for (var j = 0u; j < params.kernel_size; j++) {
            let pixel = corner + vec2(j, i) * params.dilation;
            if all(pixel < size) {
                largest = max(largest, f32(x[(plane * size.y + pixel.y) * size.x + pixel.x]));
            }
        }
    }
    y[id.x] = T(largest);
}
