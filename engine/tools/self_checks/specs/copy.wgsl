// FAULT: 1 flips a bit, 2 writes past the end, 3 changes the input, 4 writes nothing, 5 writes far before the start.
const EDITION = 0u;

@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(64)
fn copy(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= n { return; }
    let value = x[id.x];
    if FAULT != 4 { y[id.x] = value ^ u32(FAULT == 1) ^ EDITION; }
    if FAULT == 2 && id.x == 0 { y[n] = 1u; }
    if FAULT == 3 { x[id.x] = ~value; }
    if FAULT == 5 { y[id.x - (1u << 28u)] = 1u; }
}
