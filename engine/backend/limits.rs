//! Checks a launch against the device's limits and the kernel's parameters, before the driver sees it.

use std::fmt::Display;

use super::{Argument, Fault, FaultKind, Pass, Result};

pub fn at_most(what: impl Display, asked: u64, limit: u64) -> Result<()> {
    if asked <= limit {
        return Ok(());
    }
    Err(FaultKind::Limit.because(format!("the launch needs {asked} {what}, and the device allows {limit}")))
}

/// Checks that the device can run a thread block of this shape, and returns its number of threads.
pub fn block(block: [u64; 3], limit_by_axis: [u64; 3], limit: u64) -> Result<u64> {
    let threads = block.into_iter().fold(1, u64::saturating_mul);
    if threads == 0 {
        return Err(FaultKind::Build.because(format!("`block` is {block:?}, but each axis needs at least one thread")));
    }
    at_most("threads per group", threads, limit)?;
    by_axis("threads per group", block, limit_by_axis).map(|()| threads)
}

pub fn by_axis(what: &str, asked: [u64; 3], limits: [u64; 3]) -> Result<()> {
    (0..3)
        .try_for_each(|axis| at_most(format_args!("{what} along {}", ["x", "y", "z"][axis]), asked[axis], limits[axis]))
}

pub fn arity(entry: &str, parameters: usize, pass: &Pass) -> Result<()> {
    let given = pass.arguments.len();
    if given == parameters {
        return Ok(());
    }
    Err(FaultKind::Build.because(format!("`{entry}` takes {parameters} arguments, and the spec gives {given}")))
}

pub fn misfit(entry: &str, index: usize, argument: &Argument) -> Fault {
    FaultKind::Build.because(format!("`{}` is not of the type of parameter {} of `{entry}`", argument.name, index + 1))
}
