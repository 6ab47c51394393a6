//! Splits a kernel's source into tokens: WGSL, or the C family before or after preprocessing.

use std::collections::HashSet;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// The C family. Directives yield no tokens, and line markers set the file and line.
    C,
    /// The C family. A directive yields ordinary tokens, starting with `#`.
    CWithDirectives,
    /// WGSL, whose block comments nest.
    Wgsl,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    /// The byte offset in the source.
    pub start: usize,
    /// The number of braces that are open before the token.
    #[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
    pub depth: usize,
    /// The file name in the last line marker, with its escapes. Empty before the first marker.
    pub file: &'a str,
    pub line: usize,
    /// Whether the token starts a line, other than one that a backslash continues.
    pub starts_line: bool,
    /// Whether the token comes from a system header.
    pub system: bool,
}

impl Token<'_> {
    pub fn span(&self) -> Range<usize> {
        self.start..self.end()
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// The value of an integer literal.
    pub fn integer(&self) -> Option<u64> {
        integer(self.text)
    }

    pub fn is_word(&self) -> bool {
        is_word(self.text)
    }
}

/// The value of an integer literal, in decimal or hexadecimal and with any suffix.
pub fn integer(token: &str) -> Option<u64> {
    let digits = token.trim_end_matches(['u', 'U', 'i', 'l', 'L']).replace('\'', "").to_lowercase();
    digits.strip_prefix("0x").map_or(digits.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

/// Whether a token is an identifier or a keyword.
pub fn is_word(token: &str) -> bool {
    token.starts_with(|first: char| is_word_part(first) && !first.is_ascii_digit())
}

/// Splits `text`, and drops comments. Each punctuation character is one token, except in `::` and `<<<`.
pub fn tokens(text: &str, dialect: Dialect) -> Vec<Token<'_>> {
    let (mut found, mut depth, mut starts_line) = (Vec::new(), 0usize, true);
    let mut system_files = HashSet::new();
    let (mut start, mut file, mut line, mut system) = (0, "", 1, false);
    while let Some(first) = text[start..].chars().next() {
        let piece = &text[start..start + piece_length(&text[start..], first, dialect)];
        if first == '#' && dialect == Dialect::C {
            if let Some((number, name, flags)) = line_marker(piece) {
                // Flag 1 means entering a file. Flag 3 without it can also mark a system macro's expansion in the
                // user's file.
                if flags.contains('1') && flags.contains('3') {
                    system_files.insert(name);
                }
                (file, line, system) = (name, number.wrapping_sub(1), system_files.contains(name));
            }
        } else if first.is_whitespace() {
            starts_line |= piece.matches('\n').count() > usize::from(text[..start].ends_with('\\'));
        } else if !piece.starts_with("//") && !piece.starts_with("/*") {
            found.push(Token { text: piece, start, depth, file, line, starts_line, system });
            starts_line = false;
            depth = depth.saturating_add_signed(isize::from(first == '{') - isize::from(first == '}'));
        }
        line = line.wrapping_add(piece.bytes().filter(|&byte| byte == b'\n').count());
        start += piece.len();
    }
    found
}

/// `text` with spaces in place of some of its tokens. All else keeps its line and column.
pub fn blanked<'t>(text: &str, tokens: impl Iterator<Item = &'t Token<'t>>) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for token in tokens {
        bytes[token.span()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The index just past the bracket that closes the one at `open`, or the end where none does.
pub fn past_group(tokens: &[Token], open: usize) -> usize {
    let angled = tokens.get(open).is_some_and(|token| token.text == "<");
    let mut depth = 0;
    let mut index = open;
    while let Some(token) = tokens.get(index) {
        match (token.text, angled) {
            ("(" | "[" | "{", true) => index = past_group(tokens, index) - 1,
            ("(" | "[" | "{", false) | ("<", true) => depth += 1,
            (")" | "]" | "}", false) | (">", true) => depth -= 1,
            _ => {}
        }
        index += 1;
        if depth <= 0 {
            break;
        }
    }
    index
}

/// The indices of a declaration's tokens outside all brackets. A bracketed group is given by its opening bracket.
pub fn outermost<'a>(tokens: &'a [Token]) -> impl Iterator<Item = usize> + 'a {
    let next = |&index: &usize| match tokens.get(index)?.text {
        "(" | "[" | "{" | "<" => Some(past_group(tokens, index)),
        _ => Some(index + 1),
    };
    std::iter::successors(Some(0), next).take_while(|&index| index < tokens.len())
}

/// The parts of a declaration between its outermost commas.
pub fn split_at_commas<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let ends = outermost(tokens).filter(|&index| tokens[index].text == ",").chain([tokens.len()]);
    let mut start = 0;
    ends.map(|end| &tokens[std::mem::replace(&mut start, end + 1)..end]).collect()
}

fn is_word_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '$'
}

fn piece_length(rest: &str, first: char, dialect: Dialect) -> usize {
    let until = |end: &str, from: usize| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
    let run = |part: fn(char) -> bool| rest.find(|character| !part(character)).unwrap_or(rest.len());
    match first {
        '#' if dialect == Dialect::C => logical_line(rest),
        '/' if dialect == Dialect::Wgsl && rest.starts_with("//") => rest.find(['\n', '\r']).unwrap_or(rest.len()),
        '/' if dialect == Dialect::Wgsl && rest.starts_with("/*") => nested_comment(rest.as_bytes()),
        '/' if rest.starts_with("//") => logical_line(rest),
        '/' if rest.starts_with("/*") => until("*/", 2),
        'R' if rest.starts_with("R\"") => match rest[2..].split_once('(') {
            Some((delimiter, _)) => until(&format!("){delimiter}\""), 2),
            None => 1,
        },
        '"' | '\'' => quoted(rest.as_bytes()),
        '0'..='9' => run(|character| is_word_part(character) || character == '.' || character == '\''),
        ':' if rest.starts_with("::") => 2,
        '<' if rest.starts_with("<<<") => 3,
        _ if first.is_whitespace() => run(char::is_whitespace),
        _ if is_word_part(first) => run(is_word_part),
        _ => first.len_utf8(),
    }
}

fn nested_comment(rest: &[u8]) -> usize {
    let (mut index, mut open) = (2, 1);
    while open > 0 && index < rest.len() {
        let change = i32::from(rest[index..].starts_with(b"/*")) - i32::from(rest[index..].starts_with(b"*/"));
        (index, open) = (index + 1 + change.unsigned_abs() as usize, open + change);
    }
    index
}

fn logical_line(rest: &str) -> usize {
    let mut ends = rest.match_indices('\n').map(|(at, _)| at);
    ends.find(|&at| !rest[..at].trim_end_matches('\r').ends_with('\\')).unwrap_or(rest.len())
}

/// The length of a string or character literal. An unterminated one ends with its line.
fn quoted(rest: &[u8]) -> usize {
    let mut index = 1;
    while index < rest.len() && rest[index] != b'\n' {
        if rest[index] == rest[0] {
            return index + 1;
        }
        index += if rest[index] == b'\\' { 2 } else { 1 };
    }
    index.min(rest.len())
}

/// Reads `# 12 "file" 1 3`.
fn line_marker(directive: &str) -> Option<(usize, &str, &str)> {
    let (number, rest) = directive.strip_prefix("# ")?.split_once(" \"")?;
    let (name, flags) = rest.rsplit_once('"')?;
    Some((number.parse().ok()?, name, flags))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(source: &str, dialect: Dialect) -> String {
        Vec::from_iter(tokens(source, dialect).iter().map(|token| token.text)).join(" ")
    }

    #[test]
    fn comments_nest_only_in_wgsl_and_directives_are_kept_on_request() {
        assert_eq!(texts("a /* é /* b */ c */ d", Dialect::Wgsl), "a d");
        assert_eq!(texts("a /* é /* b */ c */ d", Dialect::C), "a c * / d");
        assert_eq!(texts("#define N 0x40u // 3\nq = '\"';", Dialect::CWithDirectives), "# define N 0x40u q = '\"' ;");
        assert_eq!(texts("#define N 4\nq", Dialect::C), "q");
    }
}
