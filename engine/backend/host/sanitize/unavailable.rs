//! Stands in for the sanitizer on systems other than Linux, where the backends list one that finds nothing, and so is
//! never opened.

use super::Library;
use crate::backend::{FaultKind, Program, Result};
use crate::language::Source;

pub const HOOKS: &str = "";

pub fn flags(_: &super::Compiler) -> Vec<&'static str> {
    Vec::new()
}

pub fn c(program: Box<dyn Program>, _: Option<Box<dyn Program>>, _: &Library, _: &Source) -> Result<Box<dyn Program>> {
    rust(program)
}

pub fn emulated(program: Box<dyn Program>, _: &Library, _: &Source) -> Result<Box<dyn Program>> {
    rust(program)
}

pub fn rust(_: Box<dyn Program>) -> Result<Box<dyn Program>> {
    Err(FaultKind::Build.because("the sanitizer needs Linux"))
}

pub fn in_one_process(launches: impl FnOnce() -> Result<()>) -> Result<()> {
    launches()
}

pub fn fail_at(fault: crate::backend::Fault, _: usize) -> crate::backend::Fault {
    fault
}
