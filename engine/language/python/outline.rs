//! Asks Python's own parser for the functions and imports of a source, for a draft of its spec.

use std::io::{self, Seek, Write};
use std::process::{Command, Output};

use kernspec_oracles::dtype::Dtype;
use serde::Deserialize;

use super::{Arrays, cannot_start, interpreter};
use crate::language::{Parameter, ParameterType, Result, Signature, SourceError};

#[derive(Deserialize)]
struct Outline {
    /// The public functions, each with the names and annotations of its required parameters.
    functions: Vec<(String, Vec<(String, String)>)>,
    packages: Vec<String>,
}

fn outline(path: &str, text: &str) -> Result<Outline> {
    let run = || -> io::Result<Output> {
        let mut source = tempfile::tempfile()?;
        source.write_all(text.as_bytes())?;
        source.rewind()?;
        // Isolated, so that a file such as `json.py` in the current folder is not imported.
        Command::new(interpreter()).args(["-I", "-c", include_str!("outline.py"), path]).stdin(source).output()
    };
    let output = run().map_err(|error| SourceError(format!("error: {}", cannot_start(&error))))?;
    serde_json::from_slice(&output.stdout)
        .map_err(|_| SourceError(format!("error: {}", String::from_utf8_lossy(&output.stderr).trim_end())))
}

pub fn signatures(path: &str, text: &str) -> Result<Vec<Signature>> {
    let signature = |(entry, parameters): (String, Vec<_>)| Signature {
        entry,
        parameters: Some(parameters.into_iter().map(parameter).collect()),
        ..Signature::default()
    };
    Ok(outline(path, text)?.functions.into_iter().map(signature).collect())
}

/// The array library that a source imports, other than NumPy, which is the default.
pub fn array_library(path: &str, text: &str) -> Option<Arrays> {
    let packages = outline(path, text).ok()?.packages;
    [Arrays::Torch, Arrays::Jax].into_iter().find(|arrays| packages.iter().any(|package| package == arrays.name()))
}

/// Python states no types, so a parameter is an input unless its annotation or its name says otherwise.
fn parameter((name, annotation): (String, String)) -> Parameter {
    let takes = match (name.as_str(), annotation.as_str()) {
        (_, "int" | "bool") | ("n" | "rows" | "cols", _) => ParameterType::Scalar { dtype: Dtype::I64, lanes: 1 },
        (_, "float") | ("eps", _) => ParameterType::Scalar { dtype: Dtype::F32, lanes: 1 },
        _ => ParameterType::Buffer { element: None, writable: name.starts_with("out") },
    };
    Parameter { name, takes, optional: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs Python"]
    fn comments_strings_and_nested_brackets_do_not_mislead() {
        let text = r#"
"""import jax
def in_a_string(x): ...
"""
from torch.nn import functional
@triton.autotune(
    configs=[],
)
@triton.jit
def kernel(x): ...
def scale(x: Tuple[int, int],  # a comment, with (brackets)
          count: int, /, tile=(1, 2), *, flag): ...
"#;
        let found = signatures("k.py", text).unwrap();
        let names =
            |signature: &Signature| Vec::from_iter(signature.parameters.iter().flatten().map(|p| p.name.clone()));
        assert_eq!(
            Vec::from_iter(found.iter().map(|s| (s.entry.as_str(), names(s).join(" ")))),
            [("scale", "x count".into())]
        );
        assert_eq!(array_library("k.py", text), Some(Arrays::Torch));
        assert!(signatures("k.py", "x = 1\ndef (:").unwrap_err().0.starts_with("error: k.py:2: "));
    }
}
