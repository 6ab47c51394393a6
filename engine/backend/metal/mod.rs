//! Apple GPUs through wgpu's Metal backend: WGSL as on any adapter, and Metal source passed straight to the driver.
//!
//! Nearly all of this module compiles on every system, so that it is checked and tested without a Mac.

mod includes;
mod program;
mod registered;
mod unit;

#[cfg(test)]
mod tests;

pub use self::registered::BACKENDS;
use super::wgpu::{AdapterKind, Wgpu};
use super::{Backend, Device, FaultKind, Primitives, Probe, Program, Result, Setup};
use crate::language::{self, Source};

struct Metal(Wgpu);

pub fn open(setup: &Setup) -> Result<Box<dyn Backend>> {
    if !cfg!(target_vendor = "apple") {
        return Err(FaultKind::Absent.because("Metal exists only on Apple systems"));
    }
    Ok(Box::new(Metal(Wgpu::open(AdapterKind::Metal, setup)?)))
}

impl Backend for Metal {
    fn device(&self) -> &Device {
        self.0.device()
    }

    fn bytes_in_use(&self) -> Option<u64> {
        self.0.bytes_in_use()
    }

    fn probe(&mut self, probe: Probe, is_faulty: bool) -> Result<Option<u64>> {
        self.0.probe(probe, is_faulty)
    }

    fn primitives(&mut self, is_double: bool) -> Result<Box<dyn Primitives>> {
        self.0.primitives(is_double)
    }

    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>> {
        if source.language == language::METAL {
            return Ok(Box::new(program::Msl::build(&self.0.gpu, source)?));
        }
        self.0.build(source)
    }
}
