//! The worker's side: serves requests until the engine goes away.

use std::collections::HashMap;
use std::env;
use std::io::{self, BufReader};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use super::protocol::{self, Reply, Request};
use super::shared::Arena;
use super::{process, usage};
use crate::backend::{self, Backend, Buffer, Fault, FaultKind, Primitives, Program, Result, Timing};

/// Serves as a worker if this process was started as one, and otherwise returns `None`.
pub fn serve_if_asked() -> Option<ExitCode> {
    env::var_os(super::ROLE_VARIABLE)?;
    panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    serve().inspect_err(|error| eprintln!("the worker lost its connection: {error}")).ok();
    Some(ExitCode::FAILURE)
}

fn serve() -> io::Result<()> {
    let mut socket = process::inherited_socket()?;
    let mut incoming = BufReader::with_capacity(1 << 16, socket.try_clone()?);
    let mut state = ServerState::default();
    loop {
        let Ok(request) = state.next_request(&mut incoming) else { end() };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| state.answer(request)));
        flush_printed();
        if let paths @ [_, ..] = &backend::files_read::take()[..] {
            protocol::send(&mut socket, &Reply::Read(paths.to_vec()), &[])?;
        }
        match outcome.unwrap_or_else(|_| Err(FaultKind::Crash.because("it panicked"))) {
            Ok((reply, buffers)) => {
                protocol::send(&mut socket, &reply, &buffers)?;
                if let Some(arena) = &mut state.arena {
                    arena.take_back(buffers.into_iter().map(|buffer| buffer.bytes));
                }
            }
            Err(fault) => protocol::send(&mut socket, &Reply::Fault(fault), &[])?,
        }
    }
}

fn end() -> ! {
    // SAFETY: `_exit` only ends the process. `exit` would first run drivers' handlers, which wait for the kernel.
    unsafe { libc::_exit(0) }
}

/// Flushes the kernel's output: C buffers writes to a pipe, and the engine may kill this process at any time.
fn flush_printed() {
    // SAFETY: a null stream means all open streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    io::Write::flush(&mut io::stdout()).ok();
}

pub(super) fn out_of_turn() -> Fault {
    FaultKind::Crash.because("the worker was asked out of turn")
}

#[derive(Default)]
pub(super) struct ServerState {
    pub programs: HashMap<usize, Box<dyn Program>>,
    /// The primitives built for `f32` and for `f64`.
    primitives: [Option<Box<dyn Primitives>>; 2],
    backend: Option<Box<dyn Backend>>,
    pub arena: Option<Arena>,
}

impl ServerState {
    /// Reads the next request, with the bytes of its buffers.
    fn next_request(&mut self, stream: &mut impl io::BufRead) -> io::Result<Request> {
        let mut request: Request = protocol::receive(stream)?;
        let Some((buffers, sizes, regions)) = request.memory() else { return Ok(request) };
        for (slot, (buffer, &size)) in buffers.iter_mut().zip(sizes).enumerate() {
            buffer.bytes = match self.arena.as_mut().zip(regions.get(slot).filter(|region| region.capacity > 0)) {
                Some((arena, &region)) => arena
                    .borrow(slot, region, size)
                    .inspect_err(|error| eprintln!("cannot map the buffers: {error}"))?,
                None => vec![0; size].into(),
            };
        }
        protocol::receive_bytes(stream, buffers)?;
        Ok(request)
    }

    /// Runs a launch or a composite on the request's own buffers.
    pub(super) fn run(&mut self, request: &mut Request) -> Result<Option<Timing>> {
        match request {
            Request::Launch { program, launch, buffers, repeats, .. } => {
                let program = self.programs.get_mut(program).ok_or_else(out_of_turn)?;
                match *repeats {
                    Some(repeats) => program.time(launch, buffers, repeats).map(Some),
                    None => program.launch(launch, buffers).map(|()| None),
                }
            }
            Request::Compose { schedule, variant, buffers, .. } => {
                let primitives = self.primitives[usize::from(schedule.is_double)].as_mut().ok_or_else(out_of_turn)?;
                primitives.run(schedule, *variant, buffers).map(|()| None)
            }
            _ => Err(out_of_turn()),
        }
    }

    fn answer(&mut self, mut request: Request) -> Result<(Reply, Vec<Buffer>)> {
        match request {
            Request::Open { protocol, backend, setup, memory } => {
                let registered = backend::all().find(|known| known.name == backend && protocol == protocol::VERSION);
                let replaced = || FaultKind::Absent.because("the program was replaced while it ran: run it again");
                let Some(backend::Server::Own(open)) = registered.map(|known| known.server) else {
                    return Err(replaced());
                };
                let backend = self.backend.insert(open(&setup)?);
                self.arena = memory.and_then(|path| Arena::open(&path).ok());
                let (device, instruction_sets) = (backend.device().clone(), backend::instruction_sets());
                Ok((
                    Reply::Opened { device, instruction_sets, framework: None, maps_memory: self.arena.is_some() },
                    Vec::new(),
                ))
            }
            Request::Build { program, source } => {
                let built = self.backend.as_mut().ok_or_else(out_of_turn)?.build(&source)?;
                let signatures = built.signatures();
                self.programs.insert(program, built);
                Ok((Reply::Built { signatures }, Vec::new()))
            }
            Request::Launch { .. } | Request::Compose { .. } => {
                let timing = self.run(&mut request)?;
                Ok((Reply::Launched { timing }, std::mem::take(request.memory().ok_or_else(out_of_turn)?.0)))
            }
            Request::Series { mut entries, regions } => {
                self.run_series(&mut entries, &regions).map(|()| (Reply::Launched { timing: None }, Vec::new()))
            }
            Request::Usage {} => {
                let device_bytes = self.backend.as_ref().and_then(|backend| backend.bytes_in_use());
                Ok((Reply::Usage(usage::of_self(device_bytes)), Vec::new()))
            }
            Request::Notes { program } => {
                Ok((Reply::Notes(self.programs.get(&program).ok_or_else(out_of_turn)?.notes()), Vec::new()))
            }
            Request::Probe { probe, is_faulty } => {
                let count = self.backend.as_mut().ok_or_else(out_of_turn)?.probe(probe, is_faulty)?;
                Ok((Reply::Counted(count), Vec::new()))
            }
            Request::Evaluate { .. } => Err(out_of_turn()),
            Request::Prepare { is_double } => {
                if let slot @ None = &mut self.primitives[usize::from(is_double)] {
                    *slot = Some(self.backend.as_mut().ok_or_else(out_of_turn)?.primitives(is_double)?);
                }
                Ok((Reply::Built { signatures: Vec::new() }, Vec::new()))
            }
        }
    }
}
