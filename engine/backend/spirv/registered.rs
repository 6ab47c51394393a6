//! The row of the backend table for `spirv-sim`. Without the Cargo feature, this file is the whole backend.

use crate::backend::Check;
use crate::backend::registry::{Registered, Server, with_feature};
use crate::language;

pub const BACKENDS: &[Registered] = &[Registered {
    languages: &[language::WGSL, language::GLSL, language::SPIRV],
    composes_unselected: false,
    is_software: true,
    samples_blocks: true,
    always_checks: &Check::ALL,
    compile_offline: Some(with_feature!("wgpu", |source| super::signatures(source))),
    ..Registered::new("spirv-sim", "wgpu", Server::Own(with_feature!("wgpu", |setup| super::open(setup))))
}];
