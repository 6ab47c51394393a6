//! A shader's subgroup operations. A subgroup is part of a warp, a whole one, or two.
//!
//! They name no mask: the threads that come to one together take part. Lanes wait at an operation until no other lane of
//! their warps can run, and the operation that is furthest behind goes first. Unlike CUDA's, they order no memory.

use super::Machine;
use super::block::{Block, BlockState};
use super::execute::Executor;
use super::grid::Grid;
use super::warp::{State, Warp};
use crate::FaultKind;
use crate::code::{Instruction, Memories, Op};
use crate::lanes::{Mask, SUBGROUP_LIMIT, SubgroupFunction, WARP_SIZE, each, first};
use crate::race::{Knowledge, Timeline};

/// The results for one warp or two.
type Results = [Option<u64>; SUBGROUP_LIMIT];

impl Executor<'_, '_, '_> {
    /// Runs an operation that has no thread to wait for. Returns false if it may have.
    pub fn try_subgroup_operation(&mut self, instruction: &Instruction, lanes: Mask) -> bool {
        let size = self.grid.subgroups.size;
        if lanes != self.warp.alive || size > WARP_SIZE && self.grid.threads > WARP_SIZE {
            return false;
        }
        let members = [(&*self.warp, lanes)];
        match &instruction.op {
            Op::Subgroup(function) => {
                let results = compute(function, instruction, &members, size);
                self.take_results(instruction, &results, lanes);
            }
            &Op::SubgroupBarrier(memories) => order(memories, &members, size, self.block, &mut self.machine.timeline),
            _ => unreachable!("it is a subgroup operation"),
        }
        true
    }

    fn take_results(&mut self, instruction: &Instruction, results: &[Option<u64>], lanes: Mask) {
        let (mut values, mut undefined) = ([0; WARP_SIZE], 0);
        for lane in each(lanes) {
            values[lane] = results[lane].unwrap_or(0);
            undefined |= Mask::from(results[lane].is_none()) << lane;
        }
        if undefined != 0 {
            let what = |_: &Self| "a value from a thread that is inactive or outside its subgroup".to_owned();
            let poison = self.poison(FaultKind::Uninitialised, first(undefined), what) as u64;
            each(undefined).for_each(|lane| values[lane] = poison);
        }
        self.warp.set(instruction.results[0], &values, lanes);
    }
}

impl Block {
    /// Takes a warp in which no lane can run. Runs the operation that its subgroups wait at, if they are all there.
    pub fn complete_subgroup_operation(
        &mut self,
        index: usize,
        machine: &mut Machine,
        grid: &Grid,
        reached: &mut [bool],
    ) {
        let size = grid.subgroups.size;
        let start = if size > WARP_SIZE { index & !1 } else { index };
        let end = self.warps.len().min(start + size.div_ceil(WARP_SIZE));
        let warps = &mut self.warps[start..end];
        let strands = || warps.iter().flat_map(|warp| &warp.strands);
        let waiting = strands().filter(|strand| strand.state == State::AtSubgroupOperation);
        let Some(site) = waiting.map(|strand| strand.site).min() else { return };
        if strands().any(|strand| matches!(strand.state, State::Ready | State::Spinning)) {
            return;
        }
        let lanes_there = |warp: &Warp| warp.strands.iter().find(|it| it.site == site).map_or(0, |it| it.lanes);
        let members = Vec::from_iter(warps.iter().map(|warp| (warp, lanes_there(warp))));
        let instruction = &grid.kernel.instructions[site];
        let results = match &instruction.op {
            Op::Subgroup(function) => Some(compute(function, instruction, &members, size)),
            &Op::SubgroupBarrier(memories) => {
                order(memories, &members, size, &mut self.state, &mut machine.timeline);
                None
            }
            _ => unreachable!("a strand waits there"),
        };
        for (position, warp) in warps.iter_mut().enumerate() {
            let lanes = lanes_there(warp);
            warp.wake(State::AtSubgroupOperation, lanes, 1);
            if let Some(results) = results.as_ref().filter(|_| lanes != 0) {
                let mut executor = Executor { machine, grid, reached, block: &mut self.state, warp, site };
                executor.take_results(instruction, &results[position * WARP_SIZE..], lanes);
            }
        }
    }
}

fn compute(function: &SubgroupFunction, instruction: &Instruction, members: &[(&Warp, Mask)], size: usize) -> Results {
    let (mut operands, mut active, mut results) = ([[0; SUBGROUP_LIMIT]; 2], 0, [None; SUBGROUP_LIMIT]);
    for (position, &(warp, lanes)) in members.iter().enumerate() {
        active |= u64::from(lanes) << (position * WARP_SIZE);
        for (operand, &source) in operands.iter_mut().zip(&instruction.sources) {
            operand[position * WARP_SIZE..][..WARP_SIZE].copy_from_slice(&warp.registers[source]);
        }
    }
    for start in (0..SUBGROUP_LIMIT).step_by(size) {
        let own = active >> start & u64::MAX >> (SUBGROUP_LIMIT - size);
        if own != 0 {
            function(&mut results[start..][..size], operands.each_ref().map(|all| &all[start..][..size]), own);
        }
    }
    results
}

fn order(memories: Memories, members: &[(&Warp, Mask)], size: usize, block: &mut BlockState, timeline: &mut Timeline) {
    for (order, _) in block.orders(memories).filter(|(_, is_named)| *is_named) {
        if let [(warp, lanes)] = *members {
            let one = Mask::MAX >> WARP_SIZE.saturating_sub(size);
            let subgroups = (0..WARP_SIZE).step_by(size).map(|start| lanes & one << start).filter(|&own| own != 0);
            subgroups.for_each(|own| order.sync_lanes(warp.group(own), timeline));
            continue;
        }
        let groups = || members.iter().filter(|member| member.1 != 0).map(|(warp, lanes)| warp.group(*lanes));
        let mut known = Knowledge::default();
        groups().for_each(|group| known.join(&order.release(group, timeline)));
        groups().for_each(|group| order.acquire(group, &known));
    }
}
