//! Finds goldens that are damaged, and those that no trial will read again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::GoldenFile;
use crate::backend;
use crate::spec::Spec;
use crate::trial::listing::runs;
use crate::trial::options::Options;

/// Gives the orphans, then the errors. A file is an orphan only in `whole_folders`, whose specs are all among `specs`.
pub fn check_goldens(specs: &[Arc<Spec>], options: &Options, whole_folders: &[PathBuf]) -> (Vec<String>, Vec<String>) {
    let (mut orphans, mut errors) = (Vec::new(), Vec::new());
    for spec in specs {
        let path = super::path(spec, options);
        match GoldenFile::read(&path) {
            Err(message) => errors.push(message),
            Ok(file) => {
                let dtypes = file.reference.keys().filter(|name| spec.dtypes.iter().all(|dtype| dtype.name() != *name));
                let entries = file.metrics.keys().filter(|key| !has_trial(spec, key));
                orphans.extend(dtypes.chain(entries).map(|key| format!("{}: no trial reads `{key}`", path.display())));
            }
        }
    }
    let owned: BTreeSet<PathBuf> =
        specs.iter().filter_map(|spec| super::path(spec, options).canonicalize().ok()).collect();
    for file in whole_folders.iter().flat_map(|folder| files_in(folder)) {
        if !file.canonicalize().is_ok_and(|file| owned.contains(&file)) {
            orphans.push(format!("{}: it has no spec", file.display()));
        }
    }
    (orphans, errors)
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    glob::glob(&format!("{}/**/*.toml", glob::Pattern::escape(&folder.to_string_lossy())))
        .into_iter()
        .flatten()
        .flatten()
}

/// A device that is not here may be elsewhere, so only the part of the key before it counts.
fn has_trial(spec: &Spec, key: &str) -> bool {
    let mut parts = key.split(" on ").next().unwrap_or(key).split("::");
    let (dtype, backend, name) = (parts.next(), parts.next(), parts.next());
    let registered = backend::all().find(|registered| Some(registered.name) == backend);
    spec.kernels.iter().any(|kernel| {
        kernel.name.as_deref() == name
            && kernel.dtypes.iter().any(|known| Some(known.name()) == dtype)
            && registered.is_some_and(|registered| runs(spec, kernel, registered))
    })
}
