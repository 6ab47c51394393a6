//! Writes files atomically, so that neither a crash nor another process can leave one half written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use kernspec_oracles::random::Key;

/// Locks `path` against other processes until the result is dropped. The lock file is in the temporary directory, so
/// none is left beside `path`.
pub fn lock(path: &Path) -> io::Result<File> {
    let digest = Key(0).with_text(&path.file_name().unwrap_or_default().to_string_lossy()).0 % 64;
    let lock_path = std::env::temp_dir().join(format!("kernspec-{digest}.lock"));
    // Read access is enough for a lock, and works on a file that another user created.
    let file = File::open(&lock_path).or_else(|_| File::create(&lock_path))?;
    file.lock()?;
    Ok(file)
}

/// The folder for generated files, unless a flag names another.
pub const SCRATCH: &str = ".kernspec";

/// Creates `folder` with a `.gitignore`, unless the folder exists.
pub fn make_scratch(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    fs::write(folder.join(".gitignore"), "*\n")
}

/// Writes `bytes` to a temporary file, and renames that over `path`.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A rename would replace a device or a stream, such as /dev/stdout, with a regular file.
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
