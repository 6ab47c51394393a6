//! What a run's results are about: its commit, its toolchain, and a digest of each file that decided them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// When the run began, in UTC.
    pub date: String,
    /// Ends in `-dirty` where tracked files had changed. Null outside a Git repository.
    pub commit: Option<String>,
    /// What kernspec was built with, and for.
    pub toolchain: String,
    pub sources: Sources,
}

/// By path from the folder that the run began in, or by a name that starts with `builtin:`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources(pub BTreeMap<String, Source>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// Null for a file that would have counted, had it been there.
    pub sha256: Option<String>,
    /// Those whose results depend on it.
    pub backends: BTreeSet<String>,
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Git and editors change line endings and byte order marks, which mean nothing to a kernel.
pub fn text_sha256(text: &str) -> String {
    sha256(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").as_bytes())
}

impl Sources {
    /// Fails with the first path of which the two hold different contents.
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
