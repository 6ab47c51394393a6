// c[m, n] = a[m, k] * b[k, n], row-major. Launch [cdiv(n, 16), cdiv(m, 16)] groups.
// kernspec declares the element type T.

struct Params {
    m: u32,
    n: u32,
    k: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> a: array<T>;
@group(0) @binding(2) var<storage, read> b: array<T>;
@group(0) @binding(3) var<storage, read_write> c: array<T>;

const TILE = 16u;

var<workgroup> a_tile: array<array<f32, TILE>, TILE>;
var<workgroup> b_tile: array<array<f32, TILE>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let row = id.y;
    let col = id.x;
    var total = 0.0;
    // Threads outside c must not return early: they load part of each tile, and must reach the barriers.
    for (var depth = 0u; depth < params.k; depth += TILE) {
        var a_value = 0.0;
        if row < params.m && depth + local.x < params.k {
            a_value = f32(a[row * params.k + depth + local.x]);
        }
        var b_value = 0.0;
        if col < params.n && depth + local.y < params.k {
            b_value = f32(b[(depth + local.y) * params.n + col]);
        }
        a_tile[local.y][local.x] = a_value;
        b_tile[local.y][local.x] = b_value;
        workgroupBarrier();

        for (var i = 0u; i < TILE; i++) {
            total += a_tile[local.y][i] * b_tile[i][local.x];
        }
        workgroupBarrier();
    }
    if row < params.m && col < params.n {
        c[row * params.n + col] = T(total);
    }
}
