// FAULT 1 does all the work in the second launch, with only a group's barrier between its halves.

@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;
@group(0) @binding(3) var<storage, read_write> raised: array<u32>;

@compute @workgroup_size(64)
fn raise_all(@builtin(global_invocation_id) id: vec3<u32>) {
    if FAULT == 0 && id.x < n { raised[id.x] = x[id.x] + 1u; }
}

@compute @workgroup_size(64)
fn mirror(@builtin(global_invocation_id) id: vec3<u32>) {
    if FAULT == 1 && id.x < n { raised[id.x] = x[id.x] + 1u; }
    storageBarrier();
    if id.x < n { y[id.x] = raised[n - 1u - id.x]; }
}
