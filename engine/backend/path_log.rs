//! The log of the paths that a worker and its children use, which only Linux's keeper writes.
//!
//! An entry is a byte for the access, the inode's number and a space, the path, and a zero. The engine empties the log
//! after each of the worker's replies.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::collections::BTreeSet;
use std::env;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Tells a worker where its log is.
pub const VARIABLE: &str = "KERNSPEC_PATH_LOG";
/// These hold no stored files, and are not logged.
const VIRTUAL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Read = 1,
    /// As by `stat`, which tells whether there is a file.
    Look,
    Write,
    /// To a server, which may read anything. It has no path.
    Connect,
}

/// Each has the number of the inode that was at its path just before the access, or 0 if there was none.
pub type Entries = BTreeSet<(Access, PathBuf, u64)>;

/// In the keeper. An entry that cannot be written is lost.
#[cfg(target_os = "linux")]
pub fn append(mut log: &File, access: Access, path: &std::path::Path) {
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;

    // A project may be in `/dev/shm`.
    let is_virtual = VIRTUAL_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm");
    if is_virtual {
        return;
    }
    let inode = format!("{} ", path.metadata().map_or(0, |found| found.ino()));
    if log.lock().is_ok() {
        let _ =
            log.write_all(&[&[access as u8], inode.as_bytes(), path.as_os_str().as_encoded_bytes(), b"\0"].concat());
        let _ = log.unlock();
    }
}

pub fn entries(log: &[u8]) -> Entries {
    let entry = |(number, rest): (&u8, &[u8])| {
        let (all, rest) = ([Access::Read, Access::Look, Access::Write, Access::Connect], String::from_utf8_lossy(rest));
        let (inode, path) = rest.split_once(' ')?;
        Some((all.into_iter().find(|&access| access as u8 == *number)?, path.into(), inode.parse().ok()?))
    };
    log.split(|byte| *byte == 0).filter_map(<[u8]>::split_first).filter_map(entry).collect()
}

/// In a worker: what any of its threads and children used during `work`. It is empty if the worker is not observed.
pub fn during<R>(work: impl FnOnce() -> R) -> (R, Entries) {
    let at_end = |mut log: File| {
        log.lock_shared().and_then(|()| log.seek(SeekFrom::End(0))).and_then(|_| log.unlock()).ok().map(|()| log)
    };
    let log = env::var_os(VARIABLE).and_then(|path| File::open(path).ok()).and_then(at_end);
    let (result, mut added) = (work(), Vec::new());
    let is_read = log.is_some_and(|mut log| log.lock_shared().and_then(|()| log.read_to_end(&mut added)).is_ok());
    (result, if is_read { entries(&added) } else { Entries::new() })
}
