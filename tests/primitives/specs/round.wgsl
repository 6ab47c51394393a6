enable wgpu_f64;

@group(0) @binding(0) var<storage> x: array<f64>;
@group(0) @binding(1) var<storage, read_write> y: array<f64>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    y[id.x] = round(x[id.x]);
}
