//! Asks the loader which of the user's shared libraries a kernel has brought in, as it loaded or with `dlopen`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::user_files::SystemFolders;

struct Watch {
    system: SystemFolders,
    seen: BTreeSet<PathBuf>,
    /// The loader's count of loads when `seen` was last filled.
    loads: u64,
}

static WATCH: Mutex<Option<Watch>> = Mutex::new(None);

/// Call before loading `kernel`, which is not the user's file.
pub fn watch(system: &SystemFolders, kernel: PathBuf) {
    let mut watch = WATCH.lock().unwrap_or_else(PoisonError::into_inner);
    let start = || Watch { system: system.clone(), seen: libraries_after(&mut 0).into_iter().collect(), loads: 0 };
    watch.get_or_insert_with(start).seen.insert(kernel);
}

/// The user's libraries that were loaded since the last call.
pub fn newly() -> Vec<PathBuf> {
    let Some(Watch { system, seen, loads }) = &mut *WATCH.lock().unwrap_or_else(PoisonError::into_inner) else {
        return Vec::new();
    };
    let mut libraries = libraries_after(loads);
    libraries.retain(|path| seen.insert(path.clone()) && !system.has(path));
    libraries
}

/// Every loaded library, or none if the loader's count is still `loads`. It updates that count.
#[cfg(target_os = "linux")]
fn libraries_after(loads: &mut u64) -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    type Found = (u64, Vec<PathBuf>);
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader describes a library with a valid name, and `found` is the pair below.
        let (library, name, (loads, paths)) =
            unsafe { (&*library, CStr::from_ptr((*library).dlpi_name), &mut *found.cast::<Found>()) };
        if paths.is_empty() && std::mem::replace(loads, library.dlpi_adds) == library.dlpi_adds {
            return 1;
        }
        paths.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    let mut found: Found = (*loads, Vec::new());
    // SAFETY: `visit` takes its last argument for a `Found`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    *loads = found.0;
    found.1
}

/// Elsewhere, only what the linker read is known.
#[cfg(not(target_os = "linux"))]
fn libraries_after(_: &mut u64) -> Vec<PathBuf> {
    Vec::new()
}
