//! Runs one trial's cases, and reaches its verdict.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use kernspec_oracles::error::{Error, Result};

use super::definition::Trial;
use super::gpu_launches::NOTHING_LAUNCHED;
use super::known::{self, Sorted};
use super::large::LargeCases;
use super::memory::{self, MemoryCheck, Pending};
use super::options::{Front, Options};
use super::running::{Activity, Stage};
use super::tally::Tally;
use super::{cases, golden, replay};
use crate::backend::{Fault, FaultKind, GpuLaunches};
use crate::case::{CaseRecord, CaseRunner};
use crate::diagnose::{Replay, describe, failure, location, unchecked};
use crate::judge;
use crate::launch::{Launcher, Stop, Target};
use crate::lower::framework;
use crate::parallel::side_by_side;
use crate::plan::{Case, Cases, DeviceFacts};
use crate::report::{Failure, Status, TrialReport};
use crate::spec::{FailureKind, Method, Spec};

pub struct Outcome {
    pub report: TrialReport,
    /// The failure is a mistake in the spec that only some case brought out.
    pub is_bad_spec: bool,
}

impl Trial {
    pub fn run(&self, options: &Options) -> Outcome {
        let _turn = self.target.as_ref().map(|target| target.take_turn());
        let (start, mut report) = (Instant::now(), self.unrun());
        let target = match &self.target {
            Ok(target) => target,
            Err(reason) => {
                return Outcome { report: TrialReport { reason: Some(reason.clone()), ..report }, is_bad_spec: false };
            }
        };
        (report.status, report.claims_speedup) = (Status::Passed, self.claims_speedup(target));
        // Otherwise the trial would be missing from the report, and a certificate would see no gap.
        let verdict =
            catch_unwind(AssertUnwindSafe(|| self.verdict(target, options, &mut report))).unwrap_or_else(|_| {
                Ok(Some(Failure::new(
                    FailureKind::Oracle,
                    "kernspec panicked, as shown above: this is a bug in kernspec".into(),
                )))
            });
        let is_bad_spec = verdict.is_err();
        report.failure = verdict.unwrap_or_else(|error| Some(self.mistake(&error)));
        if let Some(failure) = &mut report.failure {
            let files = self.kernel().source().map(|source| (&source.path, target.files_read.of(&source.path)));
            let in_message = || files.and_then(|(path, read)| location::find(&failure.message, path, read.keys()));
            failure.location = failure.location.take().or_else(in_message);
            report.status = Status::Failed;
        }
        report.seconds = start.elapsed().as_millis() as f64 / 1000.0;
        Outcome { report, is_bad_spec }
    }

    /// The failure for a mistake in the spec.
    pub fn mistake(&self, error: &Error) -> Failure {
        Failure::new(FailureKind::Oracle, self.spec.render(error))
    }

    fn verdict(&self, target: &Target, options: &Options, report: &mut TrialReport) -> Result<Option<Failure>> {
        let activity = Activity::start(&self.name);
        let (draft, known) = (self.draft_plan(target)?, known::entries(self, target));
        report.runtime = draft.kernel.arrays().map(|_| target.device.driver.clone());
        let (mut launcher, sample) = (Launcher::new(target, options.timeout), draft.instance(&draft.sample()?)?);
        if let Some(framework) = &target.framework {
            report.operations = framework::operations(&framework::formula(&sample, framework)?);
        }
        let ignored = |reason| TrialReport { reason: Some(reason), ..self.unrun() };
        let meanwhile = || {
            memory::look_for_sanitizer(&draft, target, options);
            // With params, the plan depends on the types that the build finds for them.
            let cases = self.spec.params.is_empty().then(|| cases::select(&draft, options));
            // The plan keeps each cost, which the first batch would otherwise wait for.
            let small = cases.iter().flatten().flat_map(|cases| cases.core.iter().chain(&cases.extra));
            small.for_each(|case| _ = draft.cost(&case.settings));
            cases
        };
        let (mut drafted, started) = side_by_side(meanwhile, || launcher.start(&sample));
        let plan = match started {
            Ok(facts) => draft.on(facts),
            Err(Stop::Spec(error)) => return Err(error),
            // With an entry for some defines only, the others may still build.
            Err(Stop::Fault(_)) if known.iter().any(|known| known.kind == FailureKind::Build) => draft.clone(),
            Err(Stop::Fault(fault)) => {
                // A module that wants more of a GPU than the virtual one has fails as it is imported.
                let is_import = target.sees_gpu_launches() && fault.kind == FaultKind::Build;
                let lack =
                    if is_import { Fault { kind: FaultKind::Unsupported, ..fault.clone() } } else { fault.clone() };
                let reason = self.reason_to_ignore(&lack, &sample.case, options);
                if let Some(reason) = reason.or_else(|| self.needs_gpu(&fault, options)) {
                    *report = ignored(reason);
                    return Ok(None);
                }
                let failure = Failure::new(judge::failure_kind(&fault), describe::fault(&fault, ""));
                return Ok(Some(Failure { location: fault.location, ..failure }));
            }
        };
        let mut plan = match self.with_launches(plan, &mut launcher, options)? {
            Ok(plan) => plan,
            Err(reason) => {
                *report = ignored(reason);
                return Ok(None);
            }
        };
        loop {
            let drafted = drafted.take().filter(|_| plan.facts == draft.facts);
            let cases = drafted.unwrap_or_else(|| cases::select(&plan, options))?;
            let memory = MemoryCheck {
                plan: &plan,
                target,
                options,
                known: &known,
                cases: &cases,
                activity: &activity,
                progress: Default::default(),
            };
            let failure = memory.beside(|checked| self.judge(&memory, launcher, checked, report))?;
            // Some other case has reached a kernel with more configs.
            let configs = report.autotune_configs.unwrap_or(0);
            if failure.is_some() || configs <= plan.facts.configs.max(1) || options.case.is_some() {
                return Ok(failure);
            }
            (plan, launcher) =
                (plan.on(DeviceFacts { configs, ..plan.facts.clone() }), Launcher::new(target, options.timeout));
        }
    }

    fn judge<'a>(
        &self,
        memory: &MemoryCheck<'a>,
        mut launcher: Launcher<'a>,
        checked: Pending,
        report: &mut TrialReport,
    ) -> Result<Option<Failure>> {
        let MemoryCheck { plan, target, options, known, cases, activity, .. } = *memory;
        let (plan, tally) = cases::run(plan, &mut launcher, cases, memory)?;
        let mut runner = CaseRunner { plan: &plan, launcher, seed: options.seed };
        report.rounding_sites = plan.sites().iter().map(|site| site.name.clone()).collect();
        (report.cases, report.elements, report.unchecked) =
            (tally.records.len(), tally.totals.elements, tally.totals.unchecked);
        (report.metrics, report.trajectory_error) =
            (tally.measurement.metrics.clone(), tally.measurement.trajectory_error);

        report.compiler = runner.launcher.notes().into_iter().find_map(|notes| notes.compiler);
        if let Some(GpuLaunches { count, configs, is_interpreted, .. }) = runner.launcher.gpu_launches() {
            (report.launches, report.is_interpreted) = (count, is_interpreted);
            report.autotune_configs = (configs > 1).then_some(configs);
        }
        // A failure may end the cases early, or end the worker that counts the lines.
        let is_whole = options.case.is_none() && tally.records.iter().all(|record| record.failure.is_none());
        report.unreached = (is_whole && !tally.records.is_empty()).then(|| runner.unreached()).flatten();

        report.checked = memory.checks(false);
        let Sorted { unexpected, mut met, mut unmet } = known::sort(&mut runner, &tally.records, known)?;
        if let Some(CaseRecord { case, fault: Some((fault, _)), .. }) = unexpected.first()
            && unexpected.iter().all(|record| record.failure == Some(FailureKind::Build))
            && let Some(reason) = self.reason_to_ignore(fault, case, options)
        {
            *report = TrialReport { reason: Some(reason), ..self.unrun() };
            return Ok(None);
        }
        let sanitizer_failure = |(case, fault): &(Case, Fault), wrong_cases| {
            memory.failure(case, fault, wrong_cases, &replay::command(self, options, Some(&plan.id(case)), false))
        };
        if !unexpected.is_empty() {
            // A race changes results by chance, and the failure should not depend on whether it has.
            let may_be_race = unexpected.iter().all(|record| record.failure.is_some_and(FailureKind::is_numeric));
            if may_be_race
                && memory.is_seeking_races()
                && let Some(race) = checked()?.fault.filter(|(_, fault)| fault.kind == FaultKind::Race)
            {
                report.checked = memory.checks(true);
                return Ok(Some(sanitizer_failure(&race, unexpected.len())));
            }
            return self.failure_of_cases(&mut runner, &tally.records, &unexpected, memory).map(Some);
        }
        if let Some(failure) = self.idleness(report, options) {
            return Ok(Some(failure));
        }
        if report.autotune_configs.is_some_and(|configs| configs > plan.facts.configs) && options.case.is_none() {
            return Ok(None);
        }
        let checked = checked()?;
        if let Some(found @ (_, fault)) = &checked.fault {
            report.checked = memory.checks(fault.kind != FaultKind::Absent);
            return Ok(Some(sanitizer_failure(found, 0)));
        }
        met.extend(unmet.extract_if(.., |entry| checked.met.iter().any(|other| std::ptr::eq(*other, *entry))));
        unmet.retain(|entry| checked.gap.is_none() || !memory::can_find(entry.kind));
        (report.checked, report.unsanitized) = (memory.checks(checked.gap.is_none()), checked.gap);
        let large = LargeCases { trial: self, options, activity, report, known, met: &mut met };
        if let Some(failure) = large.run(&mut runner, cases, &tally)? {
            return Ok(Some(failure));
        }
        if tally.records.is_empty() {
            report.launches = runner.launcher.gpu_launches().and_then(|seen| seen.count);
            if let Some(failure) = self.idleness(report, options) {
                return Ok(Some(failure));
            }
        }
        unmet.retain(|entry| !met.iter().any(|other| std::ptr::eq(*other, *entry)));
        if let Some(entry) = unmet.first().filter(|_| options.is_standard()) {
            let error = entry.span.error(format!("nothing that this entry covers fails with `{}`", entry.kind));
            let message = self.spec.render(&error.help("remove the entry, or narrow it"));
            return Ok(Some(Failure::new(FailureKind::Vacuous, message)));
        }
        if let Some((kind, message)) = &tally.measurement.miss {
            let case = plan.measured_case()?;
            let replay = replay::command(self, options, Some(&plan.id(&case)), false);
            let message = format!("case: {}\n{message}\nreplay: {replay}", plan.id(&case));
            return Ok(Some(Failure::at(*kind, &plan, &case, message)));
        }
        if !met.is_empty() {
            report.status = Status::Known;
            report.reason = Some(met.iter().map(|entry| entry.reason.as_str()).collect::<Vec<_>>().join("; "));
            return Ok(None);
        }
        if tally.records.is_empty() {
            return Ok(None);
        }
        if let Some(failure) = self.failure_of_the_whole(&mut runner, cases, &tally, options)? {
            return Ok(Some(failure));
        }

        runner.launcher.release();
        memory.release();
        report.accuracy = (!cases.core.is_empty()).then(|| tally.totals.metrics());
        (report.smallest_error_caught, report.controls) = (tally.totals.sensitivity, tally.totals.controls());
        if !options.is_standard() || options.stops_at_first_failure || cases.core.is_empty() {
            return Ok(None);
        }
        let golden = golden::settle(self, target, &golden::measure(&plan, &cases.core, &tally)?, options);
        report.golden = golden.as_ref().ok().copied();
        Ok(golden.err().map(|message| Failure::new(FailureKind::Golden, message)))
    }

    /// The failure of a Python kernel whose cases have launched nothing on its GPU.
    fn idleness(&self, report: &TrialReport, options: &Options) -> Option<Failure> {
        let is_idle = report.launches == Some(0) && report.cases > 0 && options.case.is_none();
        let message = || format!("{NOTHING_LAUNCHED}\nreplay: {}", replay::command(self, options, None, false));
        is_idle.then(|| Failure::new(FailureKind::Vacuous, message()))
    }

    fn failure_of_cases(
        &self,
        runner: &mut CaseRunner,
        records: &[CaseRecord],
        failed: &[&CaseRecord],
        memory: &MemoryCheck,
    ) -> Result<Failure> {
        let options = memory.options;
        if options.stops_at_first_failure {
            let CaseRecord { case, failure, fault, .. } = failed[0];
            let message = fault.as_ref().map_or(String::new(), |(fault, printed)| describe::fault(fault, printed));
            return Ok(Failure::at(failure.unwrap_or(FailureKind::Accuracy), runner.plan, case, message));
        }
        memory.activity.reach(Stage::Explaining);
        let replay = Replay {
            command: &|id| replay::command(self, options, id, false),
            passes_with: &|method| self.passes_with(method, options),
            sanitize: &|case| memory.second_opinion(case),
            folder: &options.failures,
            trial_name: &self.name,
            may_shrink: options.case.is_none(),
            has_spec_file: options.front != Front::Python && self.spec.location.path.is_some(),
        };
        failure::explain(runner, records, failed, &replay)
    }

    fn passes_with(&self, method: Method, options: &Options) -> bool {
        let mut spec = Spec::clone(&self.spec);
        spec.outputs.values_mut().for_each(|output| output.tolerance = output.tolerance.allowing(method));
        let options = Options { case: None, huge: false, stops_at_first_failure: true, ..options.clone() };
        Trial { spec: spec.into(), ..self.clone() }.run(&options).report.status == Status::Passed
    }

    /// A failure that only the total of the cases shows.
    fn failure_of_the_whole(
        &self,
        runner: &mut CaseRunner,
        cases: &Cases,
        tally: &Tally,
        options: &Options,
    ) -> Result<Option<Failure>> {
        let (totals, is_one_case) = (&tally.totals, options.case.is_some());
        let (kind, message) = if let Some(message) = totals.pooled_imprecision(&self.spec) {
            (FailureKind::Precision, message)
        } else if let Some((input, case)) = runner.ignored_input(&cases.core)? {
            let name = self.spec.inputs.get_index(input).map_or("", |(name, _)| name);
            let evidence = format!(
                "the kernel is given `{name}`, but other values of it change no result, in {} or any other case",
                runner.plan.id(case)
            );
            (FailureKind::Accuracy, format!("{evidence}\nlook at how the kernel reads it, or stop passing it"))
        } else if let Some(shortfall) = totals.shortfall(is_one_case) {
            (FailureKind::Vacuous, unchecked::explain(runner, &shortfall)?)
        } else if let Some(message) = totals.vacuity(&self.spec, is_one_case) {
            (FailureKind::Vacuous, message)
        } else {
            return Ok(None);
        };
        Ok(Some(Failure::new(kind, format!("{message}\nreplay: {}", replay::command(self, options, None, false)))))
    }
}
