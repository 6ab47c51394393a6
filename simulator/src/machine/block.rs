//! A thread block's state, and the turns of its warps.

use std::collections::HashMap;

use super::barrier::Barriers;
use super::execute::{Executor, Pause};
use super::grid::Grid;
use super::mbarrier::MbarrierState;
use super::registers::Registers;
use super::warp::{State, Warp};
use super::{Machine, Step};
use crate::code::{Dialect, Memories};
use crate::lanes::{WARP_SIZE, first};
use crate::race::{BlockOrder, Published, Shadow, Stamp, Timeline};
use crate::{Fault, FaultKind};

/// A block that spins gives way after this many rounds, even if it keeps changing memory.
const SPINNING_ROUNDS: usize = 1024;

pub struct Block {
    pub warps: Vec<Warp>,
    pub state: BlockState,
    barriers: Barriers,
}

/// What a block's warps share.
#[derive(Default)]
pub struct BlockState {
    pub index: [u64; 3],
    pub order: BlockOrder,
    /// A shader's barriers name their memories, so global memory has an order of its own there.
    pub global_order: Option<BlockOrder>,
    pub shared: Vec<u8>,
    pub shadow: Shadow,
    /// By address in shared memory.
    pub published: HashMap<u64, Published>,
    pub mbarriers: HashMap<u64, MbarrierState>,
    pub copies_in_flight: usize,
}

impl BlockState {
    /// Each order, and whether `memories` names its memory.
    pub fn orders(&mut self, memories: Memories) -> impl Iterator<Item = (&mut BlockOrder, bool)> {
        let global = self.global_order.as_mut().map(|order| (order, memories.global));
        [(&mut self.order, memories.shared)].into_iter().chain(global)
    }
}

pub enum Progress {
    Finished,
    GaveWay,
    Spinning,
}

impl Block {
    pub fn new(grid: &Grid, spare: &mut Vec<Registers>) -> Block {
        let warp = |index| Warp::new(index, grid, spare.pop().unwrap_or_else(|| Registers::new(grid.kernel)));
        let global_order = (grid.kernel.dialect != Dialect::Cuda).then(BlockOrder::default);
        let state = BlockState { shared: vec![0; grid.shared_bytes()], global_order, ..BlockState::default() };
        Block { warps: (0..grid.threads.div_ceil(WARP_SIZE)).map(warp).collect(), state, barriers: Barriers::default() }
    }

    /// The last block's stamps are older than its start, so its shadow needs no clearing.
    pub fn start(&mut self, grid: &Grid, number: u64, timeline: &mut Timeline) {
        let (state, now) = (&mut self.state, timeline.now);
        state.index = grid.block_index(number);
        state.orders(Memories::ALL).for_each(|(order, _)| order.restart(number, self.warps.len(), now));
        state.published.clear();
        state.mbarriers.clear();
        if std::mem::take(&mut state.copies_in_flight) > 0 {
            state.shadow = Shadow::default();
            self.warps.iter_mut().for_each(|warp| warp.copies = Default::default());
        }
        for variable in grid.kernel.shared.iter().filter(|variable| variable.starts_as_zeros) {
            state.shared[variable.bytes.clone()].fill(0);
            state.shadow.initialise(variable.bytes.clone(), Stamp::first_at(now));
            state.order.sync_block(timeline);
        }
        self.barriers.clear();
        self.warps.iter_mut().for_each(|warp| warp.start(grid));
    }

    pub fn run(&mut self, machine: &mut Machine, grid: &Grid, reached: &mut [bool]) -> Step<Progress> {
        let mut spinning_rounds = 0;
        loop {
            let (changes, mut has_run, mut spins, mut gave_way) = (machine.changes, false, false, false);
            for index in machine.in_turn(self.warps.len()) {
                let warp = &mut self.warps[index];
                if warp.alive == 0 || warp.barrier.is_some() {
                    continue;
                }
                has_run = true;
                match (Executor { machine, grid, reached, block: &mut self.state, warp, site: 0 }).run()? {
                    Pause::Spinning => spins = true,
                    Pause::GaveWay => gave_way = true,
                    Pause::Blocked => {
                        self.complete_subgroup_operation(index, machine, grid, reached);
                        let warp = &mut self.warps[index];
                        if warp.strands.iter().all(|strand| strand.state == State::AtBarrier) {
                            self.barriers.arrive(warp, &self.state, grid, &mut machine.timeline)?;
                            self.barriers.release(&mut self.warps, &mut self.state, grid, &mut machine.timeline)?;
                        }
                    }
                }
            }
            spinning_rounds += usize::from(spins);
            match () {
                _ if self.warps.iter().all(|warp| warp.alive == 0) => return Ok(Progress::Finished),
                _ if !has_run => return Err(self.barriers.deadlock(&self.warps, &self.state, grid).into()),
                _ if spins && (machine.changes == changes || spinning_rounds > SPINNING_ROUNDS) => {
                    return Ok(Progress::Spinning);
                }
                _ if gave_way => return Ok(Progress::GaveWay),
                _ => {}
            }
        }
    }

    /// `resident` is the most blocks that can run at once, if that keeps others from starting.
    pub fn spins_for_ever(&self, grid: &Grid, resident: Option<usize>) -> Fault {
        let strands = self.warps.iter().flat_map(|warp| warp.strands.iter().map(move |strand| (warp, strand)));
        let (warp, strand) =
            strands.min_by_key(|(_, strand)| strand.state != State::Spinning).expect("the block has not finished");
        let who = grid.thread_name(warp.thread(first(strand.lanes)), self.state.order.block);
        let cause = match resident {
            Some(blocks) => format!("No other block can start, since an A100 holds only {blocks} of these at once"),
            None => "No thread that is left will ever change it".to_owned(),
        };
        FaultKind::Deadlock
            .at(grid.kernel.location(warp.polls.site), format!("deadlock: {who} spins on a value in memory. {cause}"))
    }
}
