//! A C preprocessor, for the compilers that cannot show their own preprocessed text: NVRTC, OpenCL and Metal.
//!
//! Its output is only read, never compiled. It passes over mistakes in the source, which the real compiler reports.

pub mod condition;
mod macros;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use self::macros::{Macros, Piece};
use super::includes;
use crate::language::lexer::{Dialect, tokens};
use crate::language::{Result, SourceError};

/// The limit of GCC and Clang.
const MAX_INCLUDE_DEPTH: usize = 200;

/// Evaluates an `#if` expression that depends on macros which only the device's compiler knows.
pub type AskCompiler<'a> = &'a dyn Fn(&str) -> Result<bool>;

#[derive(Default)]
pub struct Input<'a> {
    /// The directives that come before the source, such as the spec's defines.
    pub prelude: &'a str,
    pub text: &'a str,
    /// Header folders. A header that is in none of them belongs to the compiler, and is skipped.
    pub folders: &'a [PathBuf],
    /// Without it, a macro that nothing has defined is taken as undefined.
    pub ask_compiler: Option<AskCompiler<'a>>,
}

#[derive(Default)]
pub struct Expanded {
    /// The code, with no directives or comments.
    pub text: String,
    /// The prelude, the source, and then each header that was read.
    pub files: Vec<File>,
    /// The name in each `#include` that was reached, whether or not its file exists.
    pub included: Vec<String>,
    /// Each token's offset in `text`, and its origin.
    origins: Vec<(usize, Origin)>,
}

pub struct File {
    /// Canonical. `None` for the prelude and the source.
    pub path: Option<PathBuf>,
    pub text: Rc<str>,
}

/// Where a token was written. A token that comes from a macro has the span of the macro's whole invocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// An index into [`Expanded::files`].
    pub file: usize,
    pub span: Range<usize>,
}

impl Expanded {
    /// The source's index in `files`.
    pub const SOURCE: usize = 1;

    /// The origin of the token at this offset of `text`.
    pub fn origin(&self, offset: usize) -> &Origin {
        &self.origins[self.origins.partition_point(|(start, _)| *start <= offset) - 1].1
    }
}

pub fn expand(input: &Input) -> Result<Expanded> {
    let files = [input.prelude, input.text].map(|text| File { path: None, text: text.into() }).into();
    let output = Expanded { files, ..Expanded::default() };
    let mut reader = Reader { input, output, macros: Macros::default(), pending: Vec::new(), once: HashSet::new() };
    (0..=Expanded::SOURCE).try_for_each(|file| reader.read(file, 0))?;
    Ok(reader.output)
}

struct Reader<'a> {
    input: &'a Input<'a>,
    output: Expanded,
    macros: Macros,
    /// Code that is not yet expanded, since a macro's arguments may continue past an `#if`.
    pending: Vec<Piece>,
    /// The files that have `#pragma once`.
    once: HashSet<usize>,
}

/// The state of one open `#if`.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    /// No branch has been taken yet.
    Waiting,
    /// An earlier branch was taken, or the whole `#if` is skipped.
    Done,
}

impl Reader<'_> {
    fn read(&mut self, file: usize, depth: usize) -> Result<()> {
        let text = self.output.files[file].text.clone();
        let mut branches: Vec<Branch> = Vec::new();
        for line in tokens(&text, Dialect::CWithDirectives).chunk_by(|_, next| !next.starts_line) {
            let line = Piece::all_of(line, file);
            let is_live = branches.last().is_none_or(|branch| *branch == Branch::Taken);
            let (name, rest) = match &line[..] {
                [hash, name, rest @ ..] if hash.is("#") => (&*name.text, rest),
                [hash] if hash.is("#") => continue,
                _ => {
                    self.pending.extend(line.into_iter().filter(|_| is_live));
                    continue;
                }
            };
            match name {
                "if" | "ifdef" | "ifndef" => {
                    branches.push(if is_live { self.branch(name, rest, file)? } else { Branch::Done });
                }
                "elif" | "elifdef" | "elifndef" | "else" => match branches.last_mut() {
                    Some(last @ Branch::Waiting) => *last = self.branch(name, rest, file)?,
                    Some(last) => *last = Branch::Done,
                    None => {}
                },
                "endif" => _ = branches.pop(),
                _ if is_live => self.directive(name, rest, file, depth)?,
                _ => {}
            }
        }
        self.flush()
    }

    fn branch(&mut self, directive: &str, rest: &[Piece], file: usize) -> Result<Branch> {
        let expression = match (directive, rest.first()) {
            ("else", _) => return Ok(Branch::Taken),
            ("if" | "elif", _) | (_, None) => rest.to_vec(),
            (_, Some(name)) => {
                let not = directive.ends_with("ndef").then(|| name.respelled("!"));
                not.into_iter().chain([name.respelled("defined"), name.clone()]).collect()
            }
        };
        let expression = self.macros.expand(self.answer_queries(&expression, file))?;
        let holds = match self.input.ask_compiler {
            Some(ask) if expression.iter().any(Piece::is_word) => ask(&macros::spell(&expression))?,
            _ => condition::holds(&Vec::from_iter(expression.iter().map(|piece| &*piece.text))),
        };
        Ok(if holds { Branch::Taken } else { Branch::Waiting })
    }

    /// Replaces each `defined` and `__has_include` by 0 or 1, unless only the compiler knows the answer.
    fn answer_queries(&self, mut rest: &[Piece], file: usize) -> Vec<Piece> {
        let mut answered = Vec::new();
        while let Some(first) = rest.first() {
            let closed = || rest.iter().position(|piece| piece.is(")")).map_or(rest.len(), |close| close + 1);
            let (length, answer) = match (&*first.text, &rest[1..]) {
                ("defined", [open, name, ..]) if open.is("(") => (closed(), self.macros.is_defined(&name.text)),
                ("defined", [name, ..]) => (2, self.macros.is_defined(&name.text)),
                ("__has_include", [_, name @ ..]) => (closed(), self.find_header(name, file).map(|_| true)),
                _ => (1, None),
            };
            match answer {
                Some(answer) => answered.push(first.respelled(if answer { "1" } else { "0" })),
                None => answered.extend_from_slice(&rest[..length]),
            }
            rest = &rest[length..];
        }
        answered
    }

    fn directive(&mut self, name: &str, rest: &[Piece], file: usize, depth: usize) -> Result<()> {
        if matches!(name, "define" | "undef" | "include") {
            self.flush()?;
        }
        match (name, rest) {
            ("define", [name, definition @ ..]) => self.macros.define(name, definition),
            ("undef", [name, ..]) => self.macros.undefine(name),
            ("pragma", [once]) if once.is("once") => _ = self.once.insert(file),
            ("include", [first, ..]) => {
                let name = if first.is_word() { self.macros.expand(rest.to_vec())? } else { rest.to_vec() };
                let directive = format!("#include {}", macros::spell(&name));
                self.output.included.extend(includes::directives(&directive).first().map(|found| found.name.into()));
                self.find_header(&name, file).map_or(Ok(()), |path| self.include(path, depth + 1))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// `name` starts with `"file"` or `<file>`.
    fn find_header(&self, name: &[Piece], includer: usize) -> Option<PathBuf> {
        let directive = format!("#include {}", macros::spell(name));
        let includer = self.output.files[includer].path.as_deref();
        includes::directives(&directive).first()?.find(includer, self.input.folders)?.canonicalize().ok()
    }

    fn include(&mut self, path: PathBuf, depth: usize) -> Result<()> {
        let failure = |cause: String| SourceError(format!("cannot include {}: {cause}", path.display()));
        if depth > MAX_INCLUDE_DEPTH {
            return Err(failure(format!("headers nest more than {MAX_INCLUDE_DEPTH} deep; add an include guard")));
        }
        let files = &mut self.output.files;
        let file = files.iter().position(|file| file.path.as_ref() == Some(&path)).unwrap_or(files.len());
        if file == files.len() {
            let text = includes::read(&path).map_err(|error| failure(error.to_string()))?;
            files.push(File { path: Some(path), text: text.into() });
        }
        if self.once.contains(&file) { Ok(()) } else { self.read(file, depth) }
    }

    fn flush(&mut self) -> Result<()> {
        let Expanded { text, origins, .. } = &mut self.output;
        for piece in self.macros.expand(std::mem::take(&mut self.pending))? {
            text.extend(piece.follows_space.then_some(' '));
            origins.push((text.len(), piece.origin));
            *text += &piece.text;
        }
        text.push('\n');
        Ok(())
    }
}
