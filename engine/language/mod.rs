//! The kernel languages, as a table. Other code asks a [`Language`] for its properties and never tests which one it is.
//!
//! To add a language, write its [`Definition`] in a folder here, list it in [`ALL`], and name it in a backend's row.

pub mod c;
pub mod c_family;
pub mod candidate;
pub mod cuda;
mod definition;
mod fast_math;
#[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
pub mod glsl;
pub mod lexer;
pub mod metal;
pub mod opencl;
pub mod ptx;
pub mod python;
pub mod rust;
#[cfg_attr(not(feature = "wgpu"), allow(dead_code, unused_imports))]
pub mod shader;
mod signature;
mod source;
#[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
pub mod spirv;
pub mod wgsl;

use std::path::Path;
use std::{fmt, ops};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::c::{C, CPP};
pub use self::cuda::CUDA;
pub use self::definition::{Arithmetic, Definition, IndexNames, NeededCode, PrimitiveLibrary, QuirkProbe};
pub use self::fast_math::{FastMath, TensorCores};
pub use self::glsl::GLSL;
pub use self::metal::METAL;
pub use self::opencl::OPENCL;
pub use self::ptx::PTX;
pub use self::python::{Arrays, PYTHON};
pub use self::rust::{BUILTIN_RUST, RUST};
pub use self::signature::{Parameter, ParameterType, Signature, choose_entry};
pub use self::source::{ArgumentType, Define, Entry, HostCode, LinkedFile, Place, Source, entry_define};
pub use self::spirv::SPIRV;
pub use self::wgsl::WGSL;

/// Every language. A spec's composites, and the extensions in a message, come in this order.
pub const ALL: &[Language] = &[BUILTIN_RUST, RUST, WGSL, GLSL, SPIRV, OPENCL, CUDA, PTX, METAL, C, CPP, PYTHON];

/// A row of the table.
#[derive(Clone, Copy)]
pub struct Language(&'static Definition);

/// A mistake in a kernel's source, as the message for its author.
#[derive(Debug)]
pub struct SourceError(pub String);

pub type Result<T> = std::result::Result<T, SourceError>;

impl Language {
    /// The language that a file's extension names.
    pub fn of(path: &Path) -> Option<Language> {
        let extension = path.extension()?;
        ALL.iter().copied().find(|language| language.extensions.iter().any(|own| extension.eq_ignore_ascii_case(own)))
    }

    pub fn with_sources() -> impl Iterator<Item = Language> {
        ALL.iter().copied().filter(|language| !language.extensions.is_empty())
    }

    /// The help for a file whose extension names no language.
    pub fn extensions_help() -> String {
        let extensions = ALL.iter().flat_map(|language| language.extensions).map(|extension| format!(".{extension}"));
        format!("use one of {}", Vec::from_iter(extensions).join(", "))
    }
}

impl ops::Deref for Language {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        self.0
    }
}

impl PartialEq for Language {
    fn eq(&self, other: &Language) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for Language {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.id)
    }
}

impl Serialize for Language {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id)
    }
}

impl<'de> Deserialize<'de> for Language {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Language, D::Error> {
        let id = String::deserialize(deserializer)?;
        let found = ALL.iter().copied().find(|language| language.id == id);
        found.ok_or_else(|| de::Error::custom(format!("unknown language `{id}`")))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn no_two_languages_share_an_id_or_an_extension() {
        let names = || ALL.iter().flat_map(|language| language.extensions);
        assert_eq!(BTreeSet::from_iter(names()).len(), names().count());
        assert_eq!(BTreeSet::from_iter(ALL.iter().map(|language| language.id)).len(), ALL.len());
    }

    #[test]
    fn a_language_crosses_the_worker_protocol_as_its_id() {
        assert_eq!(serde_json::to_string(&[BUILTIN_RUST, PYTHON]).unwrap(), r#"["builtin-rust","python"]"#);
        assert_eq!(serde_json::from_str::<Language>(r#""cuda""#).unwrap(), CUDA);
        assert!(serde_json::from_str::<Language>(r#""cobol""#).is_err());
    }
}
