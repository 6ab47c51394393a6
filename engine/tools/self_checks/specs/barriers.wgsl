// FAULT 1 leaves out the barrier.

@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
var<workgroup> row: array<u32, 256>;

@compute @workgroup_size(256)
fn reverse(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    row[lane] = x[id.x];
    if FAULT == 0 { workgroupBarrier(); }
    y[id.x] = row[255u - lane];
}
