//! A light reader of C, CUDA, OpenCL and Metal that finds functions and their parameters with no compiler.

#[cfg(test)]
mod tests;
mod types;

use std::collections::HashSet;

use crate::language::lexer::{Dialect, Token, outermost, past_group, split_at_commas, tokens};
use types::{ATTRIBUTES, Types};

use crate::language::{self, Language, Result, Signature, choose_entry};

/// A function that a source defines.
pub struct Function {
    /// Its `entry` is qualified by its namespaces.
    pub signature: Signature,
    pub is_entry_point: bool,
    pub is_template: bool,
}

/// The entry points of a source, in order. Conditional directives are not followed, so the first of a name stands.
pub fn signatures(language: Language, text: &str) -> Vec<Signature> {
    let entry_points = functions(language, text).into_iter().filter(|function| function.is_entry_point);
    entry_points.map(|function| function.signature).collect()
}

/// Those of system headers are left out.
pub fn functions(language: Language, text: &str) -> Vec<Function> {
    let mut types = Types::new(language);
    for definition in text.lines().filter_map(|line| line.trim_start().strip_prefix("#define ")) {
        if let [name, target @ ..] = &tokens(definition, Dialect::C)[..] {
            types.alias(name.text, target);
        }
    }

    let tokens = tokens(text, Dialect::C);
    let mut found: Vec<Function> = Vec::new();
    let mut scopes: Vec<String> = Vec::new();
    let (mut start, mut index) = (0, 0);
    while let Some(token) = tokens.get(index) {
        let statement = &tokens[start..index];
        let mut next = if matches!(token.text, "(" | "[" | "{") { past_group(&tokens, index) } else { index + 1 };
        let mut ends = matches!(token.text, ";" | "}");
        match token.text {
            ";" => types.learn(statement),
            "}" => drop(scopes.pop()),
            "{" => {
                if let Some(prefix) = scope(statement) {
                    scopes.push(prefix);
                    (next, ends) = (index + 1, true);
                } else if let Some(open) = parameter_list(statement) {
                    ends = true;
                    let entry = scopes.concat() + statement[open - 1].text;
                    found.extend((!token.system).then(|| function(language, &types, entry, statement, open)));
                }
            }
            _ => {}
        }
        index = next;
        start = if ends { next } else { start };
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

/// What a brace after this statement adds to the names inside it, if it opens a namespace or an `extern "C"` block.
fn scope(statement: &[Token]) -> Option<String> {
    if let Some(keyword) = statement.iter().take(2).position(|token| token.text == "namespace") {
        let names = statement[keyword + 1..].iter().take_while(|token| !ATTRIBUTES.contains(&token.text));
        return Some(names.filter(|token| token.is_word()).map(|token| format!("{}::", token.text)).collect());
    }
    matches!(statement, [.., word, linkage] if word.text == "extern" && linkage.text.starts_with('"')).then(String::new)
}

/// Where the parameters open, if this statement heads a function.
fn parameter_list(statement: &[Token]) -> Option<usize> {
    // The sign in `operator+=` or `operator<` would mislead what follows. No operator is an entry point.
    if let Some(keyword) = outermost(statement).find(|&index| statement[index].text == "operator") {
        return Some(keyword + 1);
    }
    if outermost(statement).any(|index| matches!(statement[index].text, "=" | "typedef")) {
        return None;
    }
    let is_name = |token: &Token| !ATTRIBUTES.contains(&token.text);
    let lists = outermost(statement).filter(|&open| open > 0 && statement[open].text == "(");
    lists.filter(|&open| is_name(&statement[open - 1])).last()
}

fn function<'a>(language: Language, types: &Types<'a>, entry: String, head: &[Token<'a>], open: usize) -> Function {
    let has = |words: &[&str]| head[..open - 1].iter().any(|token| words.contains(&token.text));
    let is_entry_point = head[open - 1].is_word()
        && match language {
            _ if language == language::C => !has(&["static", "inline"]) && entry != "main",
            _ if language == language::CUDA => has(&["__global__"]),
            _ => has(&["kernel", "__kernel"]),
        };
    let declarations = split_at_commas(inside(head, open));
    let given = declarations.into_iter().filter(|declaration| match declaration {
        [] => false,
        [only] => only.text != "void" && only.text != ".",
        _ => language != language::METAL || !is_built_in(declaration),
    });
    let parameters = Some(given.map(|declaration| types.parameter(declaration)).collect());
    Function {
        signature: Signature { entry, parameters, block: required_block(head) },
        is_entry_point,
        is_template: has(&["template"]),
    }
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
