//! Collects the user's files that this worker's compilers have read, for the worker to report.

use std::mem;
use std::sync::{Mutex, PoisonError};

static UNREPORTED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn note(paths: impl IntoIterator<Item = String>) {
    UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner).extend(paths);
}

/// The files noted since the last call.
pub fn take() -> Vec<String> {
    mem::take(&mut UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner))
}
