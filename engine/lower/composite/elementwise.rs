//! The graph's elementwise nodes, as maps.

use kernspec_kernels::primitives::{Kind, Operation};
use kernspec_oracles::graph::op::{Binary, Comparison, Unary};

use super::builder::Tensor;
use super::library::call;

pub fn unary<'b>(op: Unary, x: &Tensor<'b>) -> Tensor<'b> {
    let is_real = x.kind == Kind::Real;
    let decay = || call(Operation::Exp, &x.with(Operation::CopySign, -1.0), None);
    let operation = match op {
        Unary::Neg => return x * -1.0,
        Unary::Abs => return x.abs(),
        Unary::Square => return x * x,
        Unary::Sign => return x.equals(x).pick(x.above(0.0) - x.below(0.0), x),
        _ if op.is_step() && !is_real => return x.clone(),
        Unary::Ceil => return (x * -1.0).apply(Operation::Floor) * -1.0,
        Unary::Sigmoid => {
            let small = decay();
            return x.below(0.0).pick(&small, 1.0) / (small + 1.0);
        }
        Unary::Softplus => return x.with(Operation::Max, 0.0) + call(Operation::Log1p, &decay(), None),
        Unary::Invert => return x.with(Operation::Xor, -1.0),
        Unary::Popcount => return x.abs().apply(Operation::Popcount),
        Unary::Floor => Operation::Floor,
        Unary::Trunc => Operation::Trunc,
        Unary::Round => Operation::Round,
        Unary::Sqrt => Operation::Sqrt,
        Unary::Rsqrt => Operation::Rsqrt,
        Unary::Exp => Operation::Exp,
        Unary::Exp2 => Operation::Exp2,
        Unary::Expm1 => Operation::Expm1,
        Unary::Log => Operation::Log,
        Unary::Log2 => Operation::Log2,
        Unary::Log1p => Operation::Log1p,
        Unary::Sin => Operation::Sin,
        Unary::Cos => Operation::Cos,
        Unary::Tan => Operation::Tan,
        Unary::Tanh => Operation::Tanh,
        Unary::Erf => Operation::Erf,
    };
    call(operation, x, None)
}

/// `known` is `b`, where that is a constant integer.
pub fn binary<'b>(op: Binary, a: &Tensor<'b>, b: &Tensor<'b>, known: Option<i64>) -> Tensor<'b> {
    let is_real = a.kind == Kind::Real;
    let may_shift_all_out = known.is_none_or(|places| places > 63);
    let remainder = || if is_real { call(Operation::Fmod, a, Some(b)) } else { a - a / b * b };
    // Truncation went the wrong way where the remainder's sign is not the divisor's.
    let overshoots = |rest: &Tensor<'b>| rest.differs(0.0) * rest.below(0.0).differs(b.below(0.0));
    let operation = match op {
        Binary::Fmod => return remainder(),
        Binary::Mod => {
            let rest = remainder();
            return overshoots(&rest).pick(&rest + b, &rest);
        }
        Binary::FloorDiv => {
            let quotient = a / b;
            return &quotient - overshoots(&(a - &quotient * b));
        }
        Binary::Pow if !is_real => return whole_power(a, b, known),
        Binary::ShiftLeft if may_shift_all_out => return a.with(Operation::ShiftLeft, b) * b.below(64.0),
        Binary::ShiftRight if may_shift_all_out => {
            return a
                .with(Operation::ShiftRight, b.with(Operation::Min, 63.0))
                .with(Operation::ShiftRight, b.above(63.0));
        }
        Binary::Add => Operation::Add,
        Binary::Sub => Operation::Sub,
        Binary::Mul => Operation::Mul,
        Binary::Div => Operation::Div,
        Binary::Pow => Operation::Pow,
        Binary::Atan2 => Operation::Atan2,
        Binary::Minimum => Operation::Min,
        Binary::Maximum => Operation::Max,
        Binary::And => Operation::And,
        Binary::Or => Operation::Or,
        Binary::Xor => Operation::Xor,
        Binary::ShiftLeft => Operation::ShiftLeft,
        Binary::ShiftRight => Operation::ShiftRight,
    };
    call(operation, a, Some(b))
}

pub fn compare<'b>(op: Comparison, a: &Tensor<'b>, b: &Tensor<'b>) -> Tensor<'b> {
    match op {
        Comparison::Less => a.below(b),
        Comparison::LessOrEqual => a.with(Operation::LessOrEqual, b),
        Comparison::Equal => a.equals(b),
        Comparison::NotEqual => a.differs(b),
    }
}

/// By squaring. An exponent past 32 bits has no answer in a formula.
fn whole_power<'b>(base: &Tensor<'b>, exponent: &Tensor<'b>, known: Option<i64>) -> Tensor<'b> {
    let bits = known.map_or(u32::BITS, |known| (i64::BITS - known.leading_zeros()).clamp(1, u32::BITS));
    (0..bits).rev().fold(base.number(1.0), |power, bit| {
        &power * &power * exponent.with(Operation::And, f64::from(1u32 << bit)).pick(base, 1.0)
    })
}
