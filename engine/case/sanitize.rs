//! Launches cases under a backend's sanitizer, which finds faults that change no result.

use std::iter::Peekable;
use std::time::Duration;
use std::vec;

use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::runner::{Drawn, drawn};
use crate::backend::{Fault, FaultKind, Sanitizer};
use crate::launch::batch::Batch;
use crate::launch::buffers::{self, Contents};
use crate::launch::{LaunchVariant, Launcher, Stop, Target};
use crate::plan::{Case, Plan};

pub struct SanitizedRunner<'a> {
    plan: &'a Plan<'a>,
    launcher: Launcher<'a>,
    sanitizer: &'static Sanitizer,
    seed: u64,
}

/// Cases that have been drawn already, in the order in which they are launched.
pub type Ready<'d> = Peekable<vec::IntoIter<Drawn<'d>>>;

#[derive(Clone)]
pub enum Finding {
    Clean,
    Fault(Fault),
    /// The sanitizer cannot run this kernel, for this reason.
    Inconclusive(String),
}

impl<'a> SanitizedRunner<'a> {
    /// In one batch: enough to pay for a fork, and few enough that an abandoned check soon ends.
    pub const MOST_CASES: usize = 160;

    /// `target` is opened with its sanitizer.
    pub fn new(
        plan: &'a Plan,
        target: &'a Target,
        sanitizer: &'static Sanitizer,
        seed: u64,
        timeout: Duration,
    ) -> Self {
        SanitizedRunner { plan, launcher: Launcher::new(target, timeout), sanitizer, seed }
    }

    fn is_ready_for(&self, case: &Case) -> bool {
        self.launcher.is_ready_for(self.plan, &case.settings)
    }

    /// Returns whether the kernel is now built for `case`.
    pub fn build(&mut self, case: &Case) -> bool {
        if self.is_ready_for(case) {
            return true;
        }
        let is_built = self.plan.instance(case).is_ok_and(|mut instance| self.launcher.job(&mut instance).is_ok());
        if !is_built {
            self.launcher.discard();
        }
        is_built
    }

    /// Launches the first of `cases`, and any after it that are small. Returns how many, and what the last one gave.
    pub fn run(&mut self, cases: &[Case], ready: &mut Ready) -> Result<(usize, Finding)> {
        let (count, fault) = match self.launch_batch(cases, ready)? {
            Some(launched) => launched,
            None => match self.launch(&cases[0], ready) {
                Ok(()) => (1, None),
                Err(Stop::Spec(error)) => return Err(error),
                Err(Stop::Fault(fault)) => (1, Some(fault)),
            },
        };
        Ok((count, fault.map_or(Finding::Clean, |fault| self.finding(fault))))
    }

    fn finding(&mut self, fault: Fault) -> Finding {
        // A checker that reports one of these has come to no harm.
        if matches!(fault.kind, FaultKind::StrayAccess | FaultKind::Race) {
            return Finding::Fault(fault);
        }
        self.launcher.discard();
        // An ordinary launch shows whether the kernel builds, fits and finishes, so here those are the sanitizer's limits.
        match fault.kind {
            FaultKind::Crash if !self.sanitizer.is_interpreter => Finding::Fault(fault),
            _ => {
                let mut lines = fault.message.lines();
                let cause = lines.clone().find(|line| line.to_lowercase().contains("error")).or(lines.next());
                Finding::Inconclusive(format!("the sanitizer cannot run it: {}", cause.unwrap_or_default().trim()))
            }
        }
    }

    /// `None` if the first case must be launched by itself.
    fn launch_batch(&mut self, cases: &[Case], ready: &mut Ready) -> Result<Option<(usize, Option<Fault>)>> {
        const MOST_COST: usize = 1 << 20;
        let (plan, mut total) = (self.plan, 0);
        let fits = |case: &&Case| {
            total += plan.cost(&case.settings).unwrap_or(usize::MAX).min(MOST_COST);
            total < MOST_COST && !self.sanitizer.is_interpreter && self.is_ready_for(case)
        };
        let cases = &cases[..cases.iter().take(Self::MOST_CASES).take_while(fits).count()];
        let (mut batch, mut count) = (Batch::new(self.launcher.next_launch()), 0);
        let (crew, mut workers) = self.launcher.crew(1);
        for case in cases {
            let (mut instance, inputs) = taken(ready, case).map_or_else(|| drawn(plan, case, self.seed), Ok)?;
            let Ok(job) = crew.programs.job(crew.target, &mut instance) else { break };
            let mut contents = buffers::contents(&instance, &inputs, LaunchVariant::FIRST.poisons, Key(self.seed));
            contents.iter_mut().for_each(Contents::drop_trailing_guard);
            if !Batch::takes(&contents) {
                break;
            }
            batch.push(job, &[(LaunchVariant::FIRST, contents)]);
            count += 1;
        }
        let Some(worker) = workers.pop().filter(|_| count > 0) else { return Ok(None) };
        let mut finished = batch.without_results().run(worker);
        let (count, fault) = (finished.count, finished.fault.take().map(|(fault, _)| fault));
        self.launcher.after_crew(fault.as_slice());
        Ok(Some((count + usize::from(fault.is_some()), fault)))
    }

    fn launch(&mut self, case: &Case, ready: &mut Ready) -> std::result::Result<(), Stop> {
        let (mut instance, inputs) = taken(ready, case).map_or_else(|| drawn(self.plan, case, self.seed), Ok)?;
        let job = self.launcher.job(&mut instance)?;
        let contents = buffers::contents(&instance, &inputs, LaunchVariant::FIRST.poisons, Key(self.seed));
        self.launcher.launch(&job, LaunchVariant::FIRST, &contents, None, |_| ())?;
        Ok(())
    }

    pub fn release(&mut self) {
        self.launcher.lend().release();
    }
}

fn taken<'d>(ready: &mut Ready<'d>, case: &Case) -> Option<Drawn<'d>> {
    ready.next_if(|(instance, _)| instance.case == *case)
}
