//! Reads the source of C, CUDA, OpenCL and Metal: its headers, macros, syntax tree and function declarations.

pub mod declarations;
pub mod expand;
pub mod includes;
pub mod preprocessor;
pub mod search;
pub mod syntax;
pub mod templates;
