//! Finds the user's own headers that a source includes, directly or not. Conditions are not followed.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::language::Source;
use crate::language::lexer::{Dialect, tokens};

pub struct Header {
    /// The name in the `#include`. A file is listed once for each name that includes it.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

/// One `#include`.
pub struct Directive<'a> {
    pub place: Range<usize>,
    pub name: &'a str,
    pub is_quoted: bool,
}

pub fn directives(text: &str) -> Vec<Directive<'_>> {
    let tokens = tokens(text, Dialect::CWithDirectives);
    let includes = tokens.windows(3).filter(|words| words[0].text == "#" && words[1].text == "include");
    let named = includes.filter_map(|words| {
        let name = text[words[2].start..].strip_prefix(['"', '<'])?.split(['"', '>', '\n']).next()?;
        let place = words[0].start..text.len().min(words[2].start + name.len() + 2);
        Some(Directive { place, name, is_quoted: words[2].text.starts_with('"') })
    });
    named.collect()
}

/// Whether a macro names the header of some `#include`.
pub fn has_computed(text: &str) -> bool {
    let tokens = tokens(text, Dialect::CWithDirectives);
    let mut includes = tokens.windows(3).filter(|words| words[0].text == "#" && words[1].text == "include");
    includes.any(|words| !words[2].text.starts_with(['"', '<']))
}

impl Directive<'_> {
    /// The header's file. `None` for a system header, or a missing one, which the compiler will report.
    pub fn find(&self, includer: Option<&Path>, folders: &[PathBuf]) -> Option<PathBuf> {
        let beside = includer.and_then(Path::parent).filter(|_| self.is_quoted);
        let folders = beside.into_iter().chain(folders.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(self.name)).find(|file| file.is_file())
    }
}

/// Reads a header. Invalid UTF-8 is replaced, since a comment may be in any encoding.
pub fn read(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).trim_start_matches('\u{feff}').to_owned())
}

/// The headers of a source, including those found through options such as `-I` and `-include`.
pub fn of(source: &Source) -> Vec<Header> {
    let folders = Vec::from_iter(source.include.iter().cloned().chain(folders_in(&source.options)));
    let mut found = Vec::new();
    for name in forced_by(&source.options) {
        follow(&format!("#include \"{name}\""), Some(Path::new("./source")), &folders, &mut found);
    }
    follow(&source.text, None, &folders, &mut found);
    found
}

pub fn folders_in(options: &[String]) -> impl Iterator<Item = PathBuf> {
    values(options, &["--include-path", "-I", "-isystem", "-iquote", "-idirafter"]).map(PathBuf::from)
}

/// The headers that `options` include before the source. They are looked for in the working directory first.
pub fn forced_by(options: &[String]) -> impl Iterator<Item = &str> {
    values(options, &["--pre-include", "--include", "-include", "-imacros"])
}

/// The values of these `flags`, whether attached or in the next argument.
pub fn values<'a>(options: &'a [String], flags: &'a [&str]) -> impl Iterator<Item = &'a str> {
    options.iter().enumerate().filter_map(|(at, option)| {
        let attached = flags.iter().find_map(|flag| option.strip_prefix(flag))?.trim_start_matches([' ', '=']);
        if attached.is_empty() { options.get(at + 1).map(String::as_str) } else { Some(attached) }
    })
}

fn follow(text: &str, includer: Option<&Path>, folders: &[PathBuf], found: &mut Vec<Header>) {
    for directive in directives(text) {
        if let Some(path) = directive.find(includer, folders).and_then(|path| path.canonicalize().ok())
            && !found.iter().any(|header| header.name == directive.name && header.path == path)
            && let Ok(text) = read(&path)
        {
            found.push(Header { name: directive.name.to_owned(), path: path.clone(), text: text.clone() });
            follow(&text, Some(&path), folders, found);
        }
    }
}
