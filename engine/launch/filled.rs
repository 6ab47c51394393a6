//! Fills the buffers of a large case, and looks through them in place after its launch.

use std::hash::BuildHasher;
use std::ops::Range;

use kernspec_oracles::bulk::{generate, map_blocks, map_ranges};
use kernspec_oracles::dtype::Values;
use kernspec_oracles::{by_size, vectorised};

use super::buffers::{self, BYTES_AT_ONCE, Contents, LEADING_GUARD, places_in};
use super::readback::all_differ;
use crate::plan::Tensor;

/// A buffer after the launch.
pub struct Filled<'b> {
    pub before: &'b Contents<'b>,
    pub(super) bytes: &'b [u8],
    /// The parts that exist.
    pub(super) parts: Vec<Range<usize>>,
    /// What [`fill`] returned.
    pub(super) digests: Vec<u64>,
}

fn digest(block: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(block)
}

/// For an input, returns the digest of each block. They show that it is unchanged, without making it again.
pub(super) fn fill(contents: &Contents, bytes: &mut [u8], parts: &[Range<usize>]) -> Vec<u64> {
    let mut digests = Vec::new();
    for part in parts {
        let each = map_blocks(&mut bytes[part.clone()], BYTES_AT_ONCE, &|at, block| {
            contents.part(part.start + at.start, block);
            contents.is_read_only().then(|| digest(block))
        });
        digests.extend(each.into_iter().flatten());
    }
    digests
}

/// What a scan found in one output, as row-major indices. Each block of it adds a few at most.
#[derive(Default)]
pub struct Scan {
    /// Those that still hold their poison, and how many do in all.
    pub unwritten: Vec<usize>,
    pub unwritten_count: usize,
    pub nonfinite: Vec<usize>,
    /// Every one that has changed, if the scan was asked for them.
    pub changed: Vec<usize>,
}

impl Filled<'_> {
    /// Calls `visit` with the offset of each block of `range` that exists, its bytes before the launch, and after it.
    fn map<R: Send>(&self, range: Range<usize>, visit: &(impl Fn(usize, &[u8], &[u8]) -> R + Sync)) -> Vec<R> {
        let (before, bytes) = (self.before, self.bytes);
        let part = |part: &Range<usize>| {
            let (start, end) = (part.start.max(range.start), part.end.min(range.end));
            map_ranges(end.saturating_sub(start), BYTES_AT_ONCE, &|at| {
                let earlier = &mut [0; BYTES_AT_ONCE][..at.len()];
                before.part(start + at.start, earlier);
                visit(start + at.start, earlier, &bytes[start + at.start..][..at.len()])
            })
        };
        self.parts.iter().flat_map(part).collect()
    }

    /// The first place that has changed in a guard, or else anywhere in an input. It counts elements from the tensor's first.
    pub fn stray_write(&self) -> Option<(isize, bool)> {
        let (tensor, end) = (self.before.tensor, self.before.end);
        let first_change = |range| {
            let first = |start, before: &[u8], after: &[u8]| {
                (before != after).then(|| start + before.iter().zip(after).take_while(|(a, b)| a == b).count())
            };
            let place = places_in(self.map(range, &first).into_iter().flatten().next()?, tensor.dtype);
            Some(place as isize - (places_in(LEADING_GUARD, tensor.dtype) + tensor.layout.offset) as isize)
        };
        let outside = first_change(0..LEADING_GUARD).or_else(|| first_change(end..self.bytes.len()));
        let may_differ = || self.before.is_read_only() && !self.has_its_digests();
        let inside = || may_differ().then(|| first_change(LEADING_GUARD..end)).flatten();
        outside.map(|place| (place, true)).or_else(|| Some((inside()?, false)))
    }

    fn has_its_digests(&self) -> bool {
        let of_part =
            |part: &Range<usize>| map_ranges(part.len(), BYTES_AT_ONCE, &|at| digest(&self.bytes[part.clone()][at]));
        self.parts.iter().flat_map(of_part).eq(self.digests.iter().copied())
    }

    /// Whether it holds all of an input that the kernel may not write.
    pub fn is_whole_input(&self) -> bool {
        self.before.is_read_only() && self.parts.first() == Some(&(0..self.bytes.len()))
    }

    /// Elements of a plain input.
    pub fn values(&self, indices: &[usize]) -> Values {
        let (dtype, body) = (self.before.tensor.dtype, &self.bytes[LEADING_GUARD..]);
        by_size!(dtype, |SIZE| {
            let elements = body.as_chunks::<SIZE>().0;
            let picked = generate::<[u8; SIZE]>(indices.len(), &|at, picked| {
                picked.iter_mut().zip(&indices[at]).for_each(|(slot, &index)| *slot = elements[index]);
            });
            Values::decode(picked.as_flattened(), dtype)
        })
    }

    pub fn values_of(&self, output: &Tensor, indices: &[usize]) -> Values {
        let (guard, mut bits) = (places_in(LEADING_GUARD, output.dtype), Vec::new());
        for &index in indices {
            output
                .layout
                .for_each(index..index + 1, |place| bits.push(buffers::read(self.bytes, output.dtype, guard + place)));
        }
        Values::from_bits(bits.into_iter(), output.dtype)
    }

    pub fn scan(&self, output: &Tensor, lists_changes: bool) -> Scan {
        const MOST_OF_A_BLOCK: usize = 2;
        let (dtype, is_poisoned) = (output.dtype, self.before.is_poisoned());
        let note = |scan: &mut Scan, index: usize, before: u64, after: u64, is_finite: bool| {
            if before != after && lists_changes {
                scan.changed.push(index);
            }
            if before == after && is_poisoned {
                scan.unwritten_count += 1;
                scan.unwritten.extend((scan.unwritten.len() < MOST_OF_A_BLOCK).then_some(index));
            } else if !is_finite && scan.nonfinite.len() < MOST_OF_A_BLOCK {
                scan.nonfinite.push(index);
            }
        };
        let mut all = Scan::default();
        if !(self.before.is_plain && output.layout.is_packed()) {
            buffers::for_each_element(output, |index, at| {
                let [before, after] = [self.before.whole(), self.bytes].map(|bytes| buffers::read(bytes, dtype, at));
                note(&mut all, index, before, after, !dtype.is_float() || dtype.float_from_bits(after).is_finite());
            });
            return all;
        }
        let block = |start: usize, before: &[u8], after: &[u8]| {
            let (mut scan, first) = (Scan::default(), (start - LEADING_GUARD) / dtype.size());
            let floats = if let Values::Float(floats) = Values::decode(after, dtype) { floats } else { Vec::new() };
            let is_ordinary = !lists_changes
                && (!is_poisoned || all_differ(before, after, dtype))
                && vectorised!(floats.iter().fold(true, |all, value| all & (value.abs() <= f64::MAX)));
            for at in (0..after.len() / dtype.size()).take_while(|_| !is_ordinary) {
                let [before, after] = [before, after].map(|bytes| buffers::read(bytes, dtype, at));
                note(&mut scan, first + at, before, after, floats.get(at).is_none_or(|value| value.is_finite()));
            }
            scan
        };
        for scan in self.map(LEADING_GUARD..LEADING_GUARD + output.layout.count() * dtype.size(), &block) {
            all.unwritten.extend(scan.unwritten);
            all.unwritten_count += scan.unwritten_count;
            all.nonfinite.extend(scan.nonfinite);
            all.changed.extend(scan.changed);
        }
        all
    }
}
