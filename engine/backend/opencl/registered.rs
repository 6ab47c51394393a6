//! The rows of the backend table for OpenCL. Without the Cargo feature, this file is the whole backend.

use crate::backend::registry::{Open, Registered, Server, with_feature};
use crate::backend::{Check, Sanitizer};
use crate::language;

pub const BACKENDS: &[Registered] = &[
    row("opencl", with_feature!("opencl", |setup| super::open(super::DeviceKind::Gpu, setup))),
    Registered {
        is_software: true,
        sanitizers: &[Sanitizer {
            language: language::OPENCL,
            finds: &[Check::Bounds, Check::Alignment, Check::Races],
            always_finds: &[],
            is_interpreter: true,
        }],
        ..row("opencl-cpu", with_feature!("opencl", |setup| super::open(super::DeviceKind::Cpu, setup)))
    },
];

const fn row(name: &'static str, open: Open) -> Registered {
    Registered { languages: &[language::OPENCL], ..Registered::new(name, "opencl", Server::Own(open)) }
}
