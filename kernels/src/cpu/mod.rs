//! The CPU kernels. Each is written once over [`vector::Isa`], and compiled for every instruction set.

mod add;
mod conv2d;
mod gelu;
mod layernorm;
mod matmul;
mod softmax;
mod sum;

mod convert;
mod dispatch;
mod float;
mod math;
pub(crate) mod primitives;
mod reduce;
mod threads;
mod vector;

pub use add::{Addend, add};
pub use conv2d::{Conv2d, conv2d};
pub use dispatch::{Cpu, InstructionSet};
pub use float::Float;
pub use gelu::gelu;
pub use layernorm::layernorm;
pub use matmul::matmul;
pub use softmax::softmax;
pub use sum::sum;
