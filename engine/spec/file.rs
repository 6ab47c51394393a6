//! A spec's text: reads values from it with their spans, and renders errors that point into it.

use std::io::{self, Read};
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Error, Result, Span, retype, suggest};
use kernspec_oracles::lower::Scope;
use kernspec_oracles::syntax::{self, Expr, Form};

use super::item::{Item, Spanned, items};
use super::wire::{self, Loose, Text};

const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_LIST: usize = 1024;

#[derive(Clone, Debug)]
pub struct File {
    /// The file's index, as in `Span::file`.
    pub number: usize,
    pub path: String,
    pub text: String,
}

/// A name and its span, kept so that a later stage can resolve it and report an error.
#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub span: Span,
}

impl Word {
    /// Looks the word up in `known`. The error suggests a similar name.
    pub fn choose<'a, T>(&self, what: &str, known: impl IntoIterator<Item = (&'a str, T)>) -> Result<T> {
        let (names, mut values): (Vec<&str>, Vec<T>) = known.into_iter().unzip();
        match names.iter().position(|name| *name == self.text) {
            Some(position) => Ok(values.swap_remove(position)),
            None => Err(Error::unknown(self.span, what, &self.text, names)),
        }
    }

    pub fn among<'a>(self, what: &str, known: impl IntoIterator<Item = &'a String>) -> Result<String> {
        self.choose(what, known.into_iter().map(|name| (name.as_str(), name.clone())))
    }
}

/// Reads a spec, a source or a golden, without its byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_within(path, MAX_TEXT_BYTES)
}

pub fn read_text_within(path: &Path, limit: u64) -> io::Result<String> {
    Ok(without_mark(&io::read_to_string(open_within(path, limit)?)?))
}

/// Reads a kernel's source. Invalid UTF-8 is replaced, since a comment may be in any encoding. SPIR-V is
/// binary, and gets a text that stands for it.
pub fn read_source(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    open_within(path, MAX_TEXT_BYTES)?.read_to_end(&mut bytes)?;
    Ok(crate::language::spirv::text_of(&bytes).unwrap_or_else(|| without_mark(&String::from_utf8_lossy(&bytes))))
}

fn open_within(path: &Path, limit: u64) -> io::Result<impl Read> {
    let file = std::fs::File::open(path)?;
    if file.metadata()?.len() > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(file.take(limit))
}

/// Removes a byte order mark.
fn without_mark(text: &str) -> String {
    text.strip_prefix('\u{feff}').unwrap_or(text).into()
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit()) && is_word(name)
}

pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

pub fn render(files: &[File], error: &Error) -> String {
    let File { path, text, .. } = &files[error.span.file];
    // Escapes in a TOML string shift the spans inside it.
    let span = text.floor_char_boundary(error.span.start)..text.floor_char_boundary(error.span.end);
    let snippet = Snippet::source(text).path(path).annotation(AnnotationKind::Primary.span(span));
    let mut group = Level::ERROR.primary_title(&error.message).element(snippet);
    if error.span.file > 0 {
        group = group.element(Level::NOTE.message(format!("{} inherits this through `op`", files[0].path)));
    }
    if let Some(help) = &error.help {
        group = group.element(Level::HELP.message(help));
    }
    Renderer::plain().render(&[group])
}

impl File {
    pub fn parse(&self) -> Result<wire::Spec> {
        toml::from_str(&self.text).map_err(|error| {
            let range = error.span().unwrap_or_default();
            let span = Span { file: self.number, start: range.start, end: range.end };
            let quoted: Vec<&str> = error.message().split('`').skip(1).step_by(2).collect();
            let rest_of_line = self.text.get(span.start..).and_then(|rest| rest.lines().next());
            let lookalike = rest_of_line.and_then(|line| line.chars().find_map(retype));
            match quoted.as_slice() {
                [key, known @ ..] if error.message().starts_with("unknown field") => {
                    span.error(format!("unknown key `{key}`")).help(suggest(key, known.iter().copied()))
                }
                [key] if error.message().starts_with("missing field") => {
                    span.error(format!("the key `{key}` is missing")).help(format!("add `{key} = …` to this table"))
                }
                _ if error.message() == "invalid type: map, expected a sequence" => {
                    span.error("this is one of a list of tables").help("write it in double brackets, as in [[kernel]]")
                }
                _ if !error.message().starts_with("invalid type") && lookalike.is_some() => {
                    Error { help: lookalike, ..span.error(error.message()) }
                }
                _ => span.error(error.message().replace("struct ", "a table: ").replace("a sequence", "a list")),
            }
        })
    }

    pub fn span<T>(&self, value: &Spanned<T>) -> Span {
        Span { file: self.number, start: value.span().start, end: value.span().end }
    }

    pub fn word(&self, text: &Text) -> Word {
        Word { text: text.get_ref().clone(), span: self.span(text) }
    }

    /// Reads a key that must be usable as a name in formulas.
    pub fn name(&self, key: &Text) -> Result<String> {
        let name = key.get_ref();
        let reads_back = syntax::parse(name, self.span(key)).is_ok_and(|expr| expr.as_name() == Some(name));
        if reads_back {
            return Ok(name.clone());
        }
        let error = self.span(key).error(format!("`{name}` cannot be a name in a formula"));
        Err(error.help("use letters, digits and underscores, start with a letter, and avoid Python's keywords"))
    }

    pub fn text<T>(&self, item: &Loose<T>) -> Result<Word> {
        match item.get_ref() {
            Item::Text(text) => Ok(Word { text: text.clone(), span: self.span(item) }),
            _ => Err(self.span(item).error("expected text in quotes")),
        }
    }

    /// Reads each item of a list that may be empty.
    pub fn each<T, R>(&self, list: &Loose<T>, read: impl FnMut(&Loose<T>) -> Result<R>) -> Result<Vec<R>> {
        self.all(items(list), read)
    }

    /// Reads each item of a list of any kind, such as the `[[kernel]]` tables.
    pub fn all<T, R>(&self, list: &[Spanned<T>], read: impl FnMut(&Spanned<T>) -> Result<R>) -> Result<Vec<R>> {
        match list.get(MAX_LIST) {
            Some(extra) => Err(self.span(extra).error(format!("a list may have {MAX_LIST} items")).help("shorten it")),
            None => list.iter().map(read).collect(),
        }
    }

    /// Reads each item of a list that must not be empty.
    pub fn choices<T, R>(&self, list: &Loose<T>, read: impl FnMut(&Loose<T>) -> Result<R>) -> Result<Vec<R>> {
        if items(list).is_empty() {
            return Err(self.span(list).error("this list is empty, so nothing would run").help("give it a value"));
        }
        self.each(list, read)
    }

    pub fn words(&self, list: &Option<Loose>) -> Result<Vec<Word>> {
        list.as_ref().map_or(Ok(Vec::new()), |list| self.each(list, |item| self.text(item)))
    }

    /// Reads a list that narrows a selection. `None` if the key is absent, which selects everything.
    pub fn selection(&self, list: &Option<Loose>) -> Result<Option<Vec<Word>>> {
        list.as_ref().map(|list| self.choices(list, |item| self.text(item))).transpose()
    }

    pub fn dtypes(&self, list: &Option<Loose>) -> Result<Option<Vec<Dtype>>> {
        let Some(words) = self.selection(list)? else { return Ok(None) };
        let dtypes = words.iter().map(|word| Dtype::parse(&word.text, word.span));
        Ok(Some(dtypes.collect::<Result<indexmap::IndexSet<_>>>()?.into_iter().collect()))
    }

    pub fn formula<T>(&self, item: &Loose<T>) -> Result<Expr> {
        let span = self.span(item);
        match item.get_ref() {
            Item::Number(number) => Ok(Expr::number(*number, span)),
            Item::Text(text) => {
                let start = span.start + self.text[span.start + 1..span.end].find(text).unwrap_or(0) + 1;
                syntax::parse(text, Span { start, end: start + text.len(), ..span })
            }
            Item::List(_) => Ok(Expr { form: Form::List(self.formulas(item)?), span }),
            Item::Table(_) => Err(span.error("expected a number or a formula in quotes, found a table")),
        }
    }

    pub fn formulas<T>(&self, list: &Loose<T>) -> Result<Vec<Expr>> {
        self.each(list, |item| self.formula(item))
    }

    pub fn range(&self, list: &Loose) -> Result<[Expr; 2]> {
        let wrong = |_| self.span(list).error("a range has two ends").help("write it as [low, high]");
        self.formulas(list)?.try_into().map_err(wrong)
    }

    pub fn optional_formula(&self, item: &Option<Loose>) -> Result<Option<Expr>> {
        item.as_ref().map(|item| self.formula(item)).transpose()
    }

    /// A number, or a formula with no names in it, such as `"2 ** 20"`.
    pub fn constant<T>(&self, item: &Loose<T>) -> Result<Scalar> {
        let formula = self.formula(item)?;
        let advise = |error: Error| error.help("give a number here; a value that follows from others goes under [let]");
        Scope::default().scalar(&formula).map_err(advise)
    }

    pub fn size<T>(&self, item: &Loose<T>) -> Result<usize> {
        Scope::default().size(&Expr::number(self.constant(item)?, self.span(item)))
    }
}
