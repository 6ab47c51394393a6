//! The CUDA backends: one front end, which compiles a source and checks its launches, and the two devices that it feeds.
//!
//! `cuda` is an NVIDIA GPU, and `cuda-sim` is the virtual GPU.

mod compile;
#[cfg(feature = "cuda")]
mod driver;
mod launch;
mod launcher;
mod simulator;

use self::compile::Target;
use super::registry::{Registered, Server, with_feature};
use super::{Check, Result};
use crate::language::{self, Signature, Source};

/// What `kernspec check` compiles for where there is no GPU.
const OFFLINE_CAPABILITY: u32 = 90;

/// Compiles with no device. None of the user's code runs.
fn signatures(source: &Source, target: Target) -> Result<Vec<Signature>> {
    if source.launcher.is_some() {
        return Ok(vec![launcher::build(source, target, false)?.signature]);
    }
    Ok(compile::compile(source, target)?.kernels.into_iter().map(|kernel| kernel.signature).collect())
}

pub const BACKENDS: &[Registered] = &[
    Registered {
        languages: &[language::CUDA, language::PTX, language::PYTHON],
        library_arithmetic: language::cuda::ARITHMETIC,
        compile_offline: Some(|source| signatures(source, Target::Gpu(OFFLINE_CAPABILITY))),
        ..Registered::new("cuda", "cuda", Server::Own(with_feature!("cuda", |setup| driver::open(setup))))
    },
    Registered {
        languages: &[language::CUDA, language::PTX, language::PYTHON],
        library_arithmetic: language::cuda::ARITHMETIC,
        is_software: true,
        samples_blocks: true,
        always_checks: &Check::ALL,
        compile_offline: Some(|source| signatures(source, Target::Simulator)),
        ..Registered::new("cuda-sim", "cuda", Server::Own(simulator::open))
    },
];
