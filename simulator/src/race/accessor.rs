//! One warp's access, as the shadow sees it: whether it races with an earlier one.

use super::{BlockOrder, Distance, Stamp, Timeline};
use crate::code::{Instruction, Op, Scope, Strength};
use crate::lanes::WARP_SIZE;

pub struct Accessor<'a> {
    pub timeline: &'a Timeline,
    pub order: &'a BlockOrder,
    pub instructions: &'a [Instruction],
    pub strength: Strength,
    /// The stamp of the warp's first lane.
    pub stamp: Stamp,
    /// Every stamp below this is ordered before the access.
    pub horizon: Stamp,
    /// Memory whose last write is below this is uninitialised.
    pub initialised_from: Stamp,
    /// Every stamp from this on is the running block's.
    pub own_from: Stamp,
    /// See [`crate::Program::set_tiled`].
    pub is_tiled: bool,
}

impl Accessor<'_> {
    /// Only one block uses shared memory.
    pub fn is_shared(&self) -> bool {
        self.own_from == Stamp::NONE
    }

    #[inline]
    pub fn block_of(&self, stamp: Stamp) -> u64 {
        if stamp >= self.own_from { self.order.block } else { self.timeline.block_at(stamp.time()) }
    }

    #[inline]
    pub fn distance(&self, earlier: Stamp, own: Stamp) -> Distance {
        match earlier.thread() ^ own.thread() {
            _ if self.block_of(earlier) != self.order.block => Distance::Grid,
            0 => Distance::Thread,
            1..WARP_SIZE => Distance::Warp,
            _ => Distance::Block,
        }
    }

    /// The distance, or `Thread` where a barrier orders the two. The further access is the likelier to race.
    #[inline]
    pub fn open_distance(&self, earlier: Stamp, own: Stamp) -> Distance {
        if earlier < self.horizon {
            return Distance::Thread;
        }
        match self.distance(earlier, own) {
            Distance::Warp | Distance::Block if earlier.time() < self.order.barrier => Distance::Thread,
            Distance::Warp if earlier.time() < self.order.synced(own.thread() / WARP_SIZE) => Distance::Thread,
            distance => distance,
        }
    }

    pub fn is_ordered_after(&self, earlier: Stamp, own: Stamp, is_read: bool) -> bool {
        let block = self.block_of(earlier);
        let may_be_stale = self.strength == Strength::NonCoherent && block != self.order.block;
        !may_be_stale && self.order.precedes(earlier, block, own.thread(), is_read && self.strength.is_plain())
    }

    /// Takes an earlier access to the same bytes, where one of the two is a write.
    #[inline]
    pub fn races_with(&self, earlier: Stamp, own: Stamp, is_read: bool) -> bool {
        earlier >= self.horizon
            && !self.are_both_atomic(earlier)
            && !self.is_ordered_after(earlier, own, is_read)
            && !self.is_left_to_values(earlier, is_read)
    }

    fn is_left_to_values(&self, earlier: Stamp, is_read: bool) -> bool {
        let has_read = || is_read || !matches!(self.instruction(earlier).op, Op::Store(_) | Op::Atomic(..));
        self.is_tiled && (has_read() || self.is_shared()) && self.block_of(earlier) == self.order.block
    }

    fn are_both_atomic(&self, earlier: Stamp) -> bool {
        match self.strength.scope().and_then(|own| Some((own, self.instruction(earlier).strength().scope()?))) {
            Some((Scope::Device, Scope::Device)) => true,
            Some(_) => self.block_of(earlier) == self.order.block,
            None => false,
        }
    }

    /// Whether `last` is an atomic that returned the effect of `earlier`, as the last ticket of a counter does. What is
    /// ordered after it may then read or reset the counter.
    pub fn has_seen(&self, last: Stamp, earlier: Stamp) -> bool {
        let is_ticket =
            matches!(self.instruction(last).op, Op::Atomic(..)) && !self.instruction(last).results.is_empty();
        is_ticket && self.strength.scope().is_none() && self.is_atomic(earlier)
    }

    /// Whether a plain write follows an atomic `read` that saw the atomic write `last`, as when a block waits for a
    /// semaphore and then resets it.
    pub fn has_polled(&self, read: Stamp, last: Stamp, own: Stamp) -> bool {
        let are_atomic = read.time() > last.time() && self.is_atomic(read) && self.is_atomic(last);
        are_atomic && self.strength.is_plain() && self.is_ordered_after(read, own, false)
    }

    pub fn is_atomic(&self, stamp: Stamp) -> bool {
        self.instruction(stamp).strength().scope().is_some()
    }

    pub fn instruction(&self, stamp: Stamp) -> &Instruction {
        &self.instructions[stamp.site()]
    }
}
