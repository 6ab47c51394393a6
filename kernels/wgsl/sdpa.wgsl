// Attention of q[batch, heads, q_len, head_dim] over k and v[batch, heads, kv_len, head_dim], for head_dim up to 128.
// The softmax is online: keys are loaded a tile at a time, and the running sums are rescaled to each new maximum score.
// Launch [cdiv(q_len, 8), batch * heads] groups. kernspec declares the element type T.

struct Params {
    q_len: u32,
    kv_len: u32,
    head_dim: u32,
    causal: u32,
    scale: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> q: array<T>;
@group(0) @binding(2) var<storage, read> k: array<T>;
@group(0) @binding(3) var<storage, read> v: array<T>;
@group(0) @binding(4) var<storage, read_write> y: array<T>;

// The lowest finite f32, since WGSL has no literal for infinity.
const LOWEST = -0x1.fffffep+127f;
const MAX_HEAD_DIM = 128u;
// A workgroup computes TILE queries. A query's TILE threads split a tile's keys between them, and then the features.
const TILE = 8u;

// Rows are padded to an odd length, so that reading a column causes no bank conflicts.
alias Tile = array<array<f32, MAX_HEAD_DIM + 1u>, TILE>;

var<workgroup> q_tile: Tile;
var<workgroup> k_tile: Tile;
var<workgroup> v_tile: Tile;
var<workgroup> scores: array<array<f32, TILE>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let lane = local.x;
    let slot = local.y;
    // Threads past the last query recompute it, and store nothing. A partial tile repeats the last key, masked.
    let query = min(group.x * TILE + slot, params.q_len - 1u);
    let q_start = (group.y * params.q_len + query) * params.head_dim;
    for (var feature = lane; feature < params.head_dim; feature += TILE) {
        q_tile[slot][feature] = f32(q[q_start + feature]);
    }

    let visible = select(params.kv_len, min(params.kv_len, query + 1u), params.causal != 0u);
    let visible_to_group = select(params.kv_len, min(params.kv_len, (group.x + 1u) * TILE), params.causal != 0u);
    var largest = LOWEST;
    var total = 0.0;
    var sums = array<f32, MAX_HEAD_DIM / TILE>();
    for (var first_key = 0u; first_key < visible_to_group; first_key += TILE) {
        let kv_start = (group.y * params.kv_len + min(first_key + slot, params.kv_len - 1u)) * params.head_dim;
        for (var feature = lane; feature < params.head_dim; feature += TILE) {
            k_tile[slot][feature] = f32(k[kv_start + feature]);
            v_tile[slot][feature] = f32(v[kv_start + feature]);
        }
        workgroupBarrier();

        var product = 0.0;
        for (var feature = 0u; feature < params.head_dim; feature++) {
            product += q_tile[slot][feature] * k_tile[lane][feature];
        }
        scores[slot][lane] = product * params.scale;
        workgroupBarrier();

        let keys = min(TILE, visible - min(visible, first_key));
        let previous = largest;
        for (var key = 0u; key < keys; key++) {
            largest = max(largest, scores[slot][key]);
        }
        let shrink = select(1.0, exp(previous - largest), previous < largest);
        total *= shrink;
        for (var feature = lane; feature < params.head_dim; feature += TILE) {
            sums[feature / TILE] *= shrink;
        }
        for (var key = 0u; key < keys; key++) {
            let weight = exp(scores[slot][key] - largest);
            total += weight;
            for (var feature = lane; feature < params.head_dim; feature += TILE) {
                sums[feature / TILE] += weight * v_tile[key][feature];
            }
        }
        workgroupBarrier();
    }

    if group.x * TILE + slot < params.q_len {
        for (var feature = lane; feature < params.head_dim; feature += TILE) {
            y[q_start + feature] = T(sums[feature / TILE] / total);
        }
    }
}
