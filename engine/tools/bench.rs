//! Times the kernels that have passed, and judges every launch that it times.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kernspec_oracles::error::Result;

use crate::backend::Setup;
use crate::case::{CaseResult, CaseRunner, Launched, PreparedCase};
use crate::diagnose::{describe, rounding};
use crate::judge::{self, CaseJudge, Judgement, Written};
use crate::launch::target::probe;
use crate::launch::{LaunchVariant, Launcher, Stop, Target, TimedLaunch, Wanted};
use crate::plan::{Case, Plan};
use crate::report::{Benchmark, Failure};
use crate::spec::{Bench, FailureKind};
use crate::trial::{Options, Trial};

/// Runs in a row should take this long, in seconds: far longer than a timer's tick or a launch's latency.
const SAMPLE: f64 = 0.02;
const MOST_REPEATS: u32 = 1 << 18;
const WARM_UP: Duration = Duration::from_millis(200);
const SAMPLES: std::ops::RangeInclusive<usize> = 3..=21;
const PATIENCE: Duration = Duration::from_secs(3);

/// Why a benchmark has no time.
pub enum Untimed {
    Failed(Box<Failure>),
    Cannot(String),
}

type Timed<T> = std::result::Result<T, Untimed>;

impl Trial {
    /// Times a trial that has just passed. Fails on a mistake in the spec.
    pub fn time(&self, bench: &Bench, target: &Target, options: &Options) -> Result<Timed<Benchmark>> {
        // Timing needs a worker with another setup, and a GPU may take only one at a time.
        let _turn = target.take_turn();
        target.end_idle_workers();
        let wanted = Wanted { setup: Setup { timed: true, ..target.wanted.setup }, ..target.wanted.clone() };
        let target = match probe(&[wanted]).remove(0) {
            Ok(target) => target,
            Err(reason) => return Ok(Err(Untimed::Cannot(reason))),
        };
        let plan = self.draft_plan(&target)?.for_benchmarks();
        let case = plan.benchmark_case(bench)?;
        let (mut launcher, start) = (Launcher::new(&target, options.timeout), Instant::now());
        let laps = launcher.start(&plan.instance(&case)?).and_then(|facts| {
            let build_seconds = start.elapsed().as_secs_f64();
            let plan = rounding::with_sites(&plan.on(facts), &mut launcher, options.seed, &[])?;
            Ok((build_seconds, laps(&mut CaseRunner { plan: &plan, launcher, seed: options.seed }, &case)?))
        });
        let (build_seconds, (repeats, laps)) = match laps {
            Ok((build_seconds, Ok(laps))) => (build_seconds, laps),
            Ok((_, Err(untimed))) => return Ok(Err(untimed)),
            Err(Stop::Spec(error)) => return Err(error),
            Err(Stop::Fault(fault)) => {
                return Ok(Err(failed(judge::failure_kind(&fault), &plan, &case, &describe::fault(&fault, ""))));
            }
        };
        let (bytes, flops) = plan.instance(&case)?.work(bench)?;
        let [low, seconds, high] = quartiles(laps.iter().map(|lap| lap.timing.seconds / f64::from(repeats)));
        if seconds <= 0.0 {
            return Ok(Err(Untimed::Cannot("its clock did not move: give it larger dims".into())));
        }
        Ok(Ok(Benchmark {
            case: plan.id(&case),
            seconds,
            spread: (high - low) / seconds,
            samples: laps.len(),
            clock: laps[0].timing.clock,
            build_seconds,
            transfer_seconds: quartiles(laps.iter().map(|lap| lap.round_trip - lap.timing.seconds))[1].max(0.0),
            bytes,
            flops,
            baseline: None,
            speedup: None,
            least_speedup: self.least_speedup(bench, &target),
        }))
    }
}

/// The number of runs in each sample, and the samples.
fn laps(runner: &mut CaseRunner, case: &Case) -> std::result::Result<Timed<(u32, Vec<TimedLaunch>)>, Stop> {
    let mut case_result = runner.run(case)?;
    let (prepared, kernel) = (runner.prepare(&mut case_result.instance)?, runner.plan.kernel);
    // Otherwise a run would start from what the one before has left.
    let can_repeat = kernel.is_repeatable();
    let (mut repeats, mut laps, start) = (1, Vec::new(), Instant::now());
    let mut is_warm = false;
    while case_result.defect.is_none() {
        if laps.len() == *SAMPLES.end() || laps.len() >= *SAMPLES.start() && start.elapsed() > PATIENCE {
            return Ok(Ok((repeats, laps)));
        }
        let (lap, judgement) = timed_launch(runner, &case_result, &prepared, repeats)?;
        if let Some(judgement) = judgement {
            case_result = case_result.with(judgement);
        }
        let Some(lap) = lap else { return Ok(Err(Untimed::Cannot("its worker gives no times".into()))) };
        if is_warm {
            laps.push(lap);
        } else if can_repeat && lap.timing.seconds < SAMPLE / 2.0 && repeats < MOST_REPEATS {
            repeats = ((f64::from(repeats) * (SAMPLE / lap.timing.seconds).min(64.0)) as u32).min(MOST_REPEATS);
        } else {
            is_warm = start.elapsed() > WARM_UP;
        }
    }
    let kind = case_result.kind().unwrap_or(FailureKind::Accuracy);
    Ok(Err(failed(kind, runner.plan, case, &describe::defect(&case_result).join("\n"))))
}

/// Times one launch. It has a judgement of its own, unless it gave the same bits as the `known` result.
fn timed_launch(
    runner: &mut CaseRunner,
    known: &CaseResult,
    prepared: &PreparedCase,
    repeats: u32,
) -> Launched<(Option<TimedLaunch>, Option<Judgement>)> {
    let expected = known.outputs.iter().map(Written::from);
    let (expected, variant) =
        (Vec::from_iter(expected), LaunchVariant { repeats: Some(repeats), ..LaunchVariant::FIRST });
    let launch = runner.launch(variant, &known.instance, &known.inputs, prepared, &expected)?;
    let is_same = launch.stray_write.is_none()
        && expected.iter().zip(&launch.written).all(|(known, new)| Arc::ptr_eq(&known.values, &new.values));
    let (timed, judge) = (launch.timed, CaseJudge::new(&known.instance, &known.inputs, &prepared.rules, known.step));
    Ok((timed, (!is_same).then(|| launch.judge_with(&judge)).transpose()?))
}

fn failed(kind: FailureKind, plan: &Plan, case: &Case, message: &str) -> Untimed {
    Untimed::Failed(Failure::at(kind, plan, case, format!("benchmark: {}\n{message}", plan.id(case))).into())
}

/// Needs at least one value.
fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [values[last / 4], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last - last / 4]]
}
