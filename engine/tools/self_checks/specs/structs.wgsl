// The faulty twin moves `c` into the gap after `a`.

struct Record { a: u32, b: vec2<u32>, c: u32, d: vec4<u32> }

@group(0) @binding(0) var<storage, read> x: array<Record>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(64)
fn members(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= n { return; }
    let record = x[id.x];
    y[id.x] = record.a + 3u * record.b.y + 5u * record.c + 7u * record.d.w;
}
