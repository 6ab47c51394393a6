//! Holds `engine/` to the structure that `docs/architecture.md` describes.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may import only those before it.
const ORDER: [&str; 18] = [
    "refusal",
    "parallel",
    "language",
    "spec",
    "plan",
    "backend",
    "worker",
    "judge",
    "report",
    "certificate",
    "lower",
    "launch",
    "case",
    "diagnose",
    "trial",
    "tools",
    "harness",
    "cli",
];

/// The crate's roots, which may import anything.
const ROOTS: [&str; 4] = ["build", "fuzzing", "lib", "main"];

fn rust_files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| rust_files(&entry.unwrap().path())).collect();
    }
    Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned()))
}

/// Each line of code in the engine, as its top-level module, its place and its text.
fn lines() -> Vec<(String, String, String)> {
    let engine = Path::new(env!("CARGO_MANIFEST_DIR")).join("engine");
    let mut lines = Vec::new();
    for file in rust_files(&engine) {
        let relative = file.strip_prefix(&engine).unwrap();
        let module = Path::new(relative.iter().next().unwrap()).with_extension("").display().to_string();
        for (number, line) in fs::read_to_string(&file).unwrap().lines().enumerate() {
            if !line.trim_start().starts_with("//") && !ROOTS.contains(&module.as_str()) {
                lines.push((module.clone(), format!("{}:{}", relative.display(), number + 1), line.to_owned()));
            }
        }
    }
    lines
}

/// The top-level modules that a line names after `crate::`.
fn imports(line: &str) -> Vec<&str> {
    let is_separator = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let names = line.split("crate::").skip(1).flat_map(|path| {
        let count = if path.starts_with('{') { usize::MAX } else { 1 };
        path.split(is_separator).filter(|word| !word.is_empty()).take(count)
    });
    names.filter(|name| ORDER.contains(name)).collect()
}

#[test]
fn imports_are_read_from_paths_and_groups() {
    assert_eq!(imports("use crate::{backend, trial};"), ["backend", "trial"]);
    assert_eq!(imports("let x = crate::judge::case::show(crate::plan::GENERATOR);"), ["judge", "plan"]);
}

#[test]
fn each_folder_imports_only_those_before_it() {
    let rank = |module: &str| {
        ORDER.iter().position(|known| *known == module).unwrap_or_else(|| panic!("give `{module}` a place in ORDER"))
    };
    let upward =
        lines().into_iter().filter(|(module, _, line)| imports(line).into_iter().any(|name| rank(name) > rank(module)));
    let upward = Vec::from_iter(upward.map(|(_, place, line)| format!("{place}: {line}")));
    assert!(upward.is_empty(), "these lines import a later folder:\n{}", upward.join("\n"));
}

#[test]
fn only_languages_and_backends_name_a_language() {
    let is_constant = |path: &str| {
        let name = path.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or("");
        !["", "ALL"].contains(&name) && name == name.to_uppercase()
    };
    let named = lines().into_iter().filter(|(module, _, line)| {
        !["language", "backend"].contains(&module.as_str()) && line.split("language::").skip(1).any(is_constant)
    });
    let named = Vec::from_iter(named.map(|(_, place, line)| format!("{place}: {line}")));
    assert!(named.is_empty(), "use a field of the language's `Definition` instead:\n{}", named.join("\n"));
}
