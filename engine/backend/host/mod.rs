//! What the backends that run kernels on this processor share.

mod arguments;
mod cache;
mod compiler;
mod dependencies;
mod fenced;
mod registers;
#[cfg(test)]
pub(super) mod testing;
pub(super) mod twins;

pub(super) use arguments::{Arguments, Memory, carries};
pub(super) use compiler::{Compiler, Start, Workspace};
#[cfg(target_os = "linux")]
pub use fenced::FENCE;
pub use fenced::Fenced;
pub use registers::{FloatMode, dirty_stack, dirty_vector_registers};
