//! Runs a warp's instructions until it has to wait.

use super::block::BlockState;
use super::grid::{Grid, MULTIPROCESSORS};
use super::warp::{State, Strand, Warp};
use super::{Machine, Step};
use crate::code::{Instruction, Op, Register, Special};
use crate::lanes::{LaneFunction, Lanes, Mask, WARP_SIZE, WarpFunction, first};
use crate::memory::address;
use crate::{Fault, FaultKind, Schedule};

const STEPS_BETWEEN_TIME_CHECKS: u64 = 512;
/// A loop that polls gives way this often, even if it sees something new each time.
const POLLS_PER_TURN: u64 = 256;

pub struct Executor<'e, 'm, 'a> {
    pub machine: &'e mut Machine<'m, 'a>,
    pub grid: &'e Grid<'e>,
    pub reached: &'e mut [bool],
    pub block: &'e mut BlockState,
    pub warp: &'e mut Warp,
    /// The instruction that is running.
    pub site: usize,
}

pub enum Pause {
    /// Every lane has exited, or waits at a barrier or for its subgroup.
    Blocked,
    Spinning,
    GaveWay,
}

impl Executor<'_, '_, '_> {
    pub fn run(&mut self) -> Step<Pause> {
        self.warp.wake(State::Spinning, Mask::MAX, 0);
        loop {
            while let Some((strand, meeting_point)) = self.warp.take_strand() {
                self.site = strand.site;
                self.count_step()?;
                if self.run_strand_vectorised(strand, meeting_point)? {
                    return Ok(Pause::GaveWay);
                }
            }
            if self.complete_collectives()? {
                continue;
            }
            if self.warp.strands.iter().any(|strand| strand.state == State::Spinning) {
                return Ok(Pause::Spinning);
            }
            return self.check_no_collective_waits().map(|()| Pause::Blocked);
        }
    }

    /// Only AVX2 gets a copy of the loop, since each copy is slow to compile.
    fn run_strand_vectorised(&mut self, strand: Strand, meeting_point: usize) -> Step<bool> {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
            return fearless_simd::Simd::vectorize(
                avx2,
                #[inline(always)]
                || self.run_strand(strand, meeting_point),
            );
        }
        self.run_strand(strand, meeting_point)
    }

    /// Runs until the strand ends, waits, or catches up with another. Returns whether the warp should give way.
    #[inline(always)]
    fn run_strand(&mut self, Strand { mut site, mut lanes, .. }: Strand, mut meeting_point: usize) -> Step<bool> {
        let instructions = &self.grid.kernel.instructions;
        let mut gives_way = false;
        while site < meeting_point && !gives_way {
            let instruction = &instructions[site];
            let active = match instruction.guard {
                None => lanes,
                Some(guard) => {
                    lanes & (self.warp.registers.mask(guard.register) ^ if guard.is_negated { Mask::MAX } else { 0 })
                }
            };
            (self.site, site) = (site, site + 1);
            self.reached[self.site] |= active != 0 || matches!(instruction.op, Op::Branch(_));
            if active == 0 {
                continue;
            }
            match &instruction.op {
                Op::Compute(function) => self.compute(function, instruction, active),
                &Op::Branch(target) => {
                    let state = if target <= self.site && self.is_spinning()? { State::Spinning } else { State::Ready };
                    if active == lanes && state == State::Ready {
                        site = target;
                        continue;
                    }
                    self.warp.park(target, active, state);
                    lanes &= !active;
                    meeting_point = meeting_point.min(target);
                }
                Op::Exit => (lanes, self.warp.alive) = (lanes & !active, self.warp.alive & !active),
                Op::Call(call) => return self.call(call, instruction, active).map(|()| false),
                Op::Return => {
                    self.return_to_callers(active);
                    (lanes, meeting_point) = (lanes & !active, 0);
                }
                Op::Barrier(_) => self.warp.park(self.site, std::mem::take(&mut lanes), State::AtBarrier),
                &Op::Collective(kind) => {
                    if !self.try_collective(kind, instruction, active)? {
                        self.warp.park(self.site, std::mem::take(&mut lanes), State::AtCollective);
                    }
                }
                Op::Subgroup(_) | Op::SubgroupBarrier(_) => {
                    if !self.try_subgroup_operation(instruction, active) {
                        self.warp.park(self.site, std::mem::take(&mut lanes), State::AtSubgroupOperation);
                    }
                }
                _ => gives_way = self.execute(instruction, active)?,
            }
            if lanes == 0 {
                return Ok(false);
            }
        }
        self.warp.park(site, lanes, State::Ready);
        Ok(gives_way)
    }

    /// Runs an instruction that goes on to the next. Returns whether the warp should give way.
    #[inline(always)]
    fn execute(&mut self, instruction: &Instruction, lanes: Mask) -> Step<bool> {
        let Instruction { results, sources, .. } = instruction;
        match &instruction.op {
            Op::Move => {
                let values = self.warp.registers[sources[0]];
                self.warp.set(results[0], &values, lanes);
            }
            Op::Warp(function) => self.compute_across_warp(function, instruction),
            &Op::Special(special) => {
                let values = self.special(special);
                self.warp.set(results[0], &values, lanes);
            }
            Op::Parameter(access) => self.load_parameter(access, results, lanes),
            Op::Load(access) => self.load(access, instruction, lanes & access.lanes)?,
            Op::Store(access) => self.store(access, sources, lanes)?,
            Op::Atomic(access, _, function) => self.atomic(access, function, instruction, lanes)?,
            Op::AsyncCopy { to, from } => self.start_copies(to, from, sources, lanes)?,
            Op::CommitCopies => self.warp.copies.commit(lanes),
            &Op::WaitForCopies(groups) => self.wait_for_copies(groups, lanes),
            &Op::Fence(scope, memories) => {
                for (order, _) in self.block.orders(memories).filter(|(_, is_named)| *is_named) {
                    order.fence(self.warp.group(lanes), scope, &mut self.machine.timeline);
                }
            }
            Op::CheckIndex(bound) => self.check_index(bound, sources[0], lanes)?,
            Op::MarkStray(bound) => self.mark_stray(bound, instruction, lanes),
            Op::LookUp(table) => self.look_up(table, results[0], sources[0], lanes),
            Op::ReadPrivate(name) => self.read_private(name, results[0], sources[0], lanes),
            Op::WritePrivate => self.write_private(sources[0], sources[1], lanes),
            Op::Mbarrier(access, kind) => self.mbarrier(access, *kind, instruction, lanes)?,
            Op::Print => self.print(sources, lanes)?,
            Op::FailAssertion => return Err(self.failed_assertion(sources[0], lanes)),
            Op::Fail(kind, message) => {
                return Err(self.fault(*kind, format!("{message}, in {}", self.who(first(lanes)))).into());
            }
            Op::CheckInitialised => self.check_register(sources[0], sources[1], lanes),
            _ => unreachable!("control flow is handled by the caller"),
        }
        let is_atomic_read = || !results.is_empty() && instruction.strength().scope().is_some();
        Ok(self.machine.schedule == Schedule::Interleaved && is_atomic_read())
    }

    #[inline(always)]
    fn compute(&mut self, function: &LaneFunction, instruction: &Instruction, lanes: Mask) {
        let (result, warp) = (instruction.results[0], &mut *self.warp);
        let sources: [Register; 4] = *instruction.sources.first_chunk().expect("sources are padded to four");
        if lanes != warp.alive || !warp.registers.compute_in_place(function, result, sources, lanes) {
            let mut values = [0; WARP_SIZE];
            function(&mut values, sources.map(|source| &warp.registers[source]), lanes);
            warp.set(result, &values, lanes);
        }
    }

    fn compute_across_warp(&mut self, function: &WarpFunction, instruction: &Instruction) {
        let mut results = vec![[0; WARP_SIZE]; instruction.results.len()];
        function(&mut results, &Vec::from_iter(instruction.sources.iter().map(|&source| &self.warp.registers[source])));
        instruction.results.iter().zip(results).for_each(|(&register, values)| self.warp.registers[register] = values);
    }

    #[inline(always)]
    fn special(&mut self, special: Special) -> Lanes {
        let launch = self.grid.launch;
        [match special {
            Special::ThreadIndex(axis) => return self.warp.thread_indices[axis],
            Special::Lane => return std::array::from_fn(|lane| lane as u64),
            Special::Frame if self.warp.stacks.is_empty() => address::LOCAL,
            Special::Frame => return std::array::from_fn(|lane| address::LOCAL + self.frame(lane).start as u64),
            Special::BlockSize(axis) => launch.block[axis].into(),
            Special::BlockIndex(axis) => self.block.index[axis],
            Special::GridSize(axis) => launch.grid[axis].into(),
            Special::Warp => self.warp.index as u64,
            Special::SubgroupSize => self.grid.subgroups.size as u64,
            Special::Multiprocessor => self.block.order.block % MULTIPROCESSORS,
            Special::ActiveMask => self.running_lanes().into(),
            Special::Clock => 64 * self.machine.steps,
            Special::DynamicSharedBytes => launch.shared.into(),
            Special::TotalSharedBytes => self.grid.shared_bytes() as u64,
        }; WARP_SIZE]
    }

    /// Ends an iteration of a loop. It spins if its atomic reads saw just what they saw last time.
    fn is_spinning(&mut self) -> Step<bool> {
        self.count_step()?;
        let polls = &mut self.warp.polls;
        let Some(seen) = polls.current.take() else { return Ok(false) };
        let is_idle = std::mem::replace(&mut polls.previous, seen) == seen;
        polls.count += 1;
        self.machine.idle_polls += u64::from(is_idle);
        Ok(is_idle || polls.count.is_multiple_of(POLLS_PER_TURN))
    }

    #[inline(always)]
    fn count_step(&mut self) -> Step {
        let machine = &mut *self.machine;
        machine.steps += 1;
        if machine.steps.is_multiple_of(STEPS_BETWEEN_TIME_CHECKS)
            && (machine.started.elapsed() > machine.time_limit || machine.timeline.is_nearly_out())
        {
            let (seconds, who) = (machine.started.elapsed().as_secs_f64(), self.who_in_warp());
            let message = format!("{who} was still running here after {seconds:.0} s: is the loop endless?");
            return Err(self.fault(FaultKind::Timeout, message).into());
        }
        Ok(())
    }

    /// A fault at the running instruction.
    #[cold]
    pub fn fault(&self, kind: FaultKind, message: String) -> Fault {
        kind.at(self.grid.kernel.location(self.site), message)
    }
}
