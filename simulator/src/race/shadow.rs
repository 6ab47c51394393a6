//! Checks a warp's accesses to some memory against the earlier ones, and records them.

use std::ops::Range;

use super::page::PAGE_BYTES;
use super::pages::Pages;
use super::{Accessor, Stamp};
use crate::code::Strength;
use crate::lanes::{Lanes, Mask, WARP_SIZE, each, first};
use crate::memory::append;

const DEFERRED_READ_LIMIT: usize = 8192;

#[derive(Default)]
pub struct Shadow {
    pages: Pages,
    /// Reads of shared memory since the last barrier. Most are never followed by a write before the next barrier, so
    /// they reach their cells only when one comes near.
    deferred: Vec<DeferredRead>,
    /// A bit for each page that they touch, by its number modulo 64.
    deferred_pages: u64,
}

struct DeferredRead {
    stamp: Stamp,
    lanes: Mask,
    bytes: u32,
    offsets: [u32; WARP_SIZE],
}

/// A lane, and the earlier access that it races with.
pub struct Race {
    pub lane: usize,
    pub earlier: Stamp,
    pub earlier_is_write: bool,
}

/// Where each lane's bytes are: at its address plus a bias.
#[derive(Clone, Copy)]
pub struct Offsets<'a> {
    pub addresses: &'a Lanes,
    pub bias: u64,
}

impl Offsets<'_> {
    #[inline(always)]
    pub fn at(self, lane: usize) -> usize {
        self.addresses[lane].wrapping_add(self.bias) as usize
    }

    #[inline(always)]
    pub fn plus(self, bytes: usize) -> Self {
        Offsets { bias: self.bias.wrapping_add(bytes as u64), ..self }
    }

    /// For shared memory, which is small.
    #[inline(always)]
    pub fn to_array(self) -> [u32; WARP_SIZE] {
        std::array::from_fn(|lane| self.at(lane) as u32)
    }
}

impl Shadow {
    /// Returns the lanes that read uninitialised bytes.
    #[inline(always)]
    pub fn read(&mut self, by: &Accessor, offsets: Offsets, bytes: usize, lanes: Mask) -> Result<Mask, Race> {
        let (mut suspects, mut pages, mut left) = (0, 0, lanes);
        // Nearly every read is of a cell that was written between these two.
        let (oldest, span) = (by.initialised_from.0, by.horizon.0 - by.initialised_from.0);
        while left != 0 {
            let number = offsets.at(first(left)) / PAGE_BYTES;
            let page = &*self.pages.open(number, bytes);
            pages |= page_bit(number);
            let is_suspect = |cell| page.last_write(cell).0.wrapping_sub(oldest) >= span;
            while let Some(lane) = each(left).next().filter(|&lane| offsets.at(lane) / PAGE_BYTES == number) {
                left &= left - 1;
                let mut cells = page.cells(offsets.at(lane), bytes);
                let is_one_cell = bytes == 1 << page.shift;
                suspects |=
                    Mask::from(if is_one_cell { is_suspect(cells.start) } else { cells.any(is_suspect) }) << lane;
            }
        }
        let uninitialised = if suspects == 0 { 0 } else { self.check_reads(by, offsets, bytes, suspects)? };
        if by.strength == Strength::Speculative {
            return Ok(uninitialised);
        }
        if by.is_shared() {
            self.defer(
                by,
                DeferredRead { stamp: by.stamp, lanes, bytes: bytes as u32, offsets: offsets.to_array() },
                pages,
            );
        } else {
            self.record_reads(by, by.stamp, |lane| offsets.at(lane), bytes, lanes);
        }
        Ok(uninitialised)
    }

    #[inline(never)]
    fn check_reads(&mut self, by: &Accessor, offsets: Offsets, bytes: usize, lanes: Mask) -> Result<Mask, Race> {
        let mut uninitialised = 0;
        for lane in each(lanes) {
            let page = &*self.pages.open(offsets.at(lane) / PAGE_BYTES, bytes);
            for cell in page.cells(offsets.at(lane), bytes) {
                let last = page.last_write(cell);
                if last >= by.horizon && by.strength != Strength::Speculative {
                    let race = |earlier| Race { lane, earlier, earlier_is_write: true };
                    page.check_read(by, cell, by.stamp.of_lane(lane), last).map_err(race)?;
                }
                uninitialised |= Mask::from(last < by.initialised_from) << lane;
            }
        }
        Ok(uninitialised)
    }

    /// `keeps_value` says that the bytes hold the value already. Returns whether they were initialised too.
    #[inline(always)]
    pub fn write(
        &mut self,
        by: &Accessor,
        lane: usize,
        offset: usize,
        bytes: usize,
        keeps_value: bool,
    ) -> Result<bool, Race> {
        if self.deferred_pages & page_bit(offset / PAGE_BYTES) != 0 {
            self.record_deferred(by);
        }
        let page = self.pages.open(offset / PAGE_BYTES, bytes);
        let (cells, own) = (page.cells(offset, bytes), by.stamp.of_lane(lane));
        let is_silent = keeps_value && cells.clone().all(|cell| page.last_write(cell) >= by.initialised_from);
        for cell in cells {
            let race = |(earlier, earlier_is_write)| Race { lane, earlier, earlier_is_write };
            page.write(by, cell, own, is_silent).map_err(race)?;
        }
        Ok(is_silent)
    }

    /// Gives an asynchronous copy the stamp of its completion.
    pub fn complete(&mut self, offset: usize, bytes: usize, stamp: Stamp) {
        let page = self.pages.open(offset / PAGE_BYTES, bytes);
        let cells = page.cells(offset, bytes);
        for write in page.writes[cells].iter_mut().filter(|write| write.time() == Stamp::IN_FLIGHT) {
            *write = stamp.with_spread(write.spread());
        }
    }

    /// A byte of ones for each byte of an access that nothing has written.
    pub fn unwritten_bits(&mut self, by: &Accessor, offset: usize, bytes: usize) -> u128 {
        let page = self.pages.open(offset / PAGE_BYTES, bytes);
        let cell_bits = 8 << page.shift;
        let unwritten =
            page.cells(offset, bytes).zip(0..).filter(|&(cell, _)| page.last_write(cell) < by.initialised_from);
        unwritten.fold(0, |bits, (_, index)| bits | u128::MAX >> (128 - cell_bits) << (index * cell_bits))
    }

    /// Marks bytes as written by the host, between launches.
    pub fn initialise(&mut self, Range { mut start, end }: Range<usize>, stamp: Stamp) {
        while start < end {
            let bytes = 1 << (start | 16).trailing_zeros().min((end - start).ilog2());
            let page = self.pages.open(start / PAGE_BYTES, bytes);
            page.cells(start, bytes).for_each(|cell| page.initialise(cell, stamp));
            start += bytes;
        }
    }

    /// The parts of a range that have been written, in order.
    pub fn written(&mut self, Range { mut start, end }: Range<usize>) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        while start < end {
            if self.pages.is_untouched(start / PAGE_BYTES) {
                start = (start + 1).next_multiple_of(PAGE_BYTES);
                continue;
            }
            let page = self.pages.open(start / PAGE_BYTES, 16);
            let next = (start + 1).next_multiple_of(1 << page.shift).min(end);
            if page.last_write((start % PAGE_BYTES) >> page.shift) != Stamp::NONE {
                append(&mut parts, start..next);
            }
            start = next;
        }
        parts
    }

    pub fn bytes_in_use(&self) -> usize {
        self.pages.bytes_in_use()
    }

    #[inline(always)]
    fn defer(&mut self, by: &Accessor, read: DeferredRead, pages: u64) {
        if self.deferred.len() == DEFERRED_READ_LIMIT
            || self.deferred.last().is_some_and(|last| last.stamp < by.horizon)
        {
            self.record_deferred(by);
        }
        self.deferred.push(read);
        self.deferred_pages |= pages;
    }

    /// The reads are all from before the last barrier, or all from after it.
    fn record_deferred(&mut self, by: &Accessor) {
        let mut deferred = std::mem::take(&mut self.deferred);
        for read in deferred.iter().take_while(|read| read.stamp >= by.horizon) {
            self.record_reads(by, read.stamp, |lane| read.offsets[lane] as usize, read.bytes as usize, read.lanes);
        }
        deferred.clear();
        (self.deferred, self.deferred_pages) = (deferred, 0);
    }

    #[inline(never)]
    fn record_reads(
        &mut self,
        by: &Accessor,
        stamp: Stamp,
        offset: impl Fn(usize) -> usize,
        bytes: usize,
        lanes: Mask,
    ) {
        for lane in each(lanes) {
            let page = self.pages.open(offset(lane) / PAGE_BYTES, bytes);
            page.cells(offset(lane), bytes).for_each(|cell| page.record_read(by, cell, stamp.of_lane(lane)));
        }
    }
}

fn page_bit(number: usize) -> u64 {
    1 << (number % 64)
}
