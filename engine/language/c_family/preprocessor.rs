//! Writes the directives that go before a source of the C family.

use kernspec_oracles::dtype::Dtype;

use crate::language::Define;

/// A `#line` directive, so that compiler messages number the next line as `line` of `path`.
pub fn line_marker(line: usize, path: &str) -> String {
    format!("#line {line} \"{}\"\n", path.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " "))
}

/// A `#line` for the start of a file. Two newlines come first, since the text before may end in a backslash.
pub fn line_directive(path: &str) -> String {
    format!("\n\n{}", line_marker(1, path))
}

/// A `#define` for each of the spec's defines.
pub fn defines(defines: &[(String, Define)], type_name: fn(Dtype) -> &'static str) -> String {
    let lines = defines.iter().map(|(name, value)| define(name, value, type_name));
    line_directive("defines") + &String::from_iter(lines)
}

pub fn define(name: &str, value: &Define, type_name: impl Fn(Dtype) -> &'static str) -> String {
    let value = match value {
        Define::Bool(value) => u8::from(*value).to_string(),
        Define::Int(value) => value.to_string(),
        Define::Float(value) => format!("{value:?}"),
        Define::Type(dtype) => type_name(*dtype).to_owned(),
        Define::Word(word) => word.clone(),
    };
    format!("#define {name} {value}\n")
}

/// The `#define` for the value of a `-D` option: `NAME` or `NAME=VALUE`.
pub fn define_option(definition: &str) -> String {
    let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
    format!("#define {name} {value}\n")
}
