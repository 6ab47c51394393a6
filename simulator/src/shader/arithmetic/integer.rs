//! Integer and logical instructions. Where SPIR-V leaves a result undefined, they do as GPUs do: a shift takes its count
//! modulo the width, and a division by zero gives all ones.

use spirv::{GlslStd450Op, Op};

use crate::lanes::LaneFunction;
use crate::number::loops::{lanes, per_lane};
use crate::number::{low_bits, sign_extended};
use crate::shader::Number;

pub fn core(op: Op, operand: Number, result: Number) -> Option<LaneFunction> {
    let (bits, mask) = (operand.bits, result.mask());
    // Flipping the sign bit orders signed values as unsigned ones are.
    let (sign, counts) = (1u64 << (bits - 1), u64::from(bits - 1));
    let signed = move |value: u64| sign_extended(value, bits);
    let divided = |divide: fn(i64, i64) -> i64| {
        per_lane(move |[a, b, ..]| if signed(b) == 0 { mask } else { divide(signed(a), signed(b)) as u64 & mask })
    };
    Some(match op {
        Op::IAdd => lanes!(|a, b| a.wrapping_add(b) & mask),
        Op::ISub => lanes!(|a, b| a.wrapping_sub(b) & mask),
        Op::IMul if bits <= 32 => lanes!(|a, b| u64::from(a as u32).wrapping_mul(u64::from(b as u32)) & mask),
        Op::IMul => lanes!(|a, b| a.wrapping_mul(b)),
        Op::SNegate => lanes!(|a| a.wrapping_neg() & mask),
        Op::UDiv if bits <= 32 => lanes!(|a, b| (a as u32).checked_div(b as u32).map_or(mask, u64::from)),
        Op::UMod if bits <= 32 => lanes!(|a, b| (a as u32).checked_rem(b as u32).map_or(mask, u64::from)),
        Op::UDiv => per_lane(move |[a, b, ..]| a.checked_div(b).unwrap_or(mask)),
        Op::UMod => per_lane(move |[a, b, ..]| a.checked_rem(b).unwrap_or(mask)),
        Op::SDiv => divided(i64::wrapping_div),
        Op::SRem => divided(i64::wrapping_rem),
        Op::SMod => divided(|a, b| match a.wrapping_rem(b) {
            rest if rest != 0 && (rest < 0) != (b < 0) => rest + b,
            rest => rest,
        }),
        Op::ShiftLeftLogical => lanes!(|a, b| a.wrapping_shl((b & counts) as u32) & mask),
        Op::ShiftRightLogical => lanes!(|a, b| a.wrapping_shr((b & counts) as u32)),
        Op::ShiftRightArithmetic => lanes!(|a, b| signed(a).wrapping_shr((b & counts) as u32) as u64 & mask),
        Op::BitwiseAnd | Op::LogicalAnd => lanes!(|a, b| a & b),
        Op::BitwiseOr | Op::LogicalOr => lanes!(|a, b| a | b),
        Op::BitwiseXor | Op::LogicalNotEqual => lanes!(|a, b| a ^ b),
        Op::Not | Op::LogicalNot => lanes!(|a| !a & mask),
        Op::IEqual | Op::LogicalEqual => lanes!(|a, b| u64::from(a == b)),
        Op::INotEqual => lanes!(|a, b| u64::from(a != b)),
        Op::ULessThan => less(0, false, 0),
        Op::UGreaterThan => less(0, true, 0),
        Op::UGreaterThanEqual => less(0, false, 1),
        Op::ULessThanEqual => less(0, true, 1),
        Op::SLessThan => less(sign, false, 0),
        Op::SGreaterThan => less(sign, true, 0),
        Op::SGreaterThanEqual => less(sign, false, 1),
        Op::SLessThanEqual => less(sign, true, 1),
        Op::UConvert => lanes!(|a| a & mask),
        Op::SConvert => lanes!(|a| signed(a) as u64 & mask),
        Op::BitCount => per_lane(|[a, ..]| a.count_ones().into()),
        Op::BitReverse => per_lane(move |[a, ..]| a.reverse_bits() >> (64 - bits)),
        Op::BitFieldInsert => per_lane(move |[base, insert, offset, count]| {
            let field = low_bits(count).wrapping_shl(offset as u32);
            (base & !field | insert.wrapping_shl(offset as u32) & field) & mask
        }),
        Op::BitFieldUExtract => lanes!(|base, offset, count| base.wrapping_shr(offset as u32) & low_bits(count)),
        Op::BitFieldSExtract => per_lane(move |[base, offset, count, _]| match count {
            0 => 0,
            _ => sign_extended(base.wrapping_shr(offset as u32), count as u32) as u64 & mask,
        }),
        // These give the second member of their result. The first is a plain sum, difference or product.
        Op::IAddCarry => lanes!(|a, b| u64::from(a.wrapping_add(b) & mask < a)),
        Op::ISubBorrow => less(0, false, 0),
        Op::UMulExtended => per_lane(move |[a, b, ..]| ((u128::from(a) * u128::from(b)) >> bits) as u64 & mask),
        Op::SMulExtended => {
            per_lane(move |[a, b, ..]| ((i128::from(signed(a)) * i128::from(signed(b))) >> bits) as u64 & mask)
        }
        _ => return None,
    })
}

fn less(sign: u64, is_swapped: bool, negation: u64) -> LaneFunction {
    match is_swapped {
        false => lanes!(|a, b| u64::from(a ^ sign < b ^ sign) ^ negation),
        true => lanes!(|a, b| u64::from(b ^ sign < a ^ sign) ^ negation),
    }
}

pub fn extended(op: GlslStd450Op, operand: Number) -> Option<LaneFunction> {
    use GlslStd450Op::*;
    let (bits, mask) = (operand.bits, operand.mask());
    let sign = if matches!(op, SMin | SMax | SClamp) { 1u64 << (bits - 1) } else { 0 };
    let signed = move |value: u64| sign_extended(value, bits);
    let highest = |value: u64| value.checked_ilog2().unwrap_or(u32::MAX).into();
    Some(match op {
        UMin | SMin => lanes!(|a, b| (a ^ sign).min(b ^ sign) ^ sign),
        UMax | SMax => lanes!(|a, b| (a ^ sign).max(b ^ sign) ^ sign),
        UClamp | SClamp => lanes!(|a, low, high| (a ^ sign).max(low ^ sign).min(high ^ sign) ^ sign),
        SAbs => lanes!(|a| signed(a).unsigned_abs() & mask),
        SSign => per_lane(move |[a, ..]| signed(a).signum() as u64 & mask),
        FindILsb => per_lane(move |[a, ..]| highest(a & a.wrapping_neg())),
        FindUMsb => per_lane(move |[a, ..]| highest(a)),
        FindSMsb => per_lane(move |[a, ..]| highest((signed(a) ^ signed(a) >> 63) as u64)),
        _ => return None,
    })
}
