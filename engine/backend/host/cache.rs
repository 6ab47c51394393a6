//! Caches the compiler's output on disk, keyed by a SHA-256 of its inputs.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use crate::backend::Result;

const FOLDER_VARIABLE: &str = "KERNSPEC_CACHE";
/// The number of cache files. A new build overwrites the file that it hashes to, so the cache needs no pruning.
const SLOTS: u16 = 4096;

/// The cache folder, or `None` if the cache is turned off.
fn folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let usual = || named.or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = env::var_os(FOLDER_VARIABLE).map(PathBuf::from).or_else(|| Some(usual()?.join("kernspec")));
    folder.filter(|folder| !folder.as_os_str().is_empty())
}

/// Writes `output` from the cache, or else by calling `make`. The result must depend only on `inputs`.
pub fn build(output: &Path, inputs: &[&str], make: impl FnOnce() -> Result<()>) -> Result<()> {
    let Some(folder) = folder() else { return make() };
    let add = |digest: Sha256, text: &&str| digest.chain_update(text.len().to_le_bytes()).chain_update(text);
    let key = inputs.iter().fold(Sha256::new(), add);
    // A cache file starts with a digest of the inputs and the output, so a damaged file is only a cache miss.
    let digest_with = |built: &[u8]| key.clone().chain_update(built).finalize();
    let slot = folder.join(format!("{:04}", u16::from_le_bytes([digest_with(&[])[0], digest_with(&[])[1]]) % SLOTS));
    let kept = fs::read(&slot).unwrap_or_default();
    let found =
        kept.split_at_checked(Sha256::output_size()).filter(|(digest, built)| **digest == digest_with(built)[..]);
    if found.is_some_and(|(_, built)| fs::write(output, built).is_ok()) {
        return Ok(());
    }
    make()?;
    let keep = |built: Vec<u8>| {
        fs::create_dir_all(&folder).and_then(|()| fs::write(&slot, [&digest_with(&built)[..], &built].concat()))
    };
    // A cache that cannot be written only costs time.
    let _: io::Result<()> = fs::read(output).and_then(keep);
    Ok(())
}
