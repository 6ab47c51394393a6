//! What WGSL, GLSL and SPIR-V share: variables that are bound by name, and defines that become macros.

pub mod macros;
mod slot;
mod variable;

use std::path::{self, Path};

use kernspec_oracles::dtype::Dtype;

pub use self::slot::{BindingKind, Slot, WORD};
pub use self::variable::{BoundVariable, Field, MAX_LANES, parameter_count, qualify_duplicate_names, signature};
use super::{Language, Source};

/// A file that has no spec yet, with its own folder for headers.
pub fn source_of_draft(language: Language, path: &str, text: &str) -> Source {
    let include = Vec::from_iter(path::absolute(path).ok().and_then(|file| Some(file.parent()?.into())));
    Source { text: text.into(), include, ..Source::of_function(language, path.into(), Dtype::F32) }
}

/// A header's name in messages: from the working directory, where it is under that.
pub fn shown(path: &Path) -> String {
    let (here, whole) = (Path::new(".").canonicalize().unwrap_or_default(), path.canonicalize());
    let whole = whole.as_deref().unwrap_or(path);
    whole.strip_prefix(&here).unwrap_or(whole).display().to_string()
}
