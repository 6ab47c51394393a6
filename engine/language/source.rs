//! What a backend is asked to build: a kernel's source, with its entry points, defines and options.

use std::path::PathBuf;

use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

use super::Language;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub language: Language,
    /// Names the source in messages. Build `text`, never this file: it may be embedded, or a mutant of the file.
    pub path: String,
    /// The source text, without a byte order mark. Empty for Rust.
    pub text: String,
    /// The entry point of each pass.
    pub entries: Vec<Entry>,
    /// Macro names and values. Each name is a valid identifier.
    pub defines: Vec<(String, Define)>,
    /// Compiler flags, one argument each.
    pub options: Vec<String>,
    /// Header folders, the source's own first.
    pub include: Vec<PathBuf>,
    /// `Some` if the entry is a host function: a launcher, or any in C or C++.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launcher: Option<HostCode>,
    /// It is PTX from a compiler of tiles, such as Triton, which gives one element to several threads.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tiled: bool,
}

/// What a host function needs beside its own file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostCode {
    /// The files that are compiled and linked with it.
    pub linked: Vec<LinkedFile>,
    /// A function with no parameters, which is called once before it.
    pub setup: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkedFile {
    pub path: String,
    pub text: String,
    /// Its own flags in place of the source's, where the project's build gives it some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
}

/// The define that holds the value of a dim or a param which an entry's name has in braces.
pub fn entry_define(name: &str) -> String {
    let code = |letter: char| if letter.is_ascii() { letter.to_string() } else { format!("u{:x}", u32::from(letter)) };
    format!("kernspec_entry_value_{}", String::from_iter(name.chars().map(code)))
}

impl Source {
    /// Asks for a function that is compiled into the worker, by its name.
    pub fn of_function(language: Language, name: String, dtype: Dtype) -> Source {
        Source {
            language,
            path: name,
            text: String::new(),
            entries: vec![Entry::new(None, dtype)],
            defines: Vec::new(),
            options: Vec::new(),
            include: Vec::new(),
            launcher: None,
            is_tiled: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The entry point's name, or `None` for the only one. In C++ it may be qualified or a template instance, as in
    /// `ops::add<{T}>`. A `{T}` remains only inside angle brackets, and stands for the language's name for `dtype`.
    pub name: Option<String>,
    pub dtype: Dtype,
    /// The types of the spec's `args`, where it gives them.
    pub arguments: Option<Vec<ArgumentType>>,
    /// Where each of those goes. Empty if each is simply a parameter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
}

impl Entry {
    pub fn new(name: Option<&str>, dtype: Dtype) -> Entry {
        Entry { name: name.map(String::from), dtype, arguments: None, places: Vec::new() }
    }

    /// The place of each argument.
    pub fn all_places(&self) -> Vec<Place> {
        let in_order = || (0..self.arguments.as_ref().map_or(0, Vec::len)).map(Place::of_parameter).collect();
        if self.places.is_empty() { in_order() } else { self.places.clone() }
    }
}

/// A parameter or a result, or a member of one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The parameter's position. `None` is the function's result.
    pub parameter: Option<usize>,
    /// The way down from there. Each is an identifier, or an index into a list.
    pub members: Vec<String>,
}

impl Place {
    pub const RESULT: Place = Place { parameter: None, members: Vec::new() };

    pub fn of_parameter(position: usize) -> Place {
        Place { parameter: Some(position), members: Vec::new() }
    }

    /// How many parameters `places` are for.
    pub fn parameter_count<'a>(places: impl IntoIterator<Item = &'a Place>) -> usize {
        places.into_iter().filter_map(|place| place.parameter).max().map_or(0, |last| last + 1)
    }

    pub fn member(&self, name: String) -> Place {
        Place { parameter: self.parameter, members: [&self.members[..], &[name]].concat() }
    }

    pub fn is_whole_parameter(&self) -> bool {
        self.parameter.is_some() && self.members.is_empty()
    }

    /// As C writes the way down, such as `.shape.sizes[0]`.
    pub fn path(&self) -> String {
        let step = |name: &String| if name.parse::<usize>().is_ok() { format!("[{name}]") } else { format!(".{name}") };
        self.members.iter().map(step).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArgumentType {
    Buffer(Dtype),
    Scalar(Dtype),
    Local,
    /// Numbers that take the parameter's type.
    Untyped,
    Text,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Define {
    Bool(bool),
    Int(i64),
    /// A finite float.
    Float(f64),
    /// The language's name for a dtype.
    Type(Dtype),
    /// One word of letters, digits and underscores.
    Word(String),
}
