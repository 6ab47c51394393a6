// FAULT 1 loads and stores in place of an atomic add.

@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(64)
fn histogram(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= n { return; }
    if FAULT == 1 {
        atomicStore(&y[x[id.x]], atomicLoad(&y[x[id.x]]) + 1u);
    } else {
        atomicAdd(&y[x[id.x]], 1u);
    }
}
