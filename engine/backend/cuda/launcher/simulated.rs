//! Calls a launcher whose runtime is the simulator's.

use kernspec_simulator as machine;

use super::mapped::MappedMemory;
use super::session::{self, DeviceCode, Session};
use super::{Arguments, Built, Device};
use crate::backend::cuda::simulator;
use crate::backend::{Buffer, Launch, Program, ProgramNotes, Result, Timing};
use crate::language::Signature;

/// A launcher that never frees starts afresh once it holds this many allocations, or this many bytes.
const MOST_LEFT_ALLOCATED: (usize, usize) = (1024, 1 << 30);

pub struct Simulated {
    built: Built,
    program: machine::Program,
    code: DeviceCode,
    mapped: MappedMemory,
}

impl Simulated {
    pub fn new(mut built: Built) -> Result<Simulated> {
        let mut program = machine::Program::default();
        let mut code = DeviceCode { modules: Vec::new(), kernels: Default::default() };
        for (number, module) in std::mem::take(&mut built.modules).into_iter().enumerate() {
            // The text lasts as long as the library does, which is never unloaded.
            let (ptx, path) = (module.ptx.leak(), module.path.leak());
            code.modules.push(program.add_module(ptx, path, &|file| module.own_files.name_of(file))?);
            // Their lines count as unreached even if they are never launched. One that the simulator cannot run fails
            // only when it is.
            module.reachable.iter().for_each(|symbol| _ = code.kernel(&mut program, number, symbol));
        }
        Ok(Simulated { built, program, code, mapped: MappedMemory::default() })
    }

    fn restart(&mut self) -> Result<()> {
        self.built.library.forget();
        self.mapped = MappedMemory::default();
        Ok(self.program.reset(&self.code.modules)?)
    }

    fn call(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let Simulated { built: Built { library, capability, .. }, program, code, mapped } = self;
        let (mut arguments, lines) = (Arguments::new(&launch.passes[0], buffers), library.lines()?);
        let printed = simulator::with_run(program, launch, buffers, |run, settings| {
            arguments.place(|buffer| run.buffer_address(buffer));
            let mut session = Session { run, code, mapped, lines: &lines, poison: settings.poison, fault: None };
            let device = Device {
                number: *capability as i32,
                shared_limit: simulator::limits(*capability).shared_memory as i32,
                ask: Some(session::ask),
                context: (&raw mut session).cast(),
            };
            match library.call(&device, &mut arguments) {
                Ok(()) => session.finish(),
                Err(failure) => {
                    Err(session.fault.unwrap_or_else(|| failure.fault(|address| session.run.element_at(address))))
                }
            }
        })?;
        print!("{printed}");
        arguments.store_returned(buffers)
    }
}

impl Program for Simulated {
    fn signatures(&self) -> Vec<Signature> {
        vec![self.built.signature.clone()]
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        if launch.restarts_host_code {
            self.restart()?;
        }
        let outcome = self.call(launch, buffers);
        let (count, bytes) = (self.program.left_allocated().count(), self.program.left_allocated().sum::<usize>());
        if outcome.is_err() || count > MOST_LEFT_ALLOCATED.0 || bytes > MOST_LEFT_ALLOCATED.1 {
            self.restart()?;
        }
        outcome
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        Timing::on_host(|| (0..repeats).try_for_each(|_| self.launch(launch, buffers)))
    }

    fn notes(&self) -> ProgramNotes {
        let comparisons = self.built.library.comparisons.clone();
        ProgramNotes { comparisons, runs_in_copies: false, ..simulator::notes(&self.program) }
    }
}
