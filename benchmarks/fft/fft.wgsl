// A four-step FFT. x is viewed as a matrix [2^high, 2^low], of at most 1024 a side. In `columns`, each workgroup
// transforms one column in workgroup memory and applies the twiddle factors. In `rows`, each transforms one row.

struct Params {
    high: u32,
    low: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<vec2<f32>>;
@group(0) @binding(2) var<storage, read> roots: array<vec2<f32>>;
@group(0) @binding(3) var<storage, read_write> turned: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> y: array<vec2<f32>>;

const THREADS = 256u;

var<workgroup> line: array<vec2<f32>, 1024>;

fn times(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

fn reversed(index: u32, bits: u32) -> u32 {
    return reverseBits(index) >> 1u >> (31u - bits);
}

// Transforms `line` in place. It must start in bit-reversed order.
fn transform(thread: u32, bits: u32) {
    for (var stage = 0u; stage < bits; stage++) {
        workgroupBarrier();
        for (var pair = thread; pair < 1u << (bits - 1u); pair += THREADS) {
            let place = pair & ((1u << stage) - 1u);
            let first = 2u * pair - place;
            let a = line[first];
            let b = times(line[first + (1u << stage)], roots[place << (params.high + params.low - 1u - stage)]);
            line[first] = a + b;
            line[first + (1u << stage)] = a - b;
        }
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn columns(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    for (var row = thread; row < 1u << params.high; row += THREADS) {
        line[reversed(row, params.high)] = x[(row << params.low) + group.x];
    }
    transform(thread, params.high);
    for (var row = thread; row < 1u << params.high; row += THREADS) {
        turned[(row << params.low) + group.x] = times(line[row], roots[row * group.x]);
    }
}

@compute @workgroup_size(THREADS)
fn rows(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    for (var col = thread; col < 1u << params.low; col += THREADS) {
        line[reversed(col, params.low)] = turned[(group.x << params.low) + col];
    }
    transform(thread, params.low);
    for (var col = thread; col < 1u << params.low; col += THREADS) {
        y[(col << params.high) + group.x] = line[col];
    }
}
