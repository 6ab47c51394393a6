//! Runs cases on one device. Each returns an owned result, and leaves nothing behind for the next.

use std::collections::{HashSet, VecDeque};

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::batches::Begun;
use super::relaunches::Relaunches;
use super::result::{CaseResult, Clues};
use super::stale_cache_probe;
use crate::judge::{self, AcceptanceRule, CaseJudge, Defect, Judgement, StrayWrite, Written};
use crate::language::FastMath;
use crate::launch::readback::read_back;
use crate::launch::{Job, LaunchVariant, Launcher, Meanwhile, Stop, Target, TimedLaunch, buffers};
use crate::plan::{Case, Inputs, Instance, Plan};

pub struct CaseRunner<'a> {
    pub plan: &'a Plan<'a>,
    pub launcher: Launcher<'a>,
    pub seed: u64,
}

/// What all launches of one case share.
pub struct PreparedCase {
    pub job: Job,
    pub key: Key,
    pub rules: Vec<AcceptanceRule>,
}

impl PreparedCase {
    pub(super) fn new(job: Job, target: &Target, instance: &Instance, seed: u64) -> Launched<PreparedCase> {
        let rules = judge::acceptance_rules(instance, target.flushes_f16(instance)?, job.fast_math());
        Ok(PreparedCase { job, key: Key(seed).with_text(&instance.id), rules })
    }
}

/// What one launch left in its buffers.
pub struct LaunchResult {
    pub written: Vec<Written>,
    pub stray_write: Option<StrayWrite>,
    pub timed: Option<TimedLaunch>,
}

pub type Launched<T> = std::result::Result<T, Stop>;

impl LaunchResult {
    /// The verdict on this launch alone. A stray write outranks a wrong value.
    pub fn judge_with(self, judge: &CaseJudge) -> Result<Judgement> {
        let Judgement { outputs, defect } = judge.judge(&self.written)?;
        Ok(Judgement { outputs, defect: self.stray_write.map(Defect::StrayWrite).or(defect) })
    }
}

/// Whether supplied data has so many different floats that its rounding errors are as independent as random data's.
fn is_varied(values: &Values) -> bool {
    const DISTINCT: usize = 16;
    let Values::Float(values) = values else { return false };
    let mut seen = HashSet::new();
    values.iter().any(|value| seen.insert(value.to_bits()) && seen.len() >= DISTINCT)
}

/// A case with its inputs.
pub type Drawn<'a> = (Instance<'a>, Inputs);

pub(super) fn drawn<'a>(plan: &'a Plan, case: &Case, seed: u64) -> Result<Drawn<'a>> {
    with_inputs(plan.instance(case)?, seed)
}

pub(super) fn with_inputs(mut instance: Instance, seed: u64) -> Result<Drawn> {
    let mut inputs = instance.generate(seed)?;
    inputs.is_random |= instance.case.is_example() && inputs.values.iter().any(is_varied);
    Ok((instance, inputs))
}

impl<'a> CaseRunner<'a> {
    /// Calls `work` with a runner of `plan` that uses `launcher`.
    pub fn borrowing<R>(plan: &Plan, launcher: &mut Launcher, seed: u64, work: impl FnOnce(&mut CaseRunner) -> R) -> R {
        let mut runner = CaseRunner { plan, launcher: launcher.lend(), seed };
        let result = work(&mut runner);
        launcher.take_back(runner.launcher);
        result
    }

    /// Calls `work` with a simulator that takes any number of threads.
    pub fn with_every_thread<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let is_limited = std::mem::replace(&mut self.launcher.limits_threads, false);
        let result = work(self);
        self.launcher.limits_threads = is_limited;
        result
    }

    /// Runs a case in a new worker, with no launch on other inputs before it.
    pub fn run_alone(&mut self, case: &Case) -> Result<CaseResult<'a>> {
        self.launcher.discard();
        self.run_with(case, false, Begun::default())
    }

    /// Fails only on a mistake in the spec.
    pub fn run(&mut self, case: &Case) -> Result<CaseResult<'a>> {
        self.finish(case, Begun::default())
    }

    /// As [`Self::run`], for a case that a batch has begun.
    pub fn finish(&mut self, case: &Case, begun: Begun) -> Result<CaseResult<'a>> {
        self.run_with(case, true, begun)
    }

    fn run_with(&mut self, case: &Case, probes_cache: bool, begun: Begun) -> Result<CaseResult<'a>> {
        let (instance, inputs) = drawn(self.plan, case, self.seed)?;
        let first = match begun {
            Begun::Launches(made) => self.run_step(instance, inputs, 1, probes_cache, made)?,
            Begun::Fault(fault, printed) => CaseResult::new(instance, inputs, Defect::Fault(fault, printed).into()),
        };
        if self.plan.spec.steps.is_some() { self.follow(first) } else { Ok(first) }
    }

    pub(super) fn run_step(
        &mut self,
        mut instance: Instance<'a>,
        inputs: Inputs,
        step: usize,
        probes_cache: bool,
        mut made: VecDeque<LaunchResult>,
    ) -> Result<CaseResult<'a>> {
        let found = loop {
            let mut allowed = FastMath::NONE;
            let found = self.prepare(&mut instance).and_then(|prepared| {
                let probe =
                    if probes_cache { stale_cache_probe::inputs(&mut instance, &inputs, prepared.key)? } else { None };
                allowed = prepared.job.fast_math();
                Relaunches::new(self, &instance, &inputs, &prepared, step, std::mem::take(&mut made)).find_defect(probe)
            });
            // A Python kernel may have compiled new code for this case, whose instructions have other bounds.
            let is_wrong = found.as_ref().is_ok_and(|(judgement, _)| judgement.defect.is_some());
            let seen = (is_wrong && self.launcher.target.sees_gpu_launches()).then(|| self.launcher.gpu_launches());
            if seen.flatten().is_none_or(|seen| seen.fast_math | allowed == allowed) {
                break found;
            }
        };
        let (judgement, clues) = match found {
            Ok(found) => found,
            Err(Stop::Spec(error)) => return Err(error),
            Err(Stop::Fault(fault)) => {
                let printed = self.launcher.discard_if_fatal(&fault);
                (Defect::Fault(fault, printed).into(), Clues::default())
            }
        };
        Ok(CaseResult { clues, step, ..CaseResult::new(instance, inputs, judgement) })
    }

    /// Launches a case once on each of many inputs, and judges every element.
    pub fn run_each(
        &mut self,
        case: &Case,
        inputs: impl Iterator<Item = Inputs>,
        mut visit: impl FnMut(&CaseResult),
    ) -> Launched<()> {
        let mut instance = self.plan.instance(case)?;
        let prepared = self.prepare(&mut instance)?;
        for inputs in inputs {
            let launch = self.launch(LaunchVariant::FIRST, &instance, &inputs, &prepared, &[])?;
            let judgement = launch.judge_with(&CaseJudge::new(&instance, &inputs, &prepared.rules, 1))?;
            let result = CaseResult::new(instance, inputs, judgement);
            visit(&result);
            instance = result.instance;
        }
        Ok(())
    }

    pub fn prepare(&mut self, instance: &mut Instance) -> Launched<PreparedCase> {
        PreparedCase::new(self.launcher.job(instance)?, self.launcher.target, instance, self.seed)
    }

    /// `expected` are results that this launch is likely to give again. They are shared, not decoded anew.
    pub fn launch(
        &mut self,
        variant: LaunchVariant,
        instance: &Instance,
        inputs: &Inputs,
        prepared: &PreparedCase,
        expected: &[Written],
    ) -> Launched<LaunchResult> {
        self.launch_beside(None, variant, (instance, inputs), prepared, expected)
    }

    pub(super) fn launch_beside(
        &mut self,
        meanwhile: Option<Meanwhile>,
        variant: LaunchVariant,
        (instance, inputs): (&Instance, &Inputs),
        prepared: &PreparedCase,
        expected: &[Written],
    ) -> Launched<LaunchResult> {
        let before = buffers::contents(instance, inputs, variant.poisons, prepared.key);
        let read = |after: &[&[u8]]| read_back(instance, &before, after, expected);
        let ((written, stray_write), timed) = self.launcher.launch(&prepared.job, variant, &before, meanwhile, read)?;
        Ok(LaunchResult { written, stray_write, timed })
    }
}
