//! Collects the user's files that this worker's compilers and loader have read or looked for, for the worker to report.

use std::mem;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::host::loaded;

static UNREPORTED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub fn note(paths: impl IntoIterator<Item = PathBuf>) {
    UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner).extend(paths);
}

/// The files noted since the last call.
pub fn take() -> Vec<String> {
    let noted = mem::take(&mut *UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner));
    noted.into_iter().chain(loaded::newly()).map(|path| path.to_string_lossy().into()).collect()
}
