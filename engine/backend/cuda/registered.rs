//! The rows of the backend table for NVIDIA's driver. Without the Cargo feature, this file is the whole backend.

use crate::backend::registry::{Registered, Server, with_feature};
use crate::language;

pub const BACKENDS: &[Registered] = &[Registered {
    languages: &[language::CUDA, language::PYTHON],
    library_arithmetic: language::cuda::ARITHMETIC,
    compile_offline: Some(with_feature!("cuda", |source| super::compile_offline(source))),
    ..Registered::new("cuda", "cuda", Server::Own(with_feature!("cuda", |setup| super::open(setup))))
}];
