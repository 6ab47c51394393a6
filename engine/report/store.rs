//! Writes files atomically, so that neither a crash nor another process can leave one half written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The folder for generated files, unless a flag names another.
pub const SCRATCH: &str = ".kernspec";

/// Creates `folder` with a `.gitignore`, unless the folder exists.
pub fn make_scratch(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    replace(&folder.join(".gitignore"), b"*\n")
}

/// Whether `path` is a device or a stream, such as /dev/stdout, which can be written but not replaced or read back.
pub fn is_stream(path: &Path) -> bool {
    let is_device = path.starts_with("/dev/fd") || path.parent() == Some(Path::new("/dev"));
    is_device || path.metadata().is_ok_and(|existing| !existing.is_file())
}

/// Creates the folder of `path`, and returns the file that `path` stands for once links are followed.
pub(super) fn prepare(path: &Path) -> io::Result<PathBuf> {
    if path.starts_with(SCRATCH) {
        make_scratch(Path::new(SCRATCH))?;
    }
    let path = Path::new(".").join(path.canonicalize().unwrap_or(path.into()));
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

/// Writes `bytes` to a temporary file, and renames that over `path`.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if is_stream(path) {
        return fs::write(path, bytes);
    }
    let path = prepare(path)?;
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
