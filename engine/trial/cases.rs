//! Selects a trial's cases, and runs them.

use kernspec_oracles::error::{Error, Result};

use super::known;
use super::memory::MemoryCheck;
use super::options::Options;
use super::running::Stage;
use super::tally::Tally;
use crate::backend::FaultKind;
use crate::case::{Begun, CaseResult, CaseRunner, Drawn};
use crate::diagnose::rounding;
use crate::judge::Defect;
use crate::launch::Launcher;
use crate::plan::{Case, Cases, Plan};
use crate::spec::{FailureKind, Known};

/// Each hang costs the whole timeout, so the other cases that a `[[known]]` hang covers are then left out.
const MOST_KNOWN_HANGS: usize = 2;

pub fn select(plan: &Plan, options: &Options) -> Result<Cases> {
    match &options.case {
        Some(id) => {
            let case = plan.parse_id(id).map_err(|reason| plan.kernel.span.error(reason))?;
            let (sliced, extra) = [case].into_iter().partition(|case| plan.is_sliced(case));
            Ok(Cases { core: Vec::new(), extra, sliced })
        }
        None => plan.cases(options.seed, options.depth),
    }
}

/// Runs the cases under the kernel's rounding sites, and returns the plan that has those.
pub fn run<'a, 'c>(
    plan: &Plan<'a>,
    launcher: &mut Launcher,
    cases: &'c Cases,
    memory @ MemoryCheck { options, .. }: &MemoryCheck,
) -> Result<(Plan<'a>, Tally)> {
    const MOST_SEARCHES: usize = 3;
    const CASES_FOR_EACH_SEARCH: usize = 4;
    let (mut plan, mut unexplained) = (rounding::with_sites(plan, launcher, options.seed, &[])?, Vec::new());
    let (mut searches, mut reaching) = (1, None);
    loop {
        let tally = CaseRunner::borrowing(&plan, launcher, options.seed, |runner| {
            let (mut tally, (examples, edges)) = (Tally::default(), cases.extra.iter().partition(|it| it.is_example()));
            let extra = |cases: Vec<&'c Case>| cases.into_iter().map(|case| (case, false));
            let mut usual = Vec::from_iter(cases.core.iter().map(|case| (case, true)).chain(extra(edges)));
            runner.launcher.limits_threads = plan.can_sample_blocks() && !options.huge;
            if plan.kernel.has_launcher() {
                usual = rising_then_falling(&plan, usual)?;
                runner.launcher.restarts_host_code = true;
            }
            memory.following(|on| run_each(runner, extra(examples).chain(usual), memory, on, &mut tally))?;
            if options.case.is_none()
                && !cases.core.is_empty()
                && tally.records.iter().all(|record| record.failure.is_none())
            {
                // Lines stay reached, so a later search for rounding sites would not find these cases again.
                let mut search = || -> Result<_> {
                    let at_thresholds = runner.cases_at_thresholds(options.depth)?;
                    let found = [at_thresholds, runner.cases_for_unreached_lines(options.depth)?].concat();
                    Ok(Vec::from_iter(found.into_iter().filter(|case| !plan.is_sliced(case))))
                };
                let found = reaching.take().map_or_else(&mut search, Ok)?;
                // The first call past a threshold may set something up, and should be the smallest.
                runner.launcher.restarts_host_code = plan.kernel.has_launcher() && !found.is_empty();
                run_each(runner, reaching.insert(found).iter().map(|case| (case, false)), memory, &drop, &mut tally)?;
            }
            Ok::<_, Error>(tally)
        })?;
        // Another define or param may have sites that the first search did not see.
        let mut failing = Vec::from_iter(
            tally
                .records
                .iter()
                .filter(|record| matches!(record.failure, Some(FailureKind::Accuracy | FailureKind::Precision))),
        );
        if failing.is_empty() || searches == MOST_SEARCHES || plan.narrow_format().is_none() {
            return Ok((plan, tally));
        }
        failing.sort_by_key(|record| (!record.is_random, record.elements.abs_diff(1000)));
        unexplained.extend(failing.into_iter().take(CASES_FOR_EACH_SEARCH).map(|record| record.case.clone()));
        let refined = rounding::with_sites(&plan, launcher, options.seed, &Vec::from_iter(&unexplained))?;
        if refined.sites() == plan.sites() {
            return Ok((plan, tally));
        }
        (plan, searches) = (refined, searches + 1);
    }
}

/// Host code may keep what an earlier call set up, such as a workspace or a limit. That can be too small for a later
/// call, or stale for a smaller one, so half of the cases grow and then the rest shrink.
fn rising_then_falling<'c>(plan: &Plan, cases: Vec<(&'c Case, bool)>) -> Result<Vec<(&'c Case, bool)>> {
    let mut by_cost = cases.into_iter().map(|it| Ok((plan.cost(&it.0.settings)?, it))).collect::<Result<Vec<_>>>()?;
    by_cost.sort_by_key(|(cost, _)| *cost);
    let (rising, falling) = (by_cost.iter().step_by(2), by_cost.iter().skip(1).step_by(2).rev());
    Ok(rising.chain(falling).map(|(_, case)| *case).collect())
}

/// Runs every case, each with whether it is core, unless one that is not known to fail ends the worker or cannot be built.
fn run_each<'c, 'p>(
    runner: &mut CaseRunner<'p>,
    all: impl Iterator<Item = (&'c Case, bool)>,
    &MemoryCheck { known, options, activity, .. }: &MemoryCheck,
    hand_over: &(dyn Fn(Drawn<'p>) + Sync),
    tally: &mut Tally,
) -> Result<()> {
    let (mut skipped, mut hangs): (Vec<&Known>, usize) = Default::default();
    let (measured, (cases, are_core)) = (runner.plan.measured_case()?, all.unzip::<_, _, Vec<_>, Vec<_>>());
    let add = |tally: &mut Tally, position: usize, result: &mut CaseResult| {
        activity.reach(Stage::Cases(position + 1, cases.len()));
        tally.add(result, are_core[position]);
        if *cases[position] == measured && result.defect.is_none() {
            tally.measurement = result.measure()?;
        }
        Ok(())
    };
    // Most mutants fail at once, and a batch could go on to a case that hangs.
    let (mut next, mut runs_batches) = (0, !options.stops_at_first_failure);
    activity.reach(Stage::Cases(0, cases.len()));
    'cases: loop {
        let visit = |position, mut result| {
            add(tally, next + position, &mut result).map(|()| hand_over((result.instance, result.inputs)))
        };
        let (right, begun) = match runs_batches {
            true => runner.run_while_right(&cases[next..], activity.cores(), visit)?,
            false => (0, Begun::default()),
        };
        let position = next + right;
        let Some(&case) = cases.get(position) else { break };
        next = position + 1;
        for entry in &skipped {
            if known::covers(entry, runner.plan, case)? {
                continue 'cases;
            }
        }
        let overdue = options.total_timeout.filter(|&limit| runner.launcher.time_waited > limit).map(|limit| {
            let fault = FaultKind::Timeout.because(format!("its launches took over {} s in all", limit.as_secs()));
            Begun::Fault(fault, String::new())
        });
        let mut result = runner.finish(case, overdue.unwrap_or(begun))?;
        if result.has_too_many_threads() {
            tally.crowded.push(case.clone());
            continue;
        }
        add(tally, position, &mut result)?;
        runs_batches &= result.defect.is_none();
        let is_fatal = matches!(&result.defect, Some(Defect::Fault(fault, _)) if fault.kind != FaultKind::Limit);
        if is_fatal || options.stops_at_first_failure && result.defect.is_some() {
            for entry in known.iter().filter(|entry| Some(entry.kind) == result.kind()) {
                if known::covers(entry, runner.plan, case)? {
                    hangs += usize::from(entry.kind == FailureKind::Timeout);
                    if entry.kind == FailureKind::Build
                        || entry.kind == FailureKind::Timeout && hangs >= MOST_KNOWN_HANGS
                    {
                        skipped.push(entry);
                    }
                    continue 'cases;
                }
            }
            break;
        }
        if result.defect.is_none() && result.step == 1 {
            hand_over((result.instance, result.inputs));
        }
    }
    Ok(())
}
