//! The primitive operations of the graph, and what each computes on plain numbers with no errors.

use crate::dtype::{Dtype, Scalar};
use crate::format::Format;
use crate::strided::Strided;

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// The caller's input tensor with this number.
    Input(usize),
    Constant(Scalar),
    /// 0, 1, 2, …
    Arange,
    Unary(Unary),
    Binary(Binary),
    Compare(Comparison),
    /// `where`. The operands are the condition, the value if true, and the value if false.
    Select,
    /// Converts an integer to a float of the promised precision.
    Promote,
    Cast(Dtype),
    Hint(Hint),
    /// Pairs a real and an imaginary part. No other node has it as an operand: each reads the parts themselves.
    Complex,
    /// The operands are a value, a condition, a low and a high. Where the condition holds, anything from low to high is
    /// right.
    Either,
    /// The operands are a value and a magnitude. Widens the value's errors by so many unit roundoffs of that magnitude.
    Blur {
        hard: f64,
        typical: f64,
    },
    /// Reduces the last axis.
    Reduce(Reduction),
    /// Scans or sorts the last axis.
    Scan(Scan),
    /// The batched matrix product `[batch, m, k] @ [batch, k, n]`.
    Contract,
    /// Reads the packed operand through another layout: a reshape, transpose, slice or broadcast.
    View(Strided),
    Concatenate {
        axis: usize,
    },
    /// The operands are a source and indices. Each result is read at its offset in `places`, plus `stride` times its
    /// index. Indices must be below `length`, and negative ones count from the end.
    Gather {
        places: Strided,
        length: usize,
        stride: usize,
    },
    /// The operands are a base, indices and terms. Adds each term to the base, where `Gather` would have read it.
    ScatterAdd {
        places: Strided,
        length: usize,
        stride: usize,
    },
}

/// A hint leaves a value unchanged, and only affects its error bounds or its derivative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hint {
    /// A kernel's value lies in this range, whatever its errors.
    Within(f64, f64),
    /// Any value here gives the same final result, as with the shift in a softmax, so its error is dropped.
    Cancels,
    /// Differentiation treats the value as a constant.
    Detached,
    /// Kernels may compute this in a way that rounds even on exact data, as a running mean does.
    Inexact,
    /// A kernel may round the value to this format.
    MayRound(Format),
    /// The kernel was seen to round the value to this format.
    Narrowed(Format, Narrowing),
    /// Kernels may compute this as a plain `log(1 + t)`, which has an absolute error.
    LikeLog,
}

/// What is known of a rounding to a narrow format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Narrowing {
    /// The value is rounded to nearest. This reproduces a kernel's bits.
    Always,
    /// The value is rounded or left as it is, since a kernel may round in its vector loop and not in its tail.
    Optional,
    /// Some multiple of the value is rounded, as flash attention rounds its weights before it normalises them.
    Scaled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Prod,
    Max,
    Min,
    Argmax,
    Argmin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    Cumsum,
    Sort,
    Argsort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Neg,
    Abs,
    Square,
    Sign,
    Floor,
    Ceil,
    Trunc,
    Round,
    Sqrt,
    Rsqrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log1p,
    Sin,
    Cos,
    Tan,
    Tanh,
    Erf,
    Sigmoid,
    Softplus,
    Invert,
    Popcount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    /// With the divisor's sign, as in Python.
    Mod,
    /// With the dividend's sign, as in C.
    Fmod,
    Pow,
    Atan2,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
}

impl Unary {
    /// Whether this is a step function: constant between jumps.
    pub fn is_step(self) -> bool {
        matches!(self, Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round)
    }

    pub fn needs_int(self) -> bool {
        matches!(self, Unary::Invert | Unary::Popcount)
    }

    /// Whether an integer operand gives an integer result.
    pub fn keeps_int(self) -> bool {
        self.is_step() || self.needs_int() || matches!(self, Unary::Neg | Unary::Abs | Unary::Square)
    }

    #[inline(always)]
    pub fn float(self, x: f64) -> f64 {
        match self {
            Unary::Neg => -x,
            Unary::Abs => x.abs(),
            Unary::Square => x * x,
            Unary::Sign if x == 0.0 => 0.0,
            Unary::Sign => x.signum(),
            Unary::Floor => x.floor(),
            Unary::Ceil => x.ceil(),
            Unary::Trunc => x.trunc(),
            Unary::Round => x.round_ties_even(),
            Unary::Sqrt => x.sqrt(),
            Unary::Rsqrt => 1.0 / x.sqrt(),
            Unary::Exp => libm::exp(x),
            Unary::Exp2 => libm::exp2(x),
            Unary::Expm1 => libm::expm1(x),
            Unary::Log => libm::log(x),
            Unary::Log2 => libm::log2(x),
            Unary::Log1p => libm::log1p(x),
            Unary::Sin => libm::sin(x),
            Unary::Cos => libm::cos(x),
            Unary::Tan => libm::tan(x),
            Unary::Tanh => libm::tanh(x),
            Unary::Erf => libm::erf(x),
            Unary::Sigmoid => {
                let small = libm::exp(-x.abs());
                (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
            }
            Unary::Softplus => x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
            Unary::Invert | Unary::Popcount => unreachable!("the graph gives {self:?} only integers"),
        }
    }

    #[inline]
    pub fn int(self, x: i64, unsigned: bool) -> i64 {
        match self {
            Unary::Neg => x.wrapping_neg(),
            Unary::Abs if !unsigned => x.wrapping_abs(),
            Unary::Square => x.wrapping_mul(x),
            Unary::Sign if unsigned => (x != 0).into(),
            Unary::Sign => x.signum(),
            Unary::Invert => !x,
            // NumPy's `bitwise_count` also counts the bits of the absolute value.
            Unary::Popcount => (if unsigned { x as u64 } else { x.unsigned_abs() }).count_ones().into(),
            _ => x,
        }
    }
}

impl Binary {
    pub fn needs_int(self) -> bool {
        matches!(self, Binary::And | Binary::Or | Binary::Xor | Binary::ShiftLeft | Binary::ShiftRight)
    }

    /// The result on floats. `minimum` and `maximum` propagate NaN, as NumPy's do.
    #[inline(always)]
    pub fn float(self, a: f64, b: f64) -> f64 {
        match self {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Fmod => a % b,
            Binary::Mod => match a % b {
                rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest,
            },
            Binary::Pow => libm::pow(a, b),
            Binary::Atan2 => libm::atan2(a, b),
            Binary::Minimum if a <= b || a.is_nan() => a,
            Binary::Maximum if a >= b || a.is_nan() => a,
            Binary::Minimum | Binary::Maximum => b,
            _ => unreachable!("the graph gives {self:?} only integers"),
        }
    }

    /// The result on integers, or `None` for a division by zero, a negative power or a negative shift.
    #[inline]
    pub fn int(self, a: i64, b: i64, unsigned: bool) -> Option<i64> {
        let (wide_a, wide_b) = (widen(a, unsigned), widen(b, unsigned));
        let floor_mod = || wide_a.checked_rem(wide_b).map(|rest| (rest + wide_b) % wide_b);
        Some(match self {
            Binary::Add => a.wrapping_add(b),
            Binary::Sub => a.wrapping_sub(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::FloorDiv => ((wide_a - floor_mod()?) / wide_b) as i64,
            Binary::Mod => floor_mod()? as i64,
            Binary::Fmod => wide_a.checked_rem(wide_b)? as i64,
            Binary::Pow => a.wrapping_pow(u32::try_from(b).ok()?),
            Binary::Minimum => wide_a.min(wide_b) as i64,
            Binary::Maximum => wide_a.max(wide_b) as i64,
            Binary::And => a & b,
            Binary::Or => a | b,
            Binary::Xor => a ^ b,
            Binary::ShiftLeft => a.unbounded_shl(u32::try_from(b).ok()?),
            Binary::ShiftRight => wide_a.unbounded_shr(u32::try_from(b).ok()?) as i64,
            Binary::Div | Binary::Atan2 => unreachable!("the graph gives {self:?} only floats"),
        })
    }
}

/// The value of an `i64` that, if `unsigned`, holds the bits of a `u64`.
#[inline]
pub fn widen(value: i64, unsigned: bool) -> i128 {
    if unsigned { Dtype::U64 } else { Dtype::I64 }.widen(value)
}

impl Comparison {
    #[inline]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Comparison::Less => a < b,
            Comparison::LessOrEqual => a <= b,
            Comparison::Equal => a == b,
            Comparison::NotEqual => a != b,
        }
    }
}
