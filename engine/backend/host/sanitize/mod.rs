//! Finds the out-of-bounds and misaligned accesses of a kernel that runs on the CPU, even if they change no result.
//!
//! No sanitizer's library is linked, so there is no shadow memory, and this works under `ulimit -v`. Two methods cover
//! each other's gaps. The compiler's hooks see each access to the byte, but not inside builtins, assembly or libraries.
//! A fence sees every access, but touches only one end of a tensor at a time.

mod child;
mod hooks;
mod placement;

use std::cell::RefCell;
use std::rc::Rc;

pub use hooks::{HOOKS, flags};

use self::child::{Death, Ending};
use self::hooks::Hooks;
use self::placement::{Placed, Placement};
use super::{Library, Lines};
use crate::backend::{Buffer, Fault, FaultKind, Launch, Program, Result, Timing};
use crate::language::{Signature, Source};

/// A C kernel that was built with [`flags`] and [`HOOKS`], and its `plain` build.
pub fn c(
    program: Box<dyn Program>,
    plain: Option<Box<dyn Program>>,
    library: &Library,
    source: &Source,
) -> Result<Box<dyn Program>> {
    let (hooks, lines) = (Some(Hooks::of(library)?), Some(Lines::of(library, source)?.into()));
    Ok(Box::new(Sanitized { plain, hooks, lines, ..Sanitized::new(program) }))
}

pub fn rust(program: Box<dyn Program>) -> Result<Box<dyn Program>> {
    Ok(Box::new(Sanitized::new(program)))
}

/// An emulator's kernel, which checks its own accesses. This adds the line of a crash.
pub fn emulated(program: Box<dyn Program>, library: &Library, source: &Source) -> Result<Box<dyn Program>> {
    let lines = Some(Lines::of(library, source)?.into());
    Ok(Box::new(Sanitized { lines, placements: &[Placement::BetweenGuards], ..Sanitized::new(program) }))
}

/// Runs `launches` in one forked process, for as far as they get. It says nothing of a fault.
pub fn in_one_process(launches: impl FnOnce() -> Result<()>) -> Result<()> {
    child::run(launches).map(drop)
}

thread_local! {
    /// The lines of the kernel that this thread has launched under the sanitizer.
    static RUNNING: RefCell<Option<Rc<Lines>>> = const { RefCell::new(None) };
}

/// Starts a fault's message with the line of the call that returns to `return_address`, if the sanitizer knows it.
pub fn fail_at(fault: Fault, return_address: usize) -> Fault {
    RUNNING.with_borrow(|lines| located(fault, lines.as_deref(), &[return_address]))
}

fn located(fault: Fault, lines: Option<&Lines>, return_addresses: &[usize]) -> Fault {
    match lines.and_then(|lines| lines.innermost(return_addresses)) {
        Some(line) => fault.at(line),
        None => fault,
    }
}

struct Sanitized {
    program: Box<dyn Program>,
    /// A fence needs no hooks, and a build without them is ten times as fast. It has no lines, so a fault ends its use.
    plain: Option<Box<dyn Program>>,
    hooks: Option<Hooks>,
    lines: Option<Rc<Lines>>,
    placements: &'static [Placement],
    /// Those of the last launch, whose pages the next may use.
    placed: Vec<Placed>,
}

impl Sanitized {
    fn new(program: Box<dyn Program>) -> Sanitized {
        Sanitized { program, plain: None, hooks: None, lines: None, placements: &Placement::ALL, placed: Vec::new() }
    }

    /// Launches on each of `placed` in turn, in a process of its own.
    fn attempt(&mut self, launch: &Launch, placed: &mut [Placed]) -> Result<Ending> {
        child::run(|| {
            RUNNING.set(self.lines.clone());
            placed.iter_mut().try_for_each(|placed| {
                if let Some(plain) = self.plain.as_mut().filter(|_| placed.placement != Placement::BetweenGuards) {
                    return plain.launch(launch, &mut placed.buffers);
                }
                if let Some(hooks) = &self.hooks {
                    hooks.watch(placed);
                }
                self.program.launch(launch, &mut placed.buffers)
            })
        })
    }
}

impl Program for Sanitized {
    fn signatures(&self) -> Vec<Signature> {
        self.program.signatures()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        // One that the plain build has shown, for as long as the other looks for its line.
        let mut stray = None;
        loop {
            let mut earlier = std::mem::take(&mut self.placed).into_iter();
            let placed = self.placements.iter().map(|&placement| Placed::new(placement, buffers, earlier.next()));
            let mut placed = placed.collect::<Result<Vec<_>>>()?;
            let Death { cause, return_addresses } = match self.attempt(launch, &mut placed)? {
                Ending::Returned(outcome) => {
                    self.placed = placed;
                    return stray.map_or(outcome, Err);
                }
                Ending::Died(death) => death,
            };
            let fault = cause.fault(&placed);
            if self.plain.take().is_some() {
                stray = Some(fault).filter(|fault| fault.kind == FaultKind::StrayAccess);
                continue;
            }
            // A tensor that ends at a fence may start anywhere, and a kernel may count on an aligned start.
            if let Some((Placement::EndAtFence, aligned)) = self.placements.split_last()
                && fault.kind != FaultKind::StrayAccess
            {
                self.placements = aligned;
                continue;
            }
            return Err(located(fault, self.lines.as_deref(), &return_addresses));
        }
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        self.program.time(launch, buffers, repeats)
    }

    fn forks_to_launch(&self) -> bool {
        true
    }
}
