//! What a device can afford of a large case: the kernel's work, and memory.

use crate::backend::Class;
use crate::case::sliced::Extent;
use crate::launch::Target;
use crate::plan::{Plan, Size};

/// Each limit is worth about a second. None depends on the clock, so that a seed always gets the same cases.
#[derive(Clone, Copy)]
pub struct Budget {
    work: usize,
    elements: usize,
    /// The kernel runs on the engine's own pages, so an input that it reads little of need not be made.
    has_sparse_inputs: bool,
    samples_blocks: bool,
    pub is_emulated: bool,
    /// Of each buffer.
    copies: usize,
}

impl Budget {
    /// `is_lifted` by `--huge`.
    pub fn of(plan: &Plan, target: &Target, is_lifted: bool) -> Budget {
        let (registered, is_python) = (target.wanted.registered, plan.kernel.arrays().is_some());
        let is_emulated = registered.is_software && (registered.shares_memory || !registered.always_checks.is_empty());
        let is_gpu = target.device.class == Class::Hardware && !registered.is_cpu;
        let (work, elements) = match (is_emulated, is_gpu) {
            (true, _) => (1 << 22, 1 << 26),
            (_, true) => (1 << 36, 1 << 28),
            _ if is_python => (1 << 25, 1 << 24),
            _ => (1 << 27, 1 << 26),
        };
        let (lift, is_direct) = (if is_lifted { 1 << 10 } else { 1 }, !is_python && !plan.kernel.has_launcher());
        let runs_in_place = registered.samples_blocks || is_direct && registered.shares_memory;
        Budget {
            work: work * lift,
            elements: elements * lift,
            has_sparse_inputs: runs_in_place,
            samples_blocks: registered.samples_blocks,
            is_emulated,
            // A driver on the CPU keeps a copy and reads back another. The simulator keeps a shadow.
            copies: if runs_in_place && !registered.samples_blocks || is_gpu && !registered.stages_buffers {
                1
            } else {
                3
            },
        }
    }

    /// How a case runs with all of its blocks, if that is affordable.
    pub fn for_all_blocks(&self, size: &Size) -> Option<Extent> {
        match size.work <= self.work {
            true if size.elements <= self.elements => Some(Extent::Whole),
            true if self.has_sparse_inputs && size.outputs <= self.elements => Some(Extent::SparseInputs),
            _ => None,
        }
    }

    pub fn for_some_blocks(&self) -> Option<Extent> {
        self.samples_blocks.then_some(Extent::SomeBlocks { work: 2 * self.work })
    }

    /// Says so, if there is too little memory for buffers of these `bytes`.
    pub fn shortage(&self, bytes: &[usize], extent: Extent) -> Option<String> {
        /// For the oracle's slices, and the program itself.
        const RESERVE: usize = 1 << 30;
        // Native code could touch all of a sparse input, and an emulator is too slow to.
        let made =
            if extent != Extent::Whole && self.is_emulated { 0 } else { bytes.iter().sum::<usize>() * self.copies };
        let mapped = made.max(bytes.iter().map(|bytes| bytes.next_power_of_two()).sum()) + 3 * RESERVE;
        let mut limits = [(made + RESERVE, free_memory()), (mapped, address_space())].into_iter();
        let (needed, free) = limits.find_map(|(needed, free)| Some((needed, free.filter(|&free| free < needed)?)))?;
        Some(format!("it needs {} GiB of memory, and there are {}", needed.div_ceil(1 << 30), free >> 30))
    }
}

/// The first number after `label` in a file of Linux's.
fn number_in(path: &str, label: &str) -> Option<usize> {
    std::fs::read_to_string(path).ok()?.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

fn free_memory() -> Option<usize> {
    let free = number_in("/proc/meminfo", "MemAvailable:")? << 10;
    Some(number_in("/sys/fs/cgroup/memory.max", "").map_or(free, |limit| limit.min(free)))
}

fn address_space() -> Option<usize> {
    number_in("/proc/self/limits", "Max address space")
}
