//! Exposes uninitialised variables with two builds of one source, in which they start at different values.
//!
//! No one value would do: zero is right for a sum, and the compilers' own pattern is right for a maximum.

use super::{Compiler, InitialValue};
use crate::backend::{Buffer, Launch, Program, Result, Timing};
use crate::language::Signature;

/// The build for each launch variant.
struct TwoBuilds([Box<dyn Program>; 2]);

/// Calls `build` for both start values. A compiler that is too old to zero variables gets one build.
pub fn build_twice(
    compiler: &Compiler,
    build: impl Fn(InitialValue) -> Result<Box<dyn Program>>,
) -> Result<Box<dyn Program>> {
    let first = build(InitialValue::Pattern)?;
    Ok(if compiler.can_initialise(InitialValue::Zero) {
        Box::new(TwoBuilds([first, build(InitialValue::Zero)?]))
    } else {
        first
    })
}

impl Program for TwoBuilds {
    fn signatures(&self) -> Vec<Signature> {
        self.0[0].signatures()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        self.0[launch.variant as usize % 2].launch(launch, buffers)
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        self.0[0].time(launch, buffers, repeats)
    }
}
