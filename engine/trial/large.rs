//! Runs a trial's large cases, once its others have passed: those that the spec's sizes force, its corner, and the huge case.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kernspec_oracles::error::Result;

use super::budget::Budget;
use super::definition::Trial;
use super::options::Options;
use super::running::{Activity, Stage};
use super::tally::Tally;
use super::{known, replay};
use crate::case::CaseRunner;
use crate::case::sliced::{Extent, Sliced};
use crate::diagnose::{describe, sliced};
use crate::launch::buffers;
use crate::plan::{Case, Cases, Depth, Plan, Size};
use crate::report::{Failure, HugeReport, TrialReport};
use crate::spec::{FailureKind, Known};

/// There is seldom memory for two cases of this many bytes at once.
const EXCLUSIVE_BYTES: usize = 256 << 20;
static TURN: Mutex<()> = Mutex::new(());
/// A right kernel may be quadratic in a size, so one that takes longer on a corner has not failed.
const CORNER_TIMEOUT: Duration = Duration::from_secs(10);
const HUGE_TIMEOUT: Duration = Duration::from_secs(900);

pub struct LargeCases<'t, 'k> {
    pub trial: &'t Trial,
    pub options: &'t Options,
    pub activity: &'t Activity,
    pub report: &'t mut TrialReport,
    pub known: &'t [&'k Known],
    /// The entries that have covered a failure.
    pub met: &'t mut Vec<&'k Known>,
}

enum Outcome {
    Passed,
    Failed(Box<Failure>),
    NotRun(String),
}

/// The product of a case's dims, by which the largest is chosen.
fn volume(case: &Case) -> f64 {
    case.settings.iter().map(|setting| setting.size().max(1) as f64).product()
}

/// With no small case to find them in, a kernel that is inexact gets every rounding site, unless it has had them.
fn with_every_site<'a>(plan: &Plan<'a>, case: &Case, outcome: &Outcome) -> Result<Option<Plan<'a>>> {
    let Outcome::Failed(failure) = outcome else { return Ok(None) };
    let is_inexact = matches!(failure.kind, FailureKind::Accuracy | FailureKind::Precision);
    if !(is_inexact && plan.narrow_format().is_some() && plan.sites().is_empty() && plan.is_sliced(&plan.sample()?)) {
        return Ok(None);
    }
    let sites = plan.rounding_at(&[]).instance(case)?.possible_sites();
    Ok((!sites.is_empty()).then(|| plan.rounding_at(&sites)))
}

impl LargeCases<'_, '_> {
    pub fn run(mut self, runner: &mut CaseRunner, cases: &Cases, tally: &Tally) -> Result<Option<Failure>> {
        let (plan, records) = (runner.plan, &tally.records);
        let mut ran = Vec::from_iter(records.iter().map(|record| record.case.clone()));
        let (mut failure, mut obstacle) = (None, None);
        runner.launcher.limits_threads = !self.options.huge;
        for case in plan.few_of(tally.crowded.clone(), self.options.depth).iter().chain(&cases.sliced) {
            match self.forced(runner, case, records.is_empty())? {
                Outcome::Passed => ran.push(case.clone()),
                Outcome::Failed(found) => failure = Some(*found),
                Outcome::NotRun(reason) if records.is_empty() => {
                    let message =
                        format!("case: {}\nit is too large to judge: {reason}\nuse smaller dims", plan.id(case));
                    failure = Some(Failure::at(FailureKind::Vacuous, plan, case, message));
                }
                Outcome::NotRun(reason) => obstacle = Some(reason),
            }
            if failure.is_some() {
                break;
            }
        }
        let wants_corner =
            self.options.case.is_none() && plan.kernel.is_handwritten() && plan.spec.only_examples.is_none();
        let corners = if wants_corner && failure.is_none() { plan.descending_corners(&[])? } else { Vec::new() };
        let is_short =
            |ran: &[Case]| corners.first().is_some_and(|corner| ran.iter().all(|case| volume(case) < volume(corner)));
        if is_short(&ran) && self.met.is_empty() {
            match (plan.obstacle_to_slices(), self.options.depth) {
                (Some(reason), _) => obstacle = Some(reason.into()),
                (_, Depth::Quick) if !self.options.huge => obstacle = Some("a quick run tries no larger".into()),
                _ => failure = self.corners(runner, &corners, &mut ran, &mut obstacle)?,
            }
        }
        self.report.largest =
            ran.iter().max_by(|a, b| volume(a).total_cmp(&volume(b))).map(|case| plan.dims(case)).unwrap_or_default();
        self.report.short_of_spec =
            is_short(&ran).then(|| obstacle.unwrap_or("the budget allows no larger without --huge".into()));
        if self.options.huge && failure.is_none() && self.met.is_empty() {
            failure = self.huge(runner)?;
        }
        if records.is_empty() && failure.is_none() && self.report.unchecked * 100 > self.report.elements {
            let message = "over 1% of the elements that were judged have no bound: narrow an input's `range`";
            failure = Some(Failure::new(FailureKind::Vacuous, message.into()));
        }
        Ok(failure)
    }

    /// A case that the spec or `--case` asks for, whatever it costs.
    fn forced(&mut self, runner: &mut CaseRunner, case: &Case, is_only_kind: bool) -> Result<Outcome> {
        let plan = runner.plan;
        let (budget, size) = (Budget::of(plan, runner.launcher.target, self.options.huge), plan.size(&case.settings)?);
        let fits = size.can_be_judged_whole() && budget.shortage(&[size.largest_step << 7], Extent::Whole).is_none();
        if is_only_kind && plan.spec.steps.is_some() && self.options.case.is_none() {
            let reason = "slices judge only its first step, and no smaller case has the others";
            let whole = fits.then(|| runner.with_every_thread(|runner| self.judged_whole(runner, case))).transpose()?;
            return Ok(whole.flatten().unwrap_or(Outcome::NotRun(reason.into())));
        }
        let outcome = self.cheapest_way(runner, (case, size), budget)?;
        if is_only_kind && let Some(plan) = with_every_site(plan, case, &outcome)? {
            self.report.rounding_sites = plan.sites().iter().map(|site| site.name.clone()).collect();
            let again = |runner: &mut CaseRunner| self.forced(runner, case, true);
            return CaseRunner::borrowing(&plan, &mut runner.launcher, runner.seed, again);
        }
        if matches!(outcome, Outcome::NotRun(_)) && fits {
            return Ok(self.judged_whole(runner, case)?.unwrap_or(outcome));
        }
        Ok(outcome)
    }

    /// `None` if the simulator refuses so many threads.
    fn judged_whole(&mut self, runner: &mut CaseRunner, case: &Case) -> Result<Option<Outcome>> {
        let result = runner.run(case)?;
        if result.has_too_many_threads() {
            return Ok(None);
        }
        self.report.cases += 1;
        for output in &result.outputs {
            self.report.elements += output.assessment.elements;
            self.report.unchecked += output.assessment.unchecked;
        }
        let failure = |kind| Failure::at(kind, runner.plan, case, describe::defect(&result).join("\n"));
        result.kind().map(failure).map_or(Ok(Outcome::Passed), |failure| self.failed(runner, case, failure)).map(Some)
    }

    /// Runs all of a case if the budget allows, or else some blocks, or else all of it after all.
    fn cheapest_way(&mut self, runner: &mut CaseRunner, sized: (&Case, Size), budget: Budget) -> Result<Outcome> {
        let (timeout, mut reason) = (self.options.timeout, None);
        for extent in budget.for_all_blocks(&sized.1).into_iter().chain(budget.for_some_blocks()) {
            match self.judged(runner, sized, extent, timeout)? {
                Outcome::NotRun(found) if extent == Extent::Whole && budget.for_some_blocks().is_none() => {
                    return Ok(Outcome::NotRun(found));
                }
                Outcome::NotRun(found) => reason = Some(found),
                outcome => return Ok(outcome),
            }
        }
        let outcome = runner.with_every_thread(|runner| self.judged(runner, sized, Extent::Whole, timeout));
        let after = |problem: String| match &reason {
            Some(reason) => format!("{reason}, and to run all of it, {problem}"),
            None => problem,
        };
        Ok(match outcome? {
            Outcome::NotRun(problem) => Outcome::NotRun(after(problem)),
            // The simulator was not expected to finish.
            Outcome::Failed(failure) if failure.kind == FailureKind::Timeout && budget.for_some_blocks().is_some() => {
                Outcome::NotRun(after(format!("it takes over {} s", timeout.as_secs())))
            }
            outcome => outcome,
        })
    }

    /// The largest case that runs whole, the one with the most results, and on the simulator a few blocks of the largest of all.
    fn corners(
        &mut self,
        runner: &mut CaseRunner,
        corners: &[Case],
        ran: &mut Vec<Case>,
        obstacle: &mut Option<String>,
    ) -> Result<Option<Failure>> {
        const MOST_TRIES: usize = 10;
        let (plan, timeout) = (runner.plan, if self.options.huge { HUGE_TIMEOUT } else { CORNER_TIMEOUT });
        let (budget, inner_dims) = (Budget::of(plan, runner.launcher.target, self.options.huge), plan.inner_dims()?);
        let widest = if inner_dims.is_empty() { Vec::new() } else { plan.descending_corners(&inner_dims)? };
        ran.sort_by(|a, b| volume(b).total_cmp(&volume(a)));
        let mut sizes = ran.iter().take(16).map(|case| plan.size(&case.settings)).collect::<Result<Vec<_>>>()?;
        type Goal<'g> = (&'g [Case], fn(&Size) -> usize, &'g dyn Fn(&Size) -> Option<Extent>);
        let goals: [Goal; 3] = [
            (corners, |size| size.elements, &|size| budget.for_all_blocks(size)),
            (&widest, |size| size.outputs, &|size| budget.for_all_blocks(size)),
            (corners, |size| size.elements, &|_| budget.for_some_blocks()),
        ];
        for (candidates, measure, extent_of) in goals {
            let (mut tries, mut ceiling) = (0, usize::MAX);
            for case in candidates {
                let Ok(size) = plan.size(&case.settings) else { continue };
                let is_corner = *case == corners[0] && !ran.contains(case);
                if tries == MOST_TRIES || !is_corner && sizes.iter().any(|known| 2 * measure(known) > measure(&size)) {
                    break;
                }
                let Some(extent) = extent_of(&size).filter(|_| size.elements <= ceiling && plan.instance(case).is_ok())
                else {
                    continue;
                };
                match self.judged(runner, (case, size), extent, timeout)? {
                    Outcome::Failed(failure) if failure.kind == FailureKind::Timeout => {
                        *obstacle = Some(format!("a larger one takes over {} s", timeout.as_secs()));
                        return Ok(None);
                    }
                    Outcome::Failed(failure) => return Ok(Some(*failure)),
                    Outcome::NotRun(reason) => {
                        (*obstacle, tries, ceiling) =
                            (Some(format!("in a larger one, {reason}")), tries + 1, size.elements / 3)
                    }
                    Outcome::Passed => {
                        ran.push(case.clone());
                        sizes.push(size);
                        break;
                    }
                }
            }
        }
        Ok(None)
    }

    fn huge(&mut self, runner: &mut CaseRunner) -> Result<Option<Failure>> {
        let plan = runner.plan;
        let extent = Budget::of(plan, runner.launcher.target, false).for_some_blocks().unwrap_or(Extent::Whole);
        let mut reason =
            plan.obstacle_to_slices().unwrap_or("no dim with a range makes a tensor that large").to_string();
        let cases = if plan.obstacle_to_slices().is_none() { plan.huge_cases()? } else { Vec::new() };
        for case in cases.iter().filter(|case| plan.instance(case).is_ok()) {
            match self.judged(runner, (case, plan.size(&case.settings)?), extent, HUGE_TIMEOUT)? {
                Outcome::Passed => {
                    self.report.huge = Some(HugeReport::Passed(plan.id(case)));
                    return Ok(None);
                }
                Outcome::Failed(failure) => return Ok(Some(*failure)),
                Outcome::NotRun(found) => reason = found,
            }
        }
        self.report.huge = Some(HugeReport::NotRun(reason));
        Ok(None)
    }

    fn judged(
        &mut self,
        runner: &mut CaseRunner,
        (case, size): (&Case, Size),
        extent: Extent,
        timeout: Duration,
    ) -> Result<Outcome> {
        let (plan, instance) = (runner.plan, runner.plan.instance(case)?);
        let bytes =
            Vec::from_iter(buffers::owners(&instance).map(|tensor| tensor.layout.extent() * tensor.dtype.size()));
        self.activity.reach(Stage::LargeCase(plan.id(case)));
        let is_exclusive = extent == Extent::Whole && bytes.iter().sum::<usize>() > EXCLUSIVE_BYTES;
        let _turn = is_exclusive.then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(shortage) = Budget::of(plan, runner.launcher.target, false).shortage(&bytes, extent) {
            return Ok(Outcome::NotRun(shortage));
        }
        match runner.run_sliced(instance, size.work, extent, timeout)? {
            Sliced::NotRun(reason) => Ok(Outcome::NotRun(reason)),
            Sliced::Right { elements, unchecked } => {
                let report = &mut *self.report;
                (report.cases, report.sliced) = (report.cases + 1, Some(report.sliced.unwrap_or(0) + 1));
                report.slices_skip_steps |= plan.step_count(&case.settings)? > 1;
                (report.elements, report.unchecked) = (report.elements + elements, report.unchecked + unchecked);
                Ok(Outcome::Passed)
            }
            Sliced::Wrong(instance, flaw) => self.failed(runner, case, sliced::failure(&instance, flaw)),
        }
    }

    fn failed(&mut self, runner: &CaseRunner, case: &Case, mut failure: Failure) -> Result<Outcome> {
        let (plan, id) = (runner.plan, runner.plan.id(case));
        for &entry in self.known.iter().filter(|entry| entry.kind == failure.kind) {
            if known::covers(entry, plan, case)? {
                self.met.push(entry);
                return Ok(Outcome::Passed);
            }
        }
        let is_allowed = plan.parse_id(&id).is_ok();
        let replay = replay::command(self.trial, self.options, is_allowed.then_some(&id), false);
        let advice = match self.report.cases {
            0 => "",
            _ => {
                "\nthe smaller cases pass: look for an index or a size in 32 bits or in a float, or for a grid that is capped"
            }
        };
        failure.message = format!(
            "{} case: {id}\n{}{advice}\nreplay: {replay}",
            if is_allowed { "large" } else { "huge" },
            failure.message
        );
        Ok(Outcome::Failed(failure.into()))
    }
}
