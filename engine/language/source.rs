//! What a backend is asked to build: a kernel's source, with its entry points, defines and options.

use std::path::PathBuf;

use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

use super::Language;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub language: Language,
    /// Names the source in messages. Build `text`, never this file: it may be embedded, or a mutant of the file.
    pub path: String,
    /// The source text, without a byte order mark. Empty for Rust.
    pub text: String,
    /// The entry point of each pass.
    pub entries: Vec<Entry>,
    /// Macro names and values. Each name is a valid identifier.
    pub defines: Vec<(String, Define)>,
    /// Compiler flags, one argument each.
    pub options: Vec<String>,
    /// Header folders, the source's own first.
    pub include: Vec<PathBuf>,
}

impl Source {
    /// Asks for a function that is compiled into the worker, by its name.
    pub fn of_function(language: Language, name: String, dtype: Dtype) -> Source {
        Source {
            language,
            path: name,
            text: String::new(),
            entries: vec![Entry { name: None, dtype, arguments: None }],
            defines: Vec::new(),
            options: Vec::new(),
            include: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The entry point's name, or `None` for the only one. In C++ it may be qualified or a template instance, as in
    /// `ops::add<{T}>`. A `{T}` remains only inside angle brackets, and stands for the language's name for `dtype`.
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
    /// A finite float.
    Float(f64),
    /// The language's name for a dtype.
    Type(Dtype),
    /// One word of letters, digits and underscores.
    Word(String),
}
