//! Floating-point instructions. Nothing is fused but `Fma`, and subnormals are kept.
//!
//! `Exp`, `Log` and `Pow` are built from base 2 in f32, and `Sinh` and `Cosh` from `Exp`, as Vulkan defines their
//! errors. So they lose the bits, and overflow where, a GPU's may.

use std::f32::consts::{LN_2, LOG2_E};

use spirv::{GlslStd450Op, Op};

use crate::lanes::LaneFunction;
use crate::number::loops::{chain, lanes, per_lane, prepared};
use crate::number::{Format, Rounding, elementary, f16_from_f32, f16_to_f32, sign_extended};
use crate::shader::{Number, NumberKind};

/// A function of floats that gives a float of the same type. An f16 is computed in f32, and then rounded.
macro_rules! floats {
    ($number:expr, |$($operand:ident),*| $body:expr) => {
        if $number.bits == 64 {
            per_lane(move |[$($operand,)* ..]| { $(let $operand = f64::from_bits($operand);)* f64::to_bits($body) })
        } else {
            in_single($number, lanes!(|$($operand),*| { $(let $operand = single($operand);)* f32::to_bits($body).into() }))
        }
    };
}

#[inline(always)]
fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn widen_half() -> LaneFunction {
    lanes!(|a| f16_to_f32(a).to_bits().into())
}

fn narrow_to_half() -> LaneFunction {
    lanes!(|a| f16_from_f32(single(a)))
}

fn in_single(number: Number, function: LaneFunction) -> LaneFunction {
    if number.bits == 16 { chain(prepared(3, widen_half(), function), narrow_to_half()) } else { function }
}

pub fn to_f64(number: Number, bits: u64) -> f64 {
    match number.bits {
        64 => f64::from_bits(bits),
        32 => single(bits).into(),
        _ => f16_to_f32(bits).into(),
    }
}

pub fn from_f64(number: Number, value: f64) -> u64 {
    match number.bits {
        64 => value.to_bits(),
        32 => (value as f32).to_bits().into(),
        _ => Format::F16.round(value, Rounding::NearestEven),
    }
}

/// A function that is computed in f64, and rounded once.
fn rounded(number: Number, function: fn(f64, f64) -> f64) -> LaneFunction {
    per_lane(move |[a, b, ..]| from_f64(number, function(to_f64(number, a), to_f64(number, b))))
}

pub fn core(op: Op, operand: Number, result: Number) -> Option<LaneFunction> {
    let (sign, mask) = (1u64 << (operand.bits - 1), result.mask());
    let value = move |bits: u64| to_f64(operand, bits);
    Some(match op {
        Op::FAdd => floats!(operand, |a, b| a + b),
        Op::FSub => floats!(operand, |a, b| a - b),
        Op::FMul | Op::VectorTimesScalar | Op::MatrixTimesScalar => floats!(operand, |a, b| a * b),
        Op::FDiv => floats!(operand, |a, b| a / b),
        Op::FRem => floats!(operand, |a, b| a - b * (a / b).trunc()),
        Op::FMod => floats!(operand, |a, b| a - b * (a / b).floor()),
        Op::FNegate => lanes!(|a| a ^ sign),
        Op::IsNan => per_lane(move |[a, ..]| value(a).is_nan().into()),
        Op::IsInf => per_lane(move |[a, ..]| value(a).is_infinite().into()),
        Op::FConvert if (operand.bits, result.bits) == (16, 32) => widen_half(),
        Op::FConvert if (operand.bits, result.bits) == (32, 16) => narrow_to_half(),
        Op::FConvert => per_lane(move |[a, ..]| from_f64(result, value(a))),
        Op::QuantizeToF16 => lanes!(|a| f16_to_f32(Format::F16.flush(f16_from_f32(single(a)))).to_bits().into()),
        Op::ConvertFToU => per_lane(move |[a, ..]| (value(a) as u64).min(mask)),
        Op::ConvertFToS => {
            let largest = (mask >> 1) as i64;
            per_lane(move |[a, ..]| (value(a) as i64).clamp(!largest, largest) as u64 & mask)
        }
        // By way of f64, a 64-bit integer would be rounded twice.
        Op::ConvertUToF if result.bits == 32 => lanes!(|a| (a as f32).to_bits().into()),
        Op::ConvertSToF if result.bits == 32 => lanes!(|a| (sign_extended(a, operand.bits) as f32).to_bits().into()),
        Op::ConvertUToF => per_lane(move |[a, ..]| from_f64(result, a as f64)),
        Op::ConvertSToF => per_lane(move |[a, ..]| from_f64(result, sign_extended(a, operand.bits) as f64)),
        _ => return comparison(op, operand),
    })
}

fn comparison(op: Op, number: Number) -> Option<LaneFunction> {
    // The answers for less, equal, greater and unordered.
    let answers: [u64; 4] = match op {
        Op::FOrdEqual => [0, 1, 0, 0],
        Op::FUnordEqual => [0, 1, 0, 1],
        Op::FOrdNotEqual => [1, 0, 1, 0],
        Op::FUnordNotEqual => [1, 0, 1, 1],
        Op::FOrdLessThan => [1, 0, 0, 0],
        Op::FUnordLessThan => [1, 0, 0, 1],
        Op::FOrdGreaterThan => [0, 0, 1, 0],
        Op::FUnordGreaterThan => [0, 0, 1, 1],
        Op::FOrdLessThanEqual => [1, 1, 0, 0],
        Op::FUnordLessThanEqual => [1, 1, 0, 1],
        Op::FOrdGreaterThanEqual => [0, 1, 1, 0],
        Op::FUnordGreaterThanEqual => [0, 1, 1, 1],
        _ => return None,
    };
    #[inline(always)]
    fn answer<T: PartialOrd>(a: T, b: T, [less, equal, greater, unordered]: [u64; 4]) -> u64 {
        let otherwise = if a == b { equal } else { unordered };
        let otherwise = if a > b { greater } else { otherwise };
        if a < b { less } else { otherwise }
    }
    Some(match number.bits {
        32 => lanes!(|a, b| answer(single(a), single(b), answers)),
        _ => per_lane(move |[a, b, ..]| answer(to_f64(number, a), to_f64(number, b), answers)),
    })
}

#[inline(always)]
fn exp2(x: f32) -> f32 {
    let (power, rest) = elementary::split_power(x.into());
    (power * elementary::small_exp2(rest)) as f32
}

#[inline(always)]
fn exp(x: f32) -> f32 {
    exp2(x * LOG2_E)
}

fn log2(x: f32) -> f32 {
    if x > 0.0 && x.is_finite() { elementary::log2(x.into()) as f32 } else { libm::log2f(x) }
}

pub fn extended(op: GlslStd450Op, number: Number, last: Number) -> Option<LaneFunction> {
    use GlslStd450Op::*;
    let magnitude = number.mask() >> 1;
    let of_single = |function: fn(f32, f32) -> f32| {
        let function = per_lane(move |[a, b, ..]| function(single(a), single(b)).to_bits().into());
        (number.bits <= 32).then(|| in_single(number, function))
    };
    Some(match op {
        Round | RoundEven => floats!(number, |a| a.round_ties_even()),
        Trunc => floats!(number, |a| a.trunc()),
        Floor => floats!(number, |a| a.floor()),
        Ceil => floats!(number, |a| a.ceil()),
        Fract => floats!(number, |a| a - a.floor()),
        FAbs => lanes!(|a| a & magnitude),
        FSign => rounded(number, |a, _| if a == 0.0 { a } else { a.signum() }),
        FMin | NMin => floats!(number, |a, b| if b < a || a.is_nan() { b } else { a }),
        FMax | NMax => floats!(number, |a, b| if b > a || a.is_nan() { b } else { a }),
        FClamp | NClamp => floats!(number, |a, low, high| {
            let raised = if low > a || a.is_nan() { low } else { a };
            if high < raised { high } else { raised }
        }),
        FMix => floats!(number, |a, b, share| a * (1.0 - share) + b * share),
        Step => rounded(number, |edge, a| if a < edge { 0.0 } else { 1.0 }),
        SmoothStep => floats!(number, |low, high, a| {
            let share = ((a - low) / (high - low)).clamp(0.0, 1.0);
            share * share * (3.0 - 2.0 * share)
        }),
        Fma => floats!(number, |a, b, c| a.mul_add(b, c)),
        Sqrt => floats!(number, |a| a.sqrt()),
        InverseSqrt => rounded(number, |a, _| 1.0 / a.sqrt()),
        Radians => rounded(number, |a, _| a.to_radians()),
        Degrees => rounded(number, |a, _| a.to_degrees()),
        Exp if number.bits <= 32 => in_single(number, lanes!(|a| exp(single(a)).to_bits().into())),
        Exp2 => of_single(|a, _| exp2(a))?,
        Log => of_single(|a, _| log2(a) * LN_2)?,
        Log2 => of_single(|a, _| log2(a))?,
        Pow => of_single(|a, b| exp2(b * log2(a)))?,
        Sinh => of_single(|a, _| (exp(a) - exp(-a)) * 0.5)?,
        Cosh => of_single(|a, _| (exp(a) + exp(-a)) * 0.5)?,
        Tanh => rounded(number, |a, _| libm::tanh(a)),
        Sin => rounded(number, |a, _| libm::sin(a)),
        Cos => rounded(number, |a, _| libm::cos(a)),
        Tan => rounded(number, |a, _| libm::tan(a)),
        Asin => rounded(number, |a, _| libm::asin(a)),
        Acos => rounded(number, |a, _| libm::acos(a)),
        Atan => rounded(number, |a, _| libm::atan(a)),
        Atan2 => rounded(number, libm::atan2),
        Asinh => rounded(number, |a, _| libm::asinh(a)),
        Acosh => rounded(number, |a, _| libm::acosh(a)),
        Atanh => rounded(number, |a, _| libm::atanh(a)),
        Ldexp => per_lane(move |[a, power, ..]| {
            from_f64(number, libm::ldexp(to_f64(number, a), sign_extended(power, last.bits).clamp(-9999, 9999) as i32))
        }),
        // These give the first member of their result.
        Modf | ModfStruct => rounded(number, |a, _| libm::modf(a).0),
        Frexp | FrexpStruct => rounded(number, |a, _| libm::frexp(a).0),
        _ => return None,
    })
}

/// The second member of the result of `Frexp`.
pub fn exponent(number: Number, result: Number) -> LaneFunction {
    per_lane(move |[a, ..]| libm::frexp(to_f64(number, a)).1 as u64 & result.mask())
}

/// The f32 from -1 or 0 to 1 that a packed integer stands for.
pub fn normalised(packed: Number) -> LaneFunction {
    let (scale, lowest) = normal_range(packed);
    let integer = move |a: u64| if lowest < 0.0 { sign_extended(a, packed.bits) as f32 } else { a as f32 };
    per_lane(move |[a, ..]| (integer(a) / scale).max(lowest).to_bits().into())
}

pub fn to_normalised(packed: Number) -> LaneFunction {
    let (scale, lowest) = normal_range(packed);
    per_lane(move |[a, ..]| (single(a).clamp(lowest, 1.0) * scale).round_ties_even() as i64 as u64 & packed.mask())
}

fn normal_range(packed: Number) -> (f32, f32) {
    if packed.kind == NumberKind::Signed { ((packed.mask() >> 1) as f32, -1.0) } else { (packed.mask() as f32, 0.0) }
}
