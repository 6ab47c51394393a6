//! `kernspec new`: drafts a spec for a kernel's source file.

mod choose;
mod draft;
mod launch;
mod macros;
mod operation;
mod roles;
mod strides;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::Span;

use super::say;
use crate::language::{Language, Source};
use crate::refusal::{Exit, Refusal};
use crate::spec::compile_commands::{self, ProjectFlags};
use crate::spec::{Spec, Word, catalogue, language_named, read_source};
use crate::trial::replay;
use draft::{Draft, quoted};
use macros::Macros;

#[derive(clap::Args)]
pub struct Arguments {
    /// The kernel's source
    file: PathBuf,
    /// The catalogue operation that it computes, which gives the shapes and the formula
    #[arg(long, value_name = "ID")]
    op: Option<String>,
    /// The entry point or the launcher, where the source has several
    #[arg(long, alias = "launcher", value_name = "NAME")]
    entry: Option<String>,
    /// A folder of headers that the source needs
    #[arg(long, short = 'I', value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// A macro that the source needs
    #[arg(long, short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Another flag that the compiler needs, such as --option=-mavx2
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    option: Vec<String>,
    /// The source's language, where its extension does not give it
    #[arg(long, value_name = "NAME")]
    language: Option<String>,
    /// Where the spec goes [default: in `specs`, under the source's name]
    #[arg(long, short, value_name = "FILE.toml")]
    output: Option<PathBuf>,
}

const PROFILE: &str = "[profile.dev.package.\"*\"]\nopt-level = 2";

pub fn run(
    Arguments { file, op, entry, include, define, option, language: named, output }: &Arguments,
) -> Result<ExitCode, Refusal> {
    let refuse = |problem: String, help: &str| Refusal::with_help((problem, help));
    let shown = file.display().to_string();
    let language = match named {
        Some(name) => language_named(&Word { text: name.clone(), span: Span::default() })
            .map_err(|error| refuse(error.message, &error.help.unwrap_or_default()))?,
        None => Language::of(file).ok_or_else(|| {
            refuse(
                format!("the extension of {shown} names no language"),
                &format!("{}, or give --language", Language::extensions_help()),
            )
        })?,
    };
    let macros = Macros::new(define, language);
    let options = [&macros.options[..], option].concat();
    if let Some(flag) = options.first().filter(|_| !language.accepts("options")) {
        return Err(refuse(format!("a {} kernel cannot take {flag}", language.name), "leave it out"));
    }
    let text = read_source(file)
        .map_err(|error| refuse(format!("cannot read {shown}: {error}"), "give a kernel's source file"))?;
    if let Some(folder) = include.iter().find(|folder| !folder.is_dir() || !language.accepts("include")) {
        return Err(refuse(
            format!("{} is no folder of headers", folder.display()),
            "give one that the source includes from",
        ));
    }
    let project = project_of(file, language);
    let mut unit = Source { text: text.clone(), ..Source::of_function(language, shown.clone(), Dtype::F32) };
    let (of_project, beside) = (project.iter().map(|(_, flags)| flags), Path::new(".").join(file).with_file_name(""));
    let folders = [&beside].into_iter().chain(include).chain(of_project.clone().flat_map(|flags| &flags.include));
    unit.include = folders.flat_map(std::path::absolute).collect();
    unit.options = of_project.flat_map(|flags| flags.options.clone()).chain(options.clone()).collect();
    unit.defines = macros.defines.clone();
    let chosen = choose::function(unit, entry.as_deref())?;
    if let Some(name) = &chosen.unsupported_type {
        let problem = format!("`{}` of {shown} has a parameter of type `{name}`", chosen.signature.entry);
        return Err(refuse(problem, "a spec can pass only buffers, numbers and local memory"));
    }
    let operation = op.as_ref().map(|id| {
        let name = catalogue::find(&Word { text: id.clone(), span: Span::default() });
        let name = name.map_err(|error| refuse(error.message, &error.help.unwrap_or_default()))?;
        Spec::load(catalogue::location(name)).map_err(Refusal::bad_input)
    });

    let is_in_specs = std::env::current_dir().is_ok_and(|folder| folder.ends_with("specs"));
    let specs = Path::new(if is_in_specs { "" } else { "specs" });
    let path = output.clone().unwrap_or(specs.join(file.file_name().unwrap_or_default()).with_extension("toml"));
    let unwritable =
        |error| refuse(format!("cannot write {}: {error}", path.display()), "name another file with --output");
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
    let source = fs::create_dir_all(&folder).and_then(|()| relative(&folder, file)).map_err(unwritable)?;
    let mut spec = Draft::new(language, &text, &chosen, source).write(operation.transpose()?.as_ref());
    let from_spec = |path: &PathBuf| relative(&folder, path).map(|path| quoted(&path)).map_err(unwritable);
    if !include.is_empty() {
        spec += &format!("include = [{}]\n", include.iter().map(from_spec).collect::<Result<Vec<_>, _>>()?.join(", "));
    }
    spec.extend(macros.line());
    if !options.is_empty() {
        spec += &format!("options = [{}]\n", Vec::from_iter(options.iter().map(|option| quoted(option))).join(", "));
    }
    spec.extend(named.iter().map(|name| format!("language = {}\n", quoted(name))));
    if let Some((database, _)) = &project {
        spec += &format!("compile_commands = {}\n", from_spec(database)?);
    }
    let mut created = fs::File::create_new(&path).map_err(unwritable)?;
    created.write_all(spec.as_bytes()).inspect_err(|_| _ = fs::remove_file(&path)).map_err(unwritable)?;

    let left = if op.is_some() { "check its guesses" } else { "fill in its shapes and its formula" };
    say!("wrote {}: {left}, then run `{}`", path.display(), replay::of_spec(&path));
    if fs::read_to_string("Cargo.toml")
        .is_ok_and(|manifest| manifest.contains("kernspec") && !manifest.contains("[profile.dev.package"))
    {
        say!("unoptimised, `cargo test` runs specs many times slower; add this to Cargo.toml:\n\n{PROFILE}");
    }
    Ok(Exit::Passed.into())
}

/// The nearest `compile_commands.json` that has a command for the file, in a folder above it or in `build` there.
fn project_of(file: &Path, language: Language) -> Option<(PathBuf, ProjectFlags)> {
    let whole = file.canonicalize().ok().filter(|_| language.accepts("compile_commands"))?;
    let places = whole.ancestors().flat_map(|folder| [folder.to_owned(), folder.join("build")]);
    let mut databases = places.map(|folder| folder.join("compile_commands.json")).filter(|path| path.is_file());
    databases.find_map(|path| Some((path.clone(), compile_commands::flags_of(&path, file, language).ok()?)))
}

/// The relative path from `folder` to `file`, with forward slashes, which every system accepts.
fn relative(folder: &Path, file: &Path) -> std::io::Result<String> {
    let file = file.canonicalize()?;
    let way = pathdiff::diff_paths(&file, folder.canonicalize()?).unwrap_or(file);
    Ok(way.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
}
