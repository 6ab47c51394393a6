//! The languages that kernels are written in.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::lexer::Dialect;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    Wgsl,
    Opencl,
    Cuda,
    Metal,
    C,
    Python,
    /// A function registered with the suite.
    Rust,
    /// One of kernspec's own functions, which exist at each instruction set.
    BuiltinRust,
    /// No kernel at all: the spec's own formulas, for a framework to compute.
    Formula,
}

/// The library whose arrays a Python kernel takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arrays {
    Numpy,
    Torch,
    Jax,
}

impl Arrays {
    pub const NAMED: [(&str, Arrays); 3] = [("numpy", Arrays::Numpy), ("torch", Arrays::Torch), ("jax", Arrays::Jax)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

impl Language {
    pub const BY_EXTENSION: [(&str, Language); 6] = [
        ("wgsl", Language::Wgsl),
        ("cl", Language::Opencl),
        ("cu", Language::Cuda),
        ("metal", Language::Metal),
        ("c", Language::C),
        ("py", Language::Python),
    ];

    pub fn of(path: &Path) -> Option<Language> {
        let extension = path.extension()?;
        Self::BY_EXTENSION.into_iter().find(|(known, _)| extension.eq_ignore_ascii_case(known)).map(|found| found.1)
    }

    /// The help for a file that is in none of them.
    pub fn extensions() -> String {
        format!("use one of {}", Self::BY_EXTENSION.map(|(extension, _)| format!(".{extension}")).join(", "))
    }

    pub fn name(self) -> &'static str {
        match self {
            Language::Wgsl => "WGSL",
            Language::Opencl => "OpenCL",
            Language::Cuda => "CUDA",
            Language::Metal => "Metal",
            Language::C => "C",
            Language::Python => "Python",
            Language::Rust | Language::BuiltinRust => "Rust",
            Language::Formula => "formula",
        }
    }

    /// For reading a source as it was written, macros included.
    pub fn dialect(self) -> Dialect {
        if self == Language::Wgsl { Dialect::Wgsl } else { Dialect::CWithDirectives }
    }

    pub fn is_rust(self) -> bool {
        matches!(self, Language::Rust | Language::BuiltinRust)
    }
}
