//! Turns a spec's defines into a shader's macros.

use kernspec_oracles::dtype::Dtype;

use crate::language::c_family::includes;
use crate::language::lexer::{Dialect, Token, tokens};
use crate::language::{Define, Source};

/// The text of a source, and of every header that it may include.
pub fn texts(source: &Source) -> Vec<String> {
    includes::of(source).into_iter().map(|header| header.text).chain([source.text.clone()]).collect()
}

/// What a define's macro expands to. `None` leaves it undefined, as `false` does where the source only asks whether it
/// is defined.
pub fn value(name: &str, define: &Define, texts: &[String], type_name: impl Fn(Dtype) -> String) -> Option<String> {
    Some(match define {
        Define::Bool(value) => match uses(name, texts) {
            // A shader's `if` takes only a bool, and its `#if` only a number.
            Uses { in_conditions: true, .. } => u8::from(*value).to_string(),
            Uses { in_code: false, .. } if !value => return None,
            _ => value.to_string(),
        },
        Define::Int(value) => value.to_string(),
        Define::Float(value) => format!("{value:?}"),
        Define::Type(dtype) => type_name(*dtype),
        Define::Word(word) => word.clone(),
    })
}

/// Where a macro's value is used.
#[derive(Default)]
struct Uses {
    in_conditions: bool,
    in_code: bool,
}

fn uses(name: &str, texts: &[String]) -> Uses {
    let mut uses = Uses::default();
    for text in texts {
        for line in tokens(text, Dialect::CWithDirectives).chunk_by(|_, next| !next.starts_line) {
            let words = Vec::from_iter(line.iter().map(|token: &Token| token.text));
            let is_use = |at: &usize| {
                let is_query = matches!(words[..*at], [.., "defined"] | [.., "defined", "("]);
                let is_named = matches!(words[..*at], ["#", "ifdef" | "ifndef" | "undef" | "define"]);
                words[*at] == name && !is_query && !is_named
            };
            if (0..words.len()).any(|at| is_use(&at)) {
                *if matches!(words[..], ["#", "if" | "elif", ..]) {
                    &mut uses.in_conditions
                } else {
                    &mut uses.in_code
                } = true;
            }
        }
    }
    uses
}
