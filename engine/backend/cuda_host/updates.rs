//! Detects lost-update races: two threads each read a value and write it back, with no barrier or atomic to order them.
//!
//! Threads here run one at a time, so `count[bin]++` with no atomic gives the right answer in every order.

use super::warp::LANES;

/// The size of the hash table. On a collision the earlier address is forgotten, so a race can be missed.
const SLOTS: usize = 1 << 14;

/// The thread that made an update, and when.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub block: u64,
    pub rank: usize,
    /// Changes at each barrier of the block.
    pub phase: u64,
    /// Changes whenever lanes of a warp have waited for each other.
    pub step: u64,
}

/// The last update of each address in one pass.
#[derive(Default)]
pub struct Updates(Vec<(usize, Moment)>);

impl Updates {
    /// Records an update, and returns the earlier one that it races with. Blocks cannot race on shared memory.
    pub fn record(&mut self, address: usize, is_shared: bool, now: Moment) -> Option<Moment> {
        self.0.resize(SLOTS, Default::default());
        let (last_address, last) = std::mem::replace(&mut self.0[address / 4 % SLOTS], (address, now));
        let races = if last.block == now.block {
            let in_step = last.rank / LANES == now.rank / LANES && last.step != now.step;
            last.rank != now.rank && last.phase == now.phase && !in_step
        } else {
            !is_shared
        };
        (last_address == address && races).then_some(last)
    }
}
