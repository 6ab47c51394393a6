//! Checks a trial's accesses to memory, in extra launches of its small cases under the backend's sanitizer.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

use kernspec_oracles::error::Result;

use super::known;
use super::options::Options;
use super::running::Activity;
use crate::backend::{Check, Fault, FaultKind, Sanitizer};
use crate::case::sanitize::{Finding, SanitizedRunner};
use crate::diagnose::describe;
use crate::judge::failure_kind;
use crate::launch::Target;
use crate::plan::{Case, Cases, Depth, Plan};
use crate::report::Failure;
use crate::spec::{FailureKind, Known};

pub struct MemoryCheck<'a> {
    pub plan: &'a Plan<'a>,
    pub target: &'a Target,
    pub options: &'a Options,
    pub known: &'a [&'a Known],
    /// The trial's own.
    pub cases: &'a Cases,
    pub activity: &'a Activity,
    pub progress: Progress<'a>,
}

#[derive(Default)]
pub struct Progress<'a> {
    /// The one worker that the check and the second opinions take turns with, once either has needed it.
    runner: Mutex<Option<SanitizedRunner<'a>>>,
    is_abandoned: AtomicBool,
}

pub type Pending<'p, 'k> = Box<dyn FnOnce() -> Result<Checked<'k>> + 'p>;

#[derive(Default)]
pub struct Checked<'k> {
    /// The first fault that no `[[known]]` entry expects.
    pub fault: Option<(Case, Fault)>,
    pub met: Vec<&'k Known>,
    /// Why the backend's sanitizer did not run, or did not finish.
    pub gap: Option<String>,
}

/// Whether a sanitizer can give a failure of this kind.
pub fn can_find(kind: FailureKind) -> bool {
    matches!(kind, FailureKind::Overrun | FailureKind::Crash | FailureKind::Nondeterministic)
}

impl<'a> MemoryCheck<'a> {
    /// A composite has none, since it runs no kernel of the user's.
    fn sanitizer(&self) -> Option<&'static Sanitizer> {
        let language = self.plan.kernel.language().filter(|_| self.plan.kernel.is_handwritten())?;
        self.target.wanted.registered.sanitizers.iter().find(|sanitizer| sanitizer.language == language)
    }

    /// The sanitizer, if launches of its own would find anything.
    fn launching_sanitizer(&self) -> Option<&'static Sanitizer> {
        self.sanitizer().filter(|sanitizer| !sanitizer.finds.is_empty())
    }

    /// What the trial has looked for, with or without its sanitizer's launches.
    pub fn checks(&self, is_sanitized: bool) -> BTreeSet<Check> {
        let finds = |sanitizer: &Sanitizer| [sanitizer.always_finds, if is_sanitized { sanitizer.finds } else { &[] }];
        let always = self.target.wanted.registered.always_checks;
        self.sanitizer().into_iter().flat_map(finds).flatten().chain(always).copied().chain([Check::Values]).collect()
    }

    /// Starts the check on another core, and calls `work` with a function that waits for it. It is abandoned when `work` ends.
    pub fn beside<R>(&self, work: impl FnOnce(Pending<'_, 'a>) -> R) -> R {
        let run = || self.run();
        // Most mutants fail by their values, and then the check is not needed.
        if self.options.stops_at_first_failure || self.launching_sanitizer().is_none() {
            return work(Box::new(run));
        }
        thread::scope(|scope| {
            let running = scope.spawn(run);
            let result = work(Box::new(|| running.join().unwrap_or_else(|panic| panic::resume_unwind(panic))));
            self.progress.is_abandoned.store(true, Ordering::Relaxed);
            result
        })
    }

    fn run(&self) -> Result<Checked<'a>> {
        let (plan, mut checked) = (self.plan, Checked::default());
        let gap = |reason: &str| Ok(Checked { gap: Some(reason.into()), ..Checked::default() });
        let Some(sanitizer) = self.launching_sanitizer() else {
            return Ok(checked);
        };
        if self.options.no_sanitize {
            return gap("--no-sanitize");
        }
        let target = match self.target.sanitized() {
            Ok(target) => target,
            Err(remedy) => {
                self.target.missing.get_or_init(|| remedy.clone());
                let fault = Some((plan.sample()?, FaultKind::Absent.because(remedy)));
                return Ok(Checked { fault, ..Checked::default() });
            }
        };
        let candidates = match sanitizer.is_interpreter && self.options.case.is_none() {
            true => plan.slim_cases(self.options.seed)?,
            false => [&self.cases.extra[..], &self.cases.core].concat(),
        };
        let chosen = self.affordable(sanitizer, candidates)?;
        if chosen.is_empty() {
            return gap("its smallest case is too large for the sanitizer");
        }
        let mut launchable = Vec::new();
        for case in chosen {
            let never_ends = |entry: &&Known| matches!(entry.kind, FailureKind::Build | FailureKind::Timeout);
            if !self.covering(&case)?.iter().any(never_ends) {
                launchable.push(case);
            }
        }
        let mut rest = &launchable[..];
        while !rest.is_empty() && !self.progress.is_abandoned.load(Ordering::Relaxed) {
            let (count, finding) = self.launch(target, sanitizer, rest)?;
            let case = &rest[count - 1];
            rest = &rest[count..];
            let fault = match finding {
                Finding::Clean => continue,
                Finding::Inconclusive(reason) => return Ok(Checked { gap: Some(reason), ..checked }),
                Finding::Fault(fault) => fault,
            };
            // The sanitizer stops a known crash at the access that causes it.
            let is_expected = |entry: &&Known| {
                entry.kind == failure_kind(&fault)
                    || entry.kind == FailureKind::Crash && fault.kind == FaultKind::StrayAccess
            };
            match self.covering(case)?.into_iter().find(is_expected) {
                Some(entry) => checked.met.push(entry),
                None => return Ok(Checked { fault: Some((case.clone(), fault)), ..checked }),
            }
        }
        Ok(checked)
    }

    fn covering(&self, case: &Case) -> Result<Vec<&'a Known>> {
        let covering = |&entry| known::covers(entry, self.plan, case).map(|covers| covers.then_some(entry)).transpose();
        self.known.iter().filter_map(covering).collect()
    }

    /// What the sanitizer says of a case that an ordinary launch has failed. It often knows the line and the tensor.
    /// The trial has failed, so this abandons the check.
    pub fn second_opinion(&self, case: &Case) -> Result<Option<Fault>> {
        self.progress.is_abandoned.store(true, Ordering::Relaxed);
        let sanitizer = self.launching_sanitizer().filter(|_| !self.options.no_sanitize);
        let Some((sanitizer, Ok(target))) = sanitizer.map(|sanitizer| (sanitizer, self.target.sanitized())) else {
            return Ok(None);
        };
        let is_affordable = !self.affordable(sanitizer, vec![case.clone()])?.is_empty();
        Ok(match is_affordable.then(|| self.launch(target, sanitizer, std::slice::from_ref(case))).transpose()? {
            Some((_, Finding::Fault(fault))) => Some(fault),
            _ => None,
        })
    }

    /// Hands the worker on to the next trial. Call it only if the check found nothing.
    pub fn release(&self) {
        self.progress
            .runner
            .lock()
            .ok()
            .and_then(|mut runner| runner.take())
            .into_iter()
            .for_each(SanitizedRunner::release);
    }

    pub fn failure(&self, case: &Case, fault: &Fault, replay: &str) -> Failure {
        if fault.kind == FaultKind::Absent {
            return Failure::new(failure_kind(fault), fault.message.clone());
        }
        let (id, cause) = (self.plan.id(case), describe::fault(fault, ""));
        let message = format!(
            "case: {id}\n{cause}\nthe sanitizer found this, though the results do not show it\nreplay: {replay}"
        );
        Failure { location: fault.location.clone(), ..Failure::at(failure_kind(fault), self.plan, case, message) }
    }

    fn launch(&self, target: &'a Target, sanitizer: &'static Sanitizer, cases: &[Case]) -> Result<(usize, Finding)> {
        let Options { seed, timeout, .. } = *self.options;
        let mut runner = self.progress.runner.lock().unwrap_or_else(PoisonError::into_inner);
        runner.get_or_insert_with(|| SanitizedRunner::new(self.plan, target, sanitizer, seed, timeout)).run(cases)
    }

    /// The budgets are in the oracle's steps, and each is worth about a second.
    fn affordable(&self, sanitizer: &Sanitizer, candidates: Vec<Case>) -> Result<Vec<Case>> {
        let (budget, overhead) = if sanitizer.is_interpreter { (1 << 17, 1 << 9) } else { (1 << 24, 1 << 13) };
        let is_thorough = self.options.sanitize || self.options.depth == Depth::Deep;
        self.plan.affordable(candidates, if is_thorough { 16 * budget } else { budget }, overhead)
    }
}
