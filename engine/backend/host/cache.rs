//! Caches the compiler's output on disk, keyed by a SHA-256 of its inputs and of the files that it depends on.

use std::path::PathBuf;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use super::footprint::Footprint;
use crate::backend::Result;

const FOLDER_VARIABLE: &str = "KERNSPEC_CACHE";
/// The engine gives its workers a value that no other run has.
pub const RUN_VARIABLE: &str = "KERNSPEC_RUN";
/// The number of files for builds, and again for texts. An entry overwrites the one it hashes to, so nothing is pruned.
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
    let key = key_of(inputs);
    cached(&slot_of(&key), &key, |_| true, |_| make())
}

/// Text, and the files that it depends on.
type Text = (String, Vec<PathBuf>);

/// As [`build`], for text that also depends on what is installed. The workers of one run share it. A later run
/// takes it over only if its [`Footprint`] is unchanged.
pub fn of_installation(inputs: &[&str], make: impl FnOnce() -> Result<Text>) -> Result<Text> {
    let key = key_of(inputs);
    text_of_run(&format!("text-{}", slot_of(&key)), &key, make)
}

/// As [`of_installation`], for what the compiler that is `named` in a `variable` says of itself. It has a slot of its own.
pub fn of_compiler(variable: &str, named: &str, make: impl FnOnce() -> Result<String>) -> Result<String> {
    Ok(text_of_run(variable, &key_of(&[named]), || Ok((make()?, Vec::new())))?.0)
}

/// Its entry is a line with the run, a line with the footprint if there is one, and the text.
fn text_of_run(slot: &str, key: &Sha256, make: impl FnOnce() -> Result<Text>) -> Result<Text> {
    let Some(run) = folder().and(env::var(RUN_VARIABLE).ok()).map(|run| run + "\n") else { return make() };
    let renew = |earlier: Option<Made>| {
        if let Some((entry, files)) = earlier
            && let [_, footprint, text] = lines(&entry)
            && serde_json::from_slice(footprint).is_ok_and(|known: Footprint| known.is_unchanged())
        {
            return Ok(([run.as_bytes(), footprint, b"\n", text].concat(), files));
        }
        let (made, footprint) = Footprint::of(make);
        let footprint = serde_json::to_string(&footprint).unwrap_or_default();
        made.map(|(text, files)| (format!("{run}{footprint}\n{text}").into(), files))
    };
    let (entry, files) = cached(slot, key, |entry| entry.starts_with(run.as_bytes()), renew)?;
    Ok((String::from_utf8_lossy(lines::<3>(&entry)[2]).into(), files))
}

/// The last part has all the remaining lines.
fn lines<const COUNT: usize>(bytes: &[u8]) -> [&[u8]; COUNT] {
    let mut parts = bytes.splitn(COUNT, |byte| *byte == b'\n');
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

fn key_of(inputs: &[&str]) -> Sha256 {
    inputs.iter().fold(Sha256::new(), with_part)
}

fn slot_of(key: &Sha256) -> String {
    let digest = key.clone().finalize();
    format!("{:04}", u16::from_le_bytes([digest[0], digest[1]]) % SLOTS)
}

/// An output for this key that is not current is handed to `make`, and is replaced.
fn cached(
    slot: &str,
    key: &Sha256,
    is_current: impl FnOnce(&[u8]) -> bool,
    make: impl FnOnce(Option<Made>) -> Result<Made>,
) -> Result<Made> {
    let Some(folder) = folder() else { return make(None) };
    let slot = folder.join(slot);
    // Trials of one kernel start together. With the lock one compiles, and the others find its result.
    let open = || fs::File::options().create(true).append(true).open(&slot);
    let lock = open().or_else(|_| fs::create_dir_all(&folder).and_then(|()| open()));
    // Windows would keep this process's other handles out too.
    let _lock = lock.ok().filter(|file| cfg!(unix) && file.lock().is_ok());
    let (built, files) = match read_entry(key, &fs::read(&slot).unwrap_or_default()) {
        Some(found) if is_current(&found.0) => return Ok(found),
        earlier => make(earlier)?,
    };
    let keep = || {
        let body = [&serde_json::to_vec(&files)?[..], b"\n", &built].concat();
        fs::write(&slot, [digest(key, &files, &body), body].concat())
    };
    // A cache that cannot be written only costs time.
    let _: io::Result<()> = keep();
    Ok((built, files))
}

/// An entry is a digest, a line that lists the files, and the output. A damaged one is only a cache miss.
fn read_entry(key: &Sha256, entry: &[u8]) -> Option<Made> {
    let (stored, body) = entry.split_at_checked(Sha256::output_size())?;
    let [files, built] = lines(body);
    let files: Vec<PathBuf> = serde_json::from_slice(files).ok()?;
    (stored == digest(key, &files, body)).then(|| (built.to_vec(), files))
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
