//! Exposes uninitialised variables with two builds of one source, in which they start at different values.
//!
//! No one value would do: zero is right for a sum, and the compilers' own pattern is right for a maximum.

use super::{Compiler, InitialValue};
use crate::backend::{Buffer, Launch, Program, Result, Timing};
use crate::language::Signature;

/// A launch with more bytes than this is not repeated, since that takes a copy of its buffers.
const MAX_REPEATED_BYTES: usize = 64 << 20;

struct TwoBuilds {
    /// The build for each launch variant.
    builds: [Box<dyn Program>; 2],
    /// The launches of both builds so far.
    launches: u64,
}

/// Calls `build` for both start values. A compiler that is too old to zero variables gets one build.
pub fn build_twice(
    compiler: &Compiler,
    build: impl Fn(InitialValue) -> Result<Box<dyn Program>>,
) -> Result<Box<dyn Program>> {
    let first = build(InitialValue::Pattern)?;
    Ok(if compiler.can_initialise(InitialValue::Zero) {
        Box::new(TwoBuilds { builds: [first, build(InitialValue::Zero)?], launches: 0 })
    } else {
        first
    })
}

impl Program for TwoBuilds {
    fn signatures(&self) -> Vec<Signature> {
        self.builds[0].signatures()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let build = launch.variant as usize % 2;
        // Each build has its own static variables. If both had run equally often, a result that depends on earlier calls
        // would agree between them. So an extra launch keeps their counts an odd number apart.
        let is_small = buffers.iter().map(|buffer| buffer.bytes.len()).sum::<usize>() <= MAX_REPEATED_BYTES;
        if build == 1 && !self.launches.is_multiple_of(2) && is_small {
            self.launches += 1;
            self.builds[build].launch(launch, &mut buffers.to_vec())?;
        }
        self.launches += 1;
        self.builds[build].launch(launch, buffers)
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        self.builds[0].time(launch, buffers, repeats)
    }
}
