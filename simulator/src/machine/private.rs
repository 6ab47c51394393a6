//! A shader's typed arrays: the check of each index, and the arrays that a thread has to itself.

use super::Step;
use super::execute::Executor;
use crate::FaultKind;
use crate::code::{Bound, Register};
use crate::lanes::{Lanes, Mask, WARP_SIZE, each, first, select};
use crate::number::sign_extended;

/// One private number, across a warp.
#[derive(Clone, Default)]
pub struct PrivateRow {
    values: Lanes,
    pub written: Mask,
}

impl Executor<'_, '_, '_> {
    #[inline(always)]
    pub fn check_index(&self, bound: &Bound, index: Register, lanes: Mask) -> Step {
        let indices = &self.warp.registers[index];
        // The top bit is set if any lane, active or not, is out of bounds.
        let last = bound.length - 1;
        if indices.iter().fold(0, |all, &index| all | index | last.wrapping_sub(index)) >> 63 == 0 {
            return Ok(());
        }
        let Some(lane) = each(lanes).find(|&lane| indices[lane] > last) else { return Ok(()) };
        let Bound { length, name, bits, is_write } = bound;
        let (who, index) = (self.who(lane), sign_extended(indices[lane], *bits));
        let does = if *is_write { "writes" } else { "reads" };
        let message = format!("out of bounds: {who} {does} {name}[{index}], and that array has {length} elements");
        Err(self.fault(FaultKind::OutOfBounds, message).into())
    }

    #[inline(always)]
    pub fn read_private(&mut self, name: &str, result: Register, position: Register, lanes: Mask) {
        let (positions, rows) = (&self.warp.registers[position], &self.warp.private);
        let (mut values, unwritten) = match shared_position(positions, lanes) {
            Some(position) => (rows[position].values, lanes & !rows[position].written),
            None => {
                let (mut values, row) = ([0; WARP_SIZE], |lane: usize| &rows[positions[lane] as usize]);
                each(lanes).for_each(|lane| values[lane] = row(lane).values[lane]);
                (values, select(lanes, |lane| row(lane).written >> lane & 1 == 0))
            }
        };
        if unwritten != 0 {
            let what = |_: &Self| format!("an element of `{name}` that has no value yet");
            let poison = self.poison(FaultKind::Uninitialised, first(unwritten), what) as u64;
            each(unwritten).for_each(|lane| values[lane] = poison);
        }
        self.warp.set(result, &values, lanes);
    }

    #[inline(always)]
    pub fn write_private(&mut self, position: Register, value: Register, lanes: Mask) {
        let warp = &mut *self.warp;
        let (positions, values) = (&warp.registers[position], &warp.registers[value]);
        if let Some(position) = shared_position(positions, lanes).filter(|_| lanes == warp.alive) {
            warp.private[position] = PrivateRow { values: *values, written: lanes };
            return;
        }
        for lane in each(lanes) {
            let row = &mut warp.private[positions[lane] as usize];
            (row.values[lane], row.written) = (values[lane], row.written | 1 << lane);
        }
    }
}

/// The position that every lane has, active or not, as in most loops over an array.
#[inline(always)]
fn shared_position(positions: &Lanes, lanes: Mask) -> Option<usize> {
    let leaders = positions[first(lanes)];
    (positions.iter().fold(0, |differences, position| differences | position ^ leaders) == 0).then_some(leaders as usize)
}
