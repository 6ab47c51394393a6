//! Turns addresses in a loaded kernel into lines of the user's source, from the library's DWARF.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

use std::path::{Path, PathBuf};

use gimli::{Dwarf, EndianSlice, NativeEndian};
use object::{Object, ObjectSection};

use super::Library;
use crate::backend::{Location, Result};
use crate::language::Source;

/// Gives the name to show for a file of the user's, and `None` for any other.
type NameOf = Box<dyn Fn(&str) -> Option<String>>;

pub struct Lines {
    /// The library's file, and the path by which the loader knows it.
    bytes: Vec<u8>,
    library: PathBuf,
    name_of: NameOf,
}

impl Lines {
    pub fn new(library: &Library, name_of: NameOf) -> Result<Lines> {
        Ok(Lines { bytes: library.bytes()?, library: library.path().into(), name_of })
    }

    /// For a library of a source and its `sources`, whose own headers are in its include folders.
    #[cfg(target_os = "linux")]
    pub fn of(library: &Library, source: &Source) -> Result<Lines> {
        let linked = source.launcher.iter().flat_map(|host| &host.linked).map(|file| &file.path);
        let (header_folders, sources) =
            (source.include.clone(), Vec::from_iter([&source.path].into_iter().chain(linked).cloned()));
        let name_of = move |file: &str| {
            // A relative path is joined to the folder in which it was compiled, which for a cached build may be another.
            let named = sources.iter().filter(|source| Path::new(file).ends_with(source.trim_start_matches("./")));
            if let Some(source) = named.max_by_key(|source| source.len()) {
                return Some(source.clone());
            }
            let is_header = header_folders.iter().any(|folder| Path::new(file).starts_with(folder));
            (is_header && Path::new(file).exists()).then(|| file.into())
        };
        Lines::new(library, Box::new(name_of))
    }

    /// The innermost call that is in the user's own files. An intrinsic's header is not.
    pub fn innermost(&self, return_addresses: &[usize]) -> Option<Location> {
        let file = object::File::parse(&self.bytes[..]).ok()?;
        let section = |id: gimli::SectionId| -> gimli::Result<_> {
            let bytes = file.section_by_name(id.name()).and_then(|section| section.data().ok());
            Ok(EndianSlice::new(bytes.unwrap_or_default(), NativeEndian))
        };
        let context = addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
        return_addresses.iter().find_map(|&address| {
            let mut frames = context.find_frames(self.offset(address.checked_sub(1)?)?).skip_all_loads().ok()?;
            std::iter::from_fn(|| frames.next().ok()?).find_map(|frame| {
                let location = frame.location?;
                Some(Location { file: (self.name_of)(location.file?)?, line: location.line? })
            })
        })
    }

    /// `None` for an address in another library.
    #[cfg(unix)]
    fn offset(&self, address: usize) -> Option<u64> {
        // SAFETY: `dladdr` only looks the address up. If it finds a library, it gives the name of its file.
        let (base, name) = unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            let is_found = libc::dladdr(std::ptr::without_provenance(address), &mut found) != 0;
            is_found.then(|| (found.dli_fbase.addr(), std::ffi::CStr::from_ptr(found.dli_fname)))?
        };
        (name.to_bytes() == self.library.as_os_str().as_encoded_bytes()).then(|| (address - base) as u64)
    }

    #[cfg(not(unix))]
    fn offset(&self, _: usize) -> Option<u64> {
        None
    }
}
