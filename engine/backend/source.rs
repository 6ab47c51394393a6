//! What a backend is asked to build, and what it finds in it.

use std::path::PathBuf;

use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

use super::{FaultKind, Result};
use crate::spec::Language;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub language: Language,
    /// Names the source in messages. Build `text`, never this file: it may be embedded, or a mutant of the file.
    pub path: String,
    /// With no byte order mark. Empty for Rust.
    pub text: String,
    /// One for each pass.
    pub entries: Vec<Entry>,
    /// Each name is an identifier.
    pub defines: Vec<(String, Define)>,
    /// Compiler flags, one argument each.
    pub options: Vec<String>,
    /// Header folders, the source's own first.
    pub include: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// `None` asks for the only entry point. In C++ it may be qualified or a template's instance: `ops::add<{T}>`.
    /// Whatever is left of `{T}` here is inside angle brackets, where it takes the language's name for `dtype`.
    pub name: Option<String>,
    pub dtype: Dtype,
    /// The types of the spec's `args`, where it gives them.
    pub arguments: Option<Vec<ArgumentType>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArgumentType {
    Buffer(Dtype),
    Scalar(Dtype),
    Local,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Define {
    Bool(bool),
    Int(i64),
    /// Finite.
    Float(f64),
    /// The language's name for a dtype.
    Type(Dtype),
    /// One word of letters, digits and underscores.
    Word(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub entry: String,
    /// A pass has one argument for each, in this order. `None` where the backend cannot tell.
    pub parameters: Option<Vec<Parameter>>,
    /// The threads per group, where the source states them.
    pub block: Option<[u32; 3]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// Empty where the backend cannot tell.
    pub name: String,
    pub takes: ParameterType,
    /// The kernel never reads it, as with padding in a struct, so the spec need not supply it.
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ParameterType {
    /// `element` is that of a lane for vectors, and `None` for structs, `void` and the like.
    Buffer { element: Option<Dtype>, writable: bool },
    /// A number, or a vector or short array of `lanes` of them.
    Scalar { dtype: Dtype, lanes: usize },
    /// OpenCL's `__local` pointer, or Metal's `threadgroup` one.
    Local,
    /// Only its size in bytes is known.
    Opaque { size: usize },
}

/// The position among `names` of the entry point that a pass asks for, or else of the only one.
pub fn choose_entry(names: &[&str], wanted: Option<&str>, path: &str) -> Result<usize> {
    let listed = format!("`{}`", names.join("`, `"));
    let problem = match (wanted, names) {
        (None, [_]) => return Ok(0),
        (_, []) => "has no entry point: mark its function as a kernel, or give another `source`".into(),
        (None, _) => format!("has several entry points ({listed}): name one with `entry`"),
        (Some(name), _) => match names.iter().position(|known| *known == name) {
            Some(position) => return Ok(position),
            None => format!("has no entry point `{name}`; it has {listed}"),
        },
    };
    Err(FaultKind::Build.because(format!("{path} {problem}")))
}
