//! Which of the paths in a worker's log are the user's files.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::collections::BTreeSet;
use std::env;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use crate::backend;
use crate::backend::path_log::{self, Access};

/// What the worker was doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// It ran the loader, a test program's own `main`, and the search for compilers.
    Start,
    Build,
    Launch,
}

const SYSTEM_FOLDERS: [&str; 13] =
    ["/bin", "/dev", "/etc", "/gnu", "/lib", "/lib32", "/lib64", "/nix", "/proc", "/run", "/sbin", "/sys", "/usr"];

static PROJECT: LazyLock<PathBuf> = LazyLock::new(|| env::current_dir().unwrap_or_default());

/// A project may itself be in a system folder, as `/usr/src/app` is.
fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS
        .iter()
        .any(|folder| path.starts_with(folder) && !(PROJECT.starts_with(folder) && path.starts_with(&*PROJECT)))
}

/// The engine's end.
pub struct Log {
    file: File,
    /// What the worker writes is no input, though it may read it back.
    written: BTreeSet<PathBuf>,
}

impl Log {
    /// `None` on a system that has no keeper.
    pub fn new() -> io::Result<Option<Log>> {
        #[cfg(target_os = "linux")]
        return Ok(Some(Log { file: super::shared::memory_file()?, written: BTreeSet::new() }));
        #[cfg(not(target_os = "linux"))]
        return Ok(None);
    }

    #[cfg(target_os = "linux")]
    pub fn path(&self) -> PathBuf {
        super::shared::path_of(&self.file).into()
    }

    /// The user's files that were read or looked for since the last call.
    pub fn take(&mut self, phase: Phase) -> io::Result<Vec<String>> {
        let (mut used, mut entries) = (Vec::new(), path_log::entries(&self.drain()?));
        entries.retain(|(_, path, _)| !is_system(path) && !is_kernspecs(path));
        for (access, path, _) in entries {
            match access {
                Access::Connect => {}
                Access::Write => _ = self.written.insert(path),
                // A build looks at each word of its command, in case it names a file.
                Access::Look if phase == Phase::Build => {}
                _ => used.push(path),
            }
        }
        used.dedup();
        used.retain(|path| !self.written.contains(path) && is_users(path, phase));
        Ok(used.iter().map(|path| outermost_absent(path).to_string_lossy().into()).collect())
    }

    fn drain(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.file.metadata()?.len() > 0 {
            self.file.lock()?;
            self.file.rewind()?;
            self.file.read_to_end(&mut bytes)?;
            self.file.set_len(0)?;
            self.file.unlock()?;
        }
        Ok(bytes)
    }
}

/// This program, the build cache and the builds' own folders.
fn is_kernspecs(path: &Path) -> bool {
    static OWN: LazyLock<[Option<PathBuf>; 2]> =
        LazyLock::new(|| [env::current_exe().ok(), backend::cache_folder().map(|folder| PROJECT.join(folder))]);
    backend::BuildFolder::any_holds(path) || OWN.iter().flatten().any(|own| path.starts_with(own))
}

/// A relative path counts as inside the project, even if it leaves it by `..`.
fn is_users(path: &Path, phase: Phase) -> bool {
    let is_inside = path.starts_with(&*PROJECT);
    let shared = path.components().zip(PROJECT.components()).take_while(|(one, other)| one == other).count();
    let is_dotted = |part: Component| matches!(part, Component::Normal(name) if name.as_encoded_bytes()[0] == b'.');
    let is_hidden = path.components().skip(shared).any(is_dotted);
    // Cargo, ccache and many other tools tag their folders so.
    let mut folders = path.ancestors().take_while(|folder| *folder != *PROJECT);
    match phase {
        Phase::Launch => is_inside || !is_hidden,
        // Compilers and the loader read their own files, wherever they are installed.
        _ => is_inside && !is_hidden && !path.is_dir() && !folders.any(|folder| folder.join("CACHEDIR.TAG").exists()),
    }
}

/// One absent folder stands for all the files that were looked for in it.
fn outermost_absent(path: &Path) -> &Path {
    path.ancestors().take_while(|part| part.symlink_metadata().is_err()).last().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_folder_is_not_a_build_s_for_its_prefix_alone() {
        assert!(is_kernspecs(&backend::BuildFolder::new().unwrap().path.join("kernel.so")));
        assert!(!is_kernspecs(&PROJECT.join(env::temp_dir()).join("kernspec-demo/table.txt")));
    }
}
