//! Runs decoded kernels: a grid's blocks in turn, a block's warps in turn, and a warp's lanes together.

mod access;
mod atomics;
mod barrier;
mod block;
mod calls;
mod collective;
mod copies;
mod execute;
mod grid;
mod locate;
mod mbarrier;
mod names;
mod print;
mod private;
mod races;
mod registers;
mod subgroup;
mod uninitialised;
mod warp;

use std::collections::HashMap;
use std::time::{Duration, Instant};

pub use self::grid::{LoadedKernel, MULTIPROCESSORS};
pub use self::uninitialised::{Poison, Probe, UninitialisedRead};
use crate::memory::Allocation;
use crate::race::{Published, Timeline};
use crate::{Fault, Schedule};

/// The state of one launch.
pub struct Machine<'m, 'a> {
    allocations: &'m mut [Allocation<'a>],
    /// The allocations that are at the host's addresses.
    mapped: &'m [usize],
    first_buffer: usize,
    schedule: Schedule,
    sampled_share: Option<f64>,
    most_threads: Option<u64>,
    poison: Poison,
    started: Instant,
    time_limit: Duration,
    timeline: Timeline,
    /// By address in global memory.
    published: HashMap<u64, Published>,
    /// Counts the events that a spinning thread could be waiting for.
    changes: u64,
    /// The polls since the last such event that saw the same as the poll before.
    idle_polls: u64,
    /// Counts loop iterations, calls and blocks, to check the time now and then.
    steps: u64,
    uninitialised_reads: Vec<UninitialisedRead>,
    printed: String,
}

/// What each launch of an attempt at a run passes on to the next.
pub struct History {
    pub started: Instant,
    probe: Option<Probe>,
    pub timeline: Timeline,
    pub uninitialised_reads: Vec<UninitialisedRead>,
    pub printed: String,
}

impl History {
    pub fn new(started: Instant, probe: Option<Probe>) -> History {
        History {
            started,
            probe,
            timeline: Timeline::default(),
            uninitialised_reads: Vec::new(),
            printed: String::new(),
        }
    }
}

/// Why an attempt ended early.
pub enum Stop {
    Fault(Box<Fault>),
    /// An input that had been read with no shadow was written. It has a shadow now.
    Restart,
}

type Step<T = ()> = Result<T, Stop>;

impl From<Fault> for Stop {
    #[cold]
    fn from(fault: Fault) -> Stop {
        Stop::Fault(Box::new(fault))
    }
}

impl<'m, 'a> Machine<'m, 'a> {
    pub fn new(
        allocations: &'m mut [Allocation<'a>],
        mapped: &'m [usize],
        first_buffer: usize,
        settings: &crate::Settings,
        History { started, probe, timeline, uninitialised_reads, printed }: History,
    ) -> Self {
        Machine {
            allocations,
            mapped,
            first_buffer,
            schedule: settings.schedule,
            sampled_share: settings.sampled_share,
            most_threads: settings.most_threads,
            poison: Poison { word: settings.poison, probe },
            started,
            time_limit: settings.time_limit,
            timeline,
            published: HashMap::new(),
            changes: 0,
            idle_polls: 0,
            steps: 0,
            uninitialised_reads,
            printed,
        }
    }

    pub fn into_history(self) -> History {
        let Machine { started, poison, timeline, uninitialised_reads, printed, .. } = self;
        History { started, probe: poison.probe, timeline, uninitialised_reads, printed }
    }

    fn note_change(&mut self) {
        self.changes += 1;
        self.idle_polls = 0;
    }

    /// The indices below `count`, in the order that they run in.
    fn in_turn(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let is_descending = self.schedule == Schedule::Interleaved;
        (0..count).map(move |turn| if is_descending { count - 1 - turn } else { turn })
    }
}
