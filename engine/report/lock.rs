//! Locks a stored file against other processes.
//!
//! The lock is held on a hidden file beside it, since that folder is the only one that all its writers must share.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::store::prepare;

/// Released when dropped, or when the process dies.
pub struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    pub fn wait_for(path: &Path) -> io::Result<Lock> {
        Lock::take(path, File::lock)
    }

    /// Fails with [`io::ErrorKind::WouldBlock`] if another process has the lock.
    pub fn at_once(path: &Path) -> io::Result<Lock> {
        Lock::take(path, |file| file.try_lock().map_err(TryLockError::into))
    }

    fn take(path: &Path, lock: impl Fn(&File) -> io::Result<()>) -> io::Result<Lock> {
        let path = prepare(path)?;
        let name = [".".as_ref(), path.file_name().unwrap_or_default(), ".lock".as_ref()];
        let path = path.with_file_name(OsString::from_iter(name));
        loop {
            // NFS locks only a file that is open for writing. Elsewhere reading is enough, as for another user's file.
            let opened = File::options().write(true).create(true).truncate(false).open(&path);
            let file = opened.or_else(|error| File::open(&path).map_err(|_| error))?;
            lock(&file)?;
            if is_still_at(&file, &path)? {
                return Ok(Lock { path, _file: file });
            }
        }
    }
}

/// The previous holder removes the file, perhaps after this process has opened it.
#[cfg(unix)]
fn is_still_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let held = file.metadata()?;
    Ok(path.metadata().is_ok_and(|named| named.ino() == held.ino()))
}

#[cfg(not(unix))]
fn is_still_at(_: &File, _: &Path) -> io::Result<bool> {
    Ok(true)
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Elsewhere a waiting process could not tell that its file is gone, so the file stays.
        if cfg!(unix) {
            fs::remove_file(&self.path).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holders_take_turns_although_each_removes_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("count");
        fs::write(&path, "").unwrap();
        let add_one = || {
            let _lock = Lock::wait_for(&path).unwrap();
            let count = fs::read_to_string(&path).unwrap();
            std::thread::yield_now();
            fs::write(&path, count + "1").unwrap();
        };
        std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| (0..50).for_each(|_| add_one()))));
        assert_eq!(fs::read(&path).unwrap().len(), 400);
    }
}
