//! Reads the source of C, CUDA, OpenCL and Metal: its headers, macros, syntax tree and function declarations.

pub mod declarations;
pub mod expand;
pub mod includes;
pub mod preprocessor;
pub mod syntax;

use std::path::PathBuf;

pub(super) fn headers(text: &str, include: &[PathBuf], options: &[String]) -> Vec<PathBuf> {
    includes::in_text(text, include, options).into_iter().map(|header| header.path).collect()
}
