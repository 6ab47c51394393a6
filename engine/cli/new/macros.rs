//! Sorts the macros that `--define` gives into a spec's `defines` and `options`.

use super::draft::quoted;
use crate::language::{Define, Language};

#[derive(Default)]
pub struct Macros {
    pub defines: Vec<(String, Define)>,
    pub options: Vec<String>,
}

impl Macros {
    /// A shader's go in `defines`, where they also set its constants, if each is a number or a word.
    pub fn new(definitions: &[String], language: Language) -> Macros {
        let is_word = |text: &str| !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        let is_shader = language.accepts("bind") && !language.accepts("args");
        let mut macros = Macros::default();
        for definition in definitions {
            let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
            let define = match (value.parse(), value.parse::<f64>()) {
                (Ok(integer), _) => Some(Define::Int(integer)),
                (_, Ok(float)) if float.is_finite() => Some(Define::Float(float)),
                _ => is_word(value).then(|| Define::Word(value.into())),
            };
            match define.filter(|_| is_shader && is_word(name)) {
                Some(define) => {
                    macros.defines.retain(|(earlier, _)| earlier != name);
                    macros.defines.push((name.into(), define));
                }
                None => macros.options.push(format!("-D{definition}")),
            }
        }
        macros
    }

    /// The spec's line for `defines`.
    pub fn line(&self) -> Option<String> {
        let pair = |(name, define): &(String, Define)| match define {
            Define::Int(integer) => format!("{name} = {integer}"),
            Define::Float(float) => format!("{name} = {float:?}"),
            Define::Word(word) => format!("{name} = {}", quoted(word)),
            Define::Bool(_) | Define::Type(_) => unreachable!("a command line gives only numbers and words"),
        };
        let pairs = Vec::from_iter(self.defines.iter().map(pair));
        (!pairs.is_empty()).then(|| format!("defines = {{ {} }}\n", pairs.join(", ")))
    }
}
