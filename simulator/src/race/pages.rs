//! Holds a shadow's pages, and packs those that a kernel has moved on from.
//!
//! A stamp has 8 bytes, however narrow its cell. But neighbouring cells mostly belong to neighbouring threads, so their
//! stamps form a few arithmetic runs.

use std::collections::VecDeque;

use super::Stamp;
use super::page::Page;

/// This many pages stay unpacked, which is all of a block's shared memory.
const OPEN_PAGES: usize = 128;

#[derive(Default)]
pub struct Pages {
    slots: Vec<Slot>,
    /// The oldest first.
    open: VecDeque<usize>,
    /// Each page that had to be unpacked lets one more stay open, so a kernel that keeps coming back never thrashes.
    reopened: usize,
}

#[derive(Default)]
enum Slot {
    #[default]
    Untouched,
    Open(Box<Page>),
    Packed(Box<Packed>),
}

struct Packed {
    shift: u32,
    lists: [Vec<Run>; 4],
}

struct Run {
    first: u64,
    step: u64,
    length: u64,
}

impl Pages {
    /// The page, with cells no wider than an access.
    #[inline(always)]
    pub fn open(&mut self, number: usize, bytes: usize) -> &mut Page {
        let shift = bytes.trailing_zeros();
        if !matches!(self.slots.get(number), Some(Slot::Open(page)) if page.shift <= shift) {
            self.prepare(number, shift);
        }
        let Slot::Open(page) = &mut self.slots[number] else { unreachable!("the page was just opened") };
        page
    }

    pub fn is_untouched(&self, number: usize) -> bool {
        matches!(self.slots.get(number), None | Some(Slot::Untouched))
    }

    pub fn bytes_in_use(&self) -> usize {
        let bytes = |slot: &Slot| match slot {
            Slot::Untouched => 0,
            Slot::Open(page) => size_of::<Page>() + size_of::<Stamp>() * page.stamp_count(),
            Slot::Packed(packed) => packed.bytes(),
        };
        size_of_val(&self.slots[..]) + self.slots.iter().map(bytes).sum::<usize>()
    }

    #[cold]
    fn prepare(&mut self, number: usize, shift: u32) {
        if number >= self.slots.len() {
            self.slots.resize_with(number + 1, Slot::default);
        }
        let slot = std::mem::take(&mut self.slots[number]);
        if !matches!(slot, Slot::Open(_)) {
            self.reopened += usize::from(matches!(slot, Slot::Packed(_)));
            self.make_room();
            self.open.push_back(number);
        }
        let mut page = match slot {
            Slot::Untouched => Box::new(Page::new(shift)),
            Slot::Open(page) => page,
            Slot::Packed(packed) => Box::new(packed.unpack()),
        };
        if shift < page.shift {
            page.narrow(shift);
        }
        self.slots[number] = Slot::Open(page);
    }

    fn make_room(&mut self) {
        if self.open.len() >= OPEN_PAGES + self.reopened
            && let Some(oldest) = self.open.pop_front()
            && let Slot::Open(page) = &mut self.slots[oldest]
        {
            let packed = Packed { shift: page.shift, lists: page.lists().map(|stamps| runs(stamps)) };
            if packed.bytes() < size_of::<Stamp>() * page.stamp_count() {
                self.slots[oldest] = Slot::Packed(Box::new(packed));
            }
        }
    }
}

impl Packed {
    fn bytes(&self) -> usize {
        size_of::<Packed>() + self.lists.iter().map(|runs| size_of_val(&runs[..])).sum::<usize>()
    }

    fn unpack(&self) -> Page {
        let mut page = Page::new(self.shift);
        for (stamps, runs) in page.lists().into_iter().zip(&self.lists) {
            stamps.reserve_exact(runs.iter().map(|run| run.length as usize).sum());
            runs.iter().for_each(|run| stamps.extend((0..run.length).map(|index| run.at(index))));
        }
        page
    }
}

impl Run {
    fn at(&self, index: u64) -> Stamp {
        Stamp(self.first.wrapping_add(self.step.wrapping_mul(index)))
    }
}

fn runs(mut stamps: &[Stamp]) -> Vec<Run> {
    let mut runs = Vec::new();
    while let [first, rest @ ..] = stamps {
        let mut run =
            Run { first: first.0, step: rest.first().map_or(0, |second| second.0.wrapping_sub(first.0)), length: 0 };
        run.length = stamps.iter().zip(0..).take_while(|&(&stamp, index)| stamp == run.at(index)).count() as u64;
        stamps = &stamps[run.length as usize..];
        runs.push(run);
    }
    runs.shrink_to_fit();
    runs
}
