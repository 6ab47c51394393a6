//! kernspec's built-in kernels: functions for the CPU, and source text for the other devices.
//! This crate is internal to kernspec and has no stable API.
//!
//! A CPU kernel's result depends on its inputs and its instruction set alone, never on the number of threads or the
//! platform's maths library. Any size may be zero. A kernel panics if a slice's length disagrees with the sizes given.

mod cpu;
pub mod primitives;
mod sources;

pub use cpu::*;
pub use sources::{RUST, SOURCES};
