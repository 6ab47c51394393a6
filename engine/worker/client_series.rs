//! Has a worker run a series of launches.

use std::time::{Duration, Instant};

use kernspec_oracles::bulk::HUGE_PAGE;

use super::client::{Task, Worker, unexpected, wait_while};
use super::protocol::{Reply, Request};
use super::series::{Entry, Queued, STAGE_HEADER, Series, count_finished};
use crate::backend::{Buffer, Bytes, Fault, Result};

/// How often, within its limit, the engine looks whether a launch has finished.
const LOOKS: u32 = 8;

impl Worker {
    /// Runs the launches in order, each within `limit`, and stops at a fault. Returns their buffers, how many have
    /// finished, and that fault.
    pub fn run_series(&mut self, mut series: Series, limit: Duration) -> (Vec<u8>, usize, Option<Fault>) {
        let mut finished = 0;
        let outcome = match self.stage_for(&series) {
            Some(memory) => self.run_staged(&mut series, memory, limit, &mut finished),
            None => self.run_singly(&mut series, limit, &mut finished),
        };
        (series.bytes, finished, outcome.err())
    }

    /// A region for each buffer, and then the stage. `None` where there is no shared memory for the launches.
    fn stage_for(&mut self, series: &Series) -> Option<Vec<Bytes>> {
        let first = series.tasks.first().filter(|first| !matches!(first.task, Task::Evaluate { .. }))?;
        let largest = |buffer: usize| series.tasks.iter().map(|queued| queued.sizes[buffer]).max().unwrap_or(0);
        let stage = (STAGE_HEADER + series.bytes.len()).next_multiple_of(HUGE_PAGE);
        let sizes = Vec::from_iter((0..first.sizes.len()).map(largest).chain([stage]));
        self.arena.as_mut()?.lend(&sizes, &[]).ok()
    }

    fn run_staged(
        &mut self,
        series: &mut Series,
        mut memory: Vec<Bytes>,
        limit: Duration,
        finished: &mut usize,
    ) -> Result<()> {
        let regions = self.arena.as_ref().map_or(Vec::new(), |arena| arena.regions(memory.len()));
        let (launches, stage) = (series.launches(), memory.last_mut().expect("the stage is the last region"));
        stage[..STAGE_HEADER].fill(0);
        let staged = STAGE_HEADER..STAGE_HEADER + series.bytes.len();
        stage[staged.clone()].copy_from_slice(&series.bytes);
        let entry = |Queued { task, buffers, sizes, repeats }| Entry {
            request: task.request(buffers, sizes, None, Vec::new()),
            repeats,
        };
        let request = Request::Series { entries: series.tasks.drain(..).map(entry).collect(), regions };
        let reply = self.ask_patiently(&request, &[], limit, Some(limit / LOOKS), |socket| {
            let (mut seen, mut since) = (count_finished(stage), Instant::now());
            wait_while(socket, || {
                if std::mem::replace(&mut seen, count_finished(stage)) != seen {
                    since = Instant::now();
                }
                since.elapsed() < limit
            })
        });
        // A worker may die after its last launch, and that launch is then to blame.
        let is_done = matches!(reply, Ok(Reply::Launched { .. }));
        *finished = if is_done { launches } else { count_finished(stage).min(launches - 1) };
        if !series.drops_results {
            series.bytes.copy_from_slice(&stage[staged]);
        }
        if let Some(arena) = &mut self.arena {
            arena.take_back(memory);
        }
        reply.and_then(|reply| if is_done { Ok(()) } else { Err(unexpected(reply)) })
    }

    fn run_singly(&mut self, series: &mut Series, limit: Duration, finished: &mut usize) -> Result<()> {
        let mut rest = &mut series.bytes[..];
        for Queued { task, buffers, sizes, repeats } in series.tasks.drain(..) {
            let mut request = task.request(buffers.clone(), sizes.clone(), None, Vec::new());
            for (position, repeat) in repeats.into_iter().enumerate() {
                let parts = Vec::from_iter(sizes.iter().filter_map(|&size| rest.split_off_mut(..size)));
                let filled = |(buffer, part): (&Buffer, &&mut [u8])| Buffer {
                    bytes: part.to_vec().into(),
                    ..buffer.without_bytes()
                };
                let mut sent = Vec::from_iter(buffers.iter().zip(&parts).map(filled));
                request.vary(position, repeat);
                self.exchange(&request, &mut sent, limit)?;
                parts.into_iter().zip(sent).for_each(|(part, buffer)| part.copy_from_slice(&buffer.bytes));
                *finished += 1;
            }
        }
        Ok(())
    }
}
