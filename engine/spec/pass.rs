//! Reads a kernel's passes, and checks their keys against those that its language accepts.

use indexmap::IndexMap;
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::syntax::Expr;

use super::argument::{Args, Names};
use super::file::{File, Word};
use super::item::Spanned;
use super::wire::{self, Loose};
use crate::language::Language;

#[derive(Clone, Debug)]
pub struct Pass {
    pub span: Span,
    /// The kernel or the launcher.
    pub entry: Option<String>,
    /// The dims, params and defines that `entry` names in braces.
    pub entry_values: Vec<Word>,
    pub groups: Vec<Expr>,
    pub block: Vec<Expr>,
    pub shared: Option<Expr>,
    /// Each parameter's formula, with the span of its key.
    pub bind: IndexMap<String, (Span, Expr)>,
    pub args: Option<Args>,
}

/// The keys that describe a launch, which a launcher's own code does.
const LAUNCH_KEYS: [&str; 5] = ["entry", "groups", "block", "shared", "passes"];
const LAUNCHER_KEYS: [&str; 3] = ["returns", "setup", "sources"];

fn advice(key: &str, has_launcher: bool) -> &'static str {
    match key {
        "groups" => "add the workgroups per axis, such as groups = [\"cdiv(n, 256)\"]",
        "args" if has_launcher => {
            "add the launcher's arguments in order, such as args = [\"x\", \"y\", \"i32(n)\", \"None\"]"
        }
        "block" => "add the threads per group, such as block = [256]",
        _ => "add the arguments in order, such as args = [\"x\", \"y\", \"i32(n)\"]",
    }
}

/// Reads the kernel's passes. Without `passes`, the kernel's own keys describe a single pass.
pub(super) fn read(file: &File, table: &Spanned<wire::Kernel>, language: Language, names: Names) -> Result<Vec<Pass>> {
    let kernel = table.get_ref();
    let Some(passes) = &kernel.passes else {
        return Ok(vec![one(file, file.span(table), &wire::Pass::default(), kernel, language, names)?]);
    };
    if passes.get_ref().is_empty() {
        return Err(file.span(passes).error("with no pass, nothing would run").help("list the launches in order"));
    }
    file.all(passes.get_ref(), |pass| one(file, file.span(pass), pass.get_ref(), kernel, language, names))
}

fn one(
    file: &File,
    span: Span,
    own: &wire::Pass,
    kernel: &wire::Kernel,
    language: Language,
    names: Names,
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
        ("subgroup_size", place(kernel.subgroup_size.as_ref())),
        ("subgroup_layout", kernel.subgroup_layout.as_ref().map(|layout| file.span(layout))),
        ("launcher", kernel.launcher.as_ref().map(|launcher| file.span(launcher))),
        ("setup", kernel.setup.as_ref().map(|setup| file.span(setup))),
        ("returns", place(kernel.returns.as_ref())),
        ("sources", place(kernel.sources.as_ref())),
        ("compile_commands", kernel.compile_commands.as_ref().map(|path| file.span(path))),
        ("args", args.map(|list| file.span(list))),
        ("bind", bind().next().map(|(key, _)| file.span(key))),
        ("defines", kernel.defines.keys().next().map(|key| file.span(key))),
        ("arrays", kernel.arrays.as_ref().map(|arrays| file.span(arrays))),
        ("options", place(kernel.options.as_ref())),
        ("include", place(kernel.include.as_ref())),
        ("passes", kernel.passes.as_ref().map(|passes| file.span(passes))),
    ];
    let has_launcher = kernel.launcher.is_some() && language.accepts("launcher");
    for (key, place) in given {
        let (name, is_replaced) = (language.name, has_launcher && LAUNCH_KEYS.contains(&key));
        match place {
            None if language.required_keys.contains(&key) && !is_replaced => {
                let or_launcher = (language.accepts("launcher") && !has_launcher)
                    .then_some(", or name the host function that launches it as `launcher`");
                let help = format!("{}{}", advice(key, has_launcher), or_launcher.unwrap_or_default());
                return Err(span.error(format!("a {name} kernel needs `{key}`")).help(help));
            }
            Some(place) if !language.accepts(key) => {
                return Err(place.error(format!("`{key}` means nothing to a {name} kernel")).help("remove it"));
            }
            Some(place) if is_replaced => {
                let error = place.error(format!("a launcher makes its own launches, so it takes no `{key}`"));
                return Err(error.help(format!("remove `{key}` or `launcher`")));
            }
            Some(place) if key == "returns" && kernel.passes.is_some() && !has_launcher => {
                return Err(place
                    .error("several passes cannot return one output")
                    .help("remove `returns` or `passes`"));
            }
            Some(place) if LAUNCHER_KEYS.contains(&key) && !has_launcher && !language.is_host_code => {
                return Err(place
                    .error(format!("`{key}` is for a launcher"))
                    .help("name one as `launcher`, or remove it"));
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
    let mut args = args.map(|list| Args::read(file, list, language, names)).transpose()?;
    if let (Some(args), Some(returns)) = (&mut args, &kernel.returns) {
        args.add_returns(file, returns, names)?;
    }
    let entry = entry.or(kernel.launcher.as_ref()).map(|entry| file.word(entry));
    Ok(Pass {
        span,
        entry_values: entry.as_ref().map_or(Ok(Vec::new()), |entry| values_in_entry(entry, names))?,
        entry: entry.map(|entry| entry.text),
        groups: axes(groups)?,
        block: axes(block)?,
        shared: shared.map(|shared| file.formula(shared)).transpose()?,
        bind: bind.collect::<Result<_>>()?,
        args,
    })
}

/// The names in braces other than `{T}`. It validates the rest too, which is pasted into generated source.
fn values_in_entry(word: &Word, names: Names) -> Result<Vec<Word>> {
    let braced = word.text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let values = Vec::from_iter(braced.map(|name| Word { text: name.into(), span: word.span }));
    let plain = values.iter().fold(word.text.clone(), |text, value| text.replace(&format!("{{{}}}", value.text), "T"));
    let (name, arguments) = plain.split_once('<').unwrap_or((&plain, ">"));
    let only =
        |text: &str, others: &str| text.chars().all(|letter| letter.is_alphanumeric() || others.contains(letter));
    let is_balanced = plain.matches('<').count() == plain.matches('>').count();
    if !name.is_empty() && only(name, "_:") && only(arguments, "_:<>, -") && arguments.ends_with('>') && is_balanced {
        let known =
            |value: Word| value.clone().among("dim, param or define", names.scalars.iter().copied()).map(|_| value);
        return values.into_iter().filter(|value| value.text != "T").map(known).collect();
    }
    Err(word.span.error("this is no function's name").help("write it as `add`, `add_{T}` or `ops::add<{T}, {d}, 4>`"))
}
