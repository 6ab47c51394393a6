//! Keeps one worker busy with every case of its trials, on fresh data each round, and watches for leaks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use crate::backend::Fault;
use crate::case::CaseRunner;
use crate::diagnose::{describe, rounding};
use crate::judge;
use crate::launch::{Launcher, Stop, Target};
use crate::plan::{Case, Plan};
use crate::refusal::Refusal;
use crate::report::{Failure, Soak, SoakError, SoakSegment};
use crate::spec::FailureKind;
use crate::trial::{Options, Trial, known, replay};
use crate::worker::Worker;

/// One device's trials, and their record, which another thread saves as it grows.
pub struct Soaker {
    target: Arc<Target>,
    trials: Vec<Trial>,
    /// This run ends when the record is so long. An earlier run may have planned more.
    pub seconds: f64,
    record: Mutex<Soak>,
}

/// A trial whose kernel is built in the worker.
struct BuiltTrial<'a> {
    trial: &'a Trial,
    plan: Plan<'a>,
    cases: Vec<Case>,
}

impl Soaker {
    /// One for each worker that the trials need.
    pub fn all(trials: &[Trial], seconds: f64, first_seed: u64) -> Vec<Soaker> {
        let mut soakers: Vec<Soaker> = Vec::new();
        for (trial, target) in trials.iter().filter_map(|trial| Some((trial, trial.target.as_ref().ok()?))) {
            if let Some(soaker) = soakers.iter_mut().find(|soaker| Arc::ptr_eq(&soaker.target, target)) {
                soaker.record().trials.insert(trial.name.clone());
                soaker.trials.push(trial.clone());
                continue;
            }
            let record = Soak {
                backend: target.name().into(),
                arrays: target.wanted.setup.arrays.map(|arrays| arrays.name().into()),
                planned_seconds: seconds,
                trials: [trial.name.clone()].into(),
                next_seed: first_seed,
                errors: Vec::new(),
                further_errors: 0,
                sittings: Vec::new(),
            };
            soakers.push(Soaker {
                target: target.clone(),
                trials: vec![trial.clone()],
                seconds,
                record: Mutex::new(record),
            });
        }
        soakers
    }

    pub fn record(&self) -> MutexGuard<'_, Soak> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns when the time is up, the worker has ended, or a leak is beyond doubt.
    pub fn run(&self, options: &Options) -> std::result::Result<(), Refusal> {
        self.record().sittings.push(SoakSegment::default());
        let mistake = |trial: &Trial, error| Refusal::bad_input(trial.spec.render(&error));
        let (mut worker, mut prepared, mut launchers) = (None, Vec::new(), Vec::new());
        for (position, trial) in self.trials.iter().enumerate() {
            let mut launcher = Launcher::new(&self.target, options.timeout).beside_others(position);
            launcher.swap_worker(&mut worker);
            match self.prepare(trial, &mut launcher, options) {
                Ok(ready) => prepared.push(ready),
                Err(Stop::Spec(error)) => return Err(mistake(trial, error)),
                Err(Stop::Fault(fault)) => {
                    self.note_fault(trial, &fault);
                    return Ok(());
                }
            }
            launcher.swap_worker(&mut worker);
            launchers.push(launcher);
        }
        let mut runners = Vec::from_iter(prepared.iter().zip(launchers).map(|(ready, launcher)| CaseRunner {
            plan: &ready.plan,
            launcher,
            seed: 0,
        }));
        let each_case =
            |(position, ready): (usize, &BuiltTrial)| (0..ready.cases.len()).map(move |case| (position, case));
        let mut order = Vec::from_iter(prepared.iter().enumerate().flat_map(each_case));
        while !order.is_empty() {
            let seed = self.start_round();
            // In the same order each time, memory would follow the sizes of the cases, and seem to grow.
            order.sort_by_cached_key(|place| Key(seed).with_text(&format!("{place:?}")).0);
            for &(position, case) in &order {
                let (BuiltTrial { trial, cases, .. }, runner) = (&prepared[position], &mut runners[position]);
                let start = Instant::now();
                runner.seed = seed;
                runner.launcher.swap_worker(&mut worker);
                let failure = judge(runner, trial, &cases[case], options).map_err(|error| mistake(trial, error))?;
                runner.launcher.swap_worker(&mut worker);
                // A process that is stopped, or a machine that sleeps, is not soaking.
                let seconds = start.elapsed().min(options.timeout).as_secs_f64();
                let error = failure.map(|failure| SoakError { trial: trial.name.clone(), seed, failure });
                if !self.note(error, seconds, worker.as_mut()) {
                    return Ok(());
                }
            }
            self.record().sittings.last_mut().into_iter().for_each(|now| _ = now.warm_at.get_or_insert(now.seconds));
        }
        Ok(())
    }

    /// The shapes stay the same from round to round, or a driver's cache of builds would never stop growing.
    fn prepare<'a>(
        &self,
        trial: &'a Trial,
        launcher: &mut Launcher,
        options: &Options,
    ) -> std::result::Result<BuiltTrial<'a>, Stop> {
        let (plan, known) = (trial.draft_plan(&self.target)?, known::entries(trial, &self.target));
        let (all, mut cases) = (plan.cases(options.seed, options.depth)?, Vec::new());
        'cases: for case in all.core.into_iter().chain(all.extra) {
            for entry in &known {
                if known::covers(entry, &plan, &case)? {
                    continue 'cases;
                }
            }
            cases.push(case);
        }
        let facts = match cases.first() {
            Some(case) => launcher.start(&plan.instance(case)?)?,
            None => self.target.facts(),
        };
        Ok(BuiltTrial { trial, plan: rounding::with_sites(&plan.on(facts), launcher, options.seed, &[])?, cases })
    }

    fn start_round(&self) -> u64 {
        let mut record = self.record();
        let seed = record.next_seed;
        record.next_seed = seed.wrapping_add(1);
        seed
    }

    fn note_fault(&self, trial: &Trial, fault: &Fault) {
        let (mut record, failure) =
            (self.record(), Failure::new(judge::failure_kind(fault), describe::fault(fault, "")));
        let seed = record.next_seed;
        record.add_error(SoakError { trial: trial.name.clone(), seed, failure });
    }

    /// Records one iteration, and says whether to go on.
    fn note(&self, error: Option<SoakError>, seconds: f64, worker: Option<&mut Worker>) -> bool {
        let is_due = self.record().sittings.last().is_some_and(SoakSegment::wants_sample);
        let is_alive = worker.is_some();
        let usage = worker.filter(|_| is_due).map(Worker::usage);
        let mut record = self.record();
        error.into_iter().for_each(|error| record.add_error(error));
        let Some(sitting) = record.sittings.last_mut() else { return false };
        sitting.seconds += seconds;
        sitting.iterations += 1;
        if let Some(usage) = usage {
            sitting.add_sample(usage);
            if sitting.leaks().iter().any(|growth| growth.is_conclusive) {
                return false;
            }
        }
        is_alive && record.seconds() < self.seconds
    }
}

fn judge(runner: &mut CaseRunner, trial: &Trial, case: &Case, options: &Options) -> Result<Option<Failure>> {
    let (case_result, plan) = (runner.run(case)?, runner.plan);
    let failure = |kind: FailureKind| {
        let (id, options) = (plan.id(case), Options { seed: runner.seed, ..options.clone() });
        let (defect, replay) =
            (describe::defect(&case_result).join("\n"), replay::command(trial, &options, Some(&id), false));
        Failure::at(kind, plan, case, format!("case: {id}\n{defect}\nreplay: {replay}"))
    };
    Ok(case_result.kind().map(failure))
}
