//! `kernspec new`: drafts a spec for a kernel's source file.

mod draft;
mod launch;
mod operation;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use kernspec_oracles::error::{Span, suggest};

use super::say;
use crate::language::Language;
use crate::refusal::{Exit, Refusal};
use crate::spec::{Spec, Word, catalogue, read_source};
use crate::trial::replay;
use draft::Draft;

#[derive(clap::Args)]
pub struct Arguments {
    /// The kernel's source
    file: PathBuf,
    /// The catalogue operation that it computes, which gives the shapes and the formula
    #[arg(long, value_name = "ID")]
    op: Option<String>,
    /// The entry point, where the source has several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// Where the spec goes [default: in `specs`, under the source's name]
    #[arg(long, short, value_name = "FILE.toml")]
    output: Option<PathBuf>,
}

const PROFILE: &str = "[profile.dev.package.\"*\"]\nopt-level = 2";

pub fn run(Arguments { file, op, entry, output }: &Arguments) -> Result<ExitCode, Refusal> {
    let refuse = |problem: String, help: &str| Refusal::with_help((problem, help));
    let shown = file.display().to_string();
    let language = Language::of(file)
        .ok_or_else(|| refuse(format!("the extension of {shown} names no language"), &Language::extensions_help()))?;
    let text = read_source(file)
        .map_err(|error| refuse(format!("cannot read {shown}: {error}"), "give a kernel's source file"))?;
    let signatures = (language.entry_points)(&shown, &text).map_err(|error| Refusal::bad_input(error.0))?;
    let names = || signatures.iter().map(|signature| signature.entry.as_str());
    let signature = match (entry, &signatures[..]) {
        (_, []) => return Err(refuse(format!("{shown} has no entry point"), "give the file that defines the kernel")),
        (None, [only]) => only,
        (None, _) => {
            return Err(refuse(
                format!("{shown} has several entry points"),
                &format!("pick one with --entry: {}", Vec::from_iter(names()).join(", ")),
            ));
        }
        (Some(entry), _) => {
            let unknown = || refuse(format!("{shown} has no entry point `{entry}`"), &suggest(entry, names()));
            signatures.iter().find(|signature| signature.entry == *entry).ok_or_else(unknown)?
        }
    };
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
    let spec = Draft::new(language, &text, signature, source).write(operation.transpose()?.as_ref());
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

/// The relative path from `folder` to `file`, with forward slashes, which every system accepts.
fn relative(folder: &Path, file: &Path) -> std::io::Result<String> {
    let file = file.canonicalize()?;
    let way = pathdiff::diff_paths(&file, folder.canonicalize()?).unwrap_or(file);
    Ok(way.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
}
