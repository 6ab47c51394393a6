//! A warp's state. Lanes that have diverged are in different strands, each of which makes progress on its own.

use super::copies::Copies;
use super::grid::Grid;
use super::private::PrivateRow;
use super::registers::Registers;
use crate::code::Register;
use crate::lanes::{Lanes, Mask, WARP_SIZE};
use crate::memory::Stack;
use crate::race::Group;

pub struct Warp {
    pub index: usize,
    pub registers: Registers,
    /// The lanes that exist and have not exited.
    pub alive: Mask,
    pub strands: Vec<Strand>,
    pub thread_indices: [Lanes; 3],
    /// Empty until a lane needs one.
    pub stacks: Vec<Stack>,
    pub private: Vec<PrivateRow>,
    /// The instruction that last marked a read as stray, and the index of its first such lane.
    pub last_stray: (usize, u64),
    pub copies: Copies,
    pub polls: Polls,
    /// The barrier that it has arrived at and waits for.
    pub barrier: Option<usize>,
}

/// Lanes that are at one instruction.
#[derive(Clone, Copy)]
pub struct Strand {
    pub site: usize,
    pub lanes: Mask,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    /// In a polling loop, until the warp's next turn.
    Spinning,
    AtCollective,
    AtSubgroupOperation,
    AtBarrier,
}

/// What atomic reads saw in this iteration of a loop and in the last, as hashes.
#[derive(Default)]
pub struct Polls {
    pub current: Option<u64>,
    pub previous: u64,
    pub count: u64,
    /// The last atomic read.
    pub site: usize,
}

impl Warp {
    pub fn new(index: usize, grid: &Grid, registers: Registers) -> Warp {
        let [width, height, _] = grid.launch.block;
        let thread = |lane: usize| grid.local_index(index * WARP_SIZE + lane) as u32;
        let thread_indices = [
            std::array::from_fn(|lane| (thread(lane) % width).into()),
            std::array::from_fn(|lane| (thread(lane) / width % height).into()),
            std::array::from_fn(|lane| (thread(lane) / width / height).into()),
        ];
        let (strands, stacks, copies, polls) = Default::default();
        let private = vec![PrivateRow::default(); grid.kernel.private_count];
        Warp {
            index,
            registers,
            alive: 0,
            strands,
            thread_indices,
            stacks,
            private,
            last_stray: (0, 0),
            copies,
            polls,
            barrier: None,
        }
    }

    /// The lanes that exist.
    pub fn all_lanes(&self, grid: &Grid) -> Mask {
        Mask::MAX >> ((self.index + 1) * WARP_SIZE).saturating_sub(grid.threads)
    }

    pub fn start(&mut self, grid: &Grid) {
        self.alive = self.all_lanes(grid);
        self.private.iter_mut().for_each(|row| row.written = 0);
        self.polls = Polls::default();
        for stack in &mut self.stacks {
            stack.frames.clear();
            stack.forget_from(0);
        }
        self.park(grid.kernel.functions[0].start, self.alive, State::Ready);
    }

    pub fn park(&mut self, site: usize, lanes: Mask, state: State) {
        match self.strands.iter_mut().find(|strand| strand.site == site && strand.state == state) {
            Some(strand) => strand.lanes |= lanes,
            None => self.strands.push(Strand { site, lanes, state }),
        }
    }

    /// Takes the ready strand that is furthest behind. Also returns where the next one is, for it to wait there.
    pub fn take_strand(&mut self) -> Option<(Strand, usize)> {
        let lowest = |strands: &[Strand]| {
            let ready = strands.iter().enumerate().filter(|(_, strand)| strand.state == State::Ready);
            ready.map(|(position, strand)| (strand.site, position)).min()
        };
        let strand = self.strands.swap_remove(lowest(&self.strands)?.1);
        Some((strand, lowest(&self.strands).map_or(usize::MAX, |next| next.0)))
    }

    /// Makes some lanes in a state ready, `step` instructions on.
    pub fn wake(&mut self, state: State, lanes: Mask, step: usize) {
        while let Some(position) =
            self.strands.iter().position(|strand| strand.state == state && strand.lanes & lanes != 0)
        {
            let strand = self.strands.swap_remove(position);
            if strand.lanes & !lanes != 0 {
                self.strands.push(Strand { lanes: strand.lanes & !lanes, ..strand });
            }
            self.park(strand.site + step, strand.lanes & lanes, State::Ready);
        }
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, values: &Lanes, lanes: Mask) {
        match lanes == self.alive {
            true => self.registers[register] = *values,
            false => self.registers.merge(register, values, lanes),
        }
    }

    pub fn group(&self, lanes: Mask) -> Group {
        Group { warp: self.index, lanes, is_whole: lanes == self.alive }
    }

    pub fn thread(&self, lane: usize) -> usize {
        self.index * WARP_SIZE + lane
    }

    #[inline(always)]
    pub fn stack(&mut self, lane: usize) -> &mut Stack {
        if self.stacks.is_empty() {
            self.stacks.resize(WARP_SIZE, Stack::default());
        }
        &mut self.stacks[lane]
    }
}
