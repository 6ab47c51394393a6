//! Lists the files that a user's Rust kernel may come from. Nothing says which of them a function is in.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde::Deserialize;

/// The files of the package in the working directory, and of the packages that it depends on by path.
pub static FILES: LazyLock<BTreeSet<PathBuf>> = LazyLock::new(|| {
    let mut files = BTreeSet::from_iter(["src", "tests"].iter().flat_map(|folder| rust_files_in(Path::new(folder))));
    let (mut pending, mut seen) = (vec![PathBuf::from(".")], BTreeSet::new());
    while let Some(folder) = pending.pop() {
        if !seen.insert(folder.canonicalize().ok()) {
            continue;
        }
        files.extend(["Cargo.toml", "build.rs"].map(|name| folder.join(name)));
        let Some(Package { dependencies, targets, .. }) = package_in(&folder) else { continue };
        let others = dependencies.into_iter().filter(|dependency| dependency.name != env!("CARGO_PKG_NAME"));
        pending.extend(others.filter_map(|dependency| dependency.path));
        for target in targets.iter().filter(|target| target.kind.iter().any(|kind| kind.ends_with("lib"))) {
            files.extend(target.src_path.parent().into_iter().flat_map(rust_files_in));
        }
    }
    files
});

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    src_path: PathBuf,
}

/// Asks the Cargo that started this test. `None` if there is none, or no package.
fn package_in(folder: &Path) -> Option<Package> {
    let manifest = folder.join("Cargo.toml").canonicalize().ok()?;
    let mut cargo = Command::new(env::var_os("CARGO")?);
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1", "--manifest-path"]).arg(&manifest);
    let Metadata { packages } = serde_json::from_slice(&cargo.output().ok()?.stdout).ok()?;
    packages.into_iter().find(|package| package.manifest_path.canonicalize().is_ok_and(|path| path == manifest))
}

fn rust_files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let (pattern, built) = (glob::Pattern::escape(&folder.to_string_lossy()) + "/**/*.rs", folder.join("target"));
    glob::glob(&pattern).into_iter().flatten().flatten().filter(move |file| !file.starts_with(&built))
}
