//! Atomic updates, and the order that atomic reads and writes carry from one thread to another.

use std::collections::HashMap;

use super::Step;
use super::block::BlockState;
use super::execute::Executor;
use super::locate::{Area, Span};
use crate::FaultKind;
use crate::code::{Access, Instruction, Strength};
use crate::lanes::{LaneFunction, Lanes, Mask, WARP_SIZE, each, first, select};
use crate::memory::{Use, address};
use crate::race::Published;

impl Executor<'_, '_, '_> {
    pub fn atomic(&mut self, access: &Access, function: &LaneFunction, instruction: &Instruction, lanes: Mask) -> Step {
        let addresses = self.addresses(access, instruction.sources[0]);
        let (mut old, mut new, mut left) = ([[0; WARP_SIZE]; 2], [0; WARP_SIZE], lanes);
        while let Some(mut span) = self.take_span(access, &addresses, &mut left, true)? {
            if span.area == Area::Local {
                let message = format!("{} uses an atomic on its own local memory", self.who(first(span.lanes)));
                return Err(self.fault(FaultKind::Trap, message).into());
            }
            self.shadow_input(span.area)?;
            self.note_touches(access, &span, Use::Atomic);
            let members = span.lanes;
            for lane in self.machine.in_turn(WARP_SIZE).filter(|lane| members >> lane & 1 == 1) {
                span.lanes = 1 << lane;
                self.read_old_value(access, &span, &mut old);
                let operands = [1, 2].map(|position| &self.warp.registers[instruction.sources[position]]);
                function(&mut new, [&old[0], operands[0], operands[1], &addresses], span.lanes);
                let mut memory = self.memory(span.area, access.strength, self.machine.timeline.now);
                match memory.put(lane, span.offsets.at(lane), &new[lane].to_le_bytes()[..access.bytes]) {
                    Ok(true) => self.machine.note_change(),
                    Ok(false) => {}
                    Err(race) => return Err(self.race(access, &span, &race, true)),
                }
            }
        }
        self.publish(access, &addresses, lanes, false);
        if let [result] = instruction.results[..] {
            self.warp.set(result, &old[0], lanes);
            self.note_poll(&addresses, &old[0], lanes);
        }
        self.learn(access, &addresses, lanes);
        Ok(())
    }

    fn read_old_value(&mut self, access: &Access, span: &Span, old: &mut [Lanes; 2]) {
        let (lane, memory) = (first(span.lanes), self.memory(span.area, access.strength, 0));
        let offset = span.offsets.at(lane);
        old[0][lane] =
            memory.bytes[offset..][..access.bytes].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        self.poison_reads(access, span, old);
    }

    /// After a read that is not plain.
    pub fn observe(&mut self, access: &Access, addresses: &Lanes, values: &Lanes, lanes: Mask) {
        if access.strength.scope().is_some() {
            self.note_poll(addresses, values, lanes);
        }
        self.learn(access, addresses, lanes);
    }

    pub fn note_poll(&mut self, addresses: &Lanes, values: &Lanes, lanes: Mask) {
        let polls = &mut self.warp.polls;
        let mix = |hash: u64, lane: usize| {
            (hash ^ addresses[lane] ^ values[lane].rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(5)
        };
        (polls.current, polls.site) = (Some(each(lanes).fold(polls.current.unwrap_or(0), mix)), self.site);
    }

    fn learn(&mut self, access: &Access, addresses: &Lanes, lanes: Mask) {
        if self.machine.published.is_empty() && self.block.published.is_empty() {
            return;
        }
        let acquire =
            access.strength.scope().filter(|_| matches!(access.strength, Strength::Atomic { acquires: true, .. }));
        for (address, lanes) in by_address(addresses, lanes) {
            let BlockState { published, order, global_order, .. } = &mut *self.block;
            let order = global_order.as_mut().filter(|_| address::is_global(address)).unwrap_or(order);
            if let Some(published) = table(address, &mut self.machine.published, published).get(&address) {
                order.observe(self.warp.group(lanes), acquire, published);
            }
        }
    }

    /// After an atomic write. A store `replaces` what the location passed on, where an update adds to it.
    pub fn publish(&mut self, access: &Access, addresses: &Lanes, lanes: Mask, replaces: bool) {
        let release =
            access.strength.scope().filter(|_| matches!(access.strength, Strength::Atomic { releases: true, .. }));
        let BlockState { published, order, global_order, .. } = &mut *self.block;
        let order = global_order.as_ref().filter(|_| address::is_global(addresses[first(lanes)])).unwrap_or(order);
        let has_news = release.is_some() || order.has_fenced(self.warp.index);
        if !has_news && (!replaces || self.machine.published.is_empty() && published.is_empty()) {
            return;
        }
        for (address, lanes) in by_address(addresses, lanes) {
            let table = table(address, &mut self.machine.published, published);
            if replaces {
                table.remove(&address);
            }
            if has_news {
                order.publish(
                    self.warp.group(lanes),
                    release,
                    table.entry(address).or_default(),
                    &mut self.machine.timeline,
                );
            }
        }
    }
}

type Table = HashMap<u64, Published>;

fn table<'t>(address: u64, global: &'t mut Table, shared: &'t mut Table) -> &'t mut Table {
    if address::is_global(address) { global } else { shared }
}

/// Each address, with the lanes that use it.
pub fn by_address(addresses: &Lanes, mut lanes: Mask) -> impl Iterator<Item = (u64, Mask)> {
    std::iter::from_fn(move || {
        let address = addresses[each(lanes).next()?];
        let same = select(lanes, |lane| addresses[lane] == address);
        lanes &= !same;
        Some((address, same))
    })
}
