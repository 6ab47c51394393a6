// qmatvec.cu in WGSL, which has no byte type: a super-block is 36 u32 words. Each workgroup computes one row.
@group(0) @binding(0) var<storage, read> w: array<u32>;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> blocks: u32;

var<workgroup> partial: array<f32, 32>;

fn byte(word: u32, i: u32) -> u32 { return extractBits(w[word + i / 4u], i % 4u * 8u, 8u); }

@compute @workgroup_size(32)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    var acc = 0.0;
    for (var b = 0u; b < blocks; b++) {
        let at = (group.x * blocks + b) * 36u;
        let d = unpack2x16float(w[at]);
        for (var j = 0u; j < 8u; j++) {
            let s = vec3(byte(at + 1u, j % 4u), byte(at + 2u, j % 4u), byte(at + 3u, j % 4u));
            let scale = select((s.z & 15u) | ((s.x >> 6u) << 4u), s.x & 63u, j < 4u);
            let low = select((s.z >> 4u) | ((s.y >> 6u) << 4u), s.y & 63u, j < 4u);
            let q = (byte(at + 4u, j / 2u * 32u + lane) >> (j % 2u * 4u)) & 15u;
            acc += (d.x * f32(scale * q) - d.y * f32(low)) * x[b * 256u + j * 32u + lane];
        }
    }
    partial[lane] = acc;
    for (var step = 16u; step > 0u; step /= 2u) {
        workgroupBarrier();
        if lane < step { partial[lane] += partial[lane + step]; }
    }
    if lane == 0u { y[group.x] = partial[0]; }
}
