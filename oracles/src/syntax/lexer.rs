//! Splits a formula into tokens.

use crate::dtype::Scalar;
use crate::error::{Result, Span, retype};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Number(Scalar),
    /// The bits of an integer literal that is too large for an `i64`.
    Unsigned(i64),
    /// An imaginary literal, such as `2j`.
    Imaginary(f64),
    Text(&'a str),
    Name(&'a str),
    Symbol(&'static str),
    End,
}

const WORDS: [&str; 3] = ["and", "or", "not"];
// Longest first, since the first match wins.
const SYMBOLS: [&str; 31] = [
    "...", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "%", "@", "<", ">", "&",
    "|", "^", "~", "(", ")", "[", "]", ",", ":", "=", ".",
];

/// Splits `text`, whose span in its file is `origin`. If the two differ in length, the file had escapes and offsets no
/// longer match, so every token gets the entire span.
pub fn tokens(text: &str, origin: Span) -> Result<Vec<(Token<'_>, Span)>> {
    let locate = |start: usize, end: usize| match origin.end - origin.start == text.len() {
        true => Span { start: origin.start + start, end: origin.start + end, ..origin },
        false => origin,
    };
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let span = |length: usize| locate(start, start + length);
        let (token, length) = if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
            let length = number_length(rest);
            (number(&rest[..length], span(length))?, length)
        } else if first.is_alphabetic() || first == '_' {
            let name = &rest[..rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len())];
            (WORDS.into_iter().find(|word| *word == name).map_or(Token::Name(name), Token::Symbol), name.len())
        } else if first == '"' || first == '\'' {
            let unclosed = || span(rest.len()).error("this text never ends").help(format!("add a closing {first}"));
            let length = rest[1..].find(first).ok_or_else(unclosed)?;
            (Token::Text(&rest[1..=length]), length + 2)
        } else if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            let error = span(first.len_utf8()).error(format!("`{first}` has no meaning in a formula"));
            let general = "formulas are Python expressions: `not`, `where(c, a, b)`, `a ** b`";
            return Err(error.help(retype(first).unwrap_or(general.into())));
        };
        tokens.push((token, span(length)));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, locate(text.len(), text.len())));
    Ok(tokens)
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_exponent_sign = |at: usize| b"+-".contains(&bytes[at]) && b"eE".contains(&bytes[at - 1]);
    let continues = |at: usize| {
        bytes[at].is_ascii_alphanumeric() || b"._".contains(&bytes[at]) || is_exponent_sign(at) && bytes[1] != b'x'
    };
    (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
}

fn number(text: &str, span: Span) -> Result<Token<'static>> {
    let integer = |n: u64| i64::try_from(n).map_or(Token::Unsigned(n as i64), |n| Token::Number(Scalar::Int(n)));
    let digits = text.replace('_', "");
    let radix = [("0x", 16), ("0b", 2), ("0o", 8)].into_iter().find(|(prefix, _)| digits.starts_with(prefix));
    let parsed = match radix {
        Some((_, radix)) => u64::from_str_radix(&digits[2..], radix).ok().map(integer),
        None if digits.bytes().all(|byte| byte.is_ascii_digit()) => digits.parse().ok().map(integer),
        None if digits.ends_with('j') => digits[..digits.len() - 1].parse().ok().map(Token::Imaginary),
        None => digits.parse().ok().map(|value| Token::Number(Scalar::Float(value))),
    };
    parsed.ok_or_else(|| {
        span.error(format!("`{text}` is not a 64-bit number")).help("write it like 3, 0xff or 1.5e-3, with no suffix")
    })
}
