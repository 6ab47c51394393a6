//! Remembers which of the user's files each kernel was built from, as its compiler or interpreter reported them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::report::file_sha256;

/// Each file with its digest when it was first read, so that an edit during the run shows as a change. A place where a
/// file was looked for in vain has none.
type Digests = BTreeMap<PathBuf, Option<String>>;

/// The files read, by the path of the kernel's source.
#[derive(Default)]
pub struct FilesRead(Mutex<BTreeMap<String, Digests>>);

impl FilesRead {
    pub fn note(&self, kernel: &str, paths: Vec<impl Into<PathBuf>>) {
        if paths.is_empty() {
            return;
        }
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let digests = all.entry(kernel.into()).or_default();
        for path in paths {
            digests.entry(path.into()).or_insert_with_key(|path| file_sha256(path));
        }
    }

    pub fn of(&self, kernel: &str) -> Digests {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(kernel).cloned().unwrap_or_default()
    }
}
