//! Lists the functions that a C, CUDA, OpenCL or Metal source defines, and their parameters as written.
//!
//! The parameter types here only draft a spec for `kernspec new`. A backend gets the true types from its compiler.

#[cfg(test)]
mod tests;
mod types;

use std::collections::HashSet;
use std::path::Path;

pub use self::types::Types;
use super::expand::{Expanded, Input, expand};
use super::preprocessor::define_option;
use super::syntax::{Item, Tree};
use super::{includes, templates};
use crate::language::candidate::{Candidate, is_named};
use crate::language::lexer::{Token, past_group, split_at_commas};
use crate::language::{self, Language, Result, Signature, Source, choose_entry, opencl};

/// A function that a source defines.
pub struct Function {
    /// Its `entry` is qualified by its namespaces.
    pub signature: Signature,
    pub is_entry_point: bool,
    pub is_template: bool,
}

/// The entry points of the source at `path`, in order, as a typical compiler with no options would see them.
pub fn signatures(language: Language, path: &str, text: &str) -> Result<Vec<Signature>> {
    let folders = Vec::from_iter(Path::new(path).parent().map(Path::to_owned));
    let expanded = expand(&Input { prelude: language.predefined, text, folders: &folders, ask_compiler: None })?;
    let functions = functions(language, &Tree::parse(language, &expanded.text));
    Ok(functions.into_iter().filter(|function| function.is_entry_point).map(|function| function.signature).collect())
}

/// What a draft could name in C, C++ or OpenCL: the entry points and templates of the source itself, and any function
/// that is `wanted`.
pub fn candidates(source: &Source, wanted: Option<&str>) -> Result<Vec<Candidate>> {
    let (language, macros) = (source.language, includes::values(&source.options, &["-D"]));
    let prelude = macros.fold(language.predefined.to_owned(), |text, definition| text + &define_option(definition));
    let expanded =
        expand(&Input { prelude: &prelude, text: &source.text, folders: &source.include, ask_compiler: None })?;
    let (tree, mut types, mut found) = (Tree::parse(language, &expanded.text), Types::new(language), Vec::new());
    for item in tree.items() {
        let Some(Function { signature, is_entry_point, is_template }) = function(language, &types, &tree, &item) else {
            types.learn(tree.tokens[item.tokens].split_last().map_or(&[], |(_semicolon, rest)| rest));
            continue;
        };
        let is_own =
            !language.is_host_code || expanded.origin(tree.tokens[item.names[0]].start).file == Expanded::SOURCE;
        let is_wanted = language.is_host_code && wanted.is_some_and(|name| is_named(&signature.entry, name));
        if is_own && is_entry_point || is_wanted {
            let template = if is_template { templates::guesses(&tree, &item).0 } else { Vec::new() };
            let written = item.function.iter().flat_map(|parts| &tree.tokens[parts.parameters.clone()]);
            let image =
                written.map(|token| token.text).find(|word| language == language::OPENCL && opencl::is_image(word));
            found.push(Candidate { template, unsupported_type: image.map(String::from), ..Candidate::of(signature) });
        }
    }
    Ok(found)
}

/// Entry points come first. Only one function of each name is listed.
pub fn functions(language: Language, tree: &Tree) -> Vec<Function> {
    let (mut types, mut found) = (Types::new(language), Vec::new());
    for item in tree.items() {
        match function(language, &types, tree, &item) {
            Some(function) => found.push(function),
            None => types.learn(tree.tokens[item.tokens].split_last().map_or(&[], |(_semicolon, rest)| rest)),
        }
    }
    // A kernel may share its name with a helper, and then the name means the kernel.
    found.sort_by_key(|function| !function.is_entry_point);
    let mut seen = HashSet::new();
    found.retain(|function| seen.insert(function.signature.entry.clone()));
    found
}

/// The function that a pass names, or else the only entry point.
pub fn choose<'a>(functions: &'a [Function], name: Option<&str>, path: &str) -> Result<&'a Function> {
    if let Some(function) = functions.iter().find(|function| Some(function.signature.entry.as_str()) == name) {
        return Ok(function);
    }
    let entry_points = Vec::from_iter(functions.iter().filter(|function| function.is_entry_point));
    let names = Vec::from_iter(entry_points.iter().map(|function| function.signature.entry.as_str()));
    choose_entry(&names, name, path).map(|position| entry_points[position])
}

pub fn function<'a>(language: Language, types: &Types<'a>, tree: &Tree<'a>, item: &Item) -> Option<Function> {
    let (parts, &name) = (item.function.as_ref()?, item.names.first()?);
    let qualified = tree.tokens.get(parts.full_name.start..=name)?.iter().map(|token| token.text);
    let entry = item.scope.clone() + &String::from_iter(qualified);
    let has = |words: &[&str]| tree.tokens[item.tokens.start..name].iter().any(|token| words.contains(&token.text));
    let is_entry_point = match language {
        _ if language.is_host_code => !has(&["static", "inline"]) && entry != "main",
        _ if language == language::CUDA => has(&["__global__"]),
        _ => has(&["kernel", "__kernel"]),
    };
    let declarations = split_at_commas(&tree.tokens[parts.parameters.clone()]);
    let given = declarations.into_iter().filter(|declaration| match declaration {
        [] => false,
        [only] => only.text != "void" && only.text != ".",
        _ => language != language::METAL || !is_built_in(declaration),
    });
    let parameters = Some(given.map(|declaration| types.parameter(declaration)).collect());
    Some(Function {
        signature: Signature {
            entry,
            parameters,
            block: required_block(&tree.tokens[item.tokens.start..parts.body]),
            ..Signature::default()
        },
        is_entry_point,
        is_template: has(&["template"]),
    })
}

fn inside<'t, 'a>(tokens: &'t [Token<'a>], open: usize) -> &'t [Token<'a>] {
    tokens.get(open + 1..past_group(tokens, open).saturating_sub(1)).unwrap_or_default()
}

/// Whether Metal itself supplies this parameter, as with `[[thread_position_in_grid]]`.
fn is_built_in(declaration: &[Token]) -> bool {
    let mut attributes = declaration.windows(3).filter(|three| three[0].text == "[" && three[1].text == "[");
    attributes.any(|three| !["buffer", "threadgroup", "function_constant"].contains(&three[2].text))
}

fn required_block(head: &[Token]) -> Option<[u32; 3]> {
    let attribute = head.iter().position(|token| token.text == "reqd_work_group_size")?;
    let sizes = split_at_commas(inside(head, attribute + 1)).into_iter().map(|size| match size {
        [number] => number.text.parse().ok(),
        _ => None,
    });
    sizes.collect::<Option<Vec<u32>>>()?.try_into().ok()
}
