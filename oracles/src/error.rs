//! Errors that point into a source file, and the suggestions that go with them.

/// A byte range in one of the caller's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// The span from the start of this one to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        Error { span: self, message: message.into(), help: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub span: Span,
    pub message: String,
    /// How to fix the error.
    pub help: Option<String>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn help(self, help: impl Into<String>) -> Error {
        Error { help: Some(help.into()), ..self }
    }

    pub fn unknown<'a>(span: Span, what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
        span.error(format!("unknown {what} `{name}`")).help(suggest(name, known))
    }
}

/// Help for a misspelt `name`: the closest of `known` by edit distance, or a list of them if none is close.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_LIST: usize = 24;
    let known: Vec<&str> = known.into_iter().collect();
    let lowercase = name.to_lowercase();
    let nearest = known.iter().map(|k| (strsim::damerau_levenshtein(&lowercase, &k.to_lowercase()), k)).min();
    match nearest {
        None => "none is defined here".into(),
        Some((distance, near)) if distance <= name.len().div_ceil(3) && distance < name.len() || distance == 0 => {
            format!("did you mean `{near}`?")
        }
        Some((_, near)) if known.len() > LONGEST_LIST => format!("the nearest is `{near}`"),
        Some(_) => format!("use one of: {}", known.join(", ")),
    }
}

/// Help for a typographic character, such as a curly quote, that was pasted where an ASCII one belongs.
pub fn retype(letter: char) -> Option<String> {
    let plain = match letter {
        '“' | '”' | '„' => "a plain \"",
        '‘' | '’' => "a plain '",
        '−' | '–' | '—' => "a plain -",
        '×' | '·' => "*",
        '≤' => "<=",
        '≥' => ">=",
        '\u{a0}' | '\u{202f}' | '\u{3000}' | '\u{200b}' => "a plain space",
        _ => return None,
    };
    Some(format!("type {plain} in the place of `{letter}` (U+{:04X})", letter as u32))
}
