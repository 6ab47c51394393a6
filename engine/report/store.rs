//! Writing a file so that neither a crash nor another process can leave it half done.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use kernspec_oracles::random::Key;

/// Keeps other processes from changing `path` until it is dropped. The lock lies elsewhere, so it leaves no litter.
pub fn lock(path: &Path) -> io::Result<File> {
    let digest = Key(0).with_text(&path.file_name().unwrap_or_default().to_string_lossy()).0 % 64;
    let lock_path = std::env::temp_dir().join(format!("kernspec-{digest}.lock"));
    // Reading is enough to lock, and works on a file that another user made.
    let file = File::open(&lock_path).or_else(|_| File::create(&lock_path))?;
    file.lock()?;
    Ok(file)
}

/// Where by-products go, unless a flag names another place.
pub const SCRATCH: &str = ".kernspec";

/// A folder that this makes keeps itself out of version control.
pub fn make_scratch(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    fs::write(folder.join(".gitignore"), "*\n")
}

pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A rename would put a file in the place of a device or a stream, such as /dev/stdout.
    let is_stream = path.starts_with("/dev/fd") || path.parent() == Some(Path::new("/dev"));
    if is_stream || path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, bytes);
    }
    if path.starts_with(SCRATCH) {
        make_scratch(Path::new(SCRATCH))?;
    }
    let path = &path.canonicalize().unwrap_or(path.into());
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
    fs::create_dir_all(&folder)?;
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
