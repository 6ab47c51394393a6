// The primitives in WGSL. `primitives.h` is the same in C, and describes the table.

@group(0) @binding(0) var<storage, read_write> cells: array<i64>;
@group(0) @binding(1) var<storage, read> table: array<i32>;
@group(0) @binding(2) var<uniform> entry: i32;
// Threads share the words of a narrow dtype.
@group(0) @binding(3) var<storage, read_write> tensor: array<atomic<u32>>;

struct Thread {
    @builtin(global_invocation_id) id: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
}

struct Step {
    operation: i32,
    kind: i32,
    first: i32,
    step: i32,
    count: i32,
    length: i32,
    bound: i32,
    outermost_axis: i32,
    start: vec4<i32>,
    inner: vec4<i32>,
    outermost: vec4<i32>,
}

fn four(at: i32) -> vec4<i32> { return vec4(table[at], table[at + 1], table[at + 2], table[at + 3]); }

fn read_step(thread: Thread) -> Step {
    let head = four(entry);
    let threads = i32(thread.groups.x) * THREADS;
    let outermost_axis = entry + 14 + 5 * table[entry + 5];
    return Step(
        head.x, head.y, i32(thread.id.x), threads, head.z, head.w, table[entry + 4], outermost_axis,
        four(entry + 6), four(entry + 10), four(outermost_axis + 1),
    );
}

fn locate(step: Step, element: i32) -> vec4<i32> {
    var at = step.start;
    var rest = element;
    for (var axis = entry + 14; axis < step.outermost_axis; axis += 5) {
        let length = table[axis];
        let outer = rest / length;
        at += (rest - outer * length) * four(axis + 1);
        rest = outer;
    }
    return at + rest * step.outermost;
}

fn magnitude(value: i64) -> i64 { return value & ~(1li << SIGN_BIT); }
// By bits, since a compiler may assume that there is none.
fn is_nan(value: i64) -> bool { return magnitude(value) > (2 * BIAS + 1) << FRACTION_BITS; }
fn real_truth(holds: bool) -> i64 { return select(0li, BIAS << FRACTION_BITS, holds); }

fn of_reals(operation: i32, a: i64, b: i64) -> i64 {
    let x = real(a);
    let y = real(b);
    let are_numbers = !is_nan(a) & !is_nan(b);
    switch operation {
        case OP_ADD: { return cell(x + y); }
        case OP_SUB: { return cell(x - y); }
        case OP_MUL: { return cell(x * y); }
        case OP_MIN: { return select(b, a, is_nan(a) | (are_numbers & (x <= y))); }
        case OP_MAX: { return select(b, a, is_nan(a) | (are_numbers & (x >= y))); }
        case OP_LESS: { return real_truth(are_numbers & (x < y)); }
        case OP_LESS_OR_EQUAL: { return real_truth(are_numbers & (x <= y)); }
        case OP_EQUAL: { return real_truth(are_numbers & (x == y)); }
        case OP_NOT_EQUAL: { return real_truth(!(are_numbers & (x == y))); }
        default: { return real_truth(!is_nan(a) & (is_nan(b) | (x < y))); }
    }
}

fn of_wholes(operation: i32, kind: i32, a: i64, b: i64) -> i64 {
    let is_less = select(a < b, bitcast<u64>(a) < bitcast<u64>(b), kind == IS_UNSIGNED);
    switch operation {
        case OP_ADD: { return a + b; }
        case OP_SUB: { return a - b; }
        case OP_MUL: { return a * b; }
        case OP_MIN: { return select(b, a, is_less); }
        case OP_MAX: { return select(a, b, is_less); }
        case OP_LESS_OR_EQUAL: { return i64(is_less | (a == b)); }
        case OP_EQUAL: { return i64(a == b); }
        case OP_NOT_EQUAL: { return i64(a != b); }
        default: { return i64(is_less); }
    }
}

fn combine(step: Step, operation: i32, a: i64, b: i64) -> i64 {
    return select(of_wholes(operation, step.kind, a, b), of_reals(operation, a, b), step.kind == IS_REAL);
}

fn within_bound(step: Step, index: i64) -> i32 {
    return i32(clamp(select(index, index + i64(step.bound), index < 0), 0, i64(step.bound - 1)));
}

@compute @workgroup_size(THREADS)
fn load(thread: Thread) {
    let step = read_step(thread);
    let width = u32(step.bound);
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        var bits: u64;
        if width == 64u {
            bits = u64(atomicLoad(&tensor[2 * at.y])) | (u64(atomicLoad(&tensor[2 * at.y + 1])) << 32u);
        } else {
            let position = u32(at.y) * width;
            bits = u64(atomicLoad(&tensor[position / 32u]) >> (position % 32u));
        }
        let spare = 64u - width;
        let unsigned = bitcast<i64>((bits << spare) >> spare);
        let extended = bitcast<i64>(bits << spare) >> spare;
        cells[at.x] = select(widen(step.operation, unsigned), extended, step.operation == IS_SIGNED);
    }
}

@compute @workgroup_size(THREADS)
fn store(thread: Thread) {
    let step = read_step(thread);
    let width = u32(step.bound);
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        let bits = bitcast<u64>(narrow(step.operation, cells[at.y]));
        let low = u32(bits & 0xfffffffflu);
        if width == 64u {
            atomicStore(&tensor[2 * at.x], low);
            atomicStore(&tensor[2 * at.x + 1], u32(bits >> 32u));
        } else if width == 32u {
            atomicStore(&tensor[at.x], low);
        } else {
            let position = u32(at.x) * width;
            let mask = ((1u << width) - 1u) << (position % 32u);
            atomicAnd(&tensor[position / 32u], ~mask);
            atomicOr(&tensor[position / 32u], (low << (position % 32u)) & mask);
        }
    }
}

@compute @workgroup_size(THREADS)
fn convert(thread: Thread) {
    let step = read_step(thread);
    let is_unsigned = step.kind == IS_UNSIGNED;
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        let a = cells[at.y];
        switch step.operation {
            case TO_REAL: { cells[at.x] = cell(select(Real(a), Real(bitcast<u64>(a)), is_unsigned)); }
            case TO_WHOLE: { cells[at.x] = select(i64(real(a)), bitcast<i64>(u64(real(a))), is_unsigned); }
            default: { cells[at.x] = i64(element); }
        }
    }
}

@compute @workgroup_size(THREADS)
fn map_any(thread: Thread) {
    let step = read_step(thread);
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        let a = cells[at.y];
        let b = cells[select(at.z, at.w, (step.operation == OP_SELECT) & (a == 0))];
        let moved = select(a, b, step.operation == OP_SELECT);
        let only_moves = (step.operation == OP_COPY) | (step.operation == OP_SELECT);
        cells[at.x] = select(combine(step, step.operation, a, b), moved, only_moves);
    }
}

@compute @workgroup_size(THREADS)
fn map_wholes(thread: Thread) {
    let step = read_step(thread);
    let is_unsigned = step.kind == IS_UNSIGNED;
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        let a = cells[at.y];
        let b = cells[at.z];
        let bits = bitcast<u64>(a);
        let places = u32(b & 63);
        var y: i64;
        switch step.operation {
            case OP_AND: { y = a & b; }
            case OP_OR: { y = a | b; }
            case OP_XOR: { y = a ^ b; }
            case OP_SHIFT_LEFT: { y = a << places; }
            case OP_SHIFT_RIGHT: { y = select(a >> places, bitcast<i64>(bits >> places), is_unsigned); }
            case OP_POPCOUNT: { y = i64(countOneBits(u32(bits & 0xfffffffflu)) + countOneBits(u32(bits >> 32u))); }
            default: { y = select(select(a / b, bitcast<i64>(bits / bitcast<u64>(b)), is_unsigned), 0, b == 0); }
        }
        cells[at.x] = y;
    }
}

@compute @workgroup_size(THREADS)
fn map_reals(thread: Thread) {
    let step = read_step(thread);
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        let a = cells[at.y];
        let b = cells[at.z];
        var y: i64;
        switch step.operation {
            case OP_DIV: { y = cell(real(a) / real(b)); }
            case OP_COPY_SIGN: { y = magnitude(a) | (b ^ magnitude(b)); }
            case OP_FLOOR: { y = cell(floor(real(a))); }
            case OP_TRUNC: { y = cell(trunc(real(a))); }
            case OP_ROUND: { y = cell(round(real(a))); }
            case OP_SQRT: { y = cell(sqrt(real(a))); }
            case OP_EXPONENT: { y = cell(Real(i32((magnitude(a) >> FRACTION_BITS) - BIAS))); }
            case OP_POWER_OF_TWO: { y = (i64(i32(real(a))) + BIAS) << FRACTION_BITS; }
            default: { y = cell(library(step.operation, real(a))); }
        }
        cells[at.x] = y;
    }
}

@compute @workgroup_size(THREADS)
fn fold(thread: Thread) {
    let step = read_step(thread);
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        var folded = cells[at.y];
        for (var term = 1; term < step.length; term++) {
            folded = combine(step, step.operation, folded, cells[at.y + term * step.inner.y]);
        }
        cells[at.x] = folded;
    }
}

@compute @workgroup_size(THREADS)
fn contract(thread: Thread) {
    let step = read_step(thread);
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        var total = Real(0);
        for (var term = 0; term < step.length; term++) {
            total += real(cells[at.y + term * step.inner.y]) * real(cells[at.z + term * step.inner.z]);
        }
        cells[at.x] = cell(total);
    }
}

@compute @workgroup_size(THREADS)
fn argsort(thread: Thread) {
    let step = read_step(thread);
    for (var element = step.first; element < step.count; element += step.step) {
        let own = element % step.length;
        let row = locate(step, element) - own;
        let key = cells[row.y + own];
        var rank = 0;
        for (var other = 0; other < step.length; other++) {
            let rival = cells[row.y + other];
            let is_earlier = other < own;
            let is_ordered = combine(step, OP_PRECEDES, select(rival, key, is_earlier), select(key, rival, is_earlier));
            rank += i32((is_ordered != 0) != is_earlier);
        }
        cells[row.x + rank] = i64(own);
    }
}

@compute @workgroup_size(THREADS)
fn gather(thread: Thread) {
    let step = read_step(thread);
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        cells[at.x] = cells[at.y + within_bound(step, cells[at.z]) * step.inner.y];
    }
}

@compute @workgroup_size(THREADS)
fn scatter_add(thread: Thread) {
    let step = read_step(thread);
    for (var element = step.first; element < step.count; element += step.step) {
        let at = locate(step, element);
        for (var term = 0; term < step.length; term++) {
            let place = at.x + within_bound(step, cells[at.z + term * step.inner.z]) * step.inner.x;
            cells[place] = combine(step, OP_ADD, cells[place], cells[at.y + term * step.inner.y]);
        }
    }
}
