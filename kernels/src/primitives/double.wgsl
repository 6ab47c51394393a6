// What the primitives need of f64.

enable wgpu_f64;

alias Real = f64;
const FRACTION_BITS = 52u;
const BIAS = 1023li;
const SIGN_BIT = 63u;

fn real(cell: i64) -> Real { return bitcast<f64>(cell); }
fn cell(value: Real) -> i64 { return bitcast<i64>(value); }

fn widen(encoding: i32, bits: i64) -> i64 {
    return select(bits, cell(f64(bitcast<f32>(u32(bits & 0xffffffffli)))), encoding == IS_F32);
}

fn narrow(encoding: i32, value: i64) -> i64 {
    return select(value, i64(bitcast<u32>(f32(real(value)))), encoding == IS_F32);
}

// Vulkan has no transcendental function in f64.
fn library(operation: i32, a: Real) -> Real { return inverseSqrt(a); }

