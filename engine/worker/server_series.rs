//! Runs a series of launches, in a worker.

use std::sync::atomic::Ordering;

use super::protocol::{Region, Request};
use super::series::{Entry, STAGE_HEADER, count_finished, finished};
use super::server::{ServerState, out_of_turn};
use crate::backend::{self, Bytes, FaultKind, Result};

impl ServerState {
    pub(super) fn run_series(&mut self, entries: &mut [Entry], regions: &[Region]) -> Result<()> {
        let (stage, regions) = regions.split_last().ok_or_else(out_of_turn)?;
        let arena = self.arena.as_mut().ok_or_else(out_of_turn)?;
        let mut bytes = arena.borrow_stage(regions.len(), *stage).map_err(unmapped)?;
        let outcome = match self.programs.values().any(|program| program.forks_to_launch()) {
            true => self.run_forked(entries, &mut bytes),
            false => run_next(usize::MAX, entries, &mut bytes, |request, sizes, staged| {
                self.run_staged(request, regions, sizes, staged)
            }),
        };
        self.arena.iter_mut().for_each(|arena| arena.take_back_at(regions.len(), std::mem::take(&mut bytes)));
        outcome
    }

    /// A fork costs ten times what a small launch does, so one process runs them all. A launch that ends it is repeated
    /// in a process of its own, which describes the fault.
    fn run_forked(&mut self, entries: &mut [Entry], stage: &mut [u8]) -> Result<()> {
        let launches = entries.iter().map(|entry| entry.repeats.len()).sum();
        while count_finished(stage) < launches {
            let mut run =
                |request: &mut Request, sizes: &[usize], staged: &mut [u8]| self.run_on_copies(request, sizes, staged);
            backend::in_one_process(|| run_next(usize::MAX, entries, stage, &mut run))?;
            run_next(1, entries, stage, &mut run)?;
        }
        Ok(())
    }

    /// A program that forks places the buffers itself, and leaves no results.
    fn run_on_copies(&mut self, request: &mut Request, sizes: &[usize], mut staged: &[u8]) -> Result<()> {
        for (buffer, &size) in request.memory().ok_or_else(out_of_turn)?.0.iter_mut().zip(sizes) {
            buffer.bytes = staged.split_off(..size).ok_or_else(out_of_turn)?.to_vec().into();
        }
        self.run(request)?;
        request.memory().ok_or_else(out_of_turn)?.0.iter_mut().for_each(|buffer| buffer.bytes = Bytes::default());
        Ok(())
    }

    fn run_staged(
        &mut self,
        request: &mut Request,
        regions: &[Region],
        sizes: &[usize],
        staged: &mut [u8],
    ) -> Result<()> {
        let (arena, mut before) = (self.arena.as_mut().ok_or_else(out_of_turn)?, &*staged);
        let buffers = request.memory().ok_or_else(out_of_turn)?.0;
        for (slot, (buffer, (&region, &size))) in buffers.iter_mut().zip(regions.iter().zip(sizes)).enumerate() {
            buffer.bytes = arena.borrow(slot, region, size).map_err(unmapped)?;
            buffer.bytes.copy_from_slice(before.split_off(..size).ok_or_else(out_of_turn)?);
        }
        self.run(request)?;
        let buffers = request.memory().ok_or_else(out_of_turn)?.0;
        let memory = Vec::from_iter(buffers.iter_mut().map(|buffer| std::mem::take(&mut buffer.bytes)));
        let mut after = staged;
        for bytes in &memory {
            after.split_off_mut(..bytes.len()).ok_or_else(out_of_turn)?.copy_from_slice(bytes);
        }
        self.arena.as_mut().ok_or_else(out_of_turn)?.take_back(memory);
        Ok(())
    }
}

/// Has `run` make up to `count` launches, from the first that has not finished. It gets each one's sizes and bytes.
fn run_next(
    count: usize,
    entries: &mut [Entry],
    stage: &mut [u8],
    mut run: impl FnMut(&mut Request, &[usize], &mut [u8]) -> Result<()>,
) -> Result<()> {
    let first = count_finished(stage);
    let (header, mut rest) = stage.split_at_mut(STAGE_HEADER);
    let mut numbers = 0..;
    for Entry { request, repeats } in entries {
        let sizes = request.memory().ok_or_else(out_of_turn)?.1.to_vec();
        for ((position, &repeat), number) in repeats.iter().enumerate().zip(&mut numbers) {
            let staged = rest.split_off_mut(..sizes.iter().sum()).ok_or_else(out_of_turn)?;
            if (first..first.saturating_add(count)).contains(&number) {
                request.vary(position, repeat);
                run(request, &sizes, staged)?;
                finished(header).store(number as u64 + 1, Ordering::Release);
            }
        }
    }
    Ok(())
}

fn unmapped(error: std::io::Error) -> backend::Fault {
    FaultKind::Limit.because(format!("cannot map the buffers: {error}"))
}
