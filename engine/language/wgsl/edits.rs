//! Applies text edits that preserve line numbers, so compiler errors still point at the user's lines.

use std::ops::Range;

/// A set of replacements that do not partly overlap.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.replace(at..at, text);
    }

    pub fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.0.push((range, text.into()));
    }

    /// Applies the edits, keeping the line breaks of replaced text. An edit inside a replaced range is dropped.
    pub fn apply(mut self, source: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut edited, mut copied) = (String::new(), 0);
        for (range, text) in self.0 {
            if range.start >= copied {
                edited += &source[copied..range.start];
                edited += &text;
                copied = range.end;
                edited.extend(source[range].matches('\n'));
            }
        }
        edited + &source[copied..]
    }
}
