//! A trial's launches under its sanitizer. Several threads ask for them, and what each case gave is kept.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use kernspec_oracles::error::Result;

use crate::case::Drawn;
use crate::case::sanitize::{Finding, Ready, SanitizedRunner};
use crate::plan::{Case, CaseKey};

pub struct SanitizerLaunches<'a> {
    state: Mutex<State<'a>>,
    /// Set by the first finding, or when the trial has failed. No more is then launched ahead of need.
    has_stopped: AtomicBool,
}

struct State<'a> {
    runner: SanitizedRunner<'a>,
    findings: HashMap<CaseKey, Finding>,
}

impl<'a> SanitizerLaunches<'a> {
    pub fn new(runner: SanitizedRunner<'a>) -> Self {
        let state = State { runner, findings: HashMap::default() };
        SanitizerLaunches { state: state.into(), has_stopped: false.into() }
    }

    fn state(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop(&self) {
        self.has_stopped.store(true, Ordering::Relaxed);
    }

    /// Builds what `cases` need before they are launched. A build that fails does so again then.
    pub fn build_ahead(&self, cases: &[Case]) {
        for case in cases.iter().take_while(|_| !self.has_stopped.load(Ordering::Relaxed)) {
            if !self.state().runner.build(case) {
                self.stop();
            }
        }
    }

    /// Launches `cases` before their findings are asked for. `drawn` has those that need not be drawn again, in order.
    pub fn launch_ahead(&self, mut cases: &[Case], drawn: Vec<Drawn>) {
        let mut drawn = drawn.into_iter().peekable();
        while !cases.is_empty() && !self.has_stopped.load(Ordering::Relaxed) {
            match self.state().launch(cases, &mut drawn) {
                Ok((count, true)) => cases = &cases[count..],
                // A mistake in the spec comes up again, when this case is asked for.
                _ => self.stop(),
            }
        }
    }

    /// What the first of `cases` gives. If it has not been launched, some that follow it are launched too.
    pub fn finding(&self, cases: &[Case]) -> Result<Finding> {
        let (mut state, key) = (self.state(), cases[0].key());
        if !state.findings.contains_key(&key) {
            let later = cases.iter().take(SanitizedRunner::MOST_CASES);
            let count = later.take_while(|case| !state.findings.contains_key(&case.key())).count();
            state.launch(&cases[..count], &mut Vec::new().into_iter().peekable())?;
        }
        Ok(state.findings[&key].clone())
    }

    /// Hands the worker on to the next trial.
    pub fn release(&self) {
        self.state().runner.release();
    }
}

impl State<'_> {
    /// Returns how many were launched, and whether all of them were clean.
    fn launch(&mut self, cases: &[Case], drawn: &mut Ready) -> Result<(usize, bool)> {
        let (count, last) = self.runner.run(cases, drawn)?;
        let is_clean = matches!(last, Finding::Clean);
        let findings = std::iter::repeat_n(Finding::Clean, count - 1).chain([last]);
        self.findings.extend(cases.iter().map(Case::key).zip(findings));
        Ok((count, is_clean))
    }
}
