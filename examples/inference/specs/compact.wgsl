// Keeps the tokens whose logit is above a threshold. Each workgroup reserves its slots with one global atomic.
struct Params { n: u32, threshold: f32 }

@group(0) @binding(0) var<storage, read> logits: array<f32>;
@group(0) @binding(1) var<storage, read_write> ids: array<u32>;
@group(0) @binding(2) var<storage, read_write> kept: array<f32>;
@group(0) @binding(3) var<storage, read_write> count: atomic<u32>;
@group(0) @binding(4) var<uniform> params: Params;

var<workgroup> found: atomic<u32>;
var<workgroup> base: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let i = id.x;
    let keep = i < params.n && logits[i] > params.threshold;
    var slot = 0u;
    if keep { slot = atomicAdd(&found, 1u); }
    workgroupBarrier(); // after this, `found` counts the whole workgroup
    if lane == 0u { base = atomicAdd(&count, atomicLoad(&found)); }
    workgroupBarrier(); // after this, every thread can read `base`
    if keep {
        ids[base + slot] = i;
        kept[base + slot] = logits[i];
    }
}
