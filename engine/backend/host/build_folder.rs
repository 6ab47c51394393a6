//! The temporary folder of one build. Its files stay in memory until a program needs them, since making and removing
//! them would cost a cached build more than all its other work.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs, io};

const PREFIX: &str = "kernspec-";

/// It is removed when dropped.
pub struct BuildFolder {
    pub path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    exists: bool,
    unwritten: BTreeMap<PathBuf, Vec<u8>>,
}

impl BuildFolder {
    pub fn new() -> io::Result<BuildFolder> {
        let name = format!("{PREFIX}{:016x}", RandomState::new().hash_one(()));
        Ok(BuildFolder { path: path::absolute(env::temp_dir().join(name))?, state: Mutex::default() })
    }

    /// Whether an absolute path is in the folder of some build.
    pub fn any_holds(path: &Path) -> bool {
        let within = path::absolute(env::temp_dir()).ok().and_then(|all| path.strip_prefix(all).ok());
        let number = within.and_then(|within| within.iter().next()?.to_str()?.strip_prefix(PREFIX));
        number.is_some_and(|number| number.len() == 16 && u64::from_str_radix(number, 16).is_ok())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, file: PathBuf, contents: Vec<u8>) {
        self.state().unwritten.insert(file, contents);
    }

    /// Makes the folder, and writes the added files that are `wanted`.
    pub fn flush(&self, wanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        let mut state = self.state();
        if !state.exists {
            // It fails if another user has taken the name.
            fs::create_dir(&self.path)?;
            state.exists = true;
        }
        for (file, contents) in state.unwritten.extract_if(.., |file, _| wanted(file)) {
            file.parent().filter(|folder| *folder != self.path).map_or(Ok(()), fs::create_dir_all)?;
            fs::write(file, contents)?;
        }
        Ok(())
    }
}

impl Drop for BuildFolder {
    fn drop(&mut self) {
        if self.state().exists {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_wanted_files_reach_the_disk_and_none_stays() {
        let folder = BuildFolder::new().unwrap();
        let (path, header, source) = (folder.path.clone(), folder.path.join("include/a.h"), folder.path.join("a.c"));
        folder.add(header.clone(), "header".into());
        folder.add(source.clone(), "source".into());
        assert!(!path.exists());
        folder.flush(|file| file == source).unwrap();
        assert!(source.exists() && !header.exists());
        folder.flush(|_| true).unwrap();
        assert_eq!(fs::read_to_string(header).unwrap(), "header");
        drop(folder);
        assert!(!path.exists());
    }

    #[test]
    fn a_folder_that_another_has_made_is_neither_used_nor_removed() {
        let folder = BuildFolder::new().unwrap();
        let path = folder.path.clone();
        fs::create_dir(&path).unwrap();
        assert_eq!(folder.flush(|_| true).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        drop(folder);
        fs::remove_dir(path).unwrap();
    }
}
