//! Memory that the engine and a worker both have mapped, so that a launch's buffers are never copied between them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Mutex;

use super::protocol::Region;
use crate::backend::{Bytes, FENCE, Fenced};

/// Every region then starts at a huge page.
const MIN_CAPACITY: usize = kernspec_oracles::bulk::HUGE_PAGE;

/// A larger region gives its pages back while its worker is idle.
const MOST_KEPT_CAPACITY: usize = 2 * MIN_CAPACITY;

/// Those of workers that have ended. Making a huge page can take as long as twenty small cases do.
static SPARE: Mutex<Vec<Arena>> = Mutex::new(Vec::new());

pub fn memory_file() -> io::Result<File> {
    // SAFETY: the name is NUL-terminated.
    match unsafe { libc::memfd_create(c"kernspec".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the new descriptor has no other owner.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

/// The path by which another process opens one of this process's files.
pub fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// A memory-backed file, with one region for each buffer of a launch.
pub struct Arena {
    file: File,
    /// Each region with its mapping, which is `None` while lent out.
    slots: Vec<(Region, Option<Fenced>)>,
    /// The next free offset. Offsets are never reused, so a worker can identify a region by its offset.
    end: u64,
}

impl Arena {
    /// The engine's arena for a new worker, and the path by which that opens it.
    pub fn new() -> io::Result<(Arena, String)> {
        let arena = match SPARE.lock().ok().and_then(|mut spare| spare.pop()) {
            Some(spare) => spare,
            None => Arena { file: memory_file()?, slots: Vec::new(), end: 0 },
        };
        let path = path_of(&arena.file);
        Ok((arena, path))
    }

    /// Leaves a small arena to a later worker. No process but the engine may still have it mapped.
    pub fn retire(self) {
        let is_small = self.slots.iter().all(|(region, _)| region.capacity <= MOST_KEPT_CAPACITY);
        if let Some(mut spare) = SPARE.lock().ok().filter(|_| is_small) {
            spare.push(self);
        }
    }

    /// Opens the engine's arena from a worker.
    pub fn open(path: &str) -> io::Result<Arena> {
        // Under a runner with its own PID namespace, the path could name another process's file.
        if !std::fs::read_link(path)?.to_string_lossy().starts_with("/memfd:kernspec") {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Arena { file: File::options().read(true).write(true).open(path)?, slots: Vec::new(), end: 0 })
    }

    /// In the engine: returns memory of each size. It is not cleared, unless it is `sparse`.
    pub fn lend(&mut self, sizes: &[usize], sparse: &[bool]) -> io::Result<Vec<Bytes>> {
        let mut regions = Vec::new();
        for (position, &size) in sizes.iter().enumerate() {
            let known = self.slots.get(position).map(|(region, _)| *region);
            let is_sparse = sparse.get(position) == Some(&true);
            regions.push(match known.filter(|region| region.capacity >= size && !region.is_sparse && !is_sparse) {
                Some(region) => region,
                None => {
                    known.into_iter().for_each(|region| self.clear(region));
                    let region =
                        Region { offset: self.end, capacity: size.next_power_of_two().max(MIN_CAPACITY), is_sparse };
                    self.end += region.capacity as u64;
                    self.file.set_len(self.end)?;
                    region
                }
            });
        }
        regions
            .into_iter()
            .zip(sizes)
            .enumerate()
            .map(|(slot, (region, &size))| self.map(slot, region, size, 0))
            .collect()
    }

    /// In a worker: maps the region that the engine has lent for a buffer, between inaccessible pages.
    pub fn borrow(&mut self, slot: usize, region: Region, size: usize) -> io::Result<Bytes> {
        self.map(slot, region, size, FENCE)
    }

    /// In a worker: maps all of the region that follows those of so many `buffers`.
    pub fn borrow_stage(&mut self, buffers: usize, stage: Region) -> io::Result<Bytes> {
        // It is mapped whole, and gets its pages as they are used.
        self.map(buffers, Region { is_sparse: true, ..stage }, stage.capacity, 0)
    }

    fn map(&mut self, slot: usize, region: Region, size: usize, fence: usize) -> io::Result<Bytes> {
        self.slots.resize_with(self.slots.len().max(slot + 1), Default::default);
        let (known, kept) = &mut self.slots[slot];
        let mut pages = match kept.take().filter(|pages| *known == region && pages.fence() == fence) {
            Some(pages) => pages,
            None => Fenced::over(&self.file, region.offset, region.capacity, fence)?,
        };
        *known = region;
        pages.resize(size, region.is_sparse).map(|()| Bytes::Shared(pages))
    }

    /// The regions of the first `count` buffers.
    pub fn regions(&self, count: usize) -> Vec<Region> {
        self.slots[..count].iter().map(|(region, _)| *region).collect()
    }

    /// The parts of a buffer that have pages, in order.
    pub fn touched(&self, buffer: usize) -> Vec<Range<usize>> {
        let Region { offset, capacity, .. } = self.slots[buffer].0;
        let seek = |from: usize, what| {
            // SAFETY: the file is open, and nothing uses its position.
            let found = unsafe { libc::lseek(self.file.as_raw_fd(), (offset + from as u64) as libc::off_t, what) };
            u64::try_from(found).map_or(capacity, |found| capacity.min((found - offset) as usize))
        };
        let next = |from: usize| {
            let start = Some(seek(from, libc::SEEK_DATA)).filter(|&start| start < capacity)?;
            Some(start..seek(start, libc::SEEK_HOLE))
        };
        std::iter::successors(next(0), |last| next(last.end)).collect()
    }

    /// Keeps the mappings for the next launch.
    pub fn take_back(&mut self, memory: impl IntoIterator<Item = Bytes>) {
        memory.into_iter().enumerate().for_each(|(slot, bytes)| self.take_back_at(slot, bytes));
    }

    pub fn take_back_at(&mut self, slot: usize, bytes: Bytes) {
        if let (Some((_, kept)), Bytes::Shared(pages)) = (self.slots.get_mut(slot), bytes) {
            *kept = Some(pages);
        }
    }

    /// Gives the pages of large buffers back to the system.
    pub fn shrink(&self) {
        let large = self.slots.iter().filter(|(region, _)| region.capacity > MOST_KEPT_CAPACITY);
        large.for_each(|(region, _)| self.clear(*region));
    }

    fn clear(&self, Region { offset, capacity, .. }: Region) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the file is ours, and the region is not lent out. If the call fails, the pages just stay allocated.
        unsafe { libc::fallocate(self.file.as_raw_fd(), mode, offset as libc::off_t, capacity as libc::off_t) };
    }
}
