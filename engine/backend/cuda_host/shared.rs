//! Emulates shared memory: poisons it for each thread block, and detects writes to the guards around each variable.

use std::slice;

use super::abi::{Declaration, Kernel};
use super::limits::{SHARED, STATIC_SHARED};
use crate::backend::{FaultKind, Result, stale};

/// The size in bytes of the guard on each side of a variable.
pub const GUARD: usize = 4096;

/// A `__shared__` variable or, if it has no declaration, the dynamic shared memory.
#[derive(Clone, Copy)]
struct Region {
    declaration: Option<Declaration>,
    start: *mut u8,
    size: usize,
    /// The allocated size, at least `size`. The trailing guard covers the excess, and `GUARD` bytes more.
    capacity: usize,
}

impl Region {
    /// The leading guard, the variable, and the trailing guard.
    fn parts(&mut self) -> [&mut [u8]; 3] {
        // SAFETY: this is the `bytes` of a `kernspec::Shared`, which no thread touches while the scheduler runs.
        let whole = unsafe { slice::from_raw_parts_mut(self.start.sub(GUARD), GUARD + self.capacity + GUARD) };
        let (before, rest) = whole.split_at_mut(GUARD);
        let (inside, after) = rest.split_at_mut(self.size);
        [before, inside, after]
    }

    fn name(&self) -> String {
        self.declaration.map_or("dynamic shared memory".to_owned(), |variable| format!("shared `{}`", variable.name))
    }
}

/// The shared memory of one compiled source. A variable is added when a thread first reaches its declaration.
#[derive(Default)]
pub struct SharedMemory {
    /// Whether the source has an `extern __shared__`. Only then is all of its 227 KiB poisoned, which is slow.
    is_dynamic: bool,
    /// The dynamic region comes first.
    regions: Vec<Region>,
    /// For each pass, the total size of the variables that it declared before any other pass did.
    static_bytes: Vec<usize>,
    pass: usize,
    variant: u32,
    block: u64,
}

impl SharedMemory {
    pub fn new(is_dynamic: bool) -> SharedMemory {
        SharedMemory { is_dynamic, ..SharedMemory::default() }
    }

    pub fn start_pass(&mut self, kernel: &Kernel, pass: usize, dynamic: usize, variant: u32) -> Result<()> {
        let capacity = if self.is_dynamic { SHARED } else { dynamic.min(SHARED) };
        let region = Region { declaration: None, start: kernel.dynamic_shared, size: dynamic, capacity };
        self.regions.splice(..self.regions.len().min(1), [region]);
        self.static_bytes.resize(self.static_bytes.len().max(pass + 1), 0);
        (self.pass, self.variant) = (pass, variant);
        self.declare(kernel)?;
        self.regions.iter_mut().flat_map(Region::parts).for_each(|part| fill(part, stale::for_block(variant, 0)));
        Ok(())
    }

    /// Adds and poisons the variables that the kernel has just declared, and checks the limits on shared memory.
    pub fn declare(&mut self, kernel: &Kernel) -> Result<()> {
        for declaration in kernel.take_declarations() {
            let Declaration { start, size, .. } = declaration;
            let mut region = Region { declaration: Some(declaration), start, size, capacity: size };
            for (part, block) in region.parts().into_iter().zip([0, self.block, 0]) {
                fill(part, stale::for_block(self.variant, block));
            }
            self.regions.push(region);
            self.static_bytes[self.pass] += size;
        }
        let fixed = self.static_bytes[self.pass];
        let total = fixed.saturating_add(self.regions[0].size);
        for (kind, used, limit) in [("static shared", fixed, STATIC_SHARED), ("shared", total, SHARED)] {
            if used > limit {
                let message = format!("the kernel needs {used} bytes of {kind} memory, and CUDA allows {limit}");
                return Err(FaultKind::Limit.because(message));
            }
        }
        Ok(())
    }

    pub fn start_block(&mut self, block: u64) {
        self.block = block;
        self.regions.iter_mut().for_each(|region| fill(region.parts()[1], stale::for_block(self.variant, block)));
    }

    /// The address and the size of each guard.
    pub fn guards(&self) -> impl Iterator<Item = [usize; 2]> {
        self.regions.iter().flat_map(|region| {
            let start = region.start.addr();
            [[start - GUARD, GUARD], [start + region.size, region.capacity - region.size + GUARD]]
        })
    }

    pub fn check_guards(&mut self) -> Result<()> {
        let pattern = stale::for_block(self.variant, 0);
        for region in &mut self.regions {
            let size = region.size;
            let [before, _, after] = region.parts();
            let stray = match (first_change(before, pattern), first_change(after, pattern)) {
                (_, Some(offset)) => format!("byte {}", size + offset),
                (Some(offset), None) => format!("{} bytes before the start", GUARD - offset),
                (None, None) => continue,
            };
            let name = region.name();
            return Err(FaultKind::StrayAccess.because(match region.declaration {
                Some(Declaration { site, .. }) => {
                    format!("{site}: a thread wrote {stray} of {name}, which has {size} bytes")
                }
                None => format!("a thread wrote {stray} of {name}, but the spec's `shared` gives it {size} bytes"),
            }));
        }
        Ok(())
    }

    /// The variable that holds an address, and the offset within it.
    fn find(&self, address: usize) -> Option<(&Region, usize)> {
        let mut offsets = self.regions.iter().map(|region| (region, address.wrapping_sub(region.start.addr())));
        offsets.find(|(region, offset)| *offset < region.size)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.find(address).is_some()
    }

    pub fn byte_at(&self, address: usize) -> Option<String> {
        self.find(address).map(|(region, offset)| format!("byte {offset} of {}", region.name()))
    }
}

fn fill(bytes: &mut [u8], pattern: u64) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(pattern.to_le_bytes());
    rest.copy_from_slice(&pattern.to_le_bytes()[..rest.len()]);
}

fn first_change(bytes: &[u8], pattern: u64) -> Option<usize> {
    let pattern = pattern.to_le_bytes();
    let intact = 8 * bytes.as_chunks().0.iter().take_while(|&&word| word == pattern).count();
    (intact..bytes.len()).find(|&index| bytes[index] != pattern[index % 8])
}
