//! Records what a run tested: the commit, the toolchain, and a digest of each file that affects the results.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// When the run began, in UTC.
    pub date: String,
    /// The Git commit, ending in `-dirty` if tracked files had changed. Null outside a repository.
    pub commit: Option<String>,
    /// The compiler and target that kernspec was built with.
    pub toolchain: String,
    pub sources: Sources,
}

/// File digests, keyed by path relative to the run's working directory, or by a name that starts with `builtin:`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources(pub BTreeMap<String, FileDigest>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileDigest {
    /// Null for a file that was looked for and did not exist.
    pub sha256: Option<String>,
    /// The backends whose results depend on the file.
    pub backends: BTreeSet<String>,
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Hashes text regardless of line endings and byte order marks, which Git and editors change.
pub fn text_sha256(text: &str) -> String {
    sha256(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").as_bytes())
}

/// The digest of a file on disk, or `None` if there is none. All folders have the same.
pub fn file_sha256(path: &Path) -> Option<String> {
    if path.is_dir() {
        return Some(sha256(b"\0folder"));
    }
    let bytes = Some(path).filter(|path| path.is_file()).and_then(|path| fs::read(path).ok())?;
    let is_data = path.extension().is_some_and(|extension| extension == "npy" || extension == "safetensors");
    Some(str::from_utf8(&bytes).ok().filter(|_| !is_data).map_or_else(|| sha256(&bytes), text_sha256))
}

impl Sources {
    /// How many of the files exist.
    pub fn present(&self) -> usize {
        self.0.values().filter(|source| source.sha256.is_some()).count()
    }

    /// Adds the files of `other`. Fails with the first path whose digests disagree.
    pub fn absorb(&mut self, other: Sources) -> Result<(), String> {
        for (path, new) in other.0 {
            let known = self.0.entry(path.clone()).or_insert_with(|| new.clone());
            if known.sha256 != new.sha256 {
                return Err(path);
            }
            known.backends.extend(new.backends);
        }
        Ok(())
    }
}
