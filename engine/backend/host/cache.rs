//! Caches the compiler's output on disk, keyed by a SHA-256 of its inputs and of the files that it depends on.

use std::path::PathBuf;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use crate::backend::Result;

const FOLDER_VARIABLE: &str = "KERNSPEC_CACHE";
/// The engine gives its workers a value that no other run has.
pub const RUN_VARIABLE: &str = "KERNSPEC_RUN";
/// The number of cache files. A new build overwrites the file that it hashes to, so the cache needs no pruning.
const SLOTS: u16 = 4096;

/// The cache folder, or `None` if the cache is turned off.
pub fn folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let usual = || named.or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = env::var_os(FOLDER_VARIABLE).map(PathBuf::from).or_else(|| Some(usual()?.join("kernspec")));
    folder.filter(|folder| !folder.as_os_str().is_empty())
}

/// An output, and the files that it depends on.
pub type Made = (Vec<u8>, Vec<PathBuf>);

/// What `make` gives, from the cache if it is there. The output must depend only on `inputs`, and on what is or is not at
/// the paths that `make` lists. `make` must not use the cache itself.
pub fn build(inputs: &[&str], make: impl FnOnce() -> Result<Made>) -> Result<Made> {
    cached(None, inputs, "", make)
}

/// Text, and the files that it depends on.
type Text = (String, Vec<PathBuf>);

/// As [`build`], for text that also depends on what is installed. So only the workers of one run share it.
pub fn within_run(inputs: &[&str], make: impl FnOnce() -> Result<Text>) -> Result<Text> {
    text_of_run(None, inputs, make)
}

/// As [`within_run`], for what the compiler that is `named` in a `variable` says of itself. It has a slot of its own, so
/// the `make` of any other entry may wait for it.
pub fn of_compiler(variable: &str, named: &str, make: impl FnOnce() -> Result<String>) -> Result<String> {
    Ok(text_of_run(Some(variable), &[named], || Ok((make()?, Vec::new())))?.0)
}

fn text_of_run(slot: Option<&str>, inputs: &[&str], make: impl FnOnce() -> Result<Text>) -> Result<Text> {
    let Ok(run) = env::var(RUN_VARIABLE) else { return make() };
    let (text, files) = cached(slot, inputs, &run, || make().map(|(text, files)| (text.into(), files)))?;
    Ok((String::from_utf8_lossy(&text).into(), files))
}

/// An entry with another `validity` is a miss, and is replaced.
fn cached(slot: Option<&str>, inputs: &[&str], validity: &str, make: impl FnOnce() -> Result<Made>) -> Result<Made> {
    let Some(folder) = folder() else { return make() };
    let key = inputs.iter().fold(Sha256::new(), with_part);
    let (name, key) = (key.clone().finalize(), key.chain_update(validity));
    let slot = folder.join(slot.unwrap_or(&format!("{:04}", u16::from_le_bytes([name[0], name[1]]) % SLOTS)));
    // Trials of one kernel start together. With the lock one compiles, and the others find its result.
    let open = || fs::File::options().create(true).append(true).open(&slot);
    let lock = open().or_else(|_| fs::create_dir_all(&folder).and_then(|()| open()));
    // Windows would keep this process's other handles out too.
    let _lock = lock.ok().filter(|file| cfg!(unix) && file.lock().is_ok());
    if let Some((files, built)) = read_entry(&key, &fs::read(&slot).unwrap_or_default()) {
        return Ok((built.to_vec(), files));
    }
    let (built, files) = make()?;
    let keep = || {
        let body = [&serde_json::to_vec(&files)?[..], b"\n", &built].concat();
        fs::write(&slot, [digest(&key, &files, &body), body].concat())
    };
    // A cache that cannot be written only costs time.
    let _: io::Result<()> = keep();
    Ok((built, files))
}

/// An entry is a digest, a line that lists the files, and the output. A damaged one is only a cache miss.
fn read_entry<'a>(key: &Sha256, entry: &'a [u8]) -> Option<(Vec<PathBuf>, &'a [u8])> {
    let (stored, body) = entry.split_at_checked(Sha256::output_size())?;
    let mut parts = body.splitn(2, |byte| *byte == b'\n');
    let files: Vec<PathBuf> = serde_json::from_slice(parts.next()?).ok()?;
    (stored == digest(key, &files, body)).then_some((files, parts.next()?))
}

fn digest(key: &Sha256, files: &[PathBuf], body: &[u8]) -> Vec<u8> {
    let with_file = |digest: Sha256, path: &PathBuf| match path.is_file().then(|| fs::read(path)) {
        Some(Ok(bytes)) => with_part(digest.chain_update([1]), bytes),
        _ => digest.chain_update([0]),
    };
    files.iter().fold(key.clone(), with_file).chain_update(body).finalize().to_vec()
}

fn with_part(digest: Sha256, part: impl AsRef<[u8]>) -> Sha256 {
    digest.chain_update(part.as_ref().len().to_le_bytes()).chain_update(part)
}
