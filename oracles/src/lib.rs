//! Formulas, the graph of primitives that they compile to, and its evaluation in f64 with error bounds.
//!
//! This crate is internal to kernspec and promises nothing. It touches no device and does no I/O.

mod approximate;
pub mod bulk;
pub mod dtype;
pub mod error;
pub mod eval;
pub mod format;
mod functions;
pub mod graph;
pub mod lower;
pub mod random;
pub mod strided;
pub mod syntax;
