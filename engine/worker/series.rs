//! Many launches in one message, since waking a worker costs more than a small launch does.
//!
//! Their buffers lie end to end in one region of shared memory, the stage. The worker copies each launch's buffers to
//! the same addresses as ever, so a kernel cannot tell a series from single launches.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::Task;
use super::protocol::Request;
use crate::backend::Buffer;

/// The stage starts with the number of launches that have finished, which says where a crash or a hang was.
pub const STAGE_HEADER: usize = 64;

/// How one launch of a request differs from another.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Repeat {
    pub variant: u32,
    pub fill: u8,
}

/// One request of a series, which is run once for each of its `repeats`. Those may be of several cases.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub request: Request,
    pub repeats: Vec<Repeat>,
}

/// What the engine puts together.
#[derive(Default)]
pub struct Series {
    pub(super) tasks: Vec<Queued>,
    /// The buffers of each launch in turn. They get its results.
    pub bytes: Vec<u8>,
    /// A sanitizer's launches leave none.
    pub drops_results: bool,
}

pub(super) struct Queued {
    pub task: Task,
    pub buffers: Vec<Buffer>,
    pub sizes: Vec<usize>,
    pub repeats: Vec<Repeat>,
}

impl Series {
    /// The caller appends the buffers' `bytes`, once for each of the `repeats`.
    pub fn push(&mut self, task: Task, buffers: Vec<Buffer>, sizes: Vec<usize>, repeats: Vec<Repeat>) {
        match self.tasks.last_mut() {
            // Most cases differ from the one before only in their data.
            Some(last) if last.sizes == sizes && last.buffers == buffers && last.task == task => {
                last.repeats.extend(repeats)
            }
            _ => self.tasks.push(Queued { task, buffers, sizes, repeats }),
        }
    }

    pub(super) fn launches(&self) -> usize {
        self.tasks.iter().map(|queued| queued.repeats.len()).sum()
    }
}

impl Request {
    /// Makes it the launch at `position` among its repeats.
    pub(super) fn vary(&mut self, position: usize, repeat: Repeat) {
        match self {
            Request::Launch { launch, fill, .. } => {
                (launch.variant, *fill) = (repeat.variant, repeat.fill);
                launch.restarts_host_code &= position == 0;
            }
            Request::Compose { variant, .. } | Request::Evaluate { variant, .. } => *variant = repeat.variant,
            _ => {}
        }
    }
}

/// The count in a stage's header.
pub(super) fn finished(stage: &mut [u8]) -> &AtomicU64 {
    let count: &mut u64 = bytemuck::from_bytes_mut(&mut stage[..size_of::<u64>()]);
    // SAFETY: the reference is aligned, and the other process too writes all eight bytes at once.
    unsafe { AtomicU64::from_ptr(count) }
}

pub(super) fn count_finished(stage: &mut [u8]) -> usize {
    finished(stage).load(Ordering::Acquire) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Launch;

    #[test]
    fn only_neighbours_that_differ_in_nothing_but_their_bytes_share_a_request() {
        let mut series = Series::default();
        for (program, restarts_host_code, size) in
            [(0, true, 256), (0, false, 256), (0, false, 256), (0, false, 512), (1, false, 512), (0, false, 512)]
        {
            let launch = Launch { restarts_host_code, ..Launch::default() };
            let task = Task::Launch { program, launch, tensors: Vec::new(), fill: 0 };
            series.push(task, Vec::new(), vec![size], [0, 1].map(|variant| Repeat { variant, fill: 0 }).into());
        }
        assert_eq!(Vec::from_iter(series.tasks.iter().map(|queued| queued.repeats.len())), [2, 4, 2, 2, 2]);
    }
}
