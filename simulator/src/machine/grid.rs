//! Runs one launch: starts its blocks, and passes the turn among those that wait for each other.

use std::collections::VecDeque;

use super::block::{Block, Progress};
use super::registers::Registers;
use super::{Machine, Step};
use crate::code::{Instruction, Kernel, Op, Space};
use crate::lanes::WARP_SIZE;
use crate::memory::address::SHARED_LIMIT;
use crate::{Argument, FaultKind, Launch, Result, Schedule, Subgroups};

/// An A100's figures, which say how many blocks can wait for each other.
pub const MULTIPROCESSORS: u64 = 108;
const BLOCKS_PER_MULTIPROCESSOR: usize = 32;
const WARPS_PER_MULTIPROCESSOR: usize = 64;
const SHARED_BYTES_PER_MULTIPROCESSOR: usize = 164 << 10;

const INTERLEAVED_BLOCKS: usize = 3;
/// Another block starts once this many in a row have spun, so that few are resident unless they all wait.
const STALLS_PER_START: usize = 8;
/// After this many polls with no change to any memory, none will ever succeed.
const IDLE_POLL_LIMIT: u64 = 300_000;
const SPARE_REGISTER_FILES: usize = 128;

pub struct LoadedKernel {
    pub code: Kernel,
    /// Whether each instruction has run.
    pub reached: Vec<bool>,
    /// See [`crate::Program::set_tiled`].
    pub is_tiled: bool,
    pub subgroups: Subgroups,
    /// Register files are large, and hold the constants already.
    spare_registers: Vec<Registers>,
}

/// What is fixed for a launch.
pub struct Grid<'g> {
    pub kernel: &'g Kernel,
    pub launch: &'g Launch,
    pub parameters: Vec<u8>,
    pub threads: usize,
    /// Where dynamic shared memory starts.
    pub dynamic_start: usize,
    pub is_tiled: bool,
    pub subgroups: Subgroups,
}

impl LoadedKernel {
    pub fn new(code: Kernel) -> LoadedKernel {
        let reached = vec![false; code.instructions.len()];
        LoadedKernel { reached, code, is_tiled: false, subgroups: Subgroups::default(), spare_registers: Vec::new() }
    }
}

impl Grid<'_> {
    pub fn shared_bytes(&self) -> usize {
        self.dynamic_start + self.launch.shared as usize
    }

    /// The index within its block that the kernel sees, for the thread at a position among the warps' lanes.
    pub fn local_index(&self, thread: usize) -> usize {
        let Subgroups { size, is_linear } = self.subgroups;
        match thread {
            _ if is_linear || thread >= self.threads => thread,
            _ if self.threads.is_multiple_of(size) => {
                self.threads - 1 - (thread % size * (self.threads / size) + thread / size)
            }
            _ => self.threads - 1 - thread,
        }
    }

    fn resident_limit(&self) -> usize {
        let by_warps = WARPS_PER_MULTIPROCESSOR / self.threads.div_ceil(WARP_SIZE);
        let by_memory = SHARED_BYTES_PER_MULTIPROCESSOR / self.shared_bytes().max(1);
        MULTIPROCESSORS as usize * by_warps.min(by_memory).clamp(1, BLOCKS_PER_MULTIPROCESSOR)
    }
}

const MOST_SAMPLED_BLOCKS: u64 = 16;

/// The block at `position` among `sampled` that are spread evenly from the first to the last.
fn spread(position: u64, sampled: u64, blocks: u64) -> u64 {
    (u128::from(position) * u128::from(blocks - 1) / u128::from(sampled.max(2) - 1)) as u64
}

fn may_signal_other_blocks(instruction: &Instruction) -> bool {
    match instruction.op {
        Op::Load(access) | Op::Store(access) | Op::Atomic(access, ..) => {
            access.space != Space::Shared && !access.strength.is_plain()
        }
        _ => false,
    }
}

impl Machine<'_, '_> {
    pub fn launch(&mut self, loaded: &mut LoadedKernel, launch: &Launch) -> Step {
        let grid = self.prepare(&loaded.code, launch, loaded.subgroups, loaded.is_tiled)?;
        self.timeline.start_launch();
        self.allocations.iter_mut().for_each(|allocation| allocation.was_read_unseen = false);

        let blocks: u64 = launch.grid.iter().map(|&size| u64::from(size)).product();
        let sampled =
            self.sampled_share.map_or(blocks, |share| MOST_SAMPLED_BLOCKS.min((share * blocks as f64) as u64));
        let mut unstarted = 0..sampled;
        let threads = launch.block.iter().fold(sampled, |threads, &size| threads.saturating_mul(size.into()));
        if self.most_threads.is_some_and(|most| threads > most) {
            return Err(FaultKind::TooManyThreads.because(format!("it has {threads} threads to simulate")).into());
        }
        if sampled < blocks.min(2) {
            return Err(FaultKind::Limit.because("each of its blocks has too much work").into());
        }
        if sampled < blocks && grid.kernel.instructions.iter().any(may_signal_other_blocks) {
            return Err(FaultKind::Limit.because("its blocks may work together, so all of them must run").into());
        }
        let (mut resident, mut spare) = (VecDeque::<Box<Block>>::new(), Vec::new());
        let mut is_descending = self.schedule == Schedule::Interleaved;
        let (wanted, limit) = (if is_descending { INTERLEAVED_BLOCKS } else { 1 }, grid.resident_limit());
        let mut stalls = 0;
        loop {
            if resident.len() < if stalls >= resident.len().clamp(1, STALLS_PER_START) { limit } else { wanted }
                && let Some(position) = if is_descending { unstarted.next_back() } else { unstarted.next() }
            {
                let number = spread(position, sampled, blocks);
                let mut block = spare.pop().unwrap_or_else(|| Box::new(Block::new(&grid, &mut loaded.spare_registers)));
                self.timeline.switch_to(number);
                block.start(&grid, number, &mut self.timeline);
                resident.push_front(block);
                stalls = 0;
            }
            let Some(mut block) = resident.pop_front() else { break };
            self.timeline.switch_to(block.state.order.block);
            let progress = block.run(self, &grid, &mut loaded.reached)?;
            stalls = if matches!(progress, Progress::Spinning) { stalls + 1 } else { 0 };
            match progress {
                Progress::Finished => {
                    self.note_change();
                    spare.push(block);
                }
                Progress::GaveWay => resident.push_back(block),
                Progress::Spinning
                    if self.idle_polls > IDLE_POLL_LIMIT && (unstarted.is_empty() || resident.len() + 1 == limit) =>
                {
                    return Err(block.spins_for_ever(&grid, (!unstarted.is_empty()).then_some(limit)).into());
                }
                Progress::Spinning => {
                    // GPUs start blocks in ascending order, and a look-back scan relies on that.
                    is_descending = false;
                    resident.push_back(block);
                }
            }
        }
        let registers = spare.into_iter().flat_map(|block| block.warps).map(|warp| warp.registers);
        loaded.spare_registers.extend(registers.take(SPARE_REGISTER_FILES));
        Ok(())
    }

    fn prepare<'g>(
        &self,
        kernel: &'g Kernel,
        launch: &'g Launch,
        subgroups: Subgroups,
        is_tiled: bool,
    ) -> Result<Grid<'g>> {
        let product = |sizes: [u32; 3]| sizes.into_iter().map(u128::from).product::<u128>();
        let (threads, dynamic_start) = (product(launch.block), kernel.static_shared_bytes().next_multiple_of(16));
        if !(1..=1024).contains(&threads)
            || product(launch.grid) >= 1 << 53
            || dynamic_start + launch.shared as usize > SHARED_LIMIT
        {
            let Launch { grid, block, shared, .. } = launch;
            return Err(FaultKind::Limit.because(format!(
                "no GPU can launch {grid:?} blocks of {block:?} threads with {shared} bytes of dynamic shared memory"
            )));
        }
        if launch.arguments.len() != kernel.parameters.len() {
            let (given, taken) = (launch.arguments.len(), kernel.parameters.len());
            return Err(
                FaultKind::Invalid.because(format!("the kernel takes {taken} arguments, but was given {given}"))
            );
        }
        let mut parameters = vec![0; kernel.parameters.last().map_or(0, |last| last.end)];
        for (position, (argument, place)) in launch.arguments.iter().zip(&kernel.parameters).enumerate() {
            let bytes = match argument {
                Argument::Buffer(index) => &self.allocations[self.first_buffer + index].base.to_le_bytes()[..],
                Argument::Bytes(bytes) => bytes,
            };
            if bytes.len() != place.len() {
                let (position, given, taken) = (position + 1, bytes.len(), place.len());
                return Err(FaultKind::Invalid
                    .because(format!("argument {position} has {given} bytes, but its parameter has {taken}")));
            }
            parameters[place.clone()].copy_from_slice(bytes);
        }
        Ok(Grid { kernel, launch, parameters, threads: threads as usize, dynamic_start, subgroups, is_tiled })
    }
}
