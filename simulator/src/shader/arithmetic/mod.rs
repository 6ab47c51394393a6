//! What each arithmetic instruction does to one component.
//!
//! An integer is kept zero-extended, and a bool is 0 or 1. Poison may have any bits, so no function may panic on any.

mod float;
mod integer;
mod subgroup;

use spirv::{GlslStd450Op, Op};

pub use self::float::{exponent, from_f64, normalised, to_normalised};
pub use self::subgroup::{ballot_query, exchange, fold, vote};
use super::{Decoded, Number, NumberKind, UNKNOWN};
use crate::code::Update;
use crate::lanes::{LaneFunction, WARP_SIZE};
use crate::number::loops::lanes;

/// `operand` is the type of the first operand.
pub fn core(op: Op, operand: Number, result: Number) -> Decoded<LaneFunction> {
    match op {
        Op::Select => Some(lanes!(|condition, a, b| if condition & 1 == 1 { a } else { b })),
        _ if operand.kind == NumberKind::Float || result.kind == NumberKind::Float => float::core(op, operand, result),
        _ => integer::core(op, operand, result),
    }
    .ok_or(UNKNOWN)
}

/// An instruction of `GLSL.std.450`. `last` is the type of its last operand.
pub fn extended(op: GlslStd450Op, result: Number, last: Number) -> Option<LaneFunction> {
    if result.kind == NumberKind::Float { float::extended(op, result, last) } else { integer::extended(op, last) }
}

pub fn is_atomic_update(op: Op) -> bool {
    (Op::AtomicExchange as u32..=Op::AtomicXor as u32).contains(&(op as u32))
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}

/// The new value, from the old one and the operands. A compare-and-swap has the expected value first.
pub fn atomic(op: Op, number: Number) -> Decoded<(Update, LaneFunction)> {
    let (mask, same) = (number.mask(), |op| core(op, number, number));
    let extreme = |op| extended(op, number, number).ok_or(UNKNOWN);
    Ok(match op {
        Op::AtomicExchange => (Update::Other, lanes!(|_, new| new)),
        Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
            (Update::CompareAndSwap, lanes!(|old, expected, new| if old == expected { new } else { old }))
        }
        Op::AtomicIIncrement => (Update::Other, lanes!(|old| old.wrapping_add(1) & mask)),
        Op::AtomicIDecrement => (Update::Other, lanes!(|old| old.wrapping_sub(1) & mask)),
        Op::AtomicIAdd => (Update::Other, same(Op::IAdd)?),
        Op::AtomicISub => (Update::Other, same(Op::ISub)?),
        Op::AtomicFAddEXT => (Update::Other, same(Op::FAdd)?),
        Op::AtomicXor => (Update::Other, same(Op::BitwiseXor)?),
        Op::AtomicAnd => (Update::Idempotent, same(Op::BitwiseAnd)?),
        Op::AtomicOr => (Update::Idempotent, same(Op::BitwiseOr)?),
        Op::AtomicSMin => (Update::Idempotent, extreme(GlslStd450Op::SMin)?),
        Op::AtomicUMin => (Update::Idempotent, extreme(GlslStd450Op::UMin)?),
        Op::AtomicSMax => (Update::Idempotent, extreme(GlslStd450Op::SMax)?),
        Op::AtomicUMax => (Update::Idempotent, extreme(GlslStd450Op::UMax)?),
        Op::AtomicFMinEXT => (Update::Idempotent, extreme(GlslStd450Op::FMin)?),
        Op::AtomicFMaxEXT => (Update::Idempotent, extreme(GlslStd450Op::FMax)?),
        _ => return Err(UNKNOWN),
    })
}

/// Applies a function to constants.
pub fn evaluate(function: &LaneFunction, operands: &[u64]) -> u64 {
    let rows: [_; 4] = std::array::from_fn(|index| [operands.get(index).copied().unwrap_or(0); WARP_SIZE]);
    let mut result = [0; WARP_SIZE];
    function(&mut result, rows.each_ref(), 1);
    result[0]
}
