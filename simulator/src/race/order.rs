//! What each thread of a block is ordered after.
//!
//! A barrier for the whole block, or a whole warp, is one number. Vector clocks hold only what came through fences,
//! atomics and barriers for some warps, so most kernels never make one.

use super::clock::Clock;
use super::{Stamp, Time, Timeline};
use crate::code::Scope;
use crate::lanes::{Mask, WARP_SIZE, each};

/// The accesses that a thread has learnt of.
#[derive(Clone, Default)]
pub struct Knowledge {
    /// Any access is ordered after these.
    ordered: Clock,
    /// A fence has made these visible to the device, or to the block. A plain read may still find an older value in
    /// its cache, until its own thread fences.
    on_device: Clock,
    in_block: Clock,
}

/// What the atomic writes to a location pass on to its readers.
#[derive(Clone, Default)]
pub struct Published {
    on_device: Clock,
    in_block: Clock,
    block: u64,
}

#[derive(Default)]
pub struct BlockOrder {
    pub block: u64,
    /// When the block began. Its shared memory has no earlier contents.
    pub start: Time,
    /// Every earlier access by the block is ordered before all of its threads.
    pub barrier: Time,
    known: Knowledge,
    warps: Vec<WarpOrder>,
}

#[derive(Clone, Default)]
struct WarpOrder {
    /// Like the block's `barrier`.
    synced: Time,
    known: Knowledge,
    /// Empty until some lanes synchronise or learn without the rest.
    lanes: Vec<LaneOrder>,
}

#[derive(Clone, Default)]
struct LaneOrder {
    /// When it last synchronised with each lane.
    synced: [Time; WARP_SIZE],
    known: Knowledge,
}

/// Some lanes of a warp, acting together.
#[derive(Clone, Copy)]
pub struct Group {
    pub warp: usize,
    pub lanes: Mask,
    /// They are all of the warp's lanes that have not exited.
    pub is_whole: bool,
}

impl Knowledge {
    pub fn join(&mut self, other: &Knowledge) {
        self.ordered.join(&other.ordered);
        self.on_device.join(&other.on_device);
        self.in_block.join(&other.in_block);
    }

    fn has_fenced(&self) -> bool {
        !self.on_device.is_empty() || !self.in_block.is_empty()
    }
}

impl BlockOrder {
    pub fn restart(&mut self, block: u64, warp_count: usize, now: Time) {
        (self.block, self.start, self.barrier, self.known) = (block, now, now, Knowledge::default());
        self.warps.clear();
        self.warps.resize(warp_count, WarpOrder::default());
    }

    pub fn synced(&self, warp: usize) -> Time {
        self.warps[warp].synced
    }

    /// Whether a relaxed atomic write by a lane of the warp could pass anything on.
    pub fn has_fenced(&self, warp: usize) -> bool {
        let warp = &self.warps[warp];
        self.known.has_fenced() || warp.known.has_fenced() || warp.lanes.iter().any(|lane| lane.known.has_fenced())
    }

    pub fn sync_block(&mut self, timeline: &mut Timeline) {
        self.barrier = timeline.tick();
        self.share_knowledge();
    }

    /// What a barrier does for a memory that it does not name: it passes on only what fences have released.
    pub fn share_knowledge(&mut self) {
        for warp in &mut self.warps {
            warp.merge_lanes();
            self.known.join(&std::mem::take(&mut warp.known));
        }
    }

    pub fn sync_lanes(&mut self, group: Group, timeline: &mut Timeline) {
        let (warp, now) = (&mut self.warps[group.warp], timeline.tick());
        if group.is_whole {
            warp.synced = now;
            return warp.merge_lanes();
        }
        let (lanes, mut joined) = (warp.split_lanes(), LaneOrder::default());
        for lane in each(group.lanes) {
            joined.synced.iter_mut().zip(lanes[lane].synced).for_each(|(own, other)| *own = other.max(*own));
            joined.known.join(&lanes[lane].known);
        }
        each(group.lanes).for_each(|lane| joined.synced[lane] = now);
        each(group.lanes).for_each(|lane| lanes[lane].clone_from(&joined));
    }

    /// All that the group has done and knows, for threads that synchronise with it.
    pub fn release(&self, group: Group, timeline: &mut Timeline) -> Knowledge {
        let (warp, mut known, now) = (&self.warps[group.warp], self.known_by(group), timeline.tick());
        let [_, warp_key, block_key] = keys(self.block, group.warp * WARP_SIZE);
        known.ordered.raise(block_key, self.barrier);
        // Lanes that have exited took no part, so only a full warp speaks for all of them.
        let is_full = group.lanes == Mask::MAX;
        known.ordered.raise(warp_key, if is_full { now } else { warp.synced });
        for lane in (0..WARP_SIZE).filter(|_| !is_full) {
            let through_others = each(group.lanes).filter_map(|own| Some(warp.lanes.get(own)?.synced[lane])).max();
            let time = if group.lanes >> lane & 1 == 1 { now } else { through_others.unwrap_or(0) };
            known.ordered.raise(keys(self.block, group.warp * WARP_SIZE + lane)[0], time);
        }
        known
    }

    pub fn acquire(&mut self, group: Group, known: &Knowledge) {
        let warp = &mut self.warps[group.warp];
        if group.is_whole {
            return warp.known.join(known);
        }
        let lanes = warp.split_lanes();
        each(group.lanes).for_each(|lane| lanes[lane].known.join(known));
    }

    pub fn fence(&mut self, group: Group, scope: Scope, timeline: &mut Timeline) {
        let mut known = self.release(group, timeline);
        known.ordered.join(&known.in_block);
        if scope == Scope::Device {
            known.ordered.join(&known.on_device);
            known.on_device = known.ordered.clone();
        }
        known.in_block = known.ordered.clone();
        self.acquire(group, &known);
    }

    /// Adds what an atomic write passes on. `release` is its scope, if it has a fence of its own.
    pub fn publish(&self, group: Group, release: Option<Scope>, into: &mut Published, timeline: &mut Timeline) {
        let known = if release.is_some() { self.release(group, timeline) } else { self.known_by(group) };
        if into.block != self.block {
            (into.block, into.in_block) = (self.block, Clock::default());
        }
        into.on_device.join(&known.on_device);
        into.in_block.join(&known.in_block);
        if release.is_some() {
            into.in_block.join(&known.ordered);
        }
        if release == Some(Scope::Device) {
            into.on_device.join(&known.ordered);
            into.on_device.join(&known.in_block);
        }
    }

    /// Learns what a location passes on. `acquire` is the read's scope, if it has a fence of its own.
    pub fn observe(&mut self, group: Group, acquire: Option<Scope>, published: &Published) {
        let in_block = if published.block == self.block { published.in_block.clone() } else { Clock::default() };
        let mut known = Knowledge { ordered: Clock::default(), on_device: published.on_device.clone(), in_block };
        if acquire.is_some() {
            known.ordered.join(&known.in_block);
        }
        if acquire == Some(Scope::Device) {
            known.ordered.join(&known.on_device);
        }
        self.acquire(group, &known);
    }

    /// Whether an access by a thread of `block` is ordered before what `thread` of this block does next.
    pub fn precedes(&self, earlier: Stamp, block: u64, thread: usize, is_plain_read: bool) -> bool {
        let (warp, time) = (&self.warps[thread / WARP_SIZE], earlier.time());
        let lane = warp.lanes.get(thread % WARP_SIZE);
        if block == self.block && time != Stamp::IN_FLIGHT {
            let in_warp = || warp.synced.max(lane.map_or(0, |lane| lane.synced[earlier.thread() % WARP_SIZE]));
            let is_same_warp = earlier.thread() / WARP_SIZE == thread / WARP_SIZE;
            if earlier.thread() == thread || time < self.barrier || is_same_warp && time < in_warp() {
                return true;
            }
        }
        let covers = |clock: &Clock| keys(block, earlier.thread()).iter().any(|&key| time < clock.time(key));
        let mut all = [&self.known, &warp.known].into_iter().chain(lane.map(|lane| &lane.known));
        all.any(|known| {
            covers(&known.ordered) || !is_plain_read && (covers(&known.on_device) || covers(&known.in_block))
        })
    }

    fn known_by(&self, group: Group) -> Knowledge {
        let (warp, mut known) = (&self.warps[group.warp], self.known.clone());
        known.join(&warp.known);
        each(group.lanes).filter_map(|lane| warp.lanes.get(lane)).for_each(|lane| known.join(&lane.known));
        known
    }
}

impl WarpOrder {
    fn split_lanes(&mut self) -> &mut [LaneOrder] {
        self.lanes.resize_with(WARP_SIZE, LaneOrder::default);
        &mut self.lanes
    }

    fn merge_lanes(&mut self) {
        self.lanes.drain(..).for_each(|lane| self.known.join(&lane.known));
    }
}

/// The keys in a clock that cover a thread: its own, its warp's and its block's.
fn keys(block: u64, thread: usize) -> [u64; 3] {
    [thread as u64, 1024 + (thread / WARP_SIZE) as u64, 2047].map(|key| block << 11 | key)
}
