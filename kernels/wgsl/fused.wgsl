// y = relu(a * b + c) * sigmoid(a). Launch cdiv(n, 256) groups. kernspec declares the element type T.

@group(0) @binding(0) var<uniform> n: u32;
@group(0) @binding(1) var<storage, read> a: array<T>;
@group(0) @binding(2) var<storage, read> b: array<T>;
@group(0) @binding(3) var<storage, read> c: array<T>;
@group(0) @binding(4) var<storage, read_write> y: array<T>;

// WGSL leaves overflow undefined, so this sigmoid never passes a positive argument to exp.
fn sigmoid(value: f32) -> f32 {
    let decay = exp(-abs(value));
    return select(1.0, decay, value < 0.0) / (1.0 + decay);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < n {
        let gate = f32(a[id.x]);
        y[id.x] = T(max(gate * f32(b[id.x]) + f32(c[id.x]), 0.0) * sigmoid(gate));
    }
}
