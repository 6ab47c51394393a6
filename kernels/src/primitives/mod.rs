//! The few kernels from which a backend runs any formula, and the schedule that says in which order.
//!
//! Between steps, numbers lie in *slots*: reals in `f32` or `f64`, whichever the schedule computes in, and wholes in 64 bits.

use serde::{Deserialize, Serialize};

pub use crate::cpu::primitives::{normal_tail, run};

pub const WGSL_F32: &str = concat!(include_str!("single.wgsl"), include_str!("primitives.wgsl"));
pub const WGSL_F64: &str = concat!(include_str!("double.wgsl"), include_str!("primitives.wgsl"));
pub const OPENCL: &str = concat!(include_str!("prelude.cl"), include_str!("primitives.h"));
pub const CUDA: &str = concat!(include_str!("prelude.cu"), include_str!("primitives.h"));

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// Whether reals are `f64`.
    pub is_double: bool,
    /// The first two hold the constants.
    pub slots: Vec<Slot>,
    /// What slot 0 starts with, as the bits of `f64`.
    pub reals: Vec<u64>,
    /// What slot 1 starts with.
    pub wholes: Vec<i64>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub is_real: bool,
    pub length: usize,
}

/// One launch of a primitive, with a thread for each element of `shape`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub primitive: Primitive,
    /// Of the numbers that it works on.
    pub kind: Kind,
    pub shape: Vec<usize>,
    /// How many terms each thread goes through.
    pub length: usize,
    /// The target, then up to three operands. No operand shares the target's slot.
    pub places: Vec<Place>,
}

/// Where a step finds the elements of one tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// For the operand of a load and the target of a store, the number of a buffer.
    pub slot: usize,
    pub start: usize,
    /// One for each axis of the step.
    pub strides: Vec<isize>,
    /// From one term, or one index, to the next.
    pub inner: isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Real,
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Primitive {
    Load(Encoding),
    Store(Encoding),
    /// Each thread's number.
    Arange,
    ToReal,
    /// Truncates.
    ToWhole,
    Map(Operation),
    /// Combines the terms, of which there is at least one.
    Fold(Operation),
    /// Sums the products of two reals' terms. The shape is `[batch, m, n]`.
    Contract,
    /// Of each packed row of `length` elements, stably.
    Argsort,
    /// From a source and indices. An index is below the bound, and counts from there if negative.
    Gather {
        bound: usize,
    },
    /// Adds terms to the target, at indices that are read as `Gather` reads them.
    ScatterAdd {
        bound: usize,
    },
}

impl Primitive {
    /// Which of a step's places is in a buffer.
    pub fn place_in_buffer(self) -> Option<usize> {
        match self {
            Primitive::Store(_) => Some(0),
            Primitive::Load(_) => Some(1),
            _ => None,
        }
    }
}

/// How a buffer holds an element. The 16-bit floats go only with `f32` reals, and `F64` only with `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    /// In so many bits.
    Signed(usize),
    Unsigned(usize),
    F64,
    F32,
    F16,
    Bf16,
}

impl Encoding {
    pub fn bits(self) -> usize {
        match self {
            Encoding::Signed(bits) | Encoding::Unsigned(bits) => bits,
            Encoding::F64 => 64,
            Encoding::F32 => 32,
            Encoding::F16 | Encoding::Bf16 => 16,
        }
    }
}

macro_rules! operations {
    ($($(#[$about:meta])* $name:ident,)*) => {
        /// What a map does to each element. Operands and result are of one kind, so a condition is 0 or 1 of that kind.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Operation {
            $($(#[$about])* $name,)*
        }

        impl Operation {
            pub const ALL: &[Operation] = &[$(Operation::$name),*];
        }
    };
}

operations! {
    Copy,
    Add,
    Sub,
    Mul,
    /// Wholes truncate, and give 0 for a divisor of 0.
    Div,
    /// It passes a NaN on, as `Max` does.
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    /// `Less`, but with NaN last.
    Precedes,
    /// Condition, then, otherwise.
    Select,

    // Of wholes only.
    And,
    Or,
    Xor,
    /// By 0 to 63 places, as `ShiftRight` is.
    ShiftLeft,
    ShiftRight,
    Popcount,

    // Of reals only.
    CopySign,
    Floor,
    Trunc,
    /// Half to even.
    Round,
    Sqrt,
    /// The exponent field, less its bias.
    Exponent,
    /// Of a whole number in the range of normal exponents.
    PowerOfTwo,

    // A language's own library. The processor has none of these, and WGSL has some, in `f32`.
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
    Pow,
    Atan2,
    Fmod,
}

impl Operation {
    pub fn is_library(self) -> bool {
        self >= Operation::Rsqrt
    }
}
