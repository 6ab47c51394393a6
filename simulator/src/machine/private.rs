//! A shader's typed arrays: the check of each index, and the arrays that a thread has to itself.

use super::Step;
use super::execute::Executor;
use crate::FaultKind;
use crate::code::{Bound, Instruction, Op, Register, STRAY};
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
        let Some(lane) = each(self.strays(bound, index, lanes)).next() else { return Ok(()) };
        let (who, does) = (self.who(lane), if bound.is_write { "writes" } else { "reads" });
        let message = format!("out of bounds: {who} {does} {}", element(bound, self.warp.registers[index][lane]));
        Err(self.fault(FaultKind::OutOfBounds, message).into())
    }

    #[inline(always)]
    pub fn mark_stray(&mut self, bound: &Bound, Instruction { results, sources, .. }: &Instruction, lanes: Mask) {
        let (strays, mut places) = (self.strays(bound, sources[0], lanes), self.warp.registers[sources[1]]);
        if strays != 0 {
            self.warp.last_stray = (self.site, self.warp.registers[sources[0]][first(strays)]);
            each(strays).for_each(|lane| places[lane] = STRAY);
        }
        self.warp.set(results[0], &places, lanes);
    }

    #[inline(always)]
    fn strays(&self, bound: &Bound, index: Register, lanes: Mask) -> Mask {
        let (indices, last) = (&self.warp.registers[index], bound.length - 1);
        // The top bit is set if any lane, active or not, is out of bounds.
        match indices.iter().fold(0, |all, &index| all | index | last.wrapping_sub(index)) >> 63 {
            0 => 0,
            _ => select(lanes, |lane| indices[lane] > last),
        }
    }

    /// What a lane reads at [`STRAY`].
    pub fn poison_for_stray(&mut self, lane: usize) -> u128 {
        self.poison(FaultKind::OutOfBounds, lane, |this| {
            let (site, index) = this.warp.last_stray;
            match &this.grid.kernel.instructions[site].op {
                Op::MarkStray(bound) => element(bound, index),
                _ => "outside an array".into(),
            }
        })
    }

    pub fn look_up(&mut self, table: &[u64], result: Register, position: Register, lanes: Mask) {
        let mut values = self.warp.registers[position];
        for lane in each(lanes) {
            values[lane] =
                table.get(values[lane] as usize).copied().unwrap_or_else(|| self.poison_for_stray(lane) as u64);
        }
        self.warp.set(result, &values, lanes);
    }

    #[inline(always)]
    pub fn read_private(&mut self, name: &str, result: Register, position: Register, lanes: Mask) {
        let (positions, rows) = (&self.warp.registers[position], &self.warp.private);
        let (mut values, mut unwritten, mut strays) = ([0; WARP_SIZE], 0, 0);
        if let Some(row) = shared_position(positions, lanes).and_then(|position| rows.get(position)) {
            (values, unwritten) = (row.values, lanes & !row.written);
        } else {
            for lane in each(lanes) {
                match rows.get(positions[lane] as usize) {
                    Some(row) => (values[lane], unwritten) = (row.values[lane], unwritten | !row.written & 1 << lane),
                    None => strays |= 1 << lane,
                }
            }
        }
        each(strays).for_each(|lane| values[lane] = self.poison_for_stray(lane) as u64);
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

fn element(Bound { length, name, bits, .. }: &Bound, index: u64) -> String {
    format!("{name}[{}], and that array has {length} elements", sign_extended(index, *bits))
}

/// The position that every lane has, active or not, as in most loops over an array.
#[inline(always)]
fn shared_position(positions: &Lanes, lanes: Mask) -> Option<usize> {
    let leaders = positions[first(lanes)];
    (positions.iter().fold(0, |differences, position| differences | position ^ leaders) == 0)
        .then_some(leaders as usize)
}
