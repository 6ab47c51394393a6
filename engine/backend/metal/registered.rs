//! The rows of the backend table for Metal. Without the Cargo feature, this file is the whole backend.

use crate::backend::registry::{Registered, Server, with_feature};
use crate::language;

pub const BACKENDS: &[Registered] = &[Registered {
    languages: &[language::METAL, language::WGSL],
    fallback_languages: &[language::WGSL],
    stages_buffers: true,
    ..Registered::new("metal", "metal", Server::Own(with_feature!("wgpu", |setup| super::open(setup))))
}];
