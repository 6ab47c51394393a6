//! Reads a kernel's passes, and checks their keys against those that its language accepts.

use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::syntax::{Expr, Form};

use super::ElementType;
use super::file::{File, Word};
use super::item::Spanned;
use super::wire::{self, Loose};
use crate::language::Language;

#[derive(Clone, Debug)]
pub struct Pass {
    pub span: Span,
    pub entry: Option<String>,
    pub groups: Vec<Expr>,
    pub block: Vec<Expr>,
    pub shared: Option<Expr>,
    /// Each parameter's formula, with the span of its key.
    pub bind: IndexMap<String, (Span, Expr)>,
    pub args: Option<(Span, Vec<Arg>)>,
}

#[derive(Clone, Debug)]
pub enum Arg {
    Tensor(Word),
    Scalar(ElementType, Expr),
    /// Local memory, with a formula for its size in bytes.
    Local(Expr),
}

fn advice(key: &str) -> &'static str {
    match key {
        "groups" => "add the workgroups per axis, such as groups = [\"cdiv(n, 256)\"]",
        "block" => "add the threads per group, such as block = [256]",
        _ => "add the arguments in order, such as args = [\"x\", \"y\", \"i32(n)\"]",
    }
}

/// Reads the kernel's passes. Without `passes`, the kernel's own keys describe a single pass.
pub(super) fn read(
    file: &File,
    table: &Spanned<wire::Kernel>,
    language: Language,
    tensors: &[&String],
) -> Result<Vec<Pass>> {
    let kernel = table.get_ref();
    let Some(passes) = &kernel.passes else {
        return Ok(vec![one(file, file.span(table), &wire::Pass::default(), kernel, language, tensors)?]);
    };
    if passes.get_ref().is_empty() {
        return Err(file.span(passes).error("with no pass, nothing would run").help("list the launches in order"));
    }
    file.all(passes.get_ref(), |pass| one(file, file.span(pass), pass.get_ref(), kernel, language, tensors))
}

fn one(
    file: &File,
    span: Span,
    own: &wire::Pass,
    kernel: &wire::Kernel,
    language: Language,
    tensors: &[&String],
) -> Result<Pass> {
    let entry = own.entry.as_ref().or(kernel.entry.as_ref());
    let groups = own.groups.as_ref().or(kernel.groups.as_ref());
    let block = own.block.as_ref().or(kernel.block.as_ref());
    let shared = own.shared.as_ref().or(kernel.shared.as_ref());
    let args = own.args.as_ref().or(kernel.args.as_ref());
    let bind = || kernel.bind.iter().chain(&own.bind).flatten();

    let place = |item: Option<&Loose>| item.map(|item| file.span(item));
    let given = [
        ("entry", entry.map(|entry| file.span(entry))),
        ("groups", place(groups)),
        ("block", place(block)),
        ("shared", place(shared)),
        ("args", place(args)),
        ("bind", bind().next().map(|(key, _)| file.span(key))),
        ("defines", kernel.defines.keys().next().map(|key| file.span(key))),
        ("arrays", kernel.arrays.as_ref().map(|arrays| file.span(arrays))),
        ("options", place(kernel.options.as_ref())),
        ("include", place(kernel.include.as_ref())),
        ("passes", kernel.passes.as_ref().map(|passes| file.span(passes))),
    ];
    for (key, place) in given {
        let name = language.name;
        match place {
            None if language.required_keys.contains(&key) => {
                return Err(span.error(format!("a {name} kernel needs `{key}`")).help(advice(key)));
            }
            Some(place) if !language.accepts(key) => {
                return Err(place.error(format!("`{key}` means nothing to a {name} kernel")).help("remove it"));
            }
            _ => {}
        }
    }
    if let (Some(_), Some((key, _))) = (args, bind().next()) {
        return Err(file.span(key).error("`args` already gives every argument").help("keep `args` or `bind`"));
    }

    let axes = |list: Option<&Loose>| match list.map(|list| (file.span(list), file.formulas(list))) {
        Some((span, Ok(axes))) if !(1..=3).contains(&axes.len()) => {
            Err(span.error(format!("a launch cannot have {} axes", axes.len())).help("give one to three"))
        }
        other => other.map_or(Ok(Vec::new()), |(_, axes)| axes),
    };
    let bind = bind().map(|(key, item)| Ok((key.get_ref().clone(), (file.span(key), file.formula(item)?))));
    let args = args.map(|list| Ok((file.span(list), file.each(list, |item| arg(file.formula(item)?, tensors))?)));
    Ok(Pass {
        span,
        entry: entry.map(|entry| entry_name(file.word(entry))).transpose()?,
        groups: axes(groups)?,
        block: axes(block)?,
        shared: shared.map(|shared| file.formula(shared)).transpose()?,
        bind: bind.collect::<Result<_>>()?,
        args: args.transpose()?,
    })
}

/// Validates an entry point's name, which is pasted into generated source and so must contain nothing else.
fn entry_name(word: Word) -> Result<String> {
    let plain = word.text.replace("{T}", "T");
    let (name, arguments) = plain.split_once('<').unwrap_or((&plain, ">"));
    let only =
        |text: &str, others: &str| text.chars().all(|letter| letter.is_alphanumeric() || others.contains(letter));
    let is_balanced = plain.matches('<').count() == plain.matches('>').count();
    if !name.is_empty() && only(name, "_:") && only(arguments, "_:<>, -") && arguments.ends_with('>') && is_balanced {
        return Ok(word.text);
    }
    Err(word.span.error("this is no entry point's name").help("write it as `add`, `add_{T}` or `ops::add<{T}, 4>`"))
}

fn arg(formula: Expr, tensors: &[&String]) -> Result<Arg> {
    let span = formula.span;
    let untyped = || {
        span.error("a scalar argument carries its type").help("wrap it in a dtype, as in \"i32(n)\" or \"f32(eps)\"")
    };
    match formula.form {
        Form::Name(text) => {
            let word = Word { text, span };
            let found = word.clone().among("tensor", tensors.iter().copied());
            let scalar = format!("a scalar carries its type, as in \"i32({})\"", word.text);
            found.map(|_| Arg::Tensor(word)).map_err(|error| {
                let help = format!("{}\n{scalar}", error.help.clone().unwrap_or_default());
                error.help(help)
            })
        }
        Form::Call { function, name_span, mut arguments } if arguments.len() == 1 => {
            let value = arguments.remove(0).value;
            match ElementType::parse(&function, name_span) {
                _ if function == "local" => Ok(Arg::Local(value)),
                Ok(ElementType::Complex | ElementType::Fixed(Dtype::C64 | Dtype::C128)) => Err(span
                    .error("a scalar argument cannot be complex")
                    .help("pass its two parts, or an input of shape []")),
                Ok(dtype) => Ok(Arg::Scalar(dtype, value)),
                Err(_) => Err(untyped()),
            }
        }
        _ => Err(untyped()),
    }
}
