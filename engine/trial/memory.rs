//! Checks a trial's accesses to memory, in extra launches of its small cases under the backend's sanitizer.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock, PoisonError, mpsc};
use std::thread;

use foldhash::HashSet;
use kernspec_oracles::error::Result;

use super::known;
use super::options::Options;
use super::running::Activity;
use super::sanitizer_launches::SanitizerLaunches;
use crate::backend::{Check, Fault, FaultKind, Sanitizer};
use crate::case::Drawn;
use crate::case::sanitize::{Finding, SanitizedRunner};
use crate::diagnose::describe;
use crate::judge::failure_kind;
use crate::launch::Target;
use crate::parallel::joined;
use crate::plan::{Case, Cases, Depth, Plan};
use crate::report::Failure;
use crate::spec::{FailureKind, Known};

/// In the oracle's steps. Up to this, drawing a case takes about as long as its launches under a sanitizer.
const MOST_SMALL_COST: usize = 1 << 15;
const NEVER_ENDS: [FailureKind; 2] = [FailureKind::Build, FailureKind::Timeout];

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
    /// The check and the second opinions take turns with one worker. The error says how to get the sanitizer.
    launches: OnceLock<std::result::Result<SanitizerLaunches<'a>, String>>,
    chosen: OnceLock<Result<Vec<Case>>>,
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

/// A composite has none, since it runs no kernel of the user's.
fn sanitizer(plan: &Plan, target: &Target) -> Option<&'static Sanitizer> {
    let language = plan.kernel.language().filter(|_| plan.kernel.is_handwritten())?;
    target.wanted.registered.sanitizers.iter().find(|sanitizer| sanitizer.language == language)
}

/// Whether launches are made before the trial's values are known to be right. Most mutants' are not.
fn may_run_ahead(options: &Options) -> bool {
    !options.no_sanitize && !options.stops_at_first_failure
}

/// Starts the worker that the check would otherwise wait for.
pub fn look_for_sanitizer(plan: &Plan, target: &Target, options: &Options) {
    if may_run_ahead(options) && sanitizer(plan, target).is_some_and(Sanitizer::has_launches) {
        _ = target.sanitized();
    }
}

impl<'a> MemoryCheck<'a> {
    fn sanitizer(&self) -> Option<&'static Sanitizer> {
        sanitizer(self.plan, self.target)
    }

    fn launching_sanitizer(&self) -> Option<&'static Sanitizer> {
        self.sanitizer().filter(|sanitizer| sanitizer.has_launches())
    }

    /// What the trial has looked for, with or without its sanitizer's launches.
    pub fn checks(&self, is_sanitized: bool) -> BTreeSet<Check> {
        let finds = |sanitizer: &Sanitizer| [sanitizer.always_finds, if is_sanitized { sanitizer.finds } else { &[] }];
        let always = self.target.wanted.registered.always_checks;
        self.sanitizer().into_iter().flat_map(finds).flatten().chain(always).copied().chain([Check::Values]).collect()
    }

    fn runs_ahead(&self) -> Option<(&SanitizerLaunches<'a>, &[Case])> {
        let sanitizer = self.launching_sanitizer().filter(|_| may_run_ahead(self.options))?;
        Some((self.launches(sanitizer).ok()?, self.chosen(sanitizer).ok()?))
    }

    pub fn is_seeking_races(&self) -> bool {
        self.sanitizer().is_some_and(|sanitizer| sanitizer.finds.contains(&Check::Races)) && self.runs_ahead().is_some()
    }

    fn is_small(&self, case: &Case) -> bool {
        !self.sanitizer().is_some_and(|sanitizer| sanitizer.is_interpreter)
            && self.plan.cost(&case.settings).is_ok_and(|cost| cost <= MOST_SMALL_COST)
    }

    /// Starts the builds and the costly launches on another core, and calls `work` with a function that finishes the check.
    pub fn beside<R>(&self, work: impl FnOnce(Pending<'_, 'a>) -> R) -> R {
        let ahead = || {
            let Some((launches, chosen)) = self.runs_ahead() else { return };
            let (small, costly): (Vec<_>, Vec<_>) = chosen.iter().cloned().partition(|case| self.is_small(case));
            launches.build_ahead(&small);
            launches.launch_ahead(&costly, Vec::new());
        };
        thread::scope(|scope| {
            let ahead = self.launching_sanitizer().map(|_| scope.spawn(ahead));
            let result = work(Box::new(|| {
                ahead.into_iter().for_each(joined);
                self.run()
            }));
            self.runs_ahead().into_iter().for_each(|(launches, _)| launches.stop());
            result
        })
    }

    /// Calls `work` with a function to hand right cases to. The small ones are checked without being drawn again, on
    /// another core if the trial has one.
    pub fn following<'d, R>(&self, work: impl FnOnce(&(dyn Fn(Drawn<'d>) + Sync)) -> R) -> R {
        let Some((launches, chosen)) = self.runs_ahead() else { return work(&drop) };
        let wanted = HashSet::from_iter(chosen.iter().filter(|case| self.is_small(case)).map(Case::key));
        let ((sender, batches), gathered) = (mpsc::sync_channel::<Vec<Drawn>>(3), Mutex::new(Vec::new()));
        let launch = |drawn: Vec<Drawn>| {
            launches.launch_ahead(&Vec::from_iter(drawn.iter().map(|(it, _)| it.case.clone())), drawn)
        };
        thread::scope(|scope| {
            // A trial with one core gets more as the others end.
            scope.spawn(|| batches.into_iter().for_each(launch));
            let result = work(&|drawn| {
                let mut gathered = gathered.lock().unwrap_or_else(PoisonError::into_inner);
                gathered.extend(wanted.contains(&drawn.0.case.key()).then_some(drawn));
                match (gathered.len() == SanitizedRunner::MOST_CASES).then(|| std::mem::take(&mut *gathered)) {
                    Some(batch) if self.activity.cores() == 1 => launch(batch),
                    // A batch that finds the queue full, as it is during a build, is drawn again later.
                    Some(batch) => _ = sender.try_send(batch),
                    None => {}
                }
            });
            drop(sender);
            launch(gathered.into_inner().unwrap_or_else(PoisonError::into_inner));
            result
        })
    }

    fn launches(&self, sanitizer: &'static Sanitizer) -> std::result::Result<&SanitizerLaunches<'a>, &String> {
        let Options { seed, timeout, .. } = *self.options;
        let on = |target| SanitizerLaunches::new(SanitizedRunner::new(self.plan, target, sanitizer, seed, timeout));
        self.progress.launches.get_or_init(|| self.target.sanitized().map(on).map_err(String::clone)).as_ref()
    }

    /// Those that the sanitizer can afford, cheapest first, less any that are known never to end.
    fn chosen(&self, sanitizer: &Sanitizer) -> Result<&[Case]> {
        let choose = || {
            let candidates = match sanitizer.is_interpreter && self.options.case.is_none() {
                true => self.plan.slim_cases(self.options.seed)?,
                false => [&self.cases.extra[..], &self.cases.core].concat(),
            };
            let mut chosen = Vec::new();
            for case in self.affordable(sanitizer, candidates)? {
                if !self.covering(&case)?.iter().any(|entry| NEVER_ENDS.contains(&entry.kind)) {
                    chosen.push(case);
                }
            }
            Ok(chosen)
        };
        self.progress.chosen.get_or_init(choose).as_deref().map_err(Clone::clone)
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
        let launches = match self.launches(sanitizer) {
            Ok(launches) => launches,
            Err(remedy) => {
                self.target.missing.get_or_init(|| remedy.clone());
                let fault = Some((plan.sample()?, FaultKind::Absent.because(remedy)));
                return Ok(Checked { fault, ..Checked::default() });
            }
        };
        let chosen = self.chosen(sanitizer)?;
        if chosen.is_empty() {
            return gap(match self.known.iter().any(|entry| NEVER_ENDS.contains(&entry.kind)) {
                true => "each case is too large for the sanitizer, or is known not to finish",
                false => "its smallest case is too large for the sanitizer",
            });
        }
        for (position, case) in chosen.iter().enumerate() {
            let fault = match launches.finding(&chosen[position..])? {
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
        let sanitizer = self.launching_sanitizer().filter(|_| !self.options.no_sanitize);
        let Some((sanitizer, Ok(launches))) = sanitizer.map(|sanitizer| (sanitizer, self.launches(sanitizer))) else {
            return Ok(None);
        };
        launches.stop();
        let affordable = self.affordable(sanitizer, vec![case.clone()])?;
        Ok(match (!affordable.is_empty()).then(|| launches.finding(&affordable)).transpose()? {
            Some(Finding::Fault(fault)) => Some(fault),
            _ => None,
        })
    }

    /// Hands the worker on to the next trial. Call it only if the check found nothing.
    pub fn release(&self) {
        self.progress.launches.get().into_iter().flatten().for_each(SanitizerLaunches::release);
    }

    pub fn failure(&self, case: &Case, fault: &Fault, wrong_cases: usize, replay: &str) -> Failure {
        if fault.kind == FaultKind::Absent {
            return Failure::new(failure_kind(fault), fault.message.clone());
        }
        let (id, cause) = (self.plan.id(case), describe::fault(fault, ""));
        let effect = match wrong_cases {
            0 => "though the results do not show it".into(),
            _ => format!("and the results are wrong in {wrong_cases} of the cases"),
        };
        let message = format!("case: {id}\n{cause}\nthe sanitizer found this, {effect}\nreplay: {replay}");
        Failure { location: fault.location.clone(), ..Failure::at(failure_kind(fault), self.plan, case, message) }
    }

    /// The budgets are in the oracle's steps, and each is worth about a second.
    fn affordable(&self, sanitizer: &Sanitizer, candidates: Vec<Case>) -> Result<Vec<Case>> {
        let (budget, overhead) = if sanitizer.is_interpreter { (1 << 17, 1 << 9) } else { (1 << 24, 1 << 13) };
        let is_thorough = self.options.sanitize || self.options.depth == Depth::Deep;
        self.plan.affordable(candidates, if is_thorough { 16 * budget } else { budget }, overhead)
    }
}
