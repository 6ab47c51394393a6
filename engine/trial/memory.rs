//! Checks a trial's accesses to memory, in extra launches of its small cases under the backend's sanitizer.

use std::collections::BTreeSet;

use kernspec_oracles::error::Result;

use super::known;
use super::options::Options;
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
}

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

impl MemoryCheck<'_> {
    /// A composite has none, since it runs no kernel of the user's.
    fn sanitizer(&self) -> Option<&'static Sanitizer> {
        let language = self.plan.kernel.language().filter(|_| self.plan.kernel.is_handwritten())?;
        self.target.wanted.registered.sanitizers.iter().find(|sanitizer| sanitizer.language == language)
    }

    /// What the trial has looked for, with or without its sanitizer's launches.
    pub fn checks(&self, is_sanitized: bool) -> BTreeSet<Check> {
        let finds = |sanitizer: &Sanitizer| [sanitizer.always_finds, if is_sanitized { sanitizer.finds } else { &[] }];
        self.sanitizer().into_iter().flat_map(finds).flatten().copied().chain([Check::Values]).collect()
    }

    /// The `failing` entries of `known` are those that ordinary launches have met. Their cases are left out.
    pub fn run<'k>(&self, cases: &Cases, known: &[&'k Known], failing: &[&Known]) -> Result<Checked<'k>> {
        let (plan, mut checked) = (self.plan, Checked::default());
        let gap = |reason: &str| Ok(Checked { gap: Some(reason.into()), ..Checked::default() });
        let Some(sanitizer) = self.sanitizer().filter(|sanitizer| !sanitizer.finds.is_empty()) else {
            return Ok(checked);
        };
        if self.options.no_sanitize {
            return gap("--no-sanitize");
        }
        let mut runner = match self.runner(sanitizer) {
            Ok(runner) => runner,
            Err(remedy) => {
                self.target.missing.get_or_init(|| remedy.clone());
                let fault = Some((plan.sample()?, FaultKind::Absent.because(remedy)));
                return Ok(Checked { fault, ..Checked::default() });
            }
        };
        let candidates = match sanitizer.is_interpreter && self.options.case.is_none() {
            true => plan.slim_cases(self.options.seed)?,
            false => cases.extra.iter().chain(&cases.core).cloned().collect(),
        };
        let chosen = self.affordable(sanitizer, candidates)?;
        if chosen.is_empty() {
            return gap("its smallest case is too large for the sanitizer");
        }
        for case in chosen {
            if covering(failing, plan, &case)?.next().is_some() {
                continue;
            }
            match runner.run(&case)? {
                Finding::Clean => {}
                Finding::Inconclusive(reason) => return Ok(Checked { gap: Some(reason), ..checked }),
                Finding::Fault(fault) => {
                    match covering(known, plan, &case)?.find(|entry| entry.kind == failure_kind(&fault)) {
                        Some(entry) => checked.met.push(entry),
                        None => return Ok(Checked { fault: Some((case, fault)), ..checked }),
                    }
                }
            }
        }
        runner.release();
        Ok(checked)
    }

    /// What the sanitizer says of a case that an ordinary launch has failed. It often knows the line and the tensor.
    pub fn second_opinion(&self, case: &Case) -> Result<Option<String>> {
        let sanitizer = self.sanitizer().filter(|sanitizer| !sanitizer.finds.is_empty() && !self.options.no_sanitize);
        let Some((sanitizer, Ok(mut runner))) = sanitizer.map(|sanitizer| (sanitizer, self.runner(sanitizer))) else {
            return Ok(None);
        };
        let is_affordable = !self.affordable(sanitizer, vec![case.clone()])?.is_empty();
        Ok(match is_affordable.then(|| runner.run(case)).transpose()? {
            Some(Finding::Fault(fault)) => Some(fault.message),
            _ => None,
        })
    }

    pub fn failure(&self, case: &Case, fault: &Fault, replay: &str) -> Failure {
        if fault.kind == FaultKind::Absent {
            return Failure::new(failure_kind(fault), fault.message.clone());
        }
        let (id, cause) = (self.plan.id(case), describe::fault(fault, ""));
        let message =
            format!("case: {id}\n{cause}\nthe sanitizer found this, though no result was wrong\nreplay: {replay}");
        Failure::at(failure_kind(fault), self.plan, case, message)
    }

    fn runner(&self, sanitizer: &'static Sanitizer) -> std::result::Result<SanitizedRunner<'_>, &String> {
        let Options { seed, timeout, .. } = *self.options;
        Ok(SanitizedRunner::new(self.plan, self.target.sanitized()?, sanitizer, seed, timeout))
    }

    /// The budgets are in the oracle's steps, and each is worth about a second.
    fn affordable(&self, sanitizer: &Sanitizer, candidates: Vec<Case>) -> Result<Vec<Case>> {
        let (budget, overhead) = if sanitizer.is_interpreter { (1 << 17, 1 << 9) } else { (1 << 24, 1 << 13) };
        let is_thorough = self.options.sanitize || self.options.depth == Depth::Deep;
        self.plan.affordable(candidates, if is_thorough { 16 * budget } else { budget }, overhead)
    }
}

fn covering<'k>(entries: &[&'k Known], plan: &Plan, case: &Case) -> Result<impl Iterator<Item = &'k Known> + use<'k>> {
    let mut covering = Vec::new();
    for &entry in entries {
        covering.extend(known::covers(entry, plan, case)?.then_some(entry));
    }
    Ok(covering.into_iter())
}
