//! Builds a trial's kernel in a worker, once for each choice of defines, and launches it.

use std::time::{Duration, Instant};

use kernspec_oracles::error::Error;
use kernspec_oracles::format::Format;

use super::buffers::Contents;
use super::build_request::{defines, source};
use super::crew::Helper;
use super::match_parameters;
use super::poison::{Poison, Poisons};
use super::programs::{BuiltProgram, Job, Programs};
use super::target::Target;
use crate::backend::{self, Fault, FaultKind, GpuLaunches, Launch, ProgramNotes, Timing};
use crate::language::FastMath;
use crate::plan::{DeviceFacts, Instance, Plan, Setting};
use crate::spec::Implementation;
use crate::worker::Worker;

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
    /// The launch that every case starts with.
    pub const FIRST: LaunchVariant = LaunchVariant::first(Poisons::all(Poison::Nan));
    /// The one that it is held against.
    pub const SECOND: LaunchVariant = LaunchVariant { variant: 1, poisons: Poisons::all(Poison::Huge), repeats: None };

    /// An untimed launch, with the backend's first order of threads.
    pub const fn first(poisons: Poisons) -> LaunchVariant {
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

/// Work for the cores that a launch leaves idle. It starts once the buffers are filled, since that takes them all.
pub type Meanwhile<'m> = &'m mut (dyn FnMut() + Send);

pub struct Launcher<'a> {
    pub target: &'a Target,
    timeout: Duration,
    pub(super) worker: Option<Worker>,
    pub(super) helpers: Vec<Helper>,
    pub(super) programs: Programs,
    /// The path of the kernel's source, once it has been built.
    source_path: String,
    /// For the next launch only.
    pub restarts_host_code: bool,
    /// Whether a simulator refuses a launch that would take it many seconds.
    pub limits_threads: bool,
    /// How long its calls of [`Self::launch`] have waited for the worker.
    pub time_waited: Duration,
}

impl<'a> Launcher<'a> {
    pub fn new(target: &'a Target, timeout: Duration) -> Launcher<'a> {
        Launcher {
            target,
            timeout,
            worker: None,
            helpers: Vec::new(),
            programs: Programs::default(),
            source_path: String::new(),
            restarts_host_code: false,
            limits_threads: false,
            time_waited: Duration::ZERO,
        }
    }

    /// For one of several launchers that take turns with one worker, each at its own `position`.
    pub fn beside_others(self, position: usize) -> Launcher<'a> {
        Launcher { programs: Programs { first: position << 20, ..self.programs }, ..self }
    }

    /// Lends the worker and its programs, to run cases of a plan that lives less long than this launcher.
    pub fn lend(&mut self) -> Launcher<'a> {
        std::mem::replace(self, Launcher::new(self.target, self.timeout))
    }

    pub fn take_back(&mut self, lent: Launcher) {
        let Launcher { worker, helpers, programs, source_path, .. } = lent;
        (self.worker, self.helpers, self.programs, self.source_path) = (worker, helpers, programs, source_path);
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
            let param_formats = self.programs.built[program].matched.received.clone();
            return Ok(DeviceFacts {
                param_formats,
                flushes_f16: self.target.flushes_f16(instance)?,
                ..self.target.facts()
            });
        }
        let is_double = instance.is_double();
        if self.target.framework.is_none() {
            self.worker()?.prepare_primitives(is_double)?;
        }
        let format = if is_double { Format::F64 } else { Format::F32 };
        let param_formats = instance.plan.spec.params.keys().map(|name| (name.clone(), format)).collect();
        Ok(DeviceFacts { param_formats, flushes_f16: self.target.flushes_f16(instance)?, ..self.target.facts() })
    }

    /// Builds what the case needs.
    pub fn job(&mut self, instance: &mut Instance) -> Result<Job, Stop> {
        match instance.plan.kernel.implementation {
            Implementation::Framework => {}
            Implementation::Composite(_) if self.worker.is_some() => {}
            Implementation::Composite(_) => _ = self.start(instance)?,
            _ => _ = self.build(instance)?,
        }
        self.programs.job(self.target, instance)
    }

    /// The position of the program that runs this case.
    fn build(&mut self, instance: &Instance) -> Result<usize, Stop> {
        if let Some(program) = self.programs.position(instance.plan, &instance.case.settings) {
            return Ok(program);
        }
        let (program, first) = (self.programs.built.len(), self.programs.first);
        let defines = defines(instance.plan, &instance.case.settings)?;
        let source = source(instance, defines).expect("only a framework's trials have no source");
        if instance.plan.kernel.is_handwritten() {
            self.target.files_read.note(&source.path, (source.language.header_places)(&source));
        }
        let signatures = self.worker()?.build(first + program, &source);
        self.source_path.clone_from(&source.path);
        let signatures = self.noting_needs(signatures)?;
        if program == 0 {
            // Loaders and drivers chatter as they start.
            self.worker()?.forget_printed();
        }
        let fast_math = signatures.iter().fold(FastMath::NONE, |all, pass| all | pass.fast_math);
        let matched = match_parameters::to_spec(instance, &signatures)?;
        self.programs.built.push(BuiltProgram { source, matched, fast_math });
        Ok(program)
    }

    /// Whether a program has been built for a case with these settings.
    pub fn has_program_for(&self, plan: &Plan, settings: &[Setting]) -> bool {
        self.programs.position(plan, settings).is_some()
    }

    /// The backend's notes on each program of each worker. One that has died has none, and fails the next launch.
    pub fn notes(&mut self) -> Vec<ProgramNotes> {
        let own = self.worker.iter_mut().map(|worker| (worker, self.programs.built.len()));
        let workers = own.chain(self.helpers.iter_mut().map(|helper| (&mut helper.worker, helper.programs)));
        let numbers = self.programs.numbers();
        let of_worker = workers.flat_map(|(worker, count)| numbers.clone().take(count).map(|it| worker.notes(it)));
        of_worker.flatten().collect()
    }

    /// What a Python kernel has launched in this worker. Later jobs get the bounds of those instructions.
    pub fn gpu_launches(&mut self) -> Option<GpuLaunches> {
        let seen = self.notes().into_iter().find_map(|notes| notes.gpu_launches)?;
        self.programs.built.iter_mut().for_each(|built| built.fast_math = built.fast_math | seen.fast_math);
        Some(seen)
    }

    /// What host code compared in the last launch of the program for a case with these settings.
    pub fn comparisons(&mut self, plan: &Plan, settings: &[Setting]) -> Vec<(u64, f64)> {
        let program = self.programs.position(plan, settings);
        let notes = program.and_then(|program| self.worker.as_mut()?.notes(self.programs.first + program).ok());
        notes.map_or(Vec::new(), |notes| notes.comparisons)
    }

    /// Doubts about how its parameters were matched, which may explain any failure.
    pub fn hints(&self) -> Vec<String> {
        self.programs.built.first().map_or(Vec::new(), |built| built.matched.hints.clone())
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
        meanwhile: Option<Meanwhile>,
        read: impl FnOnce(&[&[u8]]) -> R,
    ) -> backend::Result<(R, Option<TimedLaunch>)> {
        let (timeout, repeats) = (self.timeout, variant.repeats);
        let task = job.clone().task(variant, self.next_launch());
        let worker = self.worker()?;
        let memory = worker.lend(contents.iter().map(|contents| contents.length));
        let mut buffers = Vec::from_iter(contents.iter().zip(memory).map(|(contents, bytes)| contents.buffer(bytes)));
        let start = Instant::now();
        let timing = std::thread::scope(|scope| {
            meanwhile.into_iter().for_each(|work| _ = scope.spawn(work));
            worker.run(task, repeats, &mut buffers, timeout)
        });
        let waited = start.elapsed();
        let round_trip = waited.as_secs_f64();
        let after = Vec::from_iter(buffers.iter().map(|buffer| &buffer.bytes[..]));
        let launched = timing.map(|timing| (read(&after), timing.map(|timing| TimedLaunch { timing, round_trip })));
        worker.take_back(buffers);
        self.time_waited += waited;
        self.noting_needs(launched)
    }

    /// What neither a job nor a variant decides.
    pub fn next_launch(&mut self) -> Launch {
        const MOST_THREADS: u64 = 1 << 24;
        let is_limited = self.limits_threads && self.target.wanted.registered.samples_blocks;
        Launch {
            timeout: Some(self.timeout),
            restarts_host_code: std::mem::take(&mut self.restarts_host_code),
            most_threads: is_limited.then_some(MOST_THREADS),
            ..Launch::default()
        }
    }

    pub(super) fn noting_needs<T>(&mut self, answer: backend::Result<T>) -> backend::Result<T> {
        self.note_needs(answer.as_ref().err().into_iter());
        answer
    }

    /// Records the files that the kernel read, and any package that it misses. Python may import either at any launch.
    pub(super) fn note_needs<'f>(&mut self, mut faults: impl Iterator<Item = &'f Fault>) {
        if let Some(worker) = &mut self.worker {
            self.target.files_read.note(&self.source_path, worker.take_files_read());
        }
        if let Some(fault) = faults.find(|fault| fault.kind == FaultKind::Absent) {
            self.target.missing.get_or_init(|| fault.message.clone());
        }
    }

    /// Ends the worker, and gives the last lines that it printed. A later launch starts another.
    pub fn discard(&mut self) -> String {
        self.programs.built.clear();
        self.helpers.clear();
        self.worker.take().map_or(String::new(), |mut worker| worker.finish())
    }

    /// As [`Self::discard`], after a crash or a hang.
    pub fn discard_if_fatal(&mut self, fault: &Fault) -> String {
        if fault.is_fatal() { self.discard() } else { String::new() }
    }

    /// Hands the worker on to the next trial, unless a user's code has run in its own memory.
    pub fn release(self) {
        let wanted = &self.target.wanted;
        let is_pristine = self.programs.built.is_empty()
            || !wanted.registered.runs_users_code(wanted.setup) && wanted.setup.arrays.is_none();
        let workers = self.worker.into_iter().chain(self.helpers.into_iter().map(|helper| helper.worker));
        for mut worker in workers.filter(|_| is_pristine) {
            worker.free_memory();
            self.target.keep(worker);
        }
    }
}
