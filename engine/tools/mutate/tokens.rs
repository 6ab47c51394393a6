//! The tokens of a source that a fault could be in, with each operator and number whole.

use std::ops::Range;

use crate::language::lexer::{self, Dialect};

const LONG_OPERATORS: [&str; 22] = [
    "<<=", ">>=", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "++", "--", "<<",
    ">>", "->", "::",
];

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    pub range: Range<usize>,
}

pub fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Without comments, strings, bindings, the brackets of templates, and directives other than `#define` and `#if`.
pub fn tokens(source: &str, dialect: Dialect) -> Vec<Token<'_>> {
    let (mut tokens, mut at): (Vec<Token>, _) = (Vec::new(), 0);
    for piece in lexer::tokens(source, dialect) {
        if piece.start < at {
            continue;
        }
        at = piece.start;
        let (rest, first) = (&source[at..], piece.text.chars().next().unwrap_or_default());
        let through = |end: &str| rest[1..].find(end).map_or(rest.len(), |found| found + 1 + end.len());
        let starts = |starts: &[&str]| starts.iter().any(|start| rest.starts_with(start));
        let (length, is_kept) = match first {
            '#' if !starts(&["#define", "#if "]) => (through("\n"), false),
            _ if starts(&["@group", "@binding", "@id"]) => (through(")"), false),
            _ if piece.text.ends_with('"') || first == '\'' => (piece.text.len(), false),
            '<' if source[..at].ends_with(is_word) && template_length(rest).is_some() => (1, false),
            '>' if closes_template(source, at) => (1, false),
            _ if first.is_ascii_digit()
                || first == '.' && rest[1..].starts_with(|next: char| next.is_ascii_digit()) =>
            {
                (number_length(rest), true)
            }
            _ if is_word(first) => (piece.text.len(), true),
            _ => (
                LONG_OPERATORS.iter().find(|long| rest.starts_with(**long)).map_or(first.len_utf8(), |long| long.len()),
                true,
            ),
        };
        tokens.extend(is_kept.then(|| Token { text: &rest[..length], range: at..at + length }));
        at += length;
    }
    tokens
}

/// From a `<` through its `>`, if only names and numbers lie between.
fn template_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, letter) in text.char_indices() {
        match letter {
            '<' => depth += 1,
            '>' if depth == 1 => return Some(at + 1),
            '>' => depth -= 1,
            _ if is_word(letter) || " ,:*".contains(letter) => {}
            _ => break,
        }
    }
    None
}

fn closes_template(source: &str, at: usize) -> bool {
    let line_start = source[..at].rfind('\n').map_or(0, |end| end + 1);
    let mut opens = source[line_start..at].match_indices('<').map(|(open, _)| line_start + open);
    opens.any(|open| source[..open].ends_with(is_word) && template_length(&source[open..]) == Some(at + 1 - open))
}

fn number_length(text: &str) -> usize {
    let exponent: &[char] = if text.starts_with("0x") { &['p', 'P'] } else { &['e', 'E'] };
    let belongs = |&(at, letter): &(usize, char)| {
        is_word(letter) || letter == '.' || "+-".contains(letter) && text[..at].ends_with(exponent)
    };
    text.char_indices().find(|pair| !belongs(pair)).map_or(text.len(), |(at, _)| at)
}
