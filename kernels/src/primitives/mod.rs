//! The primitives: a few small kernels from which a backend can run any formula. A [`Schedule`] lists their launches.
//!
//! Intermediate results are kept in scratch arrays, called *slots*. A slot holds *reals*, which are `f32` or `f64` as
//! the schedule says, or 64-bit integers.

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
    /// Slots 0 and 1 hold the float and the integer constants.
    pub slots: Vec<Slot>,
    /// The float constants in slot 0, as the bits of `f64`.
    pub reals: Vec<u64>,
    /// The integer constants in slot 1.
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
    /// The kind of number that the step works on.
    pub kind: Kind,
    pub shape: Vec<usize>,
    /// The length of each thread's inner loop, such as the number of terms in a sum.
    pub length: usize,
    /// The target, then up to three operands. No operand shares the target's slot.
    pub places: Vec<Place>,
}

/// The strided layout of a step's target or operand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The slot's number. For the operand of a load and the target of a store, a buffer's number instead.
    pub slot: usize,
    pub start: usize,
    /// One stride for each axis of the step's shape.
    pub strides: Vec<isize>,
    /// The stride between the terms of the inner loop, or along the indexed axis of a gather or scatter.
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
    /// Writes each thread's index.
    Arange,
    ToReal,
    /// Converts floats to integers, rounding towards zero.
    ToWhole,
    Map(Operation),
    /// Reduces each thread's terms with the operation. There is at least one term.
    Fold(Operation),
    /// A batched float matmul. The step's shape is `[batch, m, n]`, and its `length` is `k`.
    Contract,
    /// A stable argsort of each packed row of `length` elements.
    Argsort,
    /// The operands are a source and indices. An index is below `bound`, and a negative one counts from the end.
    Gather {
        bound: usize,
    },
    /// Adds terms to the target, at indices that are read as `Gather` reads them.
    ScatterAdd {
        bound: usize,
    },
}

impl Primitive {
    /// The position in [`Step::places`] that refers to a buffer instead of a slot, if any does.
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
    /// A signed integer of this many bits.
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
        /// An elementwise operation. Its operands and result have one [`Kind`], so a boolean is 0 or 1 of that kind.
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
    /// Integer division truncates, and gives 0 for a divisor of 0.
    Div,
    /// `Min` and `Max` propagate NaN.
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    /// The sort order: like `Less`, but with NaN last.
    Precedes,
    /// The operands are the condition, the value if true, and the value if false.
    Select,

    // For integers only.
    And,
    Or,
    Xor,
    /// Both shifts take a count from 0 to 63.
    ShiftLeft,
    ShiftRight,
    Popcount,

    // For floats only.
    CopySign,
    Floor,
    Trunc,
    /// Rounds to the nearest integer, ties to even.
    Round,
    Sqrt,
    /// The unbiased exponent field.
    Exponent,
    /// `2^x`, for an integer-valued `x` in the range of normal exponents.
    PowerOfTwo,

    // Functions of a language's maths library. The CPU backends have none of these, and WGSL has some, in `f32`.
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
