//! Finds the files that decide a trial's verdict, and takes their digests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs};

use super::{Options, Trial, checks, golden};
use crate::backend::{includes, primitives};
use crate::report::{Provenance, Source, Sources, sha256, text_sha256};
use crate::spec::{Kernel, Language, catalogue};

const LOCKFILES: [&str; 4] = ["Cargo.lock", "uv.lock", "poetry.lock", "pixi.lock"];
const BUILTIN_RUST: &str = "builtin:kernels/src";
const CHECKS: &str = "builtin:checks";
const PRIMITIVES: [(Language, &str); 3] = [
    (Language::Wgsl, "builtin:primitives/wgsl"),
    (Language::Opencl, "builtin:primitives/opencl"),
    (Language::Cuda, "builtin:primitives/cuda"),
];

/// With `goldens`, the trials are held to those that these options find.
pub fn provenance(trials: &[Trial], goldens: Option<&Options>) -> Provenance {
    let here = env::current_dir().and_then(fs::canonicalize).unwrap_or_default();
    let nearest = |name: &&str| here.ancestors().map(|folder| folder.join(name)).find(|path| path.is_file());
    let (lockfiles, mut sources) = (Vec::from_iter(LOCKFILES.iter().filter_map(nearest)), Sources::default());
    for trial in trials {
        let (mut files, builtin) = dependencies(trial);
        files.extend(lockfiles.iter().cloned().chain(goldens.map(|options| golden::path(&trial.spec, options))));
        for name in files.iter().map(|path| name_from(&here, path)).chain(builtin) {
            let new = |name: &String| Source { sha256: digest(name, &here), backends: BTreeSet::new() };
            sources.0.entry(name).or_insert_with_key(new).backends.insert(trial.backend.clone());
        }
    }
    bound_to(sources)
}

/// The user's own files among them, with a golden as `provenance` has it.
pub fn files(trial: &Trial, goldens: Option<&Options>) -> Vec<PathBuf> {
    dependencies(trial).0.into_iter().chain(goldens.map(|options| golden::path(&trial.spec, options))).collect()
}

pub fn provenance_of_checks<'a>(backends: impl Iterator<Item = &'a String>) -> Provenance {
    let source = Source { sha256: digest(CHECKS, Path::new("")), backends: backends.cloned().collect() };
    bound_to(Sources([(CHECKS.into(), source)].into()))
}

fn bound_to(sources: Sources) -> Provenance {
    let date = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    Provenance { date, commit: commit(), toolchain: env!("KERNSPEC_TOOLCHAIN").into(), sources }
}

/// A line for each source that is not as it was, and the backends whose results depend on those.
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
    if let Some((language, _)) = PRIMITIVES.iter().find(|(_, known)| *known == name) {
        return Some(text_sha256(
            &[false, true].map(|is_double| primitives::source(*language, is_double).text).concat(),
        ));
    }
    match name.strip_prefix("builtin:") {
        _ if name == BUILTIN_RUST => Some(text_sha256(kernspec_kernels::RUST)),
        _ if name == CHECKS => Some(text_sha256(&String::from_iter(checks::FILES.iter().map(|(_, text)| *text)))),
        Some(path) => catalogue::text(path).map(text_sha256),
        None => {
            let bytes = Some(root.join(name)).filter(|path| path.is_file()).and_then(|path| fs::read(path).ok())?;
            let is_data = [".npy", ".safetensors"].iter().any(|extension| name.ends_with(extension));
            Some(str::from_utf8(&bytes).ok().filter(|_| !is_data).map_or_else(|| sha256(&bytes), text_sha256))
        }
    }
}

/// The files, and the names of what is embedded.
fn dependencies(trial: &Trial) -> (Vec<PathBuf>, Vec<String>) {
    let (spec, kernel) = (&trial.spec, trial.kernel());
    let mut files = Vec::from_iter(spec.location.path.clone());
    files.extend(spec.examples.iter().flat_map(|example| example.files.clone()));
    let mut builtin = Vec::from_iter(spec.builtin_files().map(String::from));
    match kernel.language {
        Language::Formula => {}
        Language::BuiltinRust => builtin.push(BUILTIN_RUST.into()),
        language if kernel.is_composite => {
            builtin.extend(PRIMITIVES.iter().filter(|(known, _)| *known == language).map(|(_, name)| (*name).into()));
        }
        // Nothing says which of the crate's files a function comes from.
        Language::Rust => {
            let patterns = ["Cargo.toml", "build.rs", "src/**/*.rs", "tests/**/*.rs"];
            files.extend(patterns.into_iter().flat_map(glob::glob).flatten().flatten());
        }
        _ if spec.location.path.is_none() => {
            builtin.push(format!("builtin:{}", catalogue::embedded_path(&kernel.path)))
        }
        _ => files.extend(files_of(kernel)),
    }
    (files, builtin)
}

fn files_of(kernel: &Kernel) -> Vec<PathBuf> {
    let mut files = vec![PathBuf::from(&kernel.path)];
    if kernel.language == Language::Python {
        follow_imports(&kernel.text, &kernel.include, &mut files);
    } else {
        files.extend(
            includes::in_text(&kernel.text, &kernel.include, &kernel.options).into_iter().map(|header| header.path),
        );
    }
    let folders = || kernel.include.iter().map(PathBuf::as_path).chain([Path::new(".")]);
    let named = kernel.options.iter().flat_map(|option| folders().map(move |folder| folder.join(option)));
    files.extend(named.filter(|path| path.is_file()));
    files
}

/// Takes every module in `folders` that a word of an import could name.
fn follow_imports(text: &str, folders: &[PathBuf], found: &mut Vec<PathBuf>) {
    for line in text.lines().map(str::trim).filter(|line| line.starts_with("import ") || line.starts_with("from ")) {
        let mut places = folders.to_vec();
        for word in
            line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
        {
            let stems = Vec::from_iter(places.iter().map(|place| place.join(word)));
            for path in stems.iter().flat_map(|stem| [stem.with_extension("py"), stem.join("__init__.py")]) {
                if let Some(text) = fs::read_to_string(&path).ok().filter(|_| !found.contains(&path)) {
                    found.push(path.clone());
                    let own =
                        path.parent().filter(|own| folders.iter().all(|folder| folder != own)).map(Path::to_owned);
                    follow_imports(&text, &Vec::from_iter(folders.iter().cloned().chain(own)), found);
                }
            }
            places.extend(stems.into_iter().filter(|stem| stem.is_dir()));
        }
    }
}

/// The last part is not resolved, so that a link which comes to lead elsewhere counts as a change.
fn name_from(here: &Path, path: &Path) -> String {
    let whole = here.join(path);
    let resolved = whole.parent().and_then(|folder| Some(folder.canonicalize().ok()?.join(whole.file_name()?)));
    let whole = resolved.unwrap_or(whole);
    pathdiff::diff_paths(&whole, here).unwrap_or(whole).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

fn commit() -> Option<String> {
    let output =
        Command::new("git").args(["describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
