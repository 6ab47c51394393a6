//! One use of a program on some buffers. Each operation is performed at once, in the host's order, and recorded.
//!
//! The record is replayed where a check needs more than was kept: an input's reads, each operation's footprint, or the
//! outcome under other poison. Host code never runs twice.

mod blame;
mod calls;
mod operation;
mod sampling;
mod streams;

use std::ops::Range;
use std::time::Instant;

pub use self::calls::Awaited;
use self::operation::Operation;
pub use self::streams::Stream;
use self::streams::{Clock, Streams, Ticket};
use crate::machine::{History, Probe, Stop};
use crate::memory::{Allocation, Footprint, Use};
use crate::{Buffer, Fault, FaultKind, Location, Owner, Program, Result, Settings};

/// The host's call that asks for an operation.
#[derive(Clone, Default)]
pub struct Call {
    /// Such as "`cudaMemcpy`", or "the launch of `scale`".
    pub what: String,
    pub location: Option<Location>,
    /// `None` for a call that no stream orders, such as `cudaMalloc`.
    pub stream: Option<Stream>,
}

/// After a fault, a run can only be dropped. The program's memory is then as the run found it.
pub struct Run<'p, 'a> {
    program: &'p mut Program,
    settings: Settings,
    /// The program's, then the buffers, then those made in this run.
    allocations: Vec<Allocation<'a>>,
    buffers: Range<usize>,
    /// The live allocations that are at the host's addresses.
    mapped: Vec<usize>,
    history: History,
    record: Vec<Recorded>,
    streams: Streams,
    /// Whether two operations may have had no order between them. Until then no launch notes its footprint.
    may_race: bool,
    /// The operations that the host has not waited for, by their positions in the record.
    in_flight: Vec<usize>,
    has_failed: bool,
}

struct Recorded {
    operation: Operation,
    call: Call,
    ticket: Option<Ticket>,
    footprints: Vec<Footprint>,
}

impl<'p, 'a> Run<'p, 'a> {
    pub(crate) fn new(program: &'p mut Program, buffers: &'a mut [Buffer], settings: Settings) -> Self {
        let mut allocations: Vec<Allocation<'a>> = std::mem::take(&mut program.allocations);
        let first = allocations.len();
        allocations.extend((first..).zip(buffers).map(|(index, buffer)| Allocation::of_buffer(index, buffer)));
        let mapped = live_mapped(&allocations);
        Run {
            program,
            settings,
            buffers: first..allocations.len(),
            allocations,
            may_race: !mapped.is_empty(),
            mapped,
            history: History::new(Instant::now(), None),
            record: Vec::new(),
            streams: Streams::default(),
            in_flight: Vec::new(),
            has_failed: false,
        }
    }

    pub fn program(&mut self) -> &mut Program {
        self.program
    }

    /// Returns what the kernels printed.
    pub fn finish(mut self) -> Result<String> {
        let printed = self.history.printed.clone();
        self.conclude(None).map_or(Ok(printed), Err)
    }

    fn submit(&mut self, call: &Call, operation: Operation) -> Result<()> {
        if self.settings.sampled_share.is_some() {
            self.check_sampled(&operation)?;
        }
        let order = call.stream.map(|stream| self.streams.enqueue(stream));
        let is_after = |clock: &Clock, earlier: &Recorded| earlier.ticket.is_none_or(|ticket| clock.is_after(ticket));
        let last = self.in_flight.last().map(|&position| &self.record[position]);
        let is_unordered = order.as_ref().zip(last).is_some_and(|((_, clock), last)| !is_after(clock, last));
        let maps = matches!(operation, Operation::Allocate { host_address: Some(_), .. });
        let starts_racing = (is_unordered || maps) && !std::mem::replace(&mut self.may_race, true);

        let performed = if starts_racing { Err(Stop::Restart) } else { self.perform(&operation) };
        let (position, ticket) = (self.record.len(), order.as_ref().map(|(ticket, _)| *ticket));
        self.record.push(Recorded { operation, call: call.clone(), ticket, footprints: Vec::new() });
        let fault = match performed {
            Ok(footprints) => {
                self.record[position].footprints = footprints;
                None
            }
            Err(Stop::Fault(fault)) => Some(*fault),
            Err(Stop::Restart) => self.replay(None),
        };
        // A kernel that races with another stream may fail in any way, but then its footprint is not known.
        let race = order.filter(|_| self.may_race).and_then(|(_, clock)| {
            let mut unordered = self.in_flight.iter().map(|&at| &self.record[at]).filter(|it| !is_after(&clock, it));
            unordered.find_map(|earlier| self.race(earlier, &self.record[position]))
        });
        self.in_flight.extend(call.stream.filter(|&stream| stream != Stream::Host).map(|_| position));
        fault.or(race).and_then(|fault| self.conclude(Some(fault))).map_or(Ok(()), Err)
    }

    /// Performs the record again from the start, and returns its fault.
    fn replay(&mut self, probe: Option<Probe>) -> Option<Fault> {
        let mut record = std::mem::take(&mut self.record);
        let fault = loop {
            self.roll_back(&record);
            self.history = History::new(self.history.started, probe);
            let again = |done: &mut Recorded| self.perform(&done.operation).map(|found| done.footprints = found);
            match record.iter_mut().try_for_each(again) {
                Ok(()) => break None,
                Err(Stop::Fault(fault)) => break Some(*fault),
                Err(Stop::Restart) => {}
            }
        };
        self.record = record;
        fault
    }

    fn roll_back(&mut self, record: &[Recorded]) {
        self.allocations.truncate(self.buffers.end);
        self.allocations.iter_mut().for_each(Allocation::roll_back);
        for recorded in record {
            if let Operation::Free { allocation, .. } = recorded.operation
                && let Some(older) = self.allocations.get_mut(allocation)
            {
                older.freed_by = None;
            }
        }
        self.mapped = live_mapped(&self.allocations);
    }

    fn race(&self, earlier: &Recorded, later: &Recorded) -> Option<Fault> {
        let mut pairs =
            later.footprints.iter().flat_map(|own| earlier.footprints.iter().map(move |other| (own, other)));
        let (own, other, offset) = pairs.find_map(|(own, other)| Some((own, other, own.conflict(other)?)))?;
        let element = self.allocations[own.allocation].element_at(offset as i64, 1);
        let verb = |recorded: &Recorded, kind| match (&recorded.operation, kind) {
            (Operation::Free { .. }, _) => "frees",
            (Operation::Allocate { .. }, _) => "allocates",
            (_, Use::Read) => "reads",
            (_, Use::Write) => "writes",
            (_, Use::Atomic) => "atomically updates",
        };
        let (does, did) = (verb(later, own.kind), verb(earlier, other.kind));
        let (blamed, message) = match (&earlier.operation, &later.operation, later.call.stream) {
            (_, Operation::Caller, _) => (
                earlier,
                format!(
                    "{did} {element} on a stream that the caller's does not wait for. \
                     Record an event after it, and have the caller's stream wait for that"
                ),
            ),
            (Operation::Caller, ..) => (
                later,
                format!(
                    "{does} {element} on a stream that does not wait for the caller's earlier work. \
                     Record an event on the caller's stream, and have this one wait for that"
                ),
            ),
            (.., Some(Stream::Host)) => {
                (earlier, format!("{did} {element}, which the host changes before waiting for it. Synchronise first"))
            }
            _ => (
                later,
                format!(
                    "{does} {element}, which {} {did} on another stream. Order the two with `cudaStreamWaitEvent`",
                    earlier.call.with_line()
                ),
            ),
        };
        Some(blamed.call.fault(FaultKind::Race, format!("race: {} {message}", blamed.call.what)))
    }
}

impl Call {
    fn with_line(&self) -> String {
        self.location.as_ref().map_or(self.what.clone(), |location| format!("{} at {location}", self.what))
    }

    fn fault(&self, kind: FaultKind, message: String) -> Fault {
        match &self.location {
            Some(location) => kind.at(location.clone(), message),
            None => kind.because(message),
        }
    }
}

fn live_mapped(allocations: &[Allocation]) -> Vec<usize> {
    let is_mapped = |&index: &usize| allocations[index].owner == Owner::Host && allocations[index].freed_by.is_none();
    (0..allocations.len()).filter(is_mapped).collect()
}

impl Drop for Run<'_, '_> {
    /// Hands back to the program what outlives the run.
    fn drop(&mut self) {
        self.program.shadow_bytes = self.allocations.iter().map(Allocation::shadow_bytes).sum();
        if self.has_failed {
            let record = std::mem::take(&mut self.record);
            self.roll_back(&record);
        }
        let mut kept = Vec::from_iter(self.allocations.drain(..).map(Allocation::after_run));
        while kept.pop_if(|last| last.freed_by.is_some()).is_some() {}
        self.program.allocations = kept;
    }
}
