//! Preprocesses WGSL that has `#` directives, as C is.
//!
//! The C preprocessor here passes over mistakes, and follows no line numbers. So each directive that must be acted on or
//! refused stands in the code as a marker, and one whose marker is left after expansion has been reached.

use std::path::PathBuf;

use super::text::{Origin, Text};
use crate::language::c_family::expand::{Expanded, Input, expand};
use crate::language::c_family::includes;
use crate::language::lexer::{Dialect, tokens};
use crate::language::{Result, Source, SourceError};

const MARKER: &str = "kernspec_directive";
/// With no include guard, a header may include itself for ever.
const MOST_INCLUDES: usize = 200;

struct Line {
    /// With no comments.
    code: String,
    origin: Origin,
    /// The header that it is in.
    header: Option<PathBuf>,
}

pub fn has_directives(text: &str) -> bool {
    text.contains('#') && tokens(text, Dialect::Wgsl).iter().any(|token| token.text == "#" && token.starts_line)
}

/// `prelude` has the `#define` of each of the spec's macros.
pub fn preprocess(source: &Source, prelude: &str) -> Result<Text> {
    let (mut lines, mut once) = (read(&source.path, &source.text, None)?, Vec::new());
    let mut includes = 0;
    loop {
        let shown =
            |line: &Line| if needs_marker(&line.code) { format!("{MARKER}\n") } else { format!("{}\n", line.code) };
        let text = String::from_iter(lines.iter().map(shown));
        let expanded = expand(&Input { prelude, text: &text, ..Input::default() })
            .map_err(|SourceError(problem)| SourceError(format!("{}: {problem}", source.path)))?;
        let code = by_line(&expanded, &text);
        let Some(at) = code.lines().position(|line| line.trim() == MARKER) else {
            let origins = lines.into_iter().map(|line| line.origin).collect();
            return Ok(Text { path: source.path.clone(), code, origins });
        };
        let line = &lines[at];
        let inserted = match directive(&line.code).unwrap_or_default() {
            ("include", _) if includes == MOST_INCLUDES => {
                return Err(line.error(&format!("over {MOST_INCLUDES} headers are included: add an include guard")));
            }
            ("include", _) => {
                includes += 1;
                include(line, source, &once)?
            }
            ("pragma", rest) => {
                once.extend(line.header.clone().filter(|_| rest == "once"));
                Vec::new()
            }
            ("warning", _) => Vec::new(),
            ("error", message) => return Err(line.error(&format!("#error {message}"))),
            (name, _) => return Err(line.error(&format!("`#{name}` is no directive of the C preprocessor"))),
        };
        lines.splice(at..=at, inserted);
    }
}

fn include(line: &Line, source: &Source, once: &[PathBuf]) -> Result<Vec<Line>> {
    let directives = includes::directives(&line.code);
    let named = directives.first().ok_or_else(|| line.error("`#include` takes a file's name in quotes"))?;
    let missing = || line.error(&format!("cannot find `{}`: add its folder to `include`", named.name));
    let path = named
        .find(line.header.as_deref(), &source.include)
        .and_then(|path| path.canonicalize().ok())
        .ok_or_else(missing)?;
    if once.contains(&path) {
        return Ok(Vec::new());
    }
    let text = includes::read(&path).map_err(|error| line.error(&format!("cannot read `{}`: {error}", named.name)))?;
    read(&crate::language::shader::shown(&path), &text, Some(path))
}

/// Splits a file into lines, and checks that its conditions are closed.
fn read(file: &str, text: &str, header: Option<PathBuf>) -> Result<Vec<Line>> {
    // WGSL's comments nest, so the C preprocessor must not see them.
    let mut code = Vec::from_iter(text.bytes().map(|byte| if byte == b'\n' { byte } else { b' ' }));
    tokens(text, Dialect::Wgsl).iter().for_each(|token| code[token.span()].copy_from_slice(token.text.as_bytes()));
    let code = String::from_utf8_lossy(&code);
    let lines = Vec::from_iter(code.lines().zip(text.lines()).zip(1..).map(|((code, written), line)| Line {
        code: code.trim_end().into(),
        origin: Origin { file: file.into(), line, written: written.into() },
        header: header.clone(),
    }));
    let mut open = Vec::new();
    for line in &lines {
        match directive(&line.code) {
            Some((name @ ("if" | "ifdef" | "ifndef" | "elif" | "define" | "undef"), "")) => {
                return Err(line.error(&format!("`#{name}` has nothing after it")));
            }
            Some(("if" | "ifdef" | "ifndef", _)) => open.push(line),
            Some((name @ ("elif" | "elifdef" | "elifndef" | "else" | "endif"), _)) if open.is_empty() => {
                return Err(line.error(&format!("`#{name}` has no `#if`")));
            }
            Some(("endif", _)) => _ = open.pop(),
            _ => {}
        }
    }
    if let Some(unclosed) = open.pop() {
        return Err(unclosed.error("this condition has no `#endif`"));
    }
    Ok(lines)
}

/// A directive's name, and the rest of its line.
fn directive(code: &str) -> Option<(&str, &str)> {
    let rest = code.trim_start().strip_prefix('#')?.trim_start();
    let (name, rest) =
        rest.split_at(rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(rest.len()));
    Some((name, rest.trim()))
}

fn needs_marker(code: &str) -> bool {
    const EXPANDED: [&str; 10] =
        ["if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif", "define", "undef"];
    directive(code).is_some_and(|(name, rest)| !EXPANDED.contains(&name) && (name, rest) != ("", ""))
}

/// The expanded code, with each token on the line of `text` that it came from.
fn by_line(expanded: &Expanded, text: &str) -> String {
    let ends = Vec::from_iter(text.match_indices('\n').map(|(end, _)| end));
    let (mut code, mut line, mut last_end) = (String::new(), 0, 0);
    for token in tokens(&expanded.text, Dialect::Wgsl) {
        let own_line = ends.partition_point(|&end| end < expanded.origin(token.start).span.start);
        code.extend((line..own_line).map(|_| '\n'));
        code.extend((token.start > last_end).then_some(' '));
        code += token.text;
        (line, last_end) = (line.max(own_line), token.end());
    }
    code
}

impl Line {
    fn error(&self, problem: &str) -> SourceError {
        SourceError(format!("{}:{}: {problem}", self.origin.file, self.origin.line))
    }
}
