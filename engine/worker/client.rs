//! The engine's handle on a worker: sends requests, and turns crashes and hangs into faults.

use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::time::{Duration, Instant};

use kernspec_kernels::primitives::Schedule;

use super::command;
use super::opened::{Log, Phase};
use super::process::{self, Process, Socket};
use super::protocol::{self, Region, Reply, Request};
use super::shared::Arena;
use super::usage::{self, Resource, Usage};
use crate::backend::{
    self, Buffer, Bytes, Class, Device, Fault, FaultKind, Formula, Framework, Launch, Probe, ProgramNotes, Registered,
    Result, Server, Setup, TensorView, Timing,
};
use crate::language::{Signature, Source};

/// The timeout for opening a device, and for one build.
const SETUP_LIMIT: Duration = Duration::from_secs(300);

pub struct Worker {
    process: Process,
    socket: BufReader<Socket>,
    /// The socket's current timeouts, to write and to read.
    limits: (Duration, Duration),
    /// Memory shared with the worker. `None` where buffers are sent over the socket.
    pub(super) arena: Option<Arena>,
    /// Whether the worker is this same executable, which answers usage and probe requests too.
    is_own: bool,
    /// Whether it builds kernels, and so has notes on them.
    has_notes: bool,
    files_read: Vec<String>,
    /// `None` unless a user's native code may run in the worker.
    log: Option<Log>,
    /// The user's files that it read as it started, on which every kernel in it may depend.
    read_at_start: Vec<String>,
}

/// The work that a worker is to run on a launch's buffers.
#[derive(Clone, PartialEq)]
pub enum Task {
    /// Launches a built kernel. Only the Python worker uses `tensors` and `fill`.
    Launch { program: usize, launch: Launch, tensors: Vec<TensorView>, fill: u8 },
    /// Runs a composite. [`Worker::prepare_primitives`] must come first.
    Compose { schedule: Schedule, variant: u32 },
    /// Has a framework compute a formula.
    Evaluate { formula: Formula, tensors: Vec<TensorView>, variant: u32 },
}

impl Task {
    pub(super) fn request(
        self,
        buffers: Vec<Buffer>,
        sizes: Vec<usize>,
        repeats: Option<u32>,
        regions: Vec<Region>,
    ) -> Request {
        match self {
            Task::Launch { program, launch, tensors, fill } => {
                Request::Launch { program, launch, buffers, sizes, tensors, fill, repeats, regions }
            }
            Task::Compose { schedule, variant } => Request::Compose { schedule, variant, buffers, sizes, regions },
            Task::Evaluate { formula, tensors, variant } => {
                Request::Evaluate { formula, tensors, variant, sizes, repeats }
            }
        }
    }
}

/// A worker's description of the device that it opened.
pub struct Opened {
    pub device: Device,
    pub framework: Option<Framework>,
}

impl Worker {
    /// Starts a worker and opens its device. Every failure is [`FaultKind::Absent`].
    pub fn open(backend: &Registered, setup: Setup) -> Result<(Worker, Opened)> {
        let (absent, server) = (|message: String| FaultKind::Absent.because(message), command::server(backend, setup));
        let is_own = matches!(server, Server::Own(_));
        let cannot_start = |error| absent(command::start_failure(server, &error));
        let is_observed = is_own && backend.runs_users_code(setup) && !setup.sanitize;
        let log = is_observed.then(Log::new).transpose().map_err(cannot_start)?.flatten();
        let (process, socket) = process::start(server, log.as_ref()).map_err(cannot_start)?;
        let has_notes = is_own || setup.arrays.is_some();
        let (arena, memory) = has_notes.then(|| Arena::new().ok()).flatten().unzip();
        let socket = BufReader::with_capacity(1 << 16, socket);
        let (limits, files_read, read_at_start) = Default::default();
        let mut worker = Worker { process, socket, limits, arena, is_own, has_notes, files_read, log, read_at_start };
        let request = Request::Open { protocol: protocol::VERSION, backend: backend.name.into(), setup, memory };
        match worker.ask(&request, &[], SETUP_LIMIT) {
            Ok(Reply::Opened { framework: None, .. }) if backend.is_framework() => {
                Err(absent("its worker's answer to `open` has no `framework`".into()))
            }
            Ok(Reply::Opened { mut device, instruction_sets, framework, maps_memory }) => {
                worker.read_at_start = worker.take_files_read();
                worker.arena.take_if(|_| !maps_memory);
                let ours = backend::instruction_sets();
                if is_own && !command::has_runner() && instruction_sets != ours {
                    return Err(absent("its worker has escaped the emulator: name that in KERNSPEC_RUNNER".into()));
                }
                if is_own && command::has_runner() && backend.is_cpu {
                    device.class = Class::Diagnostic;
                }
                if device.name.is_empty() {
                    device.name.extend(ours.last().cloned());
                }
                Ok((worker, Opened { device, framework: framework.map(|boxed| *boxed) }))
            }
            Ok(other) => Err(absent(unexpected(other).message)),
            Err(fault) if fault.kind == FaultKind::Absent => Err(fault),
            Err(fault) => {
                Err(absent(format!("opening it failed: {} {}", fault.message, worker.finish()).trim().into()))
            }
        }
    }

    /// Builds `source` as program number `program`, replacing any earlier program of that number.
    pub fn build(&mut self, program: usize, source: &Source) -> Result<Vec<Signature>> {
        self.files_read.extend(self.read_at_start.clone());
        let signatures = self.compile(&Request::Build { program, source: source.clone() })?;
        match (signatures.len(), source.entries.len()) {
            (given, asked) if given == asked => Ok(signatures),
            (given, asked) => {
                Err(FaultKind::Build.because(format!("its worker gave {given} signatures for {asked} passes")))
            }
        }
    }

    pub fn prepare_primitives(&mut self, is_double: bool) -> Result<()> {
        self.compile(&Request::Prepare { is_double }).map(drop)
    }

    fn compile(&mut self, request: &Request) -> Result<Vec<Signature>> {
        match self.ask(request, &[], SETUP_LIMIT) {
            Ok(Reply::Built { signatures }) => Ok(signatures),
            Ok(other) => Err(unexpected(other)),
            Err(Fault { kind: FaultKind::Crash | FaultKind::Timeout, message, .. }) => {
                Err(FaultKind::Build.because(format!("the compiler failed: {message}\n{}", self.finish()).trim()))
            }
            Err(fault) => Err(fault),
        }
    }

    /// Allocates a buffer of each size for the next launch, in shared memory where possible.
    pub fn lend(&mut self, sizes: impl Iterator<Item = usize>) -> Vec<Bytes> {
        let sizes = Vec::from_iter(sizes);
        let shared = self.arena.as_mut().and_then(|arena| arena.lend(&sizes, &[]).ok());
        shared.unwrap_or_else(|| sizes.iter().map(|&size| vec![0; size].into()).collect())
    }

    /// As [`Self::lend`], where a `sparse` buffer gets pages only as they are touched. `None` with no shared memory.
    pub fn lend_sparse(&mut self, sizes: &[usize], sparse: &[bool]) -> Option<Vec<Bytes>> {
        self.arena.as_mut()?.lend(sizes, sparse).ok()
    }

    /// The parts of a lent buffer that either process has touched, in order.
    pub fn touched(&self, buffer: usize) -> Vec<Range<usize>> {
        self.arena.as_ref().map_or(Vec::new(), |arena| arena.touched(buffer))
    }

    pub fn take_back(&mut self, buffers: Vec<Buffer>) {
        if let Some(arena) = &mut self.arena {
            arena.take_back(buffers.into_iter().map(|buffer| buffer.bytes));
        }
    }

    /// Returns large shared buffers to the system, for a worker that is about to be idle.
    pub fn free_memory(&mut self) {
        self.arena.iter().for_each(Arena::shrink);
    }

    /// Runs `task` on the buffers in `after`, which then hold the results. With `repeats`, returns the time of that
    /// many runs, if the worker can measure it.
    pub fn run(
        &mut self,
        task: Task,
        repeats: Option<u32>,
        after: &mut [Buffer],
        limit: Duration,
    ) -> Result<Option<Timing>> {
        let (buffers, sizes) = described(after);
        let arena = self.arena.as_ref().filter(|_| !after.iter().all(protocol::travels));
        let regions = arena.map_or(Vec::new(), |arena| arena.regions(after.len()));
        self.exchange(&task.request(buffers, sizes, repeats, regions), after, limit)
    }

    /// As [`Self::run`], on buffers in shared memory. The worker is ended if it takes over `most_bytes` more of its own.
    pub fn run_within(&mut self, task: Task, after: &mut [Buffer], limit: Duration, most_bytes: u64) -> Result<()> {
        const POLL: Duration = Duration::from_millis(50);
        let ((buffers, sizes), id, start) = (described(after), self.process.id(), Instant::now());
        let regions = self.arena.as_ref().map_or(Vec::new(), |arena| arena.regions(after.len()));
        let resident = || usage::of_process(id).get(&Resource::ResidentBytes).copied().unwrap_or(0);
        let (ceiling, mut is_over, mut since) = (resident() + most_bytes, false, start);
        let reply =
            self.ask_patiently(&task.request(buffers, sizes, None, regions), &[], limit, Some(POLL), |socket| {
                let waited = wait_while(socket, || {
                    is_over = resident() > ceiling;
                    !is_over && since.elapsed() < limit
                });
                since = Instant::now();
                waited
            });
        match reply {
            Err(_) if is_over => {
                self.finish();
                Err(FaultKind::Limit.because("its host code takes too much memory"))
            }
            Ok(Reply::Launched { .. }) => Ok(()),
            other => Err(other.map_or_else(|fault| fault, unexpected)),
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.process.is_running()
    }

    pub(super) fn exchange(
        &mut self,
        request: &Request,
        buffers: &mut [Buffer],
        limit: Duration,
    ) -> Result<Option<Timing>> {
        match self.ask(request, buffers, limit)? {
            Reply::Launched { timing: Some(timing) } if timing.seconds < 0.0 => {
                Err(FaultKind::Crash.because(format!("its worker gave a time of {} s", timing.seconds)))
            }
            Reply::Launched { timing } => {
                protocol::receive_bytes(&mut self.socket, buffers).map_err(|error| self.lost(error, limit))?;
                Ok(timing)
            }
            other => Err(unexpected(other)),
        }
    }

    /// Runs a self-check's probe. `None` where the backend lacks the feature.
    pub fn probe(&mut self, probe: Probe, is_faulty: bool) -> Result<Option<u64>> {
        match self.is_own.then(|| self.ask(&Request::Probe { probe, is_faulty }, &[], SETUP_LIMIT)).transpose()? {
            Some(Reply::Counted(count)) => Ok(count),
            Some(other) => Err(unexpected(other)),
            None => Ok(None),
        }
    }

    pub fn notes(&mut self, program: usize) -> Result<ProgramNotes> {
        match self.has_notes.then(|| self.ask(&Request::Notes { program }, &[], self.limits.0)).transpose()? {
            Some(Reply::Notes(notes)) => Ok(notes),
            Some(other) => Err(unexpected(other)),
            None => Ok(ProgramNotes::default()),
        }
    }

    pub fn usage(&mut self) -> Usage {
        let mut usage = usage::of_process(self.process.id());
        // An error is ignored here: the next launch reports a dead worker.
        if self.is_own
            && let Ok(Reply::Usage(own)) = self.ask(&Request::Usage {}, &[], self.limits.0)
        {
            usage.extend(own);
        }
        usage
    }

    /// Kills the worker, and returns the last lines that it printed.
    pub fn finish(&mut self) -> String {
        self.process.finish()
    }

    /// The user's files that the worker has read since the last call.
    pub fn take_files_read(&mut self) -> Vec<String> {
        std::mem::take(&mut self.files_read)
    }

    pub fn forget_printed(&self) {
        self.process.forget_printed();
    }

    fn ask(&mut self, request: &Request, buffers: &[Buffer], limit: Duration) -> Result<Reply> {
        self.ask_patiently(request, buffers, limit, None, |_| Ok(()))
    }

    /// Calls `wait` before each message that it reads. Any read ends after `poll`, or else after `limit`.
    pub(super) fn ask_patiently(
        &mut self,
        request: &Request,
        buffers: &[Buffer],
        limit: Duration,
        poll: Option<Duration>,
        mut wait: impl FnMut(&mut BufReader<Socket>) -> io::Result<()>,
    ) -> Result<Reply> {
        let mut exchange = || {
            let poll = poll.filter(|poll| !poll.is_zero()).unwrap_or(limit);
            if std::mem::replace(&mut self.limits, (limit, poll)) != (limit, poll) {
                self.socket.get_ref().set_read_timeout(Some(poll))?;
                self.socket.get_ref().set_write_timeout(Some(limit))?;
            }
            protocol::send(self.socket.get_mut(), request, buffers)?;
            loop {
                wait(&mut self.socket)?;
                match protocol::receive(&mut self.socket)? {
                    Reply::Read(paths) => self.files_read.extend(paths),
                    reply => return Ok(reply),
                }
            }
        };
        let reply = exchange();
        let phase = match request {
            Request::Open { .. } => Phase::Start,
            Request::Build { .. } | Request::Prepare { .. } => Phase::Build,
            _ => Phase::Launch,
        };
        let unlisted = |error| FaultKind::Crash.because(format!("cannot list the files that it opened: {error}"));
        let opened = self.log.as_mut().map(|log| log.take(phase)).transpose().map_err(unlisted)?;
        self.files_read.extend(opened.into_iter().flatten());
        match reply {
            Ok(Reply::Fault(fault)) => Err(fault),
            Ok(reply) => Ok(reply),
            Err(error) => Err(self.lost(error, limit)),
        }
    }

    fn lost(&mut self, error: io::Error, limit: Duration) -> Fault {
        // A worker that crashed also seems to hang, if a child that could not be killed holds the socket open.
        if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) && self.process.is_running() {
            FaultKind::Timeout.because(format!("it did not finish in {} s", limit.as_secs_f64()))
        } else if error.kind() == io::ErrorKind::InvalidData {
            FaultKind::Crash.because(format!("its worker's answer cannot be read: {error}"))
        } else {
            FaultKind::Crash.because(self.process.cause_of_death())
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Only a living keeper is sure to end all that could still write to the arena.
        if let Some(arena) = self.arena.take_if(|_| self.is_own && !command::has_runner() && self.process.is_running())
        {
            self.process.kill();
            arena.retire();
        }
    }
}

/// Waits for a message. At each timeout of the socket, it gives up unless `goes_on`.
pub(super) fn wait_while(socket: &mut BufReader<Socket>, mut goes_on: impl FnMut() -> bool) -> io::Result<()> {
    loop {
        match socket.fill_buf().map(drop).map_err(|error| (error.kind(), error)) {
            Err((io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut, _)) if goes_on() => {}
            Err((io::ErrorKind::Interrupted, _)) => {}
            filled => return filled.map_err(|(_, error)| error),
        }
    }
}

fn described(buffers: &[Buffer]) -> (Vec<Buffer>, Vec<usize>) {
    buffers.iter().map(|buffer| (buffer.without_bytes(), buffer.bytes.len())).unzip()
}

pub(super) fn unexpected(reply: Reply) -> Fault {
    FaultKind::Crash.because(format!("its worker answered out of turn: {reply:?}"))
}
