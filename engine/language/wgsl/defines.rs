//! Applies a spec's `defines` to WGSL. Line numbers are preserved.

use std::collections::BTreeSet;
use std::ops::Range;

use kernspec_oracles::dtype::Dtype;

use super::edits::Edits;
use super::preprocess;
use super::text::Text;
use crate::language::lexer::{Dialect, Token, tokens};
use crate::language::shader::macros;
use crate::language::{Define, Result, Source};

pub struct Defined {
    pub text: Text,
    pub overrides: Vec<(String, f64)>,
}

/// In a source with directives, a define is a macro, unless it names an `override` or an `alias`.
pub fn apply(source: &Source) -> Result<Defined> {
    if !preprocess::has_directives(&source.text) {
        return declare(&Text::plain(&source.path, &source.text), &source.defines, BTreeSet::new());
    }
    let (texts, mut prelude, mut declared) = (macros::texts(source), String::new(), Vec::new());
    let tokens = Vec::from_iter(texts.iter().flat_map(|text| tokens(text, Dialect::Wgsl)));
    let mut extensions = BTreeSet::new();
    for (name, define) in &source.defines {
        if tokens.windows(2).any(|pair| ["override", "alias"].contains(&pair[0].text) && pair[1].text == name) {
            declared.push((name.clone(), define.clone()));
        } else if let Some(value) = macros::value(name, define, &texts, type_name) {
            prelude += &format!("#define {name} {value}\n");
            if let Define::Type(dtype) = define
                && tokens.iter().any(|token| token.text == name)
            {
                extensions.extend(extension(dtype.part().name()));
            }
        }
    }
    declare(&preprocess::preprocess(source, &prelude)?, &declared, extensions)
}

fn type_name(dtype: Dtype) -> String {
    if dtype.is_complex() { format!("vec2<{}>", dtype.part()) } else { dtype.to_string() }
}

/// Applies each define as WGSL's own declarations allow, and enables `extensions`.
fn declare(original: &Text, defines: &[(String, Define)], mut extensions: BTreeSet<&'static str>) -> Result<Defined> {
    let text = &original.code;
    let tokens = tokens(text, Dialect::Wgsl);
    let mut edits = Edits::default();
    let (mut declarations, mut overrides) = (String::new(), Vec::new());
    for (name, define) in defines {
        let uses: Vec<usize> = (0..tokens.len()).filter(|&index| tokens[index].text == name).collect();
        let Some(&first) = uses.first() else { continue };
        let declared = uses.iter().copied().find_map(|index| Some((index, declaration(&tokens, index)?)));
        let refuse =
            |problem: String| Err(original.error_at(tokens[declared.map_or(first, |found| found.0)].start, &problem));
        let mut alias = |target: &str| {
            if let Some((index, _)) = declared {
                edits.replace(statement(&tokens, index - 1), "");
            }
            declarations += &format!("alias {name} = {target}; ");
        };
        // A define meant only for `groups` must not shadow a built-in function of the same name, such as `step`.
        let called = uses.iter().any(|&index| tokens.get(index + 1).is_some_and(|next| next.text == "("));
        match (define, declared.map(|found| found.1)) {
            (&Define::Type(dtype), None | Some("alias")) => {
                if dtype == Dtype::Bf16 || dtype.size() == 1 {
                    return refuse(format!(
                        "WGSL has no type that holds {dtype} in a buffer, so `{name}` cannot name it: \
                         take the tensor as `array<u32>` and unpack its words"
                    ));
                }
                extensions.extend(extension(dtype.part().name()));
                alias(&type_name(dtype));
            }
            (Define::Word(word), Some("alias")) => {
                extensions.extend(extension(word));
                alias(word);
            }
            (Define::Word(word), None) => {
                extensions.extend(extension(word));
                for &index in uses.iter().filter(|&&index| index == 0 || tokens[index - 1].text != ".") {
                    edits.replace(tokens[index].start..tokens[index].end(), word);
                }
            }
            (&Define::Bool(value), Some("override")) => overrides.push((name.clone(), value.into())),
            (&Define::Int(value), Some("override")) => overrides.push((name.clone(), value as f64)),
            (&Define::Float(value), Some("override")) => overrides.push((name.clone(), value)),
            (_, None) if called => {}
            (Define::Bool(value), None) => declarations += &format!("const {name} = {value}; "),
            (Define::Int(value), None) => declarations += &format!("const {name} = {value}; "),
            (Define::Float(value), None) => declarations += &format!("const {name} = {value:?}; "),
            (_, Some("override")) => {
                return refuse(format!("`override {name}` takes a number or a bool from `defines`"));
            }
            (_, Some("const")) => {
                return refuse(format!(
                    "`defines` cannot set `const {name}`: delete the declaration, or make it an `override`"
                ));
            }
            (_, Some(keyword)) => {
                return refuse(format!("`defines` cannot set `{keyword} {name}`: rename one of them"));
            }
        }
    }

    // Declarations may come only after the last directive.
    let mut next = 0;
    while tokens.get(next).is_some_and(|token| ["enable", "requires", "diagnostic"].contains(&token.text)) {
        let range = statement(&tokens, next);
        let words: Vec<&str> =
            tokens[next..].iter().take_while(|token| token.start < range.end).map(|token| token.text).collect();
        extensions.retain(|extension| !words.contains(extension));
        // The standard requires `enable subgroups`, but naga rejects the directive and always has subgroups on.
        if words[0] == "enable" && words.contains(&"subgroups") {
            let others = words[1..].iter().filter(|word| !["subgroups", ",", ";"].contains(word));
            edits.replace(range, others.map(|word| format!("enable {word}; ")).collect::<String>());
        }
        next += words.len();
    }
    edits.insert(0, extensions.iter().map(|extension| format!("enable {extension}; ")).collect::<String>());
    edits.insert(next.checked_sub(1).map_or(0, |last| tokens[last].end()), declarations);
    Ok(Defined { text: original.with_code(edits.apply(text)), overrides })
}

fn extension(type_name: &str) -> Option<&'static str> {
    match type_name {
        "f16" | "vec2h" | "vec3h" | "vec4h" => Some("f16"),
        "f64" => Some("wgpu_f64"),
        "i16" | "u16" => Some("wgpu_int16"),
        _ => None,
    }
}

/// The keyword that declares the name at `index`, if that is a module-scope declaration or any `const`.
fn declaration<'a>(tokens: &[Token<'a>], index: usize) -> Option<&'a str> {
    let before = tokens[index.checked_sub(1)?];
    let has_type = tokens.get(index + 1).is_some_and(|next| next.text == ":");
    match (before.text, before.depth) {
        ("const", _) | ("alias" | "override" | "fn" | "struct" | "var", 0) => Some(before.text),
        (">", 0) if has_type => Some("var"),
        _ => None,
    }
}

/// The source range from the token at `first` through the next semicolon.
fn statement(tokens: &[Token], first: usize) -> Range<usize> {
    let last = tokens[first..].iter().find(|token| token.text == ";").unwrap_or(&tokens[first]);
    tokens[first].start..last.end()
}
