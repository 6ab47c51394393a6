//! Keeps what the compiler has made, under a digest of all that it was made from.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use crate::backend::Result;

const FOLDER_VARIABLE: &str = "KERNSPEC_CACHE";
/// Builds share so many places, and a new one takes over its place. That bounds the cache, with nothing to prune.
const PLACES: u16 = 1024;

/// `None` where the cache is turned off.
fn folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let usual = || named.or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = env::var_os(FOLDER_VARIABLE).map(PathBuf::from).or_else(|| Some(usual()?.join("kernspec")));
    folder.filter(|folder| !folder.as_os_str().is_empty())
}

/// Leaves at `output` what `make` would, which depends on nothing but the `ingredients`.
pub fn build(output: &Path, ingredients: &[&str], make: impl FnOnce() -> Result<()>) -> Result<()> {
    let Some(folder) = folder() else { return make() };
    let add = |digest: Sha256, text: &&str| digest.chain_update(text.len().to_le_bytes()).chain_update(text);
    let recipe = ingredients.iter().fold(Sha256::new(), add);
    // A file starts with the digest of its ingredients and of its own rest, so a damaged one is only a miss.
    let seal = |built: &[u8]| recipe.clone().chain_update(built).finalize();
    let place = folder.join(format!("{:04}", u16::from_le_bytes([seal(&[])[0], seal(&[])[1]]) % PLACES));
    let kept = fs::read(&place).unwrap_or_default();
    let found = kept.split_at_checked(Sha256::output_size()).filter(|(digest, built)| **digest == seal(built)[..]);
    if found.is_some_and(|(_, built)| fs::write(output, built).is_ok()) {
        return Ok(());
    }
    make()?;
    let keep = |built: Vec<u8>| {
        fs::create_dir_all(&folder).and_then(|()| fs::write(&place, [&seal(&built)[..], &built].concat()))
    };
    // A cache that cannot be written only costs time.
    let _: io::Result<()> = fs::read(output).and_then(keep);
    Ok(())
}
