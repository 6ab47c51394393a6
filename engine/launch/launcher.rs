//! Builds a trial's kernel in a worker, once for each choice of defines, and launches it.

use std::time::{Duration, Instant};

use kernspec_kernels::primitives::Schedule;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::Error;
use kernspec_oracles::format::Format;

use super::buffers::{self, Contents};
use super::build_request::{defines, source};
use super::encode_arguments;
use super::match_parameters::{self, MatchedParameters};
use super::poison::Poisons;
use super::target::Target;
use crate::backend::Value;
use crate::backend::{
    self, Buffer, Fault, FaultKind, Formula, GpuLaunches, Launch, Pass, ProgramNotes, TensorView, Timing,
};
use crate::language::{Define, FastMath};
use crate::lower::{composite, framework};
use crate::plan::{Axis, DeviceFacts, Instance, Plan, Role, Setting};
use crate::spec::Implementation;
use crate::worker::{Task, Worker};

/// Why a case has no result.
#[derive(Debug)]
pub enum Stop {
    Spec(Error),
    Fault(Fault),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Spec(error)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        Stop::Fault(fault)
    }
}

/// What each launch of one case runs.
#[derive(Clone)]
pub enum Job {
    Direct {
        program: usize,
        passes: Vec<Pass>,
        tensors: Vec<TensorView>,
        fast_math: FastMath,
        config: Option<usize>,
        subgroups: Option<backend::Subgroups>,
    },
    Composite(Schedule),
    Framework {
        formula: Formula,
        tensors: Vec<TensorView>,
    },
}

impl Job {
    pub fn fast_math(&self) -> FastMath {
        if let Job::Direct { fast_math, .. } = self { *fast_math } else { FastMath::NONE }
    }

    /// Whether a kernel is given the buffer at `position`. Composites and frameworks read what their formula does.
    pub fn passes_buffer(&self, position: usize) -> bool {
        let Job::Direct { passes, .. } = self else { return false };
        let mut arguments = passes.iter().flat_map(|pass| &pass.arguments);
        arguments.any(|argument| matches!(argument.value, Value::Buffer(given) if given == position))
    }
}

/// How one launch of a case differs from another.
#[derive(Clone, Copy)]
pub struct LaunchVariant {
    /// Picks the order of threads, and the build, where the backend has several.
    pub variant: u32,
    pub poisons: Poisons,
    /// Times this many runs in a row.
    pub repeats: Option<u32>,
}

impl LaunchVariant {
    /// An untimed launch, with the backend's first order of threads.
    pub fn first(poisons: Poisons) -> LaunchVariant {
        LaunchVariant { variant: 0, poisons, repeats: None }
    }
}

/// A launch that was timed.
#[derive(Clone, Copy)]
pub struct TimedLaunch {
    pub timing: Timing,
    /// In seconds, including the transfers.
    pub round_trip: f64,
}

pub struct Launcher<'a> {
    pub target: &'a Target,
    timeout: Duration,
    worker: Option<Worker>,
    /// The worker's number for `programs[0]`. It is not 0 when several launchers share a worker.
    first_program: usize,
    /// The path of the kernel's source, once it has been built.
    source_path: String,
    programs: Vec<BuiltProgram>,
    /// For the next launch only.
    pub restarts_host_code: bool,
}

/// The kernel as built for one choice of defines.
struct BuiltProgram {
    defines: Vec<(String, Define)>,
    matched: MatchedParameters,
    fast_math: FastMath,
}

impl<'a> Launcher<'a> {
    pub fn new(target: &'a Target, timeout: Duration) -> Launcher<'a> {
        Launcher {
            target,
            timeout,
            worker: None,
            first_program: 0,
            source_path: String::new(),
            programs: Vec::new(),
            restarts_host_code: false,
        }
    }

    /// For one of several launchers that take turns with one worker, each at its own `position`.
    pub fn beside_others(self, position: usize) -> Launcher<'a> {
        Launcher { first_program: position << 20, ..self }
    }

    /// Lends the worker and its programs, to run cases of a plan that lives less long than this launcher.
    pub fn lend(&mut self) -> Launcher<'a> {
        let (worker, programs, source_path) =
            (self.worker.take(), std::mem::take(&mut self.programs), self.source_path.clone());
        Launcher { worker, programs, source_path, ..*self }
    }

    pub fn take_back(&mut self, lent: Launcher) {
        (self.worker, self.programs, self.source_path) = (lent.worker, lent.programs, lent.source_path);
    }

    pub fn swap_worker(&mut self, other: &mut Option<Worker>) {
        std::mem::swap(&mut self.worker, other);
    }

    pub(super) fn worker(&mut self) -> backend::Result<&mut Worker> {
        let worker = self.worker.take().map_or_else(|| self.target.worker(), Ok)?;
        Ok(self.worker.insert(worker))
    }

    /// Builds the kernel for a case such as `instance`, and returns the facts that the trial's plan needs.
    pub fn start(&mut self, instance: &Instance) -> Result<DeviceFacts, Stop> {
        if instance.plan.kernel.is_handwritten() {
            let program = self.build(instance)?;
            let param_formats = self.programs[program].matched.received.clone();
            return Ok(DeviceFacts { param_formats, flushes_f16: self.flushes_f16(instance)?, ..self.target.facts() });
        }
        let is_double = instance.is_double();
        if self.target.framework.is_none() {
            self.worker()?.prepare_primitives(is_double)?;
        }
        let format = if is_double { Format::F64 } else { Format::F32 };
        let param_formats = instance.plan.spec.params.keys().map(|name| (name.clone(), format)).collect();
        Ok(DeviceFacts { param_formats, flushes_f16: self.flushes_f16(instance)?, ..self.target.facts() })
    }

    /// Whether `instance` has f16 tensors, and the device was seen to flush their subnormals.
    pub fn flushes_f16(&self, instance: &Instance) -> Result<bool, Stop> {
        if !instance.plan.arithmetic().may_flush_f16 || !instance.tensors().any(|tensor| tensor.stores(Dtype::F16)) {
            return Ok(false);
        }
        Ok(self.target.quirks()?.flushes_f16)
    }

    pub fn job(&mut self, instance: &mut Instance) -> Result<Job, Stop> {
        match (&instance.plan.kernel.implementation, &self.target.framework) {
            (Implementation::Framework, Some(framework)) => {
                let formula = framework::formula(instance, framework)?;
                Ok(Job::Framework { formula, tensors: buffers::places(instance, false) })
            }
            (Implementation::Composite(language), _) => {
                if self.worker.is_none() {
                    self.start(instance)?;
                }
                Ok(Job::Composite(composite::schedule(*language, instance)))
            }
            _ => {
                let program = self.build(instance)?;
                let tensors = instance.plan.kernel.arrays().map_or(Vec::new(), |_| buffers::places(instance, true));
                let passes = encode_arguments::passes(instance, &self.programs[program].matched)?;
                Ok(Job::Direct {
                    program: self.first_program + program,
                    passes,
                    tensors,
                    fast_math: self.programs[program].fast_math,
                    config: (instance.plan.facts.configs > 1)
                        .then(|| instance.plan.choice(&instance.case.settings, Role::Config, Axis::CONFIG)),
                    subgroups: super::subgroups::of_case(instance.plan, &instance.case),
                })
            }
        }
    }

    /// The position of the program that runs this case.
    fn build(&mut self, instance: &Instance) -> Result<usize, Stop> {
        let defines = defines(instance.plan, &instance.case.settings)?;
        if let Some(program) = self.programs.iter().position(|built| built.defines == defines) {
            return Ok(program);
        }
        let (program, first) = (self.programs.len(), self.first_program);
        let source = source(instance, defines.clone()).expect("only a framework's trials have no source");
        if instance.plan.kernel.is_handwritten() {
            self.target.files_read.note(&source.path, (source.language.header_places)(&source));
        }
        let signatures = self.worker()?.build(first + program, &source);
        self.source_path = source.path;
        let signatures = self.noting_needs(signatures)?;
        if program == 0 {
            // Loaders and drivers chatter as they start.
            self.worker()?.forget_printed();
        }
        let fast_math = signatures.iter().fold(FastMath::NONE, |all, pass| all | pass.fast_math);
        self.programs.push(BuiltProgram {
            defines,
            matched: match_parameters::to_spec(instance, &signatures)?,
            fast_math,
        });
        Ok(program)
    }

    /// Whether a program has been built for a case with these settings.
    pub fn has_program_for(&self, plan: &Plan, settings: &[Setting]) -> bool {
        defines(plan, settings).is_ok_and(|defines| self.programs.iter().any(|built| built.defines == defines))
    }

    /// The backend's notes on each program that is built. A worker that has died has none, and fails the next launch.
    pub fn notes(&mut self) -> Vec<ProgramNotes> {
        let programs = self.first_program..self.first_program + self.programs.len();
        programs.filter_map(|program| self.worker.as_mut()?.notes(program).ok()).collect()
    }

    /// What a Python kernel has launched in this worker. Later jobs get the bounds of those instructions.
    pub fn gpu_launches(&mut self) -> Option<GpuLaunches> {
        let seen = self.notes().into_iter().find_map(|notes| notes.gpu_launches)?;
        self.programs.iter_mut().for_each(|built| built.fast_math = built.fast_math | seen.fast_math);
        Some(seen)
    }

    /// What host code compared in the last launch of the program for a case with these settings.
    pub fn comparisons(&mut self, plan: &Plan, settings: &[Setting]) -> Vec<(u64, f64)> {
        let defines = defines(plan, settings).ok();
        let program = self.programs.iter().position(|built| Some(&built.defines) == defines.as_ref());
        let notes = program.and_then(|program| self.worker.as_mut()?.notes(self.first_program + program).ok());
        notes.map_or(Vec::new(), |notes| notes.comparisons)
    }

    /// Doubts about how its parameters were matched, which may explain any failure.
    pub fn hints(&self) -> Vec<String> {
        self.programs.first().map_or(Vec::new(), |built| built.matched.hints.clone())
    }

    /// The subgroups that a case had, if the device varied them for this kernel.
    pub fn subgroups_hint(&mut self, plan: &Plan, case: &crate::plan::Case) -> Option<String> {
        let chosen = super::subgroups::of_case(plan, case)?.chosen;
        self.notes().iter().any(|notes| notes.varies_subgroups).then(|| super::subgroups::describe(chosen))
    }

    /// Launches the job, and calls `read` on the buffers as the launch left them.
    pub fn launch<R>(
        &mut self,
        job: &Job,
        variant: LaunchVariant,
        contents: &[Contents],
        read: impl FnOnce(&[Buffer]) -> R,
    ) -> backend::Result<(R, Option<TimedLaunch>)> {
        let (timeout, repeats) = (self.timeout, variant.repeats);
        let task = self.task(job, variant, Launch { timeout: Some(timeout), ..Launch::default() });
        let worker = self.worker()?;
        let memory = worker.lend(contents.iter().map(|contents| contents.length));
        let mut buffers = Vec::from_iter(contents.iter().zip(memory).map(|(contents, bytes)| contents.buffer(bytes)));
        let start = Instant::now();
        let timing = worker.run(task, repeats, &mut buffers, timeout);
        let round_trip = start.elapsed().as_secs_f64();
        let launched = timing.map(|timing| (read(&buffers), timing.map(|timing| TimedLaunch { timing, round_trip })));
        worker.take_back(buffers);
        self.noting_needs(launched)
    }

    /// `launch` has what neither the job nor the variant decides.
    pub(super) fn task(
        &mut self,
        job: &Job,
        LaunchVariant { variant, poisons, .. }: LaunchVariant,
        launch: Launch,
    ) -> Task {
        let restarts_host_code = std::mem::take(&mut self.restarts_host_code);
        match job.clone() {
            Job::Direct { program, passes, tensors, config, subgroups, .. } => {
                let launch = Launch { passes, variant, restarts_host_code, config, subgroups, ..launch };
                Task::Launch { program, launch, tensors, fill: poisons.unwritten.byte() }
            }
            Job::Composite(schedule) => Task::Compose { schedule, variant },
            Job::Framework { formula, tensors } => Task::Evaluate { formula, tensors, variant },
        }
    }

    /// Records the files that the kernel read, and any package that it misses. Python may import either at any launch.
    pub(super) fn noting_needs<T>(&mut self, answer: backend::Result<T>) -> backend::Result<T> {
        if let Some(worker) = &mut self.worker {
            self.target.files_read.note(&self.source_path, worker.take_files_read());
        }
        if let Err(Fault { kind: FaultKind::Absent, message, .. }) = &answer {
            self.target.missing.get_or_init(|| message.clone());
        }
        answer
    }

    /// Ends the worker, and gives the last lines that it printed. A later launch starts another.
    pub fn discard(&mut self) -> String {
        self.programs.clear();
        self.worker.take().map_or(String::new(), |mut worker| worker.finish())
    }

    /// As [`Self::discard`], after a crash or a hang. Any other fault leaves the worker fit for use.
    pub fn discard_if_fatal(&mut self, fault: &Fault) -> String {
        if matches!(fault.kind, FaultKind::Crash | FaultKind::Timeout) { self.discard() } else { String::new() }
    }

    /// Hands the worker on to the next trial, unless a user's code has run in its own memory.
    pub fn release(self) {
        let wanted = &self.target.wanted;
        let is_pristine = self.programs.is_empty()
            || !wanted.registered.runs_users_code(wanted.setup) && wanted.setup.arrays.is_none();
        if let Some(mut worker) = self.worker.filter(|_| is_pristine) {
            worker.free_memory();
            self.target.keep(worker);
        }
    }
}
