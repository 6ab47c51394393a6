//! Inlines `#include`s, since Metal compiles a string and searches no folders.

use std::path::{Path, PathBuf};

use crate::backend::{FaultKind, Result};
use crate::language::c_family::includes;
use crate::language::c_family::preprocessor::line_marker;
use crate::language::lexer::{Dialect, tokens};

/// Inlines the headers found in `folders`. Any others are left to the compiler, which has the standard ones.
pub fn expand(path: &str, text: &str, folders: &[PathBuf]) -> Result<String> {
    Expander { folders, open: Vec::new(), seen: Vec::new() }.expand(path, text)
}

struct Expander<'a> {
    folders: &'a [PathBuf],
    /// The headers being expanded, outermost first.
    open: Vec<PathBuf>,
    /// Every header expanded so far. Its position here numbers the include guard that replaces `#pragma once`.
    seen: Vec<PathBuf>,
}

impl Expander<'_> {
    fn expand(&mut self, path: &str, text: &str) -> Result<String> {
        let mut edits = Vec::new();
        for directive in includes::directives(text) {
            if let Some(found) = directive.find(self.open.last().map(PathBuf::as_path), self.folders) {
                let line = 1 + text[..directive.place.start].matches('\n').count();
                // The marker keeps the line number for the rest of the line, such as a comment.
                edits.push((
                    directive.place,
                    format!("\n{}\n{}", self.header(&found, path, line)?, line_marker(line, path)),
                ));
            }
        }
        let tokens = tokens(text, Dialect::CWithDirectives);
        let pragma = tokens.windows(3).find(|words| words.iter().map(|word| word.text).eq(["#", "pragma", "once"]));
        edits.extend(pragma.map(|words| (words[0].start..words[2].end(), String::new())));
        edits.sort_by_key(|(place, _)| place.start);
        let (mut expanded, mut copied, once) = (line_marker(1, path), 0, pragma.is_some());
        for (place, replacement) in edits {
            expanded.extend([text.get(copied..place.start).unwrap_or_default(), &replacement]);
            copied = place.end;
        }
        expanded += &text[copied..];
        Ok(match self.open.last().filter(|_| once).and_then(|file| self.seen.iter().position(|seen| seen == file)) {
            Some(number) => {
                format!("#ifndef KERNSPEC_ONCE_{number}\n#define KERNSPEC_ONCE_{number}\n{expanded}\n#endif")
            }
            None => expanded,
        })
    }

    fn header(&mut self, file: &Path, includer: &str, line: usize) -> Result<String> {
        let unreadable =
            |error| FaultKind::Build.because(format!("{includer}:{line}: cannot read {}: {error}", file.display()));
        let identity = file.canonicalize().map_err(unreadable)?;
        // A header that includes itself must already have set its include guard, or it would compile nowhere.
        if self.open.contains(&identity) {
            return Ok(String::new());
        }
        let text = includes::read(file).map_err(unreadable)?;
        self.seen.push(identity.clone());
        self.open.push(identity);
        let expanded = self.expand(&file.to_string_lossy(), &text);
        self.open.pop();
        expanded
    }
}
