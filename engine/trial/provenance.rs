//! Finds the files that decide a trial's verdict, and takes their digests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs};

use super::definition::Trial;
use super::expected::Expected;
use super::options::Options;
use super::{golden, rust_files};
use crate::language::{self, Language};
use crate::refusal::Refusal;
use crate::report::merge::some_of;
use crate::report::{FileDigest, Provenance, Report, Sources, file_sha256, text_sha256};
use crate::spec::{self, Implementation, SourceKernel, Spec, catalogue};

const LOCKFILES: [&str; 4] = ["Cargo.lock", "uv.lock", "poetry.lock", "pixi.lock"];
const BUILTIN_FUNCTIONS: &str = "builtin:kernels/src";
const CHECKS: &str = "builtin:checks";

/// With `goldens`, the golden files that these options select count as sources too.
pub fn of_trials(trials: &[Trial], goldens: Option<&Options>) -> Provenance {
    let here = here();
    let nearest = |name: &&str| here.ancestors().map(|folder| folder.join(name)).find(|path| path.is_file());
    let (lockfiles, mut sources) = (Vec::from_iter(LOCKFILES.iter().filter_map(nearest)), Sources::default());
    for trial in trials {
        let (mut files, builtin) = dependencies(trial);
        files.extend(lockfiles.iter().cloned().chain(goldens.map(|options| golden::path(&trial.spec, options))));
        for name in files.iter().map(|path| name_from(&here, path)).chain(builtin) {
            let new = |name: &String| FileDigest { sha256: digest(name, &here), backends: BTreeSet::new() };
            sources.0.entry(name).or_insert_with_key(new).backends.insert(trial.backend.clone());
        }
    }
    // A spec and its kernels were read before the devices were opened, and may have been saved again since.
    for (path, text) in BTreeMap::from_iter(trials.iter().flat_map(texts_read)) {
        if let Some(source) = sources.0.get_mut(&name_from(&here, path))
            && spec::read_source(path).is_ok_and(|now| now != text)
        {
            source.sha256 = Some(text_sha256(text));
        }
    }
    bound_to(sources)
}

/// The trial's spec and its kernel's source, as they were loaded.
fn texts_read(trial: &Trial) -> Vec<(&Path, &str)> {
    let Some(path) = &trial.spec.location.path else { return Vec::new() };
    let mut texts = vec![(path.as_path(), trial.spec.text())];
    if let Implementation::Source(source) = &trial.kernel().implementation {
        texts.push((Path::new(&source.path), &source.text));
        texts.extend(source.linked().map(|file| (Path::new(&file.path), file.text.as_str())));
    }
    texts
}

/// Adds to a report the files that the `trials` have read so far. Only their workers know them.
pub fn add_files_read(report: &mut Report, trials: &[Trial]) {
    let Some(Provenance { sources, .. }) = &mut report.provenance else { return };
    let here = here();
    for trial in trials {
        for (path, sha256) in files_read(trial) {
            let file =
                sources.0.entry(name_from(&here, &path)).or_insert(FileDigest { sha256, backends: BTreeSet::new() });
            file.backends.insert(trial.backend.clone());
        }
    }
}

/// Adds to a report the files that an `earlier` run of the same trials read, as they are now.
pub fn add_files_of(report: &mut Report, earlier: &Report) {
    let (Some(now), Some(then)) = (&mut report.provenance, &earlier.provenance) else { return };
    for (name, file) in &then.sources.0 {
        let current = || FileDigest { sha256: digest(name, Path::new("")), backends: file.backends.clone() };
        now.sources.0.entry(name.clone()).or_insert_with(current);
    }
}

/// The headers, modules and data that a trial's kernel has read so far, each with its digest at that time.
pub fn files_read(trial: &Trial) -> BTreeMap<PathBuf, Option<String>> {
    match (&trial.kernel().implementation, &trial.target) {
        (Implementation::Source(source), Ok(target)) if trial.spec.location.path.is_some() => {
            target.files_read.of(&source.path)
        }
        (Implementation::Rust(rust), Ok(target)) if rust.language.is_registered_by_user => {
            target.files_read.of(&rust.function_at(trial.dtype))
        }
        _ => BTreeMap::new(),
    }
}

fn here() -> PathBuf {
    env::current_dir().and_then(fs::canonicalize).unwrap_or_default()
}

/// The user's files that a trial is known to depend on before it runs. With `goldens`, its golden file too.
pub fn files(trial: &Trial, goldens: Option<&Options>) -> Vec<PathBuf> {
    dependencies(trial).0.into_iter().chain(goldens.map(|options| golden::path(&trial.spec, options))).collect()
}

/// Binds the specs that a full run has, with their kernels and goldens, whether or not they ran.
pub fn add_expected(sources: &mut Sources, expected: &Expected, root: &Path, all_backends: &BTreeSet<String>) {
    let (here, root) = (here(), root.canonicalize().unwrap_or(root.into()));
    for spec in expected.specs.iter().filter(|spec| spec.location.path.is_some()) {
        let kernels = spec.kernels.iter().filter_map(|kernel| match &kernel.implementation {
            Implementation::Source(source) => Some(PathBuf::from(&source.path)),
            _ => None,
        });
        for path in files_of_spec(spec).chain(kernels).chain([golden::path(spec, &Options::default())]) {
            let new = |name: &String| FileDigest { sha256: digest(name, &root), backends: all_backends.clone() };
            sources.0.entry(name_from(&root, &here.join(path))).or_insert_with_key(new);
        }
    }
}

/// A line for each spec in `folders` that is not among the sources.
pub fn added_specs(sources: &Sources, folders: &BTreeSet<String>, root: &Path) -> Vec<String> {
    let root = root.canonicalize().unwrap_or(root.into());
    let mut lines = Vec::new();
    for folder in folders {
        let Ok(locations) = spec::discover(&root.join(folder)) else {
            lines.push(format!("missing: {folder}"));
            continue;
        };
        let names = locations.into_iter().flat_map(|location| location.path).map(|path| name_from(&root, &path));
        lines.extend(names.filter(|name| !sources.0.contains_key(name)).map(|name| format!("added: {name}")));
    }
    lines
}

/// Refuses reports whose files have changed since they ran.
pub fn require_current(sources: &Sources, root: &Path) -> Result<(), Refusal> {
    let help = "run the trials again, without --bless; or give the folder that they ran in as --root";
    let changes = some_of("the reports are out of date", changes(sources, root).0);
    changes.map_or(Ok(()), |changes| Err(Refusal::with_help((changes, help))))
}

pub fn of_checks<'a>(backends: impl Iterator<Item = &'a String>) -> Provenance {
    let source = FileDigest { sha256: digest(CHECKS, Path::new("")), backends: backends.cloned().collect() };
    bound_to(Sources([(CHECKS.into(), source)].into()))
}

fn bound_to(sources: Sources) -> Provenance {
    let date = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    Provenance { date, commit: commit(), toolchain: env!("KERNSPEC_TOOLCHAIN").into(), sources }
}

/// A line for each source that has changed, and the backends whose results depend on them.
pub fn changes<'a>(sources: &'a Sources, root: &Path) -> (Vec<String>, BTreeSet<&'a str>) {
    let (mut lines, mut backends) = (Vec::new(), BTreeSet::new());
    for (name, source) in &sources.0 {
        let change = match (&source.sha256, digest(name, root)) {
            (then, now) if *then == now => continue,
            (None, _) => "added",
            (_, None) => "missing",
            _ => "changed",
        };
        lines.push(format!("{change}: {name}"));
        backends.extend(source.backends.iter().map(String::as_str));
    }
    (lines, backends)
}

fn digest(name: &str, root: &Path) -> Option<String> {
    if let Some(library) = language::ALL
        .iter()
        .find(|language| primitives_name(**language) == name)
        .and_then(|language| language.primitives.as_ref())
    {
        return Some(text_sha256(&[false, true].map(library.source).concat()));
    }
    match name.strip_prefix("builtin:") {
        _ if name == BUILTIN_FUNCTIONS => Some(text_sha256(kernspec_kernels::RUST)),
        _ if name == CHECKS => {
            Some(text_sha256(&String::from_iter(catalogue::SELF_CHECKS.iter().map(|(_, text)| *text))))
        }
        Some(path) => catalogue::text(path).map(text_sha256),
        None => file_sha256(&root.join(name)),
    }
}

fn primitives_name(language: Language) -> String {
    format!("builtin:primitives/{}", language.id)
}

/// The files, and the names of what is embedded.
fn dependencies(trial: &Trial) -> (Vec<PathBuf>, Vec<String>) {
    let (spec, kernel) = (&trial.spec, trial.kernel());
    let mut files = Vec::from_iter(files_of_spec(spec));
    let mut builtin = Vec::from_iter(spec.builtin_files().map(String::from));
    match &kernel.implementation {
        Implementation::Framework => {}
        Implementation::Rust(rust) if rust.language.is_registered_by_user => files.extend(rust_files::FILES.clone()),
        Implementation::Rust(_) => builtin.push(BUILTIN_FUNCTIONS.into()),
        // A language with no source files has its primitives among the built-in functions.
        Implementation::Composite(language) if language.extensions.is_empty() => builtin.push(BUILTIN_FUNCTIONS.into()),
        Implementation::Composite(language) => builtin.push(primitives_name(*language)),
        Implementation::Source(source) if spec.location.path.is_none() => {
            builtin.push(format!("builtin:{}", catalogue::embedded_path(&source.path)))
        }
        Implementation::Source(source) => files.extend(files_of(source)),
    }
    (files, builtin)
}

fn files_of_spec(spec: &Spec) -> impl Iterator<Item = PathBuf> {
    let examples = spec.examples.iter().flat_map(|example| &example.files);
    let values = spec.inputs.values().flat_map(|input| &input.values_file);
    spec.location.path.iter().chain(examples).chain(values).cloned().chain(spec.functions.files())
}

fn files_of(kernel: &SourceKernel) -> Vec<PathBuf> {
    let mut files = vec![PathBuf::from(&kernel.path)];
    files.extend(kernel.linked().map(|file| PathBuf::from(&file.path)));
    files.extend(kernel.flag_files.iter().chain(kernel.include.iter().skip(1)).cloned());
    let folders = || kernel.include.iter().map(PathBuf::as_path).chain([Path::new(".")]);
    let named = kernel.options.iter().flat_map(|option| folders().map(move |folder| folder.join(option)));
    files.extend(named.filter(|path| path.is_file()));
    files
}

/// The name that a report gives to `path`.
pub(super) fn name_from_here(path: &Path) -> String {
    name_from(&here(), path)
}

/// Symbolic links are resolved only on the way to `root`, which is canonical. So a retargeted one counts as a change.
fn name_from(root: &Path, path: &Path) -> String {
    let mut whole = PathBuf::new();
    for part in root.join(path).components() {
        if part == Component::ParentDir && whole.file_name().is_some() && whole.is_dir() && !whole.is_symlink() {
            whole.pop();
        } else {
            whole.push(part);
        }
        if !whole.starts_with(root) && whole.canonicalize().is_ok_and(|resolved| resolved == root) {
            whole = root.into();
        }
    }
    let relative = whole.strip_prefix(root).map(PathBuf::from).ok().or_else(|| pathdiff::diff_paths(&whole, root));
    let name = relative.unwrap_or(whole).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    if name.is_empty() { ".".into() } else { name }
}

fn commit() -> Option<String> {
    let output =
        Command::new("git").args(["describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
