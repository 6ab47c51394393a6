//! Allocates memory between inaccessible pages, or fences, so that an access far out of bounds crashes.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::backend::{FaultKind, Result};

/// The width of a fence. A wrong index is often off by many rows, and a fence costs only address space.
pub const FENCE: usize = 16 << 20;

/// A page-aligned buffer. The trailing fence starts at the first page boundary after it.
pub struct Fenced {
    map: MmapMut,
    fence: usize,
    len: usize,
}

impl Fenced {
    pub fn new(bytes: &[u8]) -> Result<Fenced> {
        let mut fenced = Fenced::zeroed(bytes.len(), FENCE)?;
        fenced.copy_from_slice(bytes);
        Ok(fenced)
    }

    /// Allocates `len` zero bytes, with at least `fence` inaccessible bytes on each side.
    pub fn zeroed(len: usize, fence: usize) -> Result<Fenced> {
        let fence = fence.next_multiple_of(page_size());
        let map = || -> io::Result<Fenced> {
            let open = len.next_multiple_of(page_size());
            let mut map = MmapMut::map_anon(fence + open + fence)?;
            forbid(&mut map[..fence])?;
            forbid(&mut map[fence + open..])?;
            // A large buffer takes longer to fault in than to fill. A system without huge pages refuses the hint.
            #[cfg(target_os = "linux")]
            let _ = (open >= FENCE).then(|| map.advise_range(memmap2::Advice::HugePage, fence, open));
            Ok(Fenced { map, fence, len })
        };
        map().map_err(|error| FaultKind::Limit.because(format!("cannot allocate {len} bytes: {error}")))
    }

    #[cfg(target_os = "linux")]
    pub fn fence(&self) -> usize {
        self.fence
    }

    /// The addresses of the buffer and both fences.
    pub fn addresses(&self) -> std::ops::Range<usize> {
        self.map.as_ptr().addr()..self.map.as_ptr().addr() + self.map.len()
    }
}

#[cfg(target_os = "linux")]
impl Fenced {
    /// Maps `capacity` bytes of a file from `offset`, both multiples of the page size. The buffer starts empty.
    pub fn over(file: &std::fs::File, offset: u64, capacity: usize, fence: usize) -> io::Result<Fenced> {
        use std::os::fd::AsRawFd;
        let mut map = memmap2::MmapOptions::new().len(fence + capacity + fence).no_reserve_swap().map_anon()?;
        let (start, flags) = (map[fence..].as_mut_ptr().cast(), libc::MAP_SHARED | libc::MAP_FIXED);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: this replaces pages of our own mapping, which goes on to own and unmap them.
        if unsafe { libc::mmap(start, capacity, access, flags, file.as_raw_fd(), offset as libc::off_t) } != start {
            return Err(io::Error::last_os_error());
        }
        if fence > 0 {
            forbid(&mut map)?;
        }
        Ok(Fenced { map, fence, len: 0 })
    }

    pub fn capacity(&self) -> usize {
        self.map.len() - 2 * self.fence
    }

    /// They take a tenth of the time to make, to map again and to free. Linux gives them to shared memory only if it is
    /// asked like this, from 6.1 on.
    fn request_huge_pages(&mut self, range: std::ops::Range<usize>) {
        use kernspec_oracles::bulk::HUGE_PAGE;
        use rayon::prelude::*;
        const MADV_COLLAPSE: libc::c_int = 25;
        let bytes = &mut self.map[range];
        let skipped = bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len());
        // SAFETY: the page is ours, and neither call changes a byte. It cannot be collapsed while it is all a hole.
        bytes[skipped..].par_chunks_exact_mut(HUGE_PAGE).all(|page| unsafe {
            page.as_ptr().read_volatile();
            libc::madvise(page.as_mut_ptr().cast(), HUGE_PAGE, MADV_COLLAPSE) == 0
        });
    }

    /// Moves the trailing fence, if there is one, and clears the rest of the page before it.
    pub fn resize(&mut self, len: usize, is_sparse: bool) -> io::Result<()> {
        assert!(len <= self.capacity());
        let [old, new] = [self.len, len].map(|len| self.fence + len.next_multiple_of(page_size()));
        if self.fence > 0 && old != new {
            let access = if new > old { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
            protect(&mut self.map[old.min(new)..old.max(new)], access)?;
        }
        if new > old + (64 << 10) && !is_sparse {
            // The engine's mapping, which has no fences, comes first.
            if self.fence == 0 {
                self.request_huge_pages(old..new);
            }
            // Faulting the pages in one by one is several times slower. An older Linux refuses this hint, and does
            // that.
            let _ = self.map.advise_range(memmap2::Advice::PopulateRead, old, new - old);
        }
        self.len = len;
        self.map[self.fence + len..new].fill(0);
        Ok(())
    }
}

impl Deref for Fenced {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map[self.fence..][..self.len]
    }
}

impl DerefMut for Fenced {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.fence..][..self.len]
    }
}

#[cfg(unix)]
pub(super) fn page_size() -> usize {
    // SAFETY: `sysconf` only reads a setting, and this one always exists.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[cfg(unix)]
fn forbid(pages: &mut [u8]) -> io::Result<()> {
    protect(pages, libc::PROT_NONE)
}

#[cfg(unix)]
fn protect(pages: &mut [u8], access: libc::c_int) -> io::Result<()> {
    // SAFETY: these are whole pages of our own mapping, and `Fenced` hands out only those that are accessible.
    let status = unsafe { libc::mprotect(pages.as_mut_ptr().cast(), pages.len(), access) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(windows)]
fn page_size() -> usize {
    4096
}

#[cfg(windows)]
fn forbid(pages: &mut [u8]) -> io::Result<()> {
    const PAGE_NOACCESS: u32 = 1;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn VirtualProtect(address: *mut u8, size: usize, protection: u32, previous: *mut u32) -> i32;
    }
    // SAFETY: these are whole pages of our own mapping, which `Fenced` never hands out.
    let status = unsafe { VirtualProtect(pages.as_mut_ptr(), pages.len(), PAGE_NOACCESS, &mut 0) };
    if status != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
