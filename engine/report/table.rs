//! A table of text, formatted for a terminal or as Markdown.

pub struct Table {
    pub title: &'static str,
    /// The first row is the heading.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn text(&self) -> String {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.rows[0].len()).map(width).collect();
        let line = |row: &Vec<String>| {
            let padded: String = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
            format!("{}\n", padded.trim_end())
        };
        format!("{}\n{}\n", self.title, String::from_iter(self.rows.iter().map(line)))
    }

    pub fn markdown(&self) -> String {
        let line =
            |row: &Vec<String>| format!("| {} |\n", Vec::from_iter(row.iter().map(|cell| escaped(cell))).join(" | "));
        let (heading, body) = (&self.rows[0], String::from_iter(self.rows[1..].iter().map(line)));
        format!("## {}\n\n{}{}|\n{body}\n", self.title, line(heading), "|---".repeat(heading.len()))
    }
}

/// Escapes Markdown. An underscore inside a word is not markup, so it is left alone.
fn escaped(text: &str) -> String {
    let letters: Vec<char> = text.chars().collect();
    let is_in_word =
        |at: usize| [at.wrapping_sub(1), at + 1].iter().all(|&at| letters.get(at).is_some_and(|c| c.is_alphanumeric()));
    let escape = |(at, &letter): (usize, &char)| match letter {
        '_' if is_in_word(at) => letter.into(),
        '\\' | '|' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' | '$' => format!("\\{letter}"),
        _ if letter.is_control() => " ".into(),
        _ => letter.into(),
    };
    letters.iter().enumerate().map(escape).collect()
}
