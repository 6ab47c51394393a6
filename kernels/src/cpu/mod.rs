//! The CPU kernels. Each is written once over [`vector::Isa`], and compiled for every instruction set.

mod adam;
mod add;
mod conv2d;
mod dot;
mod fused;
mod gelu;
mod int4_matmul;
mod layernorm;
mod linear;
mod matmul;
mod max_pool2d;
mod pospop;
mod rmsnorm;
mod rope;
mod sdpa;
mod softmax;
mod sum;

mod convert;
mod dispatch;
mod float;
mod math;
pub(crate) mod primitives;
mod products;
mod reduce;
mod threads;
mod vector;

pub use adam::{Adam, AdamState, adam};
pub use add::{Addend, add};
pub use conv2d::{Conv2d, conv2d};
pub use dispatch::{Cpu, InstructionSet};
pub use dot::dot;
pub use float::Float;
pub use fused::fused;
pub use gelu::gelu;
pub use int4_matmul::int4_matmul;
pub use layernorm::layernorm;
pub use linear::{Linear, linear};
pub use matmul::matmul;
pub use max_pool2d::{MaxPool2d, max_pool2d};
pub use pospop::pospop;
pub use rmsnorm::rmsnorm;
pub use rope::{Rope, rope};
pub use sdpa::{Attention, sdpa};
pub use softmax::softmax;
pub use sum::sum;
