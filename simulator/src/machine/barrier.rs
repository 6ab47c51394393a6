//! A block's sixteen named barriers. `__syncthreads` is the first, with every thread expected.

use super::block::BlockState;
use super::grid::Grid;
use super::warp::{State, Warp};
use crate::code::{Barrier, Dialect, Op, Vote};
use crate::lanes::{Mask, WARP_SIZE, each, first};
use crate::race::{Knowledge, Timeline};
use crate::{Fault, FaultKind, Result};

const BARRIER_COUNT: usize = 16;

/// The barriers at which some warp has arrived.
#[derive(Default)]
pub struct Barriers(Vec<Pending>);

struct Pending {
    number: usize,
    /// `None` for every warp that has not exited.
    expected_warps: Option<usize>,
    arrived_warps: usize,
    /// The warps that wait for it.
    waiting: Mask,
    /// What the warps that went on had done.
    known: Knowledge,
    first: Arrival,
    true_count: u64,
    thread_count: u64,
}

#[derive(Clone, Copy)]
struct Arrival {
    thread: usize,
    site: usize,
    barrier: Barrier,
}

impl Barriers {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes a warp whose lanes have all exited or reached a barrier.
    pub fn arrive(&mut self, warp: &mut Warp, block: &BlockState, grid: &Grid, timeline: &mut Timeline) -> Result<()> {
        let mut chosen = None;
        for strand in &warp.strands {
            let (instruction, lane) = (&grid.kernel.instructions[strand.site], first(strand.lanes));
            let Op::Barrier(barrier) = instruction.op else { unreachable!("the warp is blocked") };
            let arrival = Arrival { thread: warp.thread(lane), site: strand.site, barrier };
            let [number, threads] =
                [0, 1].map(|source| warp.registers[instruction.sources[source]][lane] as u32 as usize);
            if number >= BARRIER_COUNT || !threads.is_multiple_of(WARP_SIZE) {
                let problem =
                    format!("barrier {number} for {threads} threads: there are 16, each for a multiple of 32");
                return Err(FaultKind::Trap.at(grid.kernel.location(strand.site), problem));
            }

            let position = self.0.iter().position(|pending| pending.number == number).unwrap_or_else(|| {
                let expected_warps =
                    Some(threads / WARP_SIZE).filter(|&warps| warps != 0 && warps != grid.threads.div_ceil(WARP_SIZE));
                let (arrived_warps, waiting, known, true_count, thread_count) = Default::default();
                self.0.push(Pending {
                    number,
                    expected_warps,
                    arrived_warps,
                    waiting,
                    known,
                    first: arrival,
                    true_count,
                    thread_count,
                });
                self.0.len() - 1
            });
            let (own_position, own) = *chosen.get_or_insert((position, arrival));
            let pending = &mut self.0[position];
            if position != own_position {
                return Err(divergent(own, arrival, block, grid));
            }
            if threads == 0 && barrier.place.zip(pending.first.barrier.place).is_some_and(|(own, other)| own != other) {
                return Err(divergent(pending.first, arrival, block, grid));
            }
            if barrier.reduction.is_some() {
                pending.true_count +=
                    u64::from((warp.registers.mask(instruction.sources[2]) & strand.lanes).count_ones());
                pending.thread_count += u64::from(strand.lanes.count_ones());
            }
        }
        let Some((position, arrival)) = chosen else { return Ok(()) };
        let pending = &mut self.0[position];
        pending.arrived_warps += 1;
        if arrival.barrier.waits {
            pending.waiting |= 1 << warp.index;
            warp.barrier = Some(pending.number);
        } else {
            pending.known.join(&block.order.release(warp.group(warp.alive), timeline));
            warp.wake(State::AtBarrier, Mask::MAX, 1);
        }
        Ok(())
    }

    /// Lets the warps go from each barrier that is complete.
    pub fn release(
        &mut self,
        warps: &mut [Warp],
        block: &mut BlockState,
        grid: &Grid,
        timeline: &mut Timeline,
    ) -> Result<()> {
        let alive = warps.iter().filter(|warp| warp.alive != 0).count();
        for mut pending in
            self.0.extract_if(.., |pending| pending.arrived_warps >= pending.expected_warps.unwrap_or(alive))
        {
            if grid.kernel.dialect != Dialect::Cuda {
                check_none_has_left(pending.first, warps, block, grid)?;
            }
            if pending.expected_warps.is_none() && pending.waiting.count_ones() as usize == alive {
                for (order, is_named) in block.orders(pending.first.barrier.orders) {
                    if is_named { order.sync_block(timeline) } else { order.share_knowledge() }
                }
            } else {
                let groups = || each(pending.waiting).map(|index| warps[index].group(warps[index].alive));
                groups().for_each(|group| pending.known.join(&block.order.release(group, timeline)));
                groups().for_each(|group| block.order.acquire(group, &pending.known));
            }
            each(pending.waiting).for_each(|index| pending.resume(&mut warps[index], grid));
        }
        Ok(())
    }

    pub fn deadlock(&self, warps: &[Warp], block: &BlockState, grid: &Grid) -> Fault {
        let mut waits = self.0.iter().filter(|pending| pending.waiting != 0).map(|pending| {
            let warp = &warps[first(pending.waiting)];
            let (strand, expected) = (warp.strands[0], pending.expected_warps.unwrap_or(warps.len()));
            let who = grid.thread_name(warp.thread(first(strand.lanes)), block.order.block);
            let (number, arrived) = (pending.number, pending.arrived_warps);
            (
                grid.kernel.location(strand.site),
                format!("{who} waits at barrier {number}, which {arrived} of {expected} warps reach"),
            )
        });
        let (location, wait) = waits.next().expect("a warp that cannot run is at a barrier");
        let others = String::from_iter(waits.map(|(location, wait)| format!("; at {location}, {wait}")));
        FaultKind::Deadlock.at(location, format!("deadlock: {wait}{others}"))
    }
}

impl Pending {
    fn resume(&self, warp: &mut Warp, grid: &Grid) {
        for position in 0..warp.strands.len() {
            let (strand, instruction) =
                (warp.strands[position], &grid.kernel.instructions[warp.strands[position].site]);
            if let Op::Barrier(Barrier { reduction: Some(vote), .. }) = instruction.op {
                let value = match vote {
                    Vote::All => (self.true_count == self.thread_count).into(),
                    Vote::Any => (self.true_count > 0).into(),
                    _ => self.true_count,
                };
                warp.set(instruction.results[0], &[value; WARP_SIZE], strand.lanes);
            }
        }
        warp.barrier = None;
        warp.wake(State::AtBarrier, Mask::MAX, 1);
    }
}

/// CUDA counts a thread that has exited as arrived. Vulkan and WebGPU do not.
fn check_none_has_left(arrival: Arrival, warps: &[Warp], block: &BlockState, grid: &Grid) -> Result<()> {
    let Some(warp) = warps.iter().find(|warp| warp.alive != warp.all_lanes(grid)) else { return Ok(()) };
    let threads = [arrival.thread, warp.thread(first(!warp.alive))];
    let [waiting, gone] = threads.map(|thread| grid.thread_name(thread, block.order.block));
    let message = format!(
        "divergent barrier: {waiting} waits here, but {gone} has returned. Every thread must reach the same barriers"
    );
    Err(FaultKind::Deadlock.at(grid.kernel.location(arrival.site), message))
}

fn divergent(one: Arrival, other: Arrival, block: &BlockState, grid: &Grid) -> Fault {
    let [first, second] = [one, other].map(|arrival| grid.thread_name(arrival.thread, block.order.block));
    let there = grid.kernel.location(other.site);
    let barrier = if grid.kernel.dialect == Dialect::Cuda { "`__syncthreads()`" } else { "barriers" };
    let message = format!(
        "divergent barrier: {first} waits here, while {second} waits at another, at {there}. \
         Every thread must reach the same {barrier}"
    );
    FaultKind::Deadlock.at(grid.kernel.location(one.site), message)
}
