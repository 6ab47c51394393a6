//! What the C and `cuda-host` backends share to run kernels on the CPU: the compiler, its cache, and fenced memory.

mod arguments;
mod build_folder;
pub(super) mod cache;
mod compiler;
pub(super) mod dependencies;
mod extents;
mod fenced;
mod footprint;
mod lines;
pub(super) mod loaded;
mod registers;
#[cfg_attr(not(target_os = "linux"), path = "sanitize/unavailable.rs")]
pub(super) mod sanitize;
#[cfg(test)]
pub(super) mod testing;
pub(super) mod uninitialised;
pub(super) mod user_files;
mod workspace;

pub(super) use arguments::{Arguments, Memory, carries};
pub use build_folder::BuildFolder;
pub use cache::{RUN_VARIABLE, folder as cache_folder};
pub(super) use compiler::{Compiler, InitialValue};
pub use dependencies::prerequisites;
pub(super) use extents::Extents;
#[cfg(target_os = "linux")]
pub use fenced::FENCE;
pub use fenced::Fenced;
pub(super) use lines::Lines;
pub use registers::{FloatMode, dirty_stack, dirty_vector_registers};
pub(super) use workspace::{Library, Workspace, cache_key};
