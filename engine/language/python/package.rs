//! The `kernspec` Python package, which is embedded so that Python kernels and references need none installed.

use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

/// Each file's path and text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python.rs"));

/// The command that runs the package's `__main__.py`, and its unpacked folder, which must outlive the process.
pub fn command() -> io::Result<(Command, TempDir)> {
    let folder = tempfile::Builder::new().prefix("kernspec-python-").tempdir()?;
    for (path, text) in FILES.iter().map(|(path, text)| (folder.path().join(path), text)) {
        fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        fs::write(path, text)?;
    }
    let mut command = Command::new(super::interpreter());
    // The package starts this program again, as the virtual GPU.
    command.arg(folder.path()).env("KERNSPEC_BINARY", env::current_exe()?);
    Ok((command, folder))
}
