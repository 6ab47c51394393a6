//! Edits a text without moving its lines.

use std::ops::Range;

/// Replacements that do not overlap.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.replace(at..at, text);
    }

    pub fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.0.push((range, text.into()));
    }

    /// The line breaks of whatever is replaced are kept. An edit inside a replaced range is dropped with it.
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
