// y[r] is the dot product of row r of a and of b. Launch cdiv(rows, 4) groups.
// kernspec declares the element type T.

struct Params {
    rows: u32,
    cols: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> a: array<T>;
@group(0) @binding(2) var<storage, read> b: array<T>;
@group(0) @binding(3) var<storage, read_write> y: array<T>;

// A workgroup computes ROWS rows, with LANES threads per row.
const LANES = 32u;
const ROWS = 4u;

var<workgroup> partials: array<array<f32, LANES>, ROWS>;

@compute @workgroup_size(LANES, ROWS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let row = group.x * ROWS + local.y;
    let end = select(0u, (row + 1u) * params.cols, row < params.rows);
    var total = 0.0;
    for (var index = row * params.cols + local.x; index < end; index += LANES) {
        total += f32(a[index]) * f32(b[index]);
    }
    partials[local.y][local.x] = total;
    workgroupBarrier();

    if local.x == 0u && row < params.rows {
        for (var lane = 1u; lane < LANES; lane++) {
            total += partials[local.y][lane];
        }
        y[row] = T(total);
    }
}
