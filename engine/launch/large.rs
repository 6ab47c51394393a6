//! Launches a case whose tensors are too large to hold as values, and looks through its buffers in place.

use std::ops::Range;
use std::time::Duration;

use kernspec_oracles::bulk::{map_blocks, map_ranges};
use kernspec_oracles::dtype::Values;

use super::buffers::{self, BYTES_AT_ONCE, Contents, LEADING_GUARD, places_in};
use super::{Job, LaunchVariant, Launcher};
use crate::backend::{self, FaultKind, Launch};
use crate::plan::Tensor;

/// A smaller buffer costs less to fill than a second launch does.
const LEAST_SPARSE_BYTES: usize = 4 << 20;
const MOST_TOUCHED_BYTES: usize = 1 << 30;
/// Each level of indirection through a sparse buffer takes one.
const MOST_LAUNCHES: usize = 4;
const PAGE_BYTES: usize = 4096;

/// How much of a case exists, and how much of it runs.
pub struct Coverage {
    /// For each buffer, whether only the pages that the kernel touches are made.
    pub sparse: Vec<bool>,
    /// `None` runs every block.
    pub blocks: Option<u64>,
    pub timeout: Duration,
}

/// A buffer after the launch.
pub struct Filled<'b> {
    pub before: &'b Contents<'b>,
    bytes: &'b [u8],
    /// The parts that exist.
    parts: Vec<Range<usize>>,
}

impl Launcher<'_> {
    /// A sparse buffer starts as zeros. The launch is repeated, with the pages that it touched filled in, until it
    /// touches no others. That launch cannot tell the buffer from a whole one.
    pub fn launch_large<R>(
        &mut self,
        job: &Job,
        contents: &[Contents],
        Coverage { sparse, blocks, timeout }: Coverage,
        read: impl FnOnce(&[Filled]) -> R,
    ) -> backend::Result<R> {
        let launch = Launch { timeout: Some(timeout), sampled_blocks: blocks, ..Launch::default() };
        let task = self.task(job, LaunchVariant::FIRST, launch);
        let (worker, lengths) = (self.worker()?, Vec::from_iter(contents.iter().map(|contents| contents.length)));
        let is_sparse = |buffer: usize| sparse[buffer] && lengths[buffer] >= LEAST_SPARSE_BYTES;
        let memory = match worker.lend_sparse(&lengths, &Vec::from_iter((0..lengths.len()).map(is_sparse))) {
            Some(memory) => memory,
            None if (0..lengths.len()).any(is_sparse) => {
                return Err(FaultKind::Limit.because("there is no shared memory for it"));
            }
            None => worker.lend(lengths.iter().copied()),
        };
        let mut buffers = Vec::from_iter(contents.iter().zip(memory).map(|(contents, bytes)| contents.around(bytes)));
        let guards = |it: &Contents| vec![0..PAGE_BYTES, it.end / PAGE_BYTES * PAGE_BYTES..it.length];
        let first_parts = |(buffer, it): (usize, &Contents)| {
            if is_sparse(buffer) { guards(it) } else { Vec::from_iter(Some(0..it.length)) }
        };
        let mut parts = Vec::from_iter(contents.iter().enumerate().map(first_parts));
        let mut settle = || {
            for _ in 0..MOST_LAUNCHES {
                for ((contents, buffer), parts) in contents.iter().zip(&mut buffers).zip(&parts) {
                    for part in parts {
                        map_blocks(&mut buffer.bytes[part.clone()], BYTES_AT_ONCE, &|at, block| {
                            contents.part(part.start + at.start, block)
                        });
                    }
                }
                worker.run(task.clone(), None, &mut buffers, timeout)?;
                let (mut is_settled, mut bytes) = (true, 0);
                for buffer in (0..lengths.len()).filter(|&buffer| is_sparse(buffer)) {
                    let clipped =
                        worker.touched(buffer).into_iter().map(|part| part.start..part.end.min(lengths[buffer]));
                    let touched = Vec::from_iter(clipped.filter(|part| !part.is_empty()));
                    bytes += touched.iter().map(Range::len).sum::<usize>();
                    is_settled &= touched == std::mem::replace(&mut parts[buffer], touched.clone());
                }
                if is_settled {
                    return Ok(());
                } else if bytes > MOST_TOUCHED_BYTES {
                    break;
                }
            }
            Err(FaultKind::Limit.because("the kernel touches too much of its memory"))
        };
        let launched = settle().map(|()| {
            let each = contents.iter().zip(&buffers).zip(parts);
            read(&Vec::from_iter(each.map(|((before, buffer), parts)| Filled { before, bytes: &buffer.bytes, parts })))
        });
        worker.take_back(buffers);
        worker.free_memory();
        self.noting_needs(launched)
    }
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
        let inside = || self.before.is_read_only().then(|| first_change(LEADING_GUARD..end)).flatten();
        outside.map(|place| (place, true)).or_else(|| Some((inside()?, false)))
    }

    pub fn values(&self, output: &Tensor, indices: &[usize]) -> Values {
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
            for at in 0..after.len() / dtype.size() {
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
