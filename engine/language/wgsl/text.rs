//! The text that naga reads, and the user's line that each of its lines came from.

use naga::Span;

use crate::language::SourceError;

#[derive(Clone)]
pub struct Text {
    pub path: String,
    pub code: String,
    /// One for each line of a preprocessed source. Empty where the lines are the file's own.
    pub origins: Vec<Origin>,
}

#[derive(Clone)]
pub struct Origin {
    pub file: String,
    pub line: u32,
    /// The line as it was written.
    pub written: String,
}

impl Text {
    pub fn plain(path: &str, code: &str) -> Text {
        Text { path: path.into(), code: code.into(), origins: Vec::new() }
    }

    /// Takes code whose first lines are still this text's.
    pub fn with_code(&self, code: String) -> Text {
        Text { code, ..self.clone() }
    }

    /// The user's file and line for a line of the code.
    pub fn locate(&self, line: u32) -> (&str, u32) {
        self.origin(line).map_or((&self.path, line), |origin| (&origin.file, origin.line))
    }

    pub fn error_at(&self, offset: usize, problem: &str) -> SourceError {
        let (file, line) = self.locate(self.line_at(offset));
        SourceError(format!("{file}:{line}: {problem}"))
    }

    /// naga's own message quotes the code, so for a preprocessed source this one quotes the lines as they were written.
    pub fn quoted<'l>(&self, problem: &str, labels: impl Iterator<Item = (Span, &'l str)>) -> Option<SourceError> {
        let quote = |(span, label): (Span, &str)| {
            let Origin { file, line, written } = self.origin(self.line_at(span.to_range()?.start))?;
            let label = if label.is_empty() { String::new() } else { format!(": {label}") };
            Some(format!("\n{file}:{line}{label}\n    {}", written.trim()))
        };
        let quotes = String::from_iter(labels.filter_map(quote));
        let place = if quotes.is_empty() { format!("{}: ", self.path) } else { String::new() };
        (!self.origins.is_empty()).then(|| SourceError(format!("{place}error: {problem}{quotes}")))
    }

    fn line_at(&self, offset: usize) -> u32 {
        1 + self.code.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u32
    }

    fn origin(&self, line: u32) -> Option<&Origin> {
        self.origins.get((line as usize).checked_sub(1)?)
    }
}
