//! The rows of the backend table for OpenCL. Without the Cargo feature, this file is the whole backend.

use crate::backend::registry::{Open, Registered, Sanitizer, Server, with_feature};
use crate::language;

pub const BACKENDS: &[Registered] = &[
    row("opencl", with_feature!("opencl", |setup| super::open(super::DeviceKind::Gpu, setup))),
    Registered {
        is_software: true,
        sanitizer: Some(Sanitizer {
            is_slow: true,
            advice: Some("opencl-cpu runs a group's threads in turn, which hides some races: --sanitize finds them"),
        }),
        ..row("opencl-cpu", with_feature!("opencl", |setup| super::open(super::DeviceKind::Cpu, setup)))
    },
];

const fn row(name: &'static str, open: Open) -> Registered {
    Registered { languages: &[language::OPENCL], ..Registered::new(name, "opencl", Server::Own(open)) }
}
