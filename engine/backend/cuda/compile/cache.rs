//! Caches what NVIDIA's compilers make.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::host::cache;
use crate::backend::{FaultKind, Result};

/// The value and the files that `make` gives, from the cache if `key` and those files are as they were.
pub fn cached<T: Serialize + DeserializeOwned>(
    key: &[&str],
    make: impl FnOnce() -> Result<(T, Vec<PathBuf>)>,
) -> Result<(T, Vec<PathBuf>)> {
    let failed = |error| FaultKind::Build.because(format!("cannot cache the build: {error}"));
    let (json, files) = cache::build(&[key, &[env!("CARGO_PKG_VERSION")]].concat(), || {
        let (value, files) = make()?;
        Ok((serde_json::to_vec(&value).map_err(failed)?, files))
    })?;
    Ok((serde_json::from_slice(&json).map_err(failed)?, files))
}
