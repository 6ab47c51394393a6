//! All that one run of a compiler has depended on, by which a later run knows that it would give the same output.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::build_folder::BuildFolder;
use super::cache;
use crate::backend::path_log::{self, Access};

/// A file that is younger may have changed as it was read, or may change again within its clock's tick.
const LEAST_AGE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Footprint {
    surroundings: u64,
    /// Each path that was read, run or looked for, the system's too.
    paths: Vec<(Access, PathBuf, Stamp)>,
}

/// An `identity` is the number of the device, and that of the inode.
#[derive(PartialEq, Serialize, Deserialize)]
#[cfg_attr(not(unix), allow(dead_code))]
enum Stamp {
    Absent,
    /// One whose names were not listed.
    Folder {
        identity: [u64; 2],
    },
    /// `changed` is the inode's time, in seconds and nanoseconds, which no program can set back.
    Contents {
        identity: [u64; 2],
        length: u64,
        changed: [i64; 2],
    },
}

impl Stamp {
    /// Whether it is still that of the `inode` that was used, and has been since the second `settled`.
    fn is_as_used(&self, inode: u64, settled: i64) -> bool {
        match self {
            Stamp::Absent => inode == 0,
            Stamp::Folder { identity } => identity[1] == inode,
            Stamp::Contents { identity, changed, .. } => identity[1] == inode && changed[0] < settled,
        }
    }
}

impl Footprint {
    /// There is none if `work` cannot be observed, writes a file, asks a server, or reads a file that has no sure stamp.
    /// What other threads use meanwhile counts too, so no other build may run beside it.
    pub fn of<R>(work: impl FnOnce() -> R) -> (R, Option<Footprint>) {
        let settled = (SystemTime::now() - LEAST_AGE).duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
        let (result, mut used) = path_log::during(work);
        used.retain(|(_, path, _)| !BuildFolder::any_holds(path));
        let stamped = |(access, path, inode): (Access, PathBuf, u64)| {
            // The log has no exact name for a path that is not UTF-8.
            let is_named = !path.to_str()?.contains(char::REPLACEMENT_CHARACTER);
            let is_sure = is_named && matches!(access, Access::Read | Access::Look);
            let stamp = is_sure.then(|| stamp(access, &path))?.filter(|stamp| stamp.is_as_used(inode, settled))?;
            Some((access, path, stamp))
        };
        let paths = used.into_iter().map(stamped).collect::<Option<Vec<_>>>().filter(|paths| !paths.is_empty());
        (result, paths.and_then(|paths| Some(Footprint { surroundings: surroundings()?, paths })))
    }

    pub fn is_unchanged(&self) -> bool {
        surroundings() == Some(self.surroundings)
            && self.paths.iter().all(|(access, path, known)| stamp(*access, path).as_ref() == Some(known))
    }
}

/// A hash of the variables, the working directory, this program's age, and the machine's boot, which stands for its CPU.
fn surroundings() -> Option<u64> {
    let mut variables = Vec::from_iter(env::vars_os());
    variables.retain(|(name, _)| name != cache::RUN_VARIABLE && name != path_log::VARIABLE);
    variables.sort();
    let (mut hasher, installed) = (DefaultHasher::new(), fs::metadata("/proc/self/exe").ok()?.modified().ok()?);
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    (variables, env::current_dir().ok()?, installed, boot).hash(&mut hasher);
    Some(hasher.finish())
}

/// It repeats the access, so that the log, and with it a certificate, has the same paths as if the compiler had run.
#[cfg(unix)]
fn stamp(access: Access, path: &Path) -> Option<Stamp> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    let open = || fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?.metadata();
    let found = match if access == Access::Read { open() } else { fs::metadata(path) } {
        Ok(found) => found,
        Err(error) => return matches!(error.kind(), NotFound | NotADirectory).then_some(Stamp::Absent),
    };
    let (identity, changed) = ([found.dev(), found.ino()], [found.ctime(), found.ctime_nsec()]);
    if found.is_dir() && access == Access::Look {
        return Some(Stamp::Folder { identity });
    }
    (found.is_file() || found.is_dir()).then_some(Stamp::Contents { identity, length: found.len(), changed })
}

#[cfg(not(unix))]
fn stamp(_: Access, _: &Path) -> Option<Stamp> {
    None
}
