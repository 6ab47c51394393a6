//! Assembles the translation unit that Metal compiles, and names the kernels in the resulting library.

use kernspec_oracles::dtype::Dtype;

use super::includes;
use crate::backend::{Fault, FaultKind, Result};
use crate::language::c_family::expand::{Input, expand};
use crate::language::c_family::syntax::Tree;
use crate::language::c_family::{declarations, preprocessor};
use crate::language::{self, Define, Source};

pub struct Unit {
    pub text: String,
    /// The kernel name of each of the source's entries.
    pub kernels: Vec<Name>,
}

#[derive(Debug, PartialEq)]
pub struct Name {
    pub written: String,
    pub in_library: String,
}

pub fn assemble(source: &Source) -> Result<Unit> {
    // The standard library comes before the macros, since it has templates over names such as `T`.
    let mut text = String::from("#include <metal_stdlib>\n");
    for (name, define) in &source.defines {
        let word = match define {
            // Metal has no doubles.
            Define::Float(value) => Define::Word(format!("{value:?}f")),
            Define::Type(dtype) => Define::Word(type_name(source, *dtype)?.into()),
            other => other.clone(),
        };
        text += &preprocessor::define(name, &word, Dtype::name);
    }
    for option in &source.options {
        let Some(definition) =
            option.strip_prefix("-D").filter(|rest| !rest.is_empty() && !rest.contains(['\n', '\r']))
        else {
            return Err(refusal(source, format!("Metal takes only `-DNAME=VALUE` in `options`, not `{option}`")));
        };
        text += &preprocessor::define_option(definition);
    }
    text += &includes::expand(&source.path, &source.text, &source.include)?;

    let expanded = expand(&Input { prelude: language::METAL.predefined, text: &text, ..Input::default() })?;
    let functions = declarations::functions(language::METAL, &Tree::parse(language::METAL, &expanded.text));
    let mut kernels: Vec<Name> = Vec::new();
    for entry in &source.entries {
        let written = match &entry.name {
            Some(name) if name.contains("{T}") => name.replace("{T}", type_name(source, entry.dtype)?),
            Some(name) => name.clone(),
            None => declarations::choose(&functions, None, &source.path)?.signature.entry.clone(),
        };
        let in_library = match kernels.iter().find(|earlier| earlier.written == written) {
            Some(earlier) => earlier.in_library.clone(),
            None if written.contains('<') => {
                let name = format!("kernspec_instance_{}", kernels.len());
                text += &format!("\ntemplate [[host_name(\"{name}\")]] [[kernel]] decltype({written}) {written};\n");
                name
            }
            None => written.clone(),
        };
        kernels.push(Name { written, in_library });
    }
    Ok(Unit { text, kernels })
}

pub fn refusal(source: &Source, problem: String) -> Fault {
    FaultKind::Build.because(format!("{}: {problem}", source.path))
}

fn type_name(source: &Source, dtype: Dtype) -> Result<&'static str> {
    language::metal::type_name(dtype).ok_or_else(|| refusal(source, format!("Metal has no type for {dtype}")))
}
