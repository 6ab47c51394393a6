//! Runs small cases on several threads. Each thread prepares a batch, has it launched, and judges it.
//!
//! Batches reach a worker in case order, and so do their results the caller. This only ever passes a case: the first
//! that needs more ends the run, and goes on by itself from the launches that it has had.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::runner::{CaseRunner, LaunchResult, PreparedCase, with_inputs};
use super::{CaseResult, relaunches, stale_cache_probe};
use crate::backend::{Fault, Launch};
use crate::judge::{AcceptanceRule, CaseJudge};
use crate::launch::batch::{Batch, Finished};
use crate::launch::readback::read_back;
use crate::launch::{Crew, LaunchVariant, buffers};
use crate::parallel::{for_each, relays};
use crate::plan::{Case, Inputs, Instance};

/// In the oracle's steps. A costlier case shares its own loops out among the cores.
pub(super) const MOST_BATCHED_COST: usize = 1 << 19;
/// The same where each thread has a simulator, which takes far longer than the oracle does.
const MOST_COST_WITH_COPIES: usize = 1 << 24;
/// Starting a copy of the kernel takes about as long as simulating this much.
const COST_OF_A_COPY: usize = 1 << 18;
const BATCH_COST: usize = 1 << 17;
/// The buffers of so many small cases stay in a core's own cache.
const BATCH_CASES: usize = 16;
const MOST_THREADS: usize = 16;

/// What a batch has already done with a case.
pub enum Begun {
    /// In the order in which the case makes them. There may be none.
    Launches(VecDeque<LaunchResult>),
    /// With the last lines that the worker printed.
    Fault(Fault, String),
}

impl Default for Begun {
    fn default() -> Begun {
        Begun::Launches(VecDeque::new())
    }
}

/// A case that has all that its launches need.
struct Queued<'a> {
    instance: Instance<'a>,
    inputs: Inputs,
    stale_cache_probe: Option<Inputs>,
    key: Key,
    rules: Vec<AcceptanceRule>,
}

impl<'a> CaseRunner<'a> {
    /// Runs `cases` from the first, for as long as they are small, built and right, and hands each result to `visit`.
    /// Returns how many there were, and what has been done with the next.
    pub fn run_while_right(
        &mut self,
        cases: &[&Case],
        cores: usize,
        mut visit: impl FnMut(usize, CaseResult<'a>) -> Result<()> + Send,
    ) -> Result<(usize, Begun)> {
        let (plan, seed, cores) = (self.plan, self.seed, cores.min(MOST_THREADS));
        let has_copies = cores > 1 && self.launcher.can_be_copied();
        let costs = self.costs_of_small(cases, if has_copies { MOST_COST_WITH_COPIES } else { MOST_BATCHED_COST });
        if costs.len() < 2 {
            return Ok((0, Begun::default()));
        }
        let copies = if has_copies { cores.min(1 + costs.iter().sum::<usize>() / COST_OF_A_COPY) } else { 1 };
        let launch = self.launcher.next_launch();
        let (crew, workers) = self.launcher.crew(copies);
        let (faults, has_ended) = (Mutex::new(Vec::new()), AtomicBool::new(false));
        let mut progress = Ok((0, Begun::default()));

        let turns = batches(&costs).into_iter().zip(relays(workers)).zip(relays(vec![(&mut progress, &mut visit)]));
        for_each(turns.take_while(|_| !has_ended.load(Ordering::Relaxed)), cores, |((at, worker), fold)| {
            let restarts_host_code = launch.restarts_host_code && at.start == 0;
            let mut batch = Batch::new(Launch { restarts_host_code, ..launch.clone() });
            let queued = plan.instances(&cases[at.clone()]).map_while(|it| Queued::onto(&mut batch, it, seed, crew));
            let queued = Vec::from_iter(queued);
            let is_whole = queued.len() == at.len();
            let finished = worker.take_turn(|worker| {
                let finished = batch.run(worker);
                (is_whole && finished.fault.is_none(), finished)
            });
            let Some(finished) = finished else { return };
            let fault = finished.fault.iter().map(|(fault, _)| fault.clone());
            faults.lock().unwrap_or_else(PoisonError::into_inner).extend(fault);
            let (right, begun) = judge_while_right(queued, finished);
            let goes_on = right.len() == at.len();
            fold.take_turn(|(progress, visit)| {
                let end = at.start + right.len();
                let visited = at.clone().zip(right).try_for_each(|(position, result)| visit(position, result));
                **progress = visited.map(|()| (end, begun));
                has_ended.fetch_or(!goes_on || progress.is_err(), Ordering::Relaxed);
                (goes_on && progress.is_ok(), ())
            });
        });
        self.launcher.after_crew(&faults.into_inner().unwrap_or_else(PoisonError::into_inner));
        progress
    }

    /// The cost of each case, up to the first that cannot be in a batch.
    fn costs_of_small(&self, cases: &[&Case], most: usize) -> Vec<usize> {
        let cost = |case: &&Case| {
            let is_ready = self.plan.spec.steps.is_none() && self.launcher.is_ready_for(self.plan, &case.settings);
            self.plan.cost(&case.settings).ok().filter(|&cost| is_ready && cost <= most)
        };
        cases.iter().map_while(cost).collect()
    }
}

/// The first ones are short, so that little is launched after an early failure.
fn batches(costs: &[usize]) -> Vec<Range<usize>> {
    let (mut batches, mut start, mut total) = (Vec::new(), 0, 0);
    for (position, cost) in costs.iter().enumerate() {
        if position > start && (total + cost > BATCH_COST || position - start > start.min(BATCH_CASES - 1)) {
            batches.push(start..position);
            (start, total) = (position, 0);
        }
        total += cost;
    }
    batches.push(start..costs.len());
    batches
}

fn judge_while_right(queued: Vec<Queued>, mut finished: Finished) -> (Vec<CaseResult>, Begun) {
    let mut right = Vec::with_capacity(queued.len());
    for case in queued {
        match case.judge(&mut finished) {
            Ok(result) => right.push(result),
            Err(begun) => return (right, begun),
        }
    }
    (right, Begun::default())
}

impl<'a> Queued<'a> {
    /// `None` if the case must run by itself. It then meets any error again.
    fn onto(batch: &mut Batch, instance: Instance<'a>, seed: u64, crew: Crew) -> Option<Queued<'a>> {
        let (mut instance, inputs) = with_inputs(instance, seed).ok()?;
        let job = crew.programs.job(crew.target, &mut instance).ok()?;
        let PreparedCase { job, key, rules } = PreparedCase::new(job, crew.target, &instance, seed).ok()?;
        let stale_cache_probe = stale_cache_probe::inputs(&mut instance, &inputs, key).ok()?;
        let queued = Queued { instance, inputs, stale_cache_probe, key, rules };
        let launches = queued.launches();
        Batch::takes(&launches[0].1).then(|| batch.push(job, &launches))?;
        drop(launches);
        Some(queued)
    }

    fn launches(&self) -> Vec<(LaunchVariant, Vec<buffers::Contents<'_>>)> {
        let probe = self.stale_cache_probe.iter().map(|inputs| (LaunchVariant::FIRST, inputs));
        let launch = |(variant, inputs): (LaunchVariant, _)| {
            (variant, buffers::contents(&self.instance, inputs, variant.poisons, self.key))
        };
        probe
            .chain([LaunchVariant::FIRST, LaunchVariant::SECOND].map(|variant| (variant, &self.inputs)))
            .map(launch)
            .collect()
    }

    fn judge(self, finished: &mut Finished) -> std::result::Result<CaseResult<'a>, Begun> {
        let mut launched = Vec::<LaunchResult>::new();
        for (variant, before) in self.launches() {
            let Some(after) = finished.next(&before) else {
                return Err(finished
                    .fault
                    .take()
                    .map_or_else(Begun::default, |(fault, text)| Begun::Fault(fault, text)));
            };
            let expected = launched.last().filter(|_| variant.variant > 0).map_or(&[][..], |first| &first.written);
            let (written, stray_write) = read_back(&self.instance, &before, &after, expected);
            launched.push(LaunchResult { written, stray_write, timed: None });
        }
        let [.., first, second] = &launched[..] else { unreachable!("a case has two launches") };
        let judge = CaseJudge::new(&self.instance, &self.inputs, &self.rules, 1);
        match relaunches::plainly_right(&judge, first, second) {
            Some(judgement) => Ok(CaseResult::new(self.instance, self.inputs, judgement)),
            None => Err(Begun::Launches(launched.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_grow_and_a_costly_case_is_alone() {
        assert_eq!(batches(&[1; 50]), [0..1, 1..3, 3..7, 7..15, 15..31, 31..47, 47..50]);
        assert_eq!(batches(&[1, 1, 1, BATCH_COST, 1, 1]), [0..1, 1..3, 3..4, 4..6]);
    }
}
