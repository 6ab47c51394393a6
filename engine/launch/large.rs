//! Launches a case whose tensors are too large to hold as values.

use std::ops::Range;
use std::time::Duration;

use super::buffers::Contents;
use super::filled::{Filled, fill};
use super::{Job, LaunchVariant, Launcher};
use crate::backend::{self, FaultKind, Launch};

/// A smaller buffer costs less to fill than a second launch does.
const LEAST_SPARSE_BYTES: usize = 4 << 20;
const MOST_TOUCHED_BYTES: usize = 1 << 30;
/// What a worker may take for itself meanwhile. Host code may try to copy all of a sparse buffer.
const MOST_OWN_BYTES: u64 = 2 << 30;
/// Each level of indirection through a sparse buffer takes one.
const MOST_LAUNCHES: usize = 4;
const PAGE_BYTES: usize = 4096;

/// How much of a case exists, and how much of it runs.
pub struct Coverage {
    /// For each buffer, whether only the pages that the kernel touches are made.
    pub sparse: Vec<bool>,
    /// Of the blocks. `None` runs every one.
    pub share: Option<f64>,
    pub timeout: Duration,
}

impl Launcher<'_> {
    /// A sparse buffer starts as zeros. The launch is repeated, with the pages that it touched filled in, until it
    /// touches no others. That launch cannot tell the buffer from a whole one.
    pub fn launch_large<R>(
        &mut self,
        job: &Job,
        contents: &[Contents],
        Coverage { sparse, share, timeout }: Coverage,
        read: impl FnOnce(&[Filled]) -> R,
    ) -> backend::Result<R> {
        let launch = Launch { timeout: Some(timeout), sampled_share: share, ..self.next_launch() };
        let task = job.clone().task(LaunchVariant::FIRST, launch);
        let (worker, lengths) = (self.worker()?, Vec::from_iter(contents.iter().map(|contents| contents.length)));
        let is_sparse = |buffer: usize| sparse[buffer] && lengths[buffer] >= LEAST_SPARSE_BYTES;
        let memory = match worker.lend_sparse(&lengths, &Vec::from_iter((0..lengths.len()).map(is_sparse))) {
            Some(memory) => memory,
            None if (0..lengths.len()).any(is_sparse) => {
                return Err(FaultKind::Limit.because("there is no shared memory for it"));
            }
            None => worker.lend(lengths.iter().copied()),
        };
        let mut buffers = Vec::from_iter(contents.iter().zip(memory).map(|(contents, bytes)| contents.around(bytes)));
        let guards = |it: &Contents| vec![0..PAGE_BYTES, it.end / PAGE_BYTES * PAGE_BYTES..it.length];
        let first_parts = |(buffer, it): (usize, &Contents)| {
            if is_sparse(buffer) { guards(it) } else { Vec::from_iter(Some(0..it.length)) }
        };
        let mut parts = Vec::from_iter(contents.iter().enumerate().map(first_parts));
        let mut settle = || {
            for _ in 0..MOST_LAUNCHES {
                let each = contents.iter().zip(&mut buffers).zip(&parts);
                let digests = Vec::from_iter(each.map(|((it, buffer), parts)| fill(it, &mut buffer.bytes, parts)));
                match (0..lengths.len()).any(is_sparse) {
                    true => worker.run_within(task.clone(), &mut buffers, timeout, MOST_OWN_BYTES)?,
                    false => _ = worker.run(task.clone(), None, &mut buffers, timeout)?,
                }
                let (mut is_settled, mut bytes) = (true, 0);
                for buffer in (0..lengths.len()).filter(|&buffer| is_sparse(buffer)) {
                    let clipped =
                        worker.touched(buffer).into_iter().map(|part| part.start..part.end.min(lengths[buffer]));
                    let touched = Vec::from_iter(clipped.filter(|part| !part.is_empty()));
                    bytes += touched.iter().map(Range::len).sum::<usize>();
                    is_settled &= touched == std::mem::replace(&mut parts[buffer], touched.clone());
                }
                if is_settled {
                    return Ok(digests);
                } else if bytes > MOST_TOUCHED_BYTES {
                    break;
                }
            }
            Err(FaultKind::Limit.because("the kernel touches too much of its memory"))
        };
        let launched = settle().map(|digests| {
            let each = contents.iter().zip(&buffers).zip(parts.into_iter().zip(digests));
            let filled =
                each.map(|((before, it), (parts, digests))| Filled { before, bytes: &it.bytes, parts, digests });
            read(&Vec::from_iter(filled))
        });
        worker.take_back(buffers);
        worker.free_memory();
        let launched = self.noting_needs(launched);
        // It was ended for its memory.
        if launched.as_ref().is_err_and(|fault| fault.kind == FaultKind::Limit) && !self.worker()?.is_running() {
            self.discard();
        }
        launched
    }
}
