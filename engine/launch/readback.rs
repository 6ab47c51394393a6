//! Reads the results out of the buffers after a launch, and finds writes out of bounds or to an input.

use std::cell::Cell;
use std::ops::Range;

use kernspec_oracles::bulk::map_ranges;
use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::{by_size, vectorised};

use super::buffers::{BYTES_AT_ONCE, Contents, LEADING_GUARD, for_each_element, places_in, position, read};
use crate::judge::{StrayWrite, Written};
use crate::plan::{Instance, Tensor};

/// An output with the same bits as in `earlier` shares its values, which saves decoding and comparing them.
pub fn read_back(
    instance: &Instance,
    before: &[Contents],
    after: &[&[u8]],
    earlier: &[Written],
) -> (Vec<Written>, Option<StrayWrite>) {
    let written = instance.outputs.iter().enumerate().map(|(output, tensor)| {
        let number = position(instance, tensor.name);
        written(tensor, &before[number], after[number], earlier.get(output))
    });
    (written.collect(), stray_write(instance, before, after))
}

/// Whether `holds` is true of each block of `range`, which it gets with the bytes that `expected` gives for it.
fn all_blocks(
    bytes: &[u8],
    range: Range<usize>,
    expected: &(dyn Fn(usize, &mut [u8]) + Sync),
    holds: &(dyn Fn(&[u8], &[u8]) -> bool + Sync),
) -> bool {
    thread_local!(static ROOM: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let blocks = |at: Range<usize>| {
        let (first, mut room) = (range.start + at.start, ROOM.take());
        room.resize(BYTES_AT_ONCE, 0);
        let mut blocks = bytes[first..][..at.len()].chunks(BYTES_AT_ONCE).zip((first..).step_by(BYTES_AT_ONCE));
        let all_hold = blocks.all(|(block, start)| {
            expected(start, &mut room[..block.len()]);
            holds(block, &room[..block.len()])
        });
        ROOM.set(room);
        all_hold
    };
    !map_ranges(range.len(), 16 * BYTES_AT_ONCE, &blocks).contains(&false)
}

/// Whether no element of whole bytes is the same in both.
pub(super) fn all_differ(a: &[u8], b: &[u8], dtype: Dtype) -> bool {
    by_size!(dtype, |SIZE| vectorised!({
        let pairs = a.as_chunks::<SIZE>().0.iter().zip(b.as_chunks::<SIZE>().0);
        pairs.fold(true, |all, (a, b)| all & (a != b))
    }))
}

fn written(output: &Tensor, before: &Contents, after: &[u8], earlier: Option<&Written>) -> Written {
    let (dtype, body) = (output.dtype, LEADING_GUARD..LEADING_GUARD + output.layout.count() * output.dtype.size());
    if before.is_plain && output.layout.is_packed() {
        if let Some(earlier) = earlier.filter(|earlier| earlier.untouched.is_empty()) {
            let expected = |start: usize, bytes: &mut [u8]| {
                earlier.values.encode((start - body.start) / dtype.size(), dtype, bytes)
            };
            if all_blocks(after, body.clone(), &expected, &|a, b| a == b) {
                return earlier.clone();
            }
        }
        let all_differ = |a: &[u8], b: &[u8]| all_differ(a, b, dtype);
        if !before.is_poisoned()
            || all_blocks(after, body.clone(), &|start, bytes| before.part(start, bytes), &all_differ)
        {
            return Written { values: Values::decode(&after[body], dtype).into(), untouched: Vec::new() };
        }
    }
    let poison = before.is_poisoned().then(|| before.whole());
    let (mut bits, mut untouched) = (Vec::with_capacity(output.layout.count()), Vec::new());
    for_each_element(output, |index, at| {
        bits.push(read(after, dtype, at));
        if poison.as_ref().is_some_and(|poison| bits[index] == read(poison, dtype, at)) {
            untouched.resize(output.layout.count(), false);
            untouched[index] = true;
        }
    });
    Written { values: Values::from_bits(bits.into_iter(), dtype).into(), untouched }
}

fn stray_write(instance: &Instance, before: &[Contents], after: &[&[u8]]) -> Option<StrayWrite> {
    let mut modified = None;
    for (number, (before, after)) in before.iter().zip(after).enumerate() {
        let (tensor, end, after) = (before.tensor, before.end, *after);
        let (layout, dtype, guard) = (&tensor.layout, tensor.dtype, places_in(LEADING_GUARD, tensor.dtype));
        let is_writable = number >= instance.inputs.len() || instance.plan.kernel.overwrites(tensor.name);
        let is_same = |range| all_blocks(after, range, &|start, bytes| before.part(start, bytes), &|a, b| a == b);
        if is_same(0..LEADING_GUARD)
            && is_same(end..after.len())
            && (is_writable && layout.is_packed() || is_same(LEADING_GUARD..end))
        {
            continue;
        }
        let (before, places) = (before.whole(), 0..places_in(after.len(), dtype));
        let mut changed: Vec<bool> = places.map(|at| read(before, dtype, at) != read(after, dtype, at)).collect();
        if is_writable {
            // No store is narrower than a byte, so the rest of the last one is the kernel's too.
            changed[guard + layout.extent()..places_in(end, tensor.dtype)].fill(false);
        }
        let (mut indices, mut first_bits) = (Vec::new(), None);
        for_each_element(tensor, |index, at| {
            if std::mem::take(&mut changed[at]) && !is_writable {
                indices.push(index);
                first_bits.get_or_insert(read(after, dtype, at));
            }
        });
        let first = (guard + layout.offset) as isize;
        let places: Vec<isize> =
            (0..changed.len()).filter(|&place| changed[place]).map(|place| place as isize - first).collect();
        if !places.is_empty() {
            return Some(StrayWrite::Outside { buffer: number, places });
        }
        if modified.is_none() && !indices.is_empty() {
            modified = Some(StrayWrite::Input {
                input: number,
                indices,
                first_value: Values::from_bits(first_bits.into_iter(), tensor.dtype),
            });
        }
    }
    modified
}
