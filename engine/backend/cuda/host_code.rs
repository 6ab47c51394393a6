//! Drops the host code of a file written for `nvcc`: its launchers, bindings and `main`.
//!
//! Device code cannot use host code, so this never changes what a kernel does.

use std::collections::HashSet;

use crate::language::lexer::{Dialect, Token, tokens};

const FOR_DEVICE: [&str; 4] = ["__global__", "__device__", "constexpr", "consteval"];
/// Names from libraries that exist only on the host.
const HOST_LIBRARIES: [&str; 3] = ["at", "c10", "torch"];
const HOST_STD: [&str; 11] = [
    "cerr",
    "chrono",
    "cout",
    "endl",
    "map",
    "mt19937",
    "ostream",
    "random_device",
    "runtime_error",
    "string",
    "vector",
];
const HOST_TYPES: [&str; 4] = ["cublas", "cudaDeviceProp", "cudaEvent", "cudnn"];

/// The text with that code blanked out, and every other line where it was.
pub fn without_host_code(text: &str) -> String {
    let tokens = tokens(text, Dialect::C);
    let macros = Macros::defined_in(text);
    let items = items(&tokens, &macros);
    let (kept, host): (Vec<&[Token]>, Vec<&[Token]>) = items.into_iter().partition(|item| !is_host(item, &macros));
    // NVRTC takes an unmarked function for a device one, and a file written for it may rely on that.
    let called: HashSet<&str> = kept.iter().flat_map(|item| calls(body(item))).collect();

    let mut bytes = text.as_bytes().to_vec();
    for item in host {
        if launches(item) || !calls(item).next().is_some_and(|name| called.contains(name)) {
            for token in item {
                bytes[token.span()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[derive(Default)]
struct Macros {
    /// Those that mark or define device code.
    for_device: HashSet<String>,
    /// Those whose use is a whole definition, with no semicolon needed after it.
    with_bodies: HashSet<String>,
}

impl Macros {
    fn defined_in(text: &str) -> Macros {
        let mut macros = Macros::default();
        let joined = text.replace('\r', "").replace("\\\n", " ");
        for directive in joined.lines().filter(|line| line.trim_start().starts_with('#')) {
            if let [Token { text: "define", .. }, name, body @ ..] =
                &tokens(&directive.replace('#', " "), Dialect::C)[..]
            {
                if macros.mark_for_device(body) {
                    macros.for_device.insert(name.text.to_owned());
                }
                if body.iter().any(|token| token.text == "{" || macros.with_bodies.contains(token.text)) {
                    macros.with_bodies.insert(name.text.to_owned());
                }
            }
        }
        macros
    }

    fn mark_for_device(&self, tokens: &[Token]) -> bool {
        // A launcher's own `constexpr` locals, which come after its brace, say nothing.
        let mut head = tokens.iter().take_while(|token| token.text != "{");
        head.any(|token| FOR_DEVICE.contains(&token.text) || self.for_device.contains(token.text))
            || tokens.iter().any(|token| token.text == "__global__")
    }
}

/// The declarations and definitions, those inside namespaces and `extern "C"` blocks included.
fn items<'t, 'a>(tokens: &'t [Token<'a>], macros: &Macros) -> Vec<&'t [Token<'a>]> {
    let mut items = Vec::new();
    let (mut start, mut depth) = (0, 0usize);
    for (index, token) in tokens.iter().enumerate() {
        let item = &tokens[start..=index];
        let opens_scope = || match item {
            [Token { text: "extern", .. }, language, _] => language.text.starts_with('"'),
            _ => item.iter().take(2).any(|token| token.text == "namespace"),
        };
        match token.text {
            "{" if depth == 0 && opens_scope() => start = index + 1,
            "}" if depth == 0 => start = index + 1,
            "{" | "(" => depth += 1,
            "}" | ")" => depth = depth.saturating_sub(1),
            _ => {}
        }
        let ends = match token.text {
            _ if depth > 0 || start > index => false,
            ";" => true,
            "}" => function_head(item).is_some(),
            ")" => macros.with_bodies.contains(item[0].text),
            _ => false,
        };
        if ends {
            items.push(item);
            start = index + 1;
        }
    }
    items
}

/// What comes before the parameters, if the item is a function.
fn function_head<'t, 'a>(item: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let mut angles = 0usize;
    for (index, token) in item.iter().enumerate() {
        match token.text {
            "<" => angles += 1,
            ">" => angles = angles.saturating_sub(1),
            _ if angles > 0 => {}
            "operator" | "(" => return Some(&item[..index]),
            "=" | "{" | "[" | "struct" | "class" | "union" | "enum" | "typedef" | "using" => return None,
            "static_assert" | "__constant__" | "__shared__" | "__managed__" => return None,
            _ => {}
        }
    }
    None
}

fn is_host(item: &[Token], macros: &Macros) -> bool {
    if macros.mark_for_device(item) {
        return false;
    }
    let Some(head) = function_head(item) else { return needs_host_library(item) };
    // A macro from a header may stand for `__device__`, or for whole kernels.
    let is_capitals = |token: &Token| token.text.len() > 2 && !token.text.contains(char::is_lowercase);
    let is_binding = |token: &Token| token.text == "PYBIND11_MODULE" || token.text.starts_with("TORCH_LIBRARY");
    let is_unknown =
        |token: &Token| is_capitals(token) && !is_binding(token) && !macros.with_bodies.contains(token.text);
    launches(item) || !head.iter().any(is_unknown)
}

/// For a variable, or a type such as a timer.
fn needs_host_library(item: &[Token]) -> bool {
    let is_qualified = |three: &[Token]| match [three[0].text, three[1].text, three[2].text] {
        ["std", "::", name] => HOST_STD.contains(&name),
        [library, "::", _] => HOST_LIBRARIES.contains(&library),
        _ => false,
    };
    let is_type = |token: &Token| HOST_TYPES.iter().any(|start| token.text.starts_with(start));
    (item.windows(3).any(is_qualified) || item.iter().any(is_type))
        && item.iter().all(|token| token.text != "__device__")
}

fn body<'t, 'a>(item: &'t [Token<'a>]) -> &'t [Token<'a>] {
    &item[item.iter().position(|token| token.text == "{").unwrap_or(item.len())..]
}

fn launches(item: &[Token]) -> bool {
    item.iter().any(|token| token.text == "<<<")
}

/// The words that come before a parenthesis. A function's own name is the first of them.
fn calls<'t, 'a>(item: &'t [Token<'a>]) -> impl Iterator<Item = &'a str> + 't {
    item.windows(2).filter(|pair| pair[1].text == "(" && pair[0].is_word()).map(|pair| pair[0].text)
}
