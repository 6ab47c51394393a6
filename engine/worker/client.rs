//! The engine's side of a worker.

use std::io::{self, BufReader};
use std::time::Duration;

use kernspec_kernels::primitives::Schedule;

use super::process::{self, Process, Socket};
use super::program::{self, Program};
use super::protocol::{self, Reply, Request};
use crate::backend::{
    self, Buffer, Class, Device, Fault, FaultKind, Formula, Framework, Launch, Place, Registered, Result, Setup,
    Signature, Source,
};

/// For opening a device, and for one build.
const SETUP_LIMIT: Duration = Duration::from_secs(300);

pub struct Worker {
    process: Process,
    socket: BufReader<Socket>,
}

/// What a worker says of itself.
pub struct Opened {
    pub device: Device,
    pub framework: Option<Framework>,
}

impl Worker {
    /// Every failure is [`FaultKind::Absent`].
    pub fn open(backend: &Registered, setup: Setup) -> Result<(Worker, Opened)> {
        let (absent, program) = (|message: String| FaultKind::Absent.because(message), Program::of(backend, setup));
        let (process, socket) = process::start(program).map_err(|error| absent(program.remedy(&error)))?;
        let mut worker = Worker { process, socket: BufReader::with_capacity(1 << 16, socket) };
        let request = Request::Open { protocol: protocol::VERSION, backend: backend.name.into(), setup };
        match worker.ask(&request, &[], SETUP_LIMIT) {
            Ok(Reply::Opened { framework: None, .. }) if backend.is_framework() => {
                Err(absent("its worker's answer to `open` has no `framework`".into()))
            }
            Ok(Reply::Opened { mut device, instruction_sets, framework }) => {
                let (is_own, ours) = (program == Program::Own, backend::instruction_sets());
                if is_own && !program::has_runner() && instruction_sets != ours {
                    return Err(absent("its worker has escaped the emulator: name that in KERNSPEC_RUNNER".into()));
                }
                if is_own && program::has_runner() && backend.family == "cpu" {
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

    /// The program replaces any earlier one of its number.
    pub fn build(&mut self, program: usize, source: &Source) -> Result<Vec<Signature>> {
        self.compile(&Request::Build { program, source: source.clone() })
    }

    pub fn prepare_primitives(&mut self, is_double: bool) -> Result<()> {
        self.compile(&Request::Prepare { is_double }).map(drop)
    }

    fn compile(&mut self, request: &Request) -> Result<Vec<Signature>> {
        match self.ask(request, &[], SETUP_LIMIT) {
            Ok(Reply::Built { signatures }) => Ok(signatures),
            Ok(other) => Err(unexpected(other)),
            Err(Fault { kind: FaultKind::Crash | FaultKind::Timeout, message }) => {
                Err(FaultKind::Build.because(format!("the compiler failed: {message}\n{}", self.finish()).trim()))
            }
            Err(fault) => Err(fault),
        }
    }

    /// Gives the buffers as the launch left them. `tensors` and `fill` are for Python.
    pub fn launch(
        &mut self,
        program: usize,
        launch: Launch,
        (tensors, fill): (Vec<Place>, u8),
        buffers: &[Buffer],
        limit: Duration,
    ) -> Result<Vec<Buffer>> {
        self.run(buffers, limit, |buffers, sizes| Request::Launch { program, launch, buffers, sizes, tensors, fill })
    }

    /// As [`Self::launch`], on each tensor repeated so many `times`. Gives the least results, and the greatest.
    pub fn repeat(
        &mut self,
        program: usize,
        launch: Launch,
        times: Vec<usize>,
        buffers: &[Buffer],
        limit: Duration,
    ) -> Result<[Vec<Buffer>; 2]> {
        let least =
            self.run(buffers, limit, |buffers, sizes| Request::Repeat { program, launch, buffers, sizes, times })?;
        let mut greatest = least.clone();
        protocol::receive_bytes(&mut self.socket, &mut greatest).map_err(|error| self.lost(error, limit))?;
        Ok([least, greatest])
    }

    /// As [`Self::launch`], for a framework.
    pub fn evaluate(
        &mut self,
        formula: Formula,
        tensors: Vec<Place>,
        variant: u32,
        buffers: &[Buffer],
        limit: Duration,
    ) -> Result<Vec<Buffer>> {
        self.run(buffers, limit, |_, sizes| Request::Evaluate { formula, tensors, variant, sizes })
    }

    /// As [`Self::launch`], for primitives that are prepared.
    pub fn compose(
        &mut self,
        schedule: Schedule,
        variant: u32,
        buffers: &[Buffer],
        limit: Duration,
    ) -> Result<Vec<Buffer>> {
        self.run(buffers, limit, |buffers, sizes| Request::Compose { schedule, variant, buffers, sizes })
    }

    fn run(
        &mut self,
        buffers: &[Buffer],
        limit: Duration,
        request: impl FnOnce(Vec<Buffer>, Vec<usize>) -> Request,
    ) -> Result<Vec<Buffer>> {
        let sizes: Vec<usize> = buffers.iter().map(|buffer| buffer.bytes.len()).collect();
        let mut after: Vec<Buffer> = buffers.iter().map(Buffer::without_bytes).collect();
        match self.ask(&request(after.clone(), sizes.clone()), buffers, limit)? {
            Reply::Launched {} => {
                after.iter_mut().zip(sizes).for_each(|(buffer, size)| buffer.bytes = vec![0; size]);
                protocol::receive_bytes(&mut self.socket, &mut after).map_err(|error| self.lost(error, limit))?;
                Ok(after)
            }
            other => Err(unexpected(other)),
        }
    }

    /// Ends the worker, and gives the last lines that it printed.
    pub fn finish(&mut self) -> String {
        self.process.finish()
    }

    pub fn forget_printed(&self) {
        self.process.forget_printed();
    }

    fn ask(&mut self, request: &Request, buffers: &[Buffer], limit: Duration) -> Result<Reply> {
        let mut exchange = || {
            self.socket.get_ref().set_read_timeout(Some(limit))?;
            self.socket.get_ref().set_write_timeout(Some(limit))?;
            protocol::send(self.socket.get_mut(), request, buffers)?;
            protocol::receive(&mut self.socket)
        };
        match exchange() {
            Ok(Reply::Fault(fault)) => Err(fault),
            Ok(reply) => Ok(reply),
            Err(error) => Err(self.lost(error, limit)),
        }
    }

    fn lost(&mut self, error: io::Error, limit: Duration) -> Fault {
        if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) {
            FaultKind::Timeout.because(format!("it did not finish in {} s", limit.as_secs_f64()))
        } else if error.kind() == io::ErrorKind::InvalidData {
            FaultKind::Crash.because(format!("its worker's answer cannot be read: {error}"))
        } else {
            FaultKind::Crash.because(self.process.cause_of_death())
        }
    }
}

fn unexpected(reply: Reply) -> Fault {
    FaultKind::Crash.because(format!("its worker answered out of turn: {reply:?}"))
}
