//! The rows of the backend table for wgpu. Without the Cargo feature, this file is the whole backend.

use crate::backend::registry::{Open, Registered, Server, with_feature};
use crate::language;

pub const BACKENDS: &[Registered] = &[
    row("wgpu", with_feature!("wgpu", |setup| super::open(super::AdapterKind::Gpu, setup))),
    Registered {
        runs_unselected: false,
        ..row("wgpu-discrete", with_feature!("wgpu", |setup| super::open(super::AdapterKind::Discrete, setup)))
    },
    Registered {
        runs_unselected: false,
        ..row("wgpu-integrated", with_feature!("wgpu", |setup| super::open(super::AdapterKind::Integrated, setup)))
    },
    Registered {
        is_software: true,
        ..row("wgpu-cpu", with_feature!("wgpu", |setup| super::open(super::AdapterKind::Software, setup)))
    },
];

const fn row(name: &'static str, open: Open) -> Registered {
    Registered {
        languages: &[language::WGSL, language::GLSL, language::SPIRV],
        stages_buffers: true,
        compile_offline: Some(with_feature!("wgpu", |source| crate::backend::spirv::signatures(source))),
        ..Registered::new(name, "wgpu", Server::Own(open))
    }
}
