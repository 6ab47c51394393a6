//! The oracle: parses formulas, compiles them to a graph of primitives, and evaluates that in f64 with error bounds.
//!
//! A formula goes through [`syntax`] (text to an expression tree), [`lower`] (the tree to a [`graph`], at one choice of
//! dims and params) and [`eval`] (the graph to values and their bounds). `docs/bounds.md` states the error model.
//!
//! This crate is internal to kernspec and has no stable API. It touches no device and does no I/O.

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
