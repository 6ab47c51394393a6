//! A kernel in a source file: its text, how it is compiled, and its launches.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::Result;
use kernspec_oracles::syntax::{Expr, Form};

use super::argument::{Args, Names};
use super::buffer_use::BufferUse;
use super::file::{File, Word, is_identifier, is_word, read_source};
use super::item::{Item, Spanned};
use super::subgroups::StatedSubgroups;
use super::{Arg, ElementType, Pass, Spec, catalogue, compile_commands, option_paths, wire};
use crate::language::{self, Arrays, HostCode, Language, LinkedFile, Place};

const RELATIVE: &str = "paths in a spec are relative to the spec's own folder";

#[derive(Clone, Debug)]
pub struct SourceKernel {
    pub language: Language,
    pub path: String,
    pub text: String,
    /// `Some` if its passes call host functions: a launcher, or any in C or C++.
    pub launcher: Option<HostCode>,
    /// The project's files that gave flags, and the places at which a new file would change one.
    pub flag_files: Vec<PathBuf>,
    /// The array library, in a language that takes the `arrays` key.
    pub arrays: Option<Arrays>,
    pub passes: Vec<Pass>,
    pub defines: IndexMap<String, Vec<DefineValue>>,
    pub options: Vec<String>,
    /// Header folders, the source's own first.
    pub include: Vec<PathBuf>,
    pub buffers: BufferUse,
    pub subgroups: StatedSubgroups,
}

#[derive(Clone, Debug)]
pub enum DefineValue {
    Number(Scalar),
    /// A formula of dims, params and other defines. The kernel is rebuilt for each value.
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

impl SourceKernel {
    /// The other files that are compiled with it.
    pub fn linked(&self) -> impl Iterator<Item = &LinkedFile> {
        self.launcher.iter().flat_map(|host| &host.linked)
    }

    pub(super) fn read(file: &File, table: &Spanned<wire::Kernel>, source: &Word, spec: &Spec) -> Result<SourceKernel> {
        let (wire, span, path) = (table.get_ref(), source.span, spec.location.resolve(&source.text));
        let language = match &wire.language {
            Some(name) => language_named(&file.word(name))?,
            None => {
                // An extension's launcher is often in the C++ file that binds it.
                let has_launchers = |known: &Language| wire.launcher.is_some() && known.accepts("launcher");
                let by_extension = Language::of(&path).filter(|known| !known.is_host_code || wire.launcher.is_none());
                by_extension.or_else(|| Language::with_sources().find(has_launchers)).ok_or_else(|| {
                    let help = format!("{}, or name the `language`", Language::extensions_help());
                    span.error("the extension names no language").help(help)
                })?
            }
        };
        let text = match catalogue::source(&source.text).filter(|_| spec.location.path.is_none()) {
            Some(embedded) => embedded.into(),
            None => read(&path, source)?,
        };
        let buffers = BufferUse::read(file, wire, spec)?;
        let mut include = Vec::from_iter(path.parent().map(absolute));
        for word in file.words(&wire.include)? {
            let folder = absolute(&spec.location.resolve(&word.text));
            if !folder.is_dir() {
                return Err(word.span.error(format!("{} is no folder", folder.display())).help(RELATIVE));
            }
            include.push(folder);
        }
        let mut defines = defines(file, wire, spec)?;
        let tensors = Vec::from_iter(spec.inputs.keys().chain(spec.outputs.keys()).chain(buffers.scratch.keys()));
        let scalars = Vec::from_iter(spec.names().chain(defines.keys()).filter(|name| !tensors.contains(name)));
        let names = Names { tensors: &tensors, outputs: &Vec::from_iter(spec.outputs.keys()), scalars: &scalars };
        let (mut passes, mut arrays) = (super::pass::read(file, table, language, names)?, None);
        // The kernel is built anew for each value that an entry's name has, as it is for a define's.
        for Word { text, span } in passes.iter().flat_map(|pass| &pass.entry_values) {
            let formula = Expr { form: Form::Name(text.clone()), span: *span };
            if !defines.contains_key(text) {
                defines.insert(language::entry_define(text), vec![DefineValue::Formula(formula)]);
            }
        }
        let project = wire.compile_commands.as_ref().map(|name| {
            let flags = compile_commands::flags_of(&spec.location.resolve(name.get_ref()), &path, language);
            flags.map_err(|(problem, help)| file.span(name).error(problem).help(help))
        });
        let mut project = project.transpose()?.unwrap_or_default();
        include.extend(project.include.iter().map(|folder| absolute(folder)));
        let options = file.words(&wire.options)?.into_iter().map(|word| word.text).collect();
        let (options, absent) = option_paths::resolved(options, &spec.location);
        project.options.extend(options.clone());
        let linked = |word: Word| {
            let path = spec.location.resolve(&word.text);
            if path.extension().is_some_and(|own| ["o", "a", "so", "dylib"].iter().any(|built| own == *built)) {
                return Err(word.span.error("this is compiled already").help("list it in `options`"));
            }
            // In a library for a CPU, each file may be built for another instruction set.
            let database = project.files.first().filter(|_| language.is_host_code).cloned();
            let own = database.and_then(|database| compile_commands::flags_of(&database, &path, language).ok());
            let options = own.map(|own| {
                project.files.extend(own.files.into_iter().skip(1));
                let folders = own.include.iter().map(|folder| format!("-I{}", absolute(folder).display()));
                folders.chain(own.options).chain(options.clone()).collect()
            });
            Ok(LinkedFile { text: read(&path, &word)?, path: path.display().to_string(), options })
        };
        let linked = file.words(&wire.sources)?.into_iter().map(linked).collect::<Result<_>>()?;
        let setup = wire.setup.as_ref().map(|name| match file.word(name) {
            Word { text, .. } if text.split("::").all(is_identifier) => Ok(text),
            Word { span, .. } => {
                Err(span.error("this is no function's name").help("write it as `init` or `ops::init`"))
            }
        });
        let setup = setup.transpose()?;
        if language.accepts("arrays") {
            let named = wire.arrays.as_ref().map(|name| file.word(name).choose("array library", Arrays::NAMED));
            arrays = Some(named.transpose()?.unwrap_or_default());
            let input = |(at, name): (usize, &String)| {
                (Place::of_parameter(at), Arg::Tensor(Word { text: name.clone(), span }))
            };
            let inputs = || Args { span, values: spec.inputs.keys().enumerate().map(input).collect() };
            passes.iter_mut().filter(|pass| pass.args.is_none()).for_each(|pass| pass.args = Some(inputs()));
        }
        Ok(SourceKernel {
            language,
            path: path.display().to_string(),
            arrays,
            passes,
            launcher: (wire.launcher.is_some() || language.is_host_code).then_some(HostCode { linked, setup }),
            flag_files: [project.files, absent].concat(),
            defines,
            options: project.options,
            include,
            buffers,
            subgroups: StatedSubgroups::read(file, wire)?,
            text,
        })
    }
}

pub fn language_named(name: &Word) -> Result<Language> {
    name.choose("language", Language::with_sources().map(|known| (known.id, known)))
}

fn read(path: &Path, written: &Word) -> Result<String> {
    read_source(path).map_err(|error| {
        let help = if path.exists() { "give a kernel's source file" } else { RELATIVE };
        written.span.error(format!("cannot read {}: {error}", path.display())).help(help)
    })
}

/// Makes a path absolute, since compilers may run in another directory.
fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(Path::new(".").join(path)).unwrap_or(path.into())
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
