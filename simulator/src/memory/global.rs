//! An allocation in global memory, with its shadow, and what is needed to undo a run.

use std::ops::{Deref, DerefMut, Range};

use super::{Touches, address};
use crate::race::{PAGE_BYTES, Shadow, Stamp};
use crate::{Buffer, Owner, Role};

/// A `__device__` or `__constant__` variable.
pub struct Variable {
    pub name: String,
    pub bytes: Vec<u8>,
    pub is_constant: bool,
}

pub struct Allocation<'a> {
    pub name: String,
    pub owner: Owner,
    pub role: Role,
    pub bytes: Storage<'a>,
    pub writable_bytes: usize,
    /// The address of the first byte.
    pub base: u64,
    /// `None` unless it is the caller's.
    pub element: Option<&'a dyn Fn(i64) -> String>,
    /// `None` for an input that has not been written. It starts [`Self::shadow_offset`] bytes before the first byte.
    pub shadow: Option<Shadow>,
    /// Whether this launch has read it with no shadow.
    pub was_read_unseen: bool,
    /// Whether a copy or a fill has written all of it.
    is_filled: bool,
    /// The call that freed it.
    pub freed_by: Option<String>,
    /// What the running operation has accessed, where streams may race.
    pub touches: Option<Touches>,
    pub originals: Originals,
}

pub enum Storage<'a> {
    Lent(&'a mut [u8]),
    Own(Vec<u8>),
    /// Zeros that take no memory until they are touched.
    Sparse(memmap2::MmapMut),
}

/// Each page that has been written, as it was before.
#[derive(Default)]
pub struct Originals(Vec<Option<Box<[u8]>>>);

impl<'a> Allocation<'a> {
    pub fn new(name: String, owner: Owner, role: Role, bytes: Storage<'a>, base: u64) -> Allocation<'a> {
        Allocation {
            name,
            owner,
            role,
            writable_bytes: bytes.len(),
            bytes,
            base,
            element: None,
            shadow: (role != Role::Input).then(Shadow::default),
            was_read_unseen: false,
            is_filled: false,
            freed_by: None,
            touches: None,
            originals: Originals::default(),
        }
    }

    pub fn of_variable(index: usize, Variable { name, bytes, is_constant }: Variable) -> Allocation<'a> {
        let writable_bytes = if is_constant { 0 } else { bytes.len() };
        let base = address::of_allocation(index);
        Allocation { writable_bytes, ..Allocation::new(name, Owner::Module, Role::Input, Storage::Own(bytes), base) }
    }

    pub fn unused(index: usize) -> Allocation<'a> {
        let (bytes, base) = (Storage::Own(Vec::new()), address::of_allocation(index));
        Allocation::new("no buffer".into(), Owner::Module, Role::Input, bytes, base)
    }

    pub fn of_buffer(index: usize, buffer: &'a mut Buffer) -> Allocation<'a> {
        let base = address::of_allocation(index) + buffer.misalignment as u64 % 1024;
        Allocation {
            writable_bytes: buffer.bytes.len().saturating_sub(buffer.read_only_tail),
            element: Some(buffer.element),
            ..Allocation::new(buffer.name.into(), Owner::Caller, buffer.role, Storage::Lent(buffer.bytes), base)
        }
    }

    /// What is left of it for later runs: its bytes, with no history.
    pub fn after_run(self) -> Allocation<'static> {
        let (bytes, freed_by) = match (self.bytes, self.freed_by) {
            (Storage::Own(bytes), None) => (Storage::Own(bytes), None),
            (Storage::Sparse(bytes), None) => (Storage::Sparse(bytes), None),
            (_, freed_by) => (Storage::Own(Vec::new()), freed_by.or(Some("the caller, after an earlier call".into()))),
        };
        let role = if self.owner == Owner::Module { Role::Input } else { Role::InitialisedScratch };
        let allocation = Allocation::new(self.name, self.owner, role, bytes, self.base);
        Allocation { writable_bytes: self.writable_bytes, freed_by, ..allocation }
    }

    /// How many bytes a kernel may access.
    #[inline(always)]
    pub fn length(&self, is_write: bool) -> usize {
        match self.freed_by {
            Some(_) => 0,
            None if is_write => self.writable_bytes,
            None => self.bytes.len(),
        }
    }

    /// Names the element at a byte offset. Only the caller's buffers have a type, so others take that of the access.
    pub fn element_at(&self, offset: i64, element_bytes: usize) -> String {
        let (name, index) = (&self.name, offset.div_euclid(element_bytes as i64));
        match (self.element, self.owner) {
            (Some(element), _) => element(offset),
            (None, Owner::Module) => format!("{name}[{index}]"),
            _ if element_bytes == 1 => format!("byte {offset} of {name}"),
            _ => format!("element {index} of {name}"),
        }
    }

    /// Cells are aligned as addresses are.
    pub fn shadow_offset(&self) -> usize {
        self.base as usize % 16
    }

    pub fn is_initialised(&self) -> bool {
        self.is_filled || !matches!(self.role, Role::Output | Role::Scratch)
    }

    pub fn is_result(&self) -> bool {
        matches!(self.role, Role::Output | Role::Updated)
    }

    /// The parts of `range` that are initialised, in order.
    pub fn initialised(&mut self, range: Range<usize>) -> Vec<Range<usize>> {
        let (skew, is_initialised) = (self.shadow_offset(), self.is_initialised());
        let Some(shadow) = self.shadow.as_mut().filter(|_| !is_initialised) else { return vec![range] };
        let written = shadow.written(range.start + skew..range.end + skew).into_iter();
        written.map(|part| part.start - skew..part.end - skew).collect()
    }

    /// Gives out bytes for a copy or a fill to write.
    pub fn overwrite(&mut self, range: Range<usize>, stamp: Stamp) -> &mut [u8] {
        let first_page = range.start - range.start % PAGE_BYTES;
        (first_page..range.end).step_by(PAGE_BYTES).for_each(|offset| self.originals.save(&self.bytes, offset));
        self.is_filled |= range.len() == self.bytes.len();
        let (skew, is_initialised) = (self.shadow_offset(), self.is_initialised());
        if let Some(shadow) = self.shadow.as_mut().filter(|_| !is_initialised) {
            shadow.initialise(range.start + skew..range.end + skew, stamp);
        }
        &mut self.bytes[range]
    }

    /// Undoes every write, and forgets every access.
    pub fn roll_back(&mut self) {
        let pages = std::mem::take(&mut self.originals).0.into_iter().enumerate();
        for (number, original) in pages.filter_map(|(number, original)| Some((number, original?))) {
            self.bytes[number * PAGE_BYTES..][..original.len()].copy_from_slice(&original);
        }
        self.shadow.iter_mut().for_each(|shadow| *shadow = Shadow::default());
        (self.is_filled, self.touches) = (false, None);
    }

    pub fn shadow_bytes(&self) -> usize {
        let saved = self.originals.0.iter().flatten().map(|page| page.len());
        self.shadow.as_ref().map_or(0, Shadow::bytes_in_use) + saved.sum::<usize>()
    }
}

/// The position of the allocation that an address is in, or nearest to. `mapped` lists those at the host's addresses.
#[inline(always)]
pub fn allocation_at(allocations: &[Allocation], mapped: &[usize], address: u64) -> Option<usize> {
    let holds = |&index: &usize| address.wrapping_sub(allocations[index].base) <= allocations[index].bytes.len() as u64;
    let in_window = || {
        let is_there = |&index: &usize| allocations.get(index).is_some_and(|found| found.owner != Owner::Host);
        address::allocation_at(address).filter(is_there)
    };
    mapped.iter().copied().rfind(holds).or_else(in_window)
}

impl Deref for Storage<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Storage::Lent(bytes) => bytes,
            Storage::Own(bytes) => bytes,
            Storage::Sparse(bytes) => bytes,
        }
    }
}

impl DerefMut for Storage<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Storage::Lent(bytes) => bytes,
            Storage::Own(bytes) => bytes,
            Storage::Sparse(bytes) => bytes,
        }
    }
}

impl Originals {
    /// Call this before writing the byte at an offset.
    #[inline]
    pub fn save(&mut self, bytes: &[u8], offset: usize) {
        let number = offset / PAGE_BYTES;
        if self.0.get(number).is_none_or(Option::is_none) {
            self.0.resize(self.0.len().max(number + 1), None);
            self.0[number] = bytes.chunks(PAGE_BYTES).nth(number).map(Box::from);
        }
    }
}
