// Rotates each pair of x[batch, heads, seq_len, head_dim] by row `offset + token` of the tables, one thread per pair.
// Launch cdiv(numel(y) / 2, 64) groups. kernspec declares the element type T.

struct Params {
    batch: u32,
    heads: u32,
    seq_len: u32,
    head_dim: u32,
    interleaved: u32,
    offset: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> cos_table: array<T>;
@group(0) @binding(3) var<storage, read> sin_table: array<T>;
@group(0) @binding(4) var<storage, read_write> y: array<T>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let pairs = params.head_dim / 2u;
    let row = id.x / pairs;
    let pair = id.x % pairs;
    if row >= params.batch * params.heads * params.seq_len {
        return;
    }
    let angle = (params.offset + row % params.seq_len) * pairs + pair;
    let c = f32(cos_table[angle]);
    let s = f32(sin_table[angle]);

    let split = vec2(pair, pair + pairs);
    let places = row * params.head_dim + select(split, vec2(2u * pair, 2u * pair + 1u), params.interleaved != 0u);
    let first = f32(x[places.x]);
    let second = f32(x[places.y]);
    y[places.x] = T(first * c - second * s);
    y[places.y] = T(second * c + first * s);
}
