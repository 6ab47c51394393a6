//! An implementation under test, and how it is launched.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::syntax::{Argument, Expr, Form};

use super::file::{File, Word, is_identifier, is_word, read_text};
use super::item::{Item, Spanned};
use super::wire::{self, Loose};
use super::{Arg, ElementType, Pass, Spec, catalogue};
use crate::language::FastMath;
use crate::language::{self, Arrays, Language};

#[derive(Clone, Debug)]
pub struct Kernel {
    /// Of its `source` or `rust`.
    pub span: Span,
    pub name: Option<String>,
    pub language: Language,
    /// Only for Python.
    pub arrays: Option<Arrays>,
    /// The source's path, or the Rust function's name.
    pub path: String,
    pub text: String,
    pub passes: Vec<Pass>,
    pub defines: IndexMap<String, Vec<DefineValue>>,
    pub options: Vec<String>,
    pub include: Vec<PathBuf>,
    pub dtypes: Vec<Dtype>,
    pub backends: Option<Vec<Word>>,
    /// From output to input.
    pub inplace: IndexMap<String, String>,
    pub zeroed: Vec<String>,
    pub scratch: IndexMap<String, Scratch>,
    pub deterministic: bool,
    pub fast_math: FastMath,
    /// It is the spec's own formulas, run as the primitive kernels of its language or by a framework.
    pub is_composite: bool,
}

#[derive(Clone, Debug)]
pub struct Scratch {
    pub shape: Vec<Expr>,
    pub dtype: ElementType,
}

#[derive(Clone, Debug)]
pub enum DefineValue {
    Number(Scalar),
    /// Of dims, params and other defines. The kernel is built again for each value.
    Formula(Expr),
    Type(ElementType),
    Word(String),
}

impl std::fmt::Display for DefineValue {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            DefineValue::Number(number) => number.fmt(f),
            DefineValue::Formula(formula) => f.write_str(&formula.to_string().replace(' ', "").replace(',', ";")),
            DefineValue::Type(dtype) => dtype.fmt(f),
            DefineValue::Word(word) => f.write_str(word),
        }
    }
}

impl Kernel {
    pub(super) fn read(file: &File, table: &Spanned<wire::Kernel>, spec: &Spec) -> Result<Kernel> {
        let wire = table.get_ref();
        let (span, language, path, text) = code(file, table, spec)?;
        let taken = |name: &str| spec.names().any(|known| known == name);
        if let Some(key) = wire.scratch.keys().find(|key| taken(key.get_ref())) {
            return Err(file.span(key).error(format!("the spec already has a `{key}`")).help("rename the work buffer"));
        }
        let scratch = file.table(&wire.scratch, |scratch| {
            let dtype = ElementType::read(file, &scratch.dtype)?.unwrap_or(ElementType::T);
            Ok(Scratch { shape: file.formulas(&scratch.shape)?, dtype })
        })?;
        let written: Vec<&String> = spec.outputs.keys().chain(scratch.keys()).collect();
        let tensors: Vec<&String> = spec.inputs.keys().chain(written.iter().copied()).collect();
        let zeroed = file.words(&wire.zeroed)?.into_iter();
        let zeroed = zeroed.map(|word| word.among("output or work buffer", written.iter().copied()));
        let mut include = Vec::from_iter(Path::new(&path).parent().filter(|_| !language.is_compiled_in).map(folder));
        for word in file.words(&wire.include)? {
            let path = folder(&spec.location.resolve(&word.text));
            if !path.is_dir() {
                return Err(word.span.error(format!("{} is no folder", path.display())).help(RELATIVE));
            }
            include.push(path);
        }
        let options: Vec<String> = file.words(&wire.options)?.into_iter().map(|word| word.text).collect();
        let (mut passes, mut arrays) = (super::pass::read(file, table, language, &tensors)?, None);
        if language.accepts("arrays") {
            let named = wire.arrays.as_ref().map(|name| file.word(name).choose("array library", Arrays::NAMED));
            arrays = Some(named.transpose()?.unwrap_or_default());
            let inputs = || spec.inputs.keys().map(|name| Arg::Tensor(Word { text: name.clone(), span })).collect();
            passes.iter_mut().filter(|pass| pass.args.is_none()).for_each(|pass| pass.args = Some((span, inputs())));
        }
        Ok(Kernel {
            span,
            arrays,
            name: wire.name.as_ref().map(|name| kernel_name(file.word(name))).transpose()?,
            language,
            passes,
            defines: defines(file, wire, spec)?,
            fast_math: FastMath::of(language, &text, &options),
            options,
            include,
            dtypes: dtypes(file, &wire.dtypes, spec)?,
            backends: file.selection(&wire.backends)?,
            inplace: inplace(file, wire, spec)?,
            zeroed: zeroed.collect::<Result<_>>()?,
            deterministic: wire.deterministic.unwrap_or(true),
            is_composite: false,
            scratch,
            path,
            text,
        })
    }

    /// One for each language that has primitives, at the dtypes that its `direct` kernels leave.
    pub(super) fn composites(span: Span, dtypes: &[Dtype], direct: &[Kernel]) -> Vec<Kernel> {
        let composite = |language: Language| {
            let is_left = |dtype: &Dtype| {
                !direct.iter().any(|kernel| kernel.language == language && kernel.dtypes.contains(dtype))
            };
            Kernel::composite(span, language, dtypes.iter().copied().filter(is_left).collect())
        };
        let all = language::ALL.iter().copied().filter(|language| language.primitives.is_some()).map(composite);
        all.filter(|kernel| !kernel.dtypes.is_empty()).collect()
    }

    pub(super) fn composite(span: Span, language: Language, dtypes: Vec<Dtype>) -> Kernel {
        Kernel {
            span,
            name: None,
            language,
            arrays: None,
            path: format!("the {} primitives", language.name),
            text: String::new(),
            passes: Vec::new(),
            defines: IndexMap::new(),
            options: Vec::new(),
            include: Vec::new(),
            dtypes,
            backends: None,
            inplace: IndexMap::new(),
            zeroed: Vec::new(),
            scratch: IndexMap::new(),
            // No framework promises the same bits twice.
            deterministic: language != crate::language::FORMULA,
            fast_math: FastMath::of(language, "", &[]),
            is_composite: true,
        }
    }

    /// The name of a Rust kernel's function at `dtype`.
    pub fn function(&self, dtype: Dtype) -> String {
        self.path.replace("{T}", dtype.name())
    }

    /// The tensor whose buffer holds `tensor`: itself, unless it is an output in place.
    pub fn buffer_of<'a>(&'a self, tensor: &'a str) -> &'a str {
        self.inplace.get(tensor).map_or(tensor, String::as_str)
    }

    /// Whether its buffers can start at any element, as pointers can and bindings cannot.
    pub fn takes_pointers(&self) -> bool {
        self.language.takes_pointers
    }

    pub fn is_told_offset(&self, tensor: &str) -> bool {
        self.is_composite || !self.calls("offset", tensor).is_empty()
    }

    /// A kernel that takes pointers, and is not told a tensor's offset, gets a pointer that has moved by it.
    pub fn gets_moved_pointer(&self, tensor: &str) -> bool {
        self.takes_pointers() && !self.is_told_offset(tensor)
    }

    /// Every formula that goes into a launch.
    pub fn launch_formulas(&self) -> impl Iterator<Item = &Expr> {
        self.passes.iter().flat_map(|pass| {
            let args = pass.args.iter().flat_map(|(_, args)| args).filter_map(|arg| match arg {
                Arg::Scalar(_, formula) | Arg::Local(formula) => Some(formula),
                Arg::Tensor(_) => None,
            });
            let bound = pass.bind.values().map(|(_, formula)| formula);
            pass.groups.iter().chain(&pass.block).chain(&pass.shared).chain(bound).chain(args)
        })
    }

    /// The other arguments of each call of `function` on `tensor` in a launch, such as `stride(x, 0)`.
    pub fn calls(&self, function: &str, tensor: &str) -> Vec<&[Argument]> {
        let mut calls = Vec::new();
        for formula in self.launch_formulas() {
            formula.walk(&mut |expr| {
                if let Form::Call { function: called, arguments, .. } = &expr.form
                    && let [first, others @ ..] = arguments.as_slice()
                    && called == function
                    && first.value.as_name().is_some_and(|name| self.buffer_of(name) == self.buffer_of(tensor))
                {
                    calls.push(others);
                }
            });
        }
        calls
    }
}

const RELATIVE: &str = "paths in a spec are relative to the spec's own folder";

fn folder(path: &Path) -> PathBuf {
    // Compilers may run in another folder.
    std::path::absolute(Path::new(".").join(path)).unwrap_or(path.into())
}

fn code(file: &File, table: &Spanned<wire::Kernel>, spec: &Spec) -> Result<(Span, Language, String, String)> {
    match (&table.get_ref().source, &table.get_ref().rust) {
        (None, Some(function)) => {
            let language =
                if function.get_ref().starts_with("builtin::") { language::BUILTIN_RUST } else { language::RUST };
            Ok((file.span(function), language, function.get_ref().clone(), String::new()))
        }
        (Some(source), None) => {
            let (span, path) = (file.span(source), spec.location.resolve(source.get_ref()));
            let unknown = span.error("the extension names no language").help(Language::extensions_help());
            let language = Language::of(&path).ok_or(unknown)?;
            let text = match catalogue::source(source.get_ref()).filter(|_| spec.location.path.is_none()) {
                Some(embedded) => embedded.into(),
                None => read_text(&path).map_err(|error| {
                    let help = if path.exists() { "give a text file saved as UTF-8" } else { RELATIVE };
                    span.error(format!("cannot read {}: {error}", path.display())).help(help)
                })?,
            };
            Ok((span, language, path.display().to_string(), text))
        }
        _ => Err(file.span(table).error("a kernel has either a `source` or a `rust`").help("give exactly one")),
    }
}

fn kernel_name(word: Word) -> Result<String> {
    if is_word(&word.text.replace(['-', '.'], "_")) {
        return Ok(word.text);
    }
    Err(word.span.error("this cannot be part of a trial's name").help("use letters, digits, `_`, `-` and `.`"))
}

fn dtypes(file: &File, list: &Option<Loose>, spec: &Spec) -> Result<Vec<Dtype>> {
    let (Some(dtypes), Some(list)) = (file.dtypes(list)?, list) else { return Ok(spec.dtypes.clone()) };
    match dtypes.iter().find(|dtype| !spec.dtypes.contains(dtype)) {
        None => Ok(dtypes),
        Some(extra) => {
            let error = file.span(list).error(format!("{extra} is not among the spec's dtypes"));
            Err(error.help("a kernel only narrows the spec's list: add it to `dtypes` at the top of the file"))
        }
    }
}

fn inplace(file: &File, wire: &wire::Kernel, spec: &Spec) -> Result<IndexMap<String, String>> {
    let mut pairs: IndexMap<String, String> = IndexMap::new();
    for (output, input) in &wire.inplace {
        let name = file.word(input).among("input", spec.inputs.keys())?;
        if pairs.values().any(|taken| *taken == name) {
            return Err(file.span(input).error("two outputs cannot share a buffer").help("give each its own input"));
        }
        pairs.insert(file.word(output).among("output", spec.outputs.keys())?, name);
    }
    Ok(pairs)
}

fn defines(file: &File, wire: &wire::Kernel, spec: &Spec) -> Result<IndexMap<String, Vec<DefineValue>>> {
    let mut defines = IndexMap::new();
    for (key, list) in &wire.defines {
        let name = key.get_ref();
        if !is_identifier(name) {
            return Err(file.span(key).error("this cannot name a macro").help("use letters, digits and underscores"));
        }
        let is_name = |text: &String| {
            spec.names().any(|known| known == text)
                || text != name && wire.defines.keys().any(|key| key.get_ref() == text)
        };
        let values = file.choices(list, |item| match item.get_ref() {
            Item::Number(number) if number.to_f64().is_finite() => Ok(DefineValue::Number(*number)),
            Item::Text(text) if text == "T" || Dtype::named(text).is_some() => {
                ElementType::parse(text, file.span(item)).map(DefineValue::Type)
            }
            Item::Text(text) if is_word(text) && !is_name(text) && text.parse::<i64>().is_err() => {
                Ok(DefineValue::Word(text.clone()))
            }
            _ => file.formula(item).map(DefineValue::Formula).map_err(|error| {
                error.help("a define is a number, a formula of dims and params, a dtype, or one word")
            }),
        })?;
        let restates = matches!(&values[..], [DefineValue::Formula(formula)] if formula.as_name() == Some(name));
        if spec.names().any(|known| known == name) && !restates {
            let help = format!("rename the define, or pass the spec's value on with {name} = \"{name}\"");
            return Err(file.span(key).error(format!("the spec already has a `{name}`")).help(help));
        }
        defines.insert(name.clone(), values);
    }
    Ok(defines)
}
