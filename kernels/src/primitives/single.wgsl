// What the primitives need of f32.

alias Real = f32;
const FRACTION_BITS = 23u;
const BIAS = 127li;
const SIGN_BIT = 31u;

fn real(cell: i64) -> Real { return bitcast<f32>(u32(cell & 0xffffffffli)); }
// By way of u64, since naga 31 extends the sign in `i64(x)` of a u32.
fn cell(value: Real) -> i64 { return i64(u64(bitcast<u32>(value))); }

fn widen(encoding: i32, bits: i64) -> i64 {
    switch encoding {
        case IS_F16: { return cell(unpack2x16float(u32(bits)).x); }
        case IS_BF16: { return bits << 16u; }
        default: { return bits; }
    }
}

fn narrow(encoding: i32, value: i64) -> i64 {
    switch encoding {
        case IS_F16: { return i64(pack2x16float(vec2(real(value), 0.0))); }
        case IS_BF16: { return select((value + 0x7fff + ((value >> 16u) & 1)) >> 16u, 0x7fc0li, is_nan(value)); }
        default: { return value; }
    }
}

fn library(operation: i32, a: Real) -> Real {
    switch operation {
        case OP_RSQRT: { return inverseSqrt(a); }
        case OP_EXP: { return exp(a); }
        case OP_EXP2: { return exp2(a); }
        case OP_LOG: { return log(a); }
        default: { return log2(a); }
    }
}

