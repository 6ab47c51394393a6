//! What host code can ask of a run, as CUDA's runtime would ask a GPU.

use super::operation::{Operation, Region};
use super::{Call, Run, Stream};
use crate::memory::{Use, allocation_at};
use crate::{FaultKind, Launch, Owner, Result};

/// The most that a program may have allocated. It is the host's memory, and its shadow takes more.
const HEAP_LIMIT: usize = 4 << 30;

/// What the host waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    Device,
    Stream(Stream),
    Event(u64),
}

impl Run<'_, '_> {
    pub fn buffer_address(&self, buffer: usize) -> u64 {
        self.allocations[self.buffers.start + buffer].base
    }

    /// Whose the allocation is that an address is in or near, and where it starts.
    pub fn owner_at(&self, address: u64) -> Option<(Owner, u64)> {
        let allocation = &self.allocations[allocation_at(&self.allocations, &self.mapped, address)?];
        // The host's own memory may be in the same window, but it is far from the allocation.
        (address.abs_diff(allocation.base) < 1 << 34).then_some((allocation.owner, allocation.base))
    }

    /// Names the element at a device address, as in `x[3]`.
    pub fn element_at(&self, address: u64) -> Option<String> {
        let (_, base) = self.owner_at(address)?;
        let allocation = &self.allocations[allocation_at(&self.allocations, &self.mapped, address)?];
        Some(allocation.element_at(address.wrapping_sub(base) as i64, 1))
    }

    pub fn launch(&mut self, call: &Call, launch: Launch) -> Result<()> {
        self.submit(call, Operation::Launch(launch))
    }

    /// Stands for the caller's own work on its buffers, on the default stream.
    pub fn caller_works(&mut self) -> Result<()> {
        self.submit(&Call { stream: Some(Stream::Default), ..Call::default() }, Operation::Caller)
    }

    /// Returns the address of new, poisoned memory. With a `host_address`, kernels reach it there. It is still the
    /// device's own copy: [`Self::write`] gives it the host's changes, and [`Self::wait`] returns the device's.
    pub fn allocate(&mut self, call: &Call, bytes: usize, host_address: Option<u64>) -> Result<u64> {
        let in_use: usize =
            self.allocations.iter().filter(|it| it.owner != Owner::Caller).map(|it| it.length(false)).sum();
        let is_sparse = self.settings.sampled_share.is_some() && host_address.is_none();
        if bytes > HEAP_LIMIT.saturating_sub(in_use) && !is_sparse {
            let limit = HEAP_LIMIT >> 30;
            let message = format!("{} asks for {bytes} bytes, and the simulator has {limit} GiB in all", call.what);
            return Err(call.fault(FaultKind::Limit, message));
        }
        let name = format!("the memory from {}", call.with_line());
        self.submit(call, Operation::Allocate { name, bytes, host_address })?;
        Ok(self.allocations[self.allocations.len() - 1].base)
    }

    pub fn free(&mut self, call: &Call, address: u64) -> Result<()> {
        let Region { allocation, .. } = self.region(call, "frees", address, 0)?;
        self.submit(call, Operation::Free { allocation, by: call.with_line() })
    }

    pub fn copy(&mut self, call: &Call, to: u64, from: u64, bytes: usize) -> Result<()> {
        let (from, to) = (self.region(call, "reads", from, bytes)?, self.region(call, "writes", to, bytes)?);
        self.submit(call, Operation::Copy { from, to })
    }

    pub fn write(&mut self, call: &Call, to: u64, bytes: &[u8]) -> Result<()> {
        self.submit(call, Operation::Write(self.region(call, "writes", to, bytes.len())?, bytes.into()))
    }

    pub fn fill(&mut self, call: &Call, to: u64, byte: u8, bytes: usize) -> Result<()> {
        self.submit(call, Operation::Fill(self.region(call, "writes", to, bytes)?, byte))
    }

    /// Uninitialised bytes read as their poison.
    pub fn read(&mut self, call: &Call, from: u64, bytes: usize) -> Result<&[u8]> {
        let region = self.region(call, "reads", from, bytes)?;
        self.submit(call, Operation::Read(region.clone()))?;
        Ok(&self.allocations[region.allocation].bytes[region.range])
    }

    pub fn record_event(&mut self, event: u64, stream: Stream) {
        self.streams.record(event, stream);
    }

    pub fn wait_for_event(&mut self, stream: Stream, event: u64) {
        self.streams.wait_for_event(stream, event);
    }

    /// Has the host wait. Returns the writes to mapped memory that it can now see, each with its address.
    pub fn wait(&mut self, awaited: Awaited) -> Vec<(u64, &[u8])> {
        match awaited {
            Awaited::Device => self.streams.synchronise(None),
            Awaited::Stream(stream) => self.streams.synchronise(Some(stream)),
            Awaited::Event(event) => self.streams.wait_for_event(Stream::Host, event),
        }
        let (host, record) = (self.streams.clock(Stream::Host), &self.record);
        let is_complete = |position: &mut usize| record[*position].ticket.is_some_and(|ticket| host.is_after(ticket));
        let complete = self.in_flight.extract_if(.., is_complete).map(|position| &record[position]);
        let mut visible = Vec::new();
        for written in complete.flat_map(|done| &done.footprints) {
            if written.kind != Use::Read && self.mapped.contains(&written.allocation) {
                let allocation = &self.allocations[written.allocation];
                let part = |range: &std::ops::Range<usize>| {
                    (allocation.base + range.start as u64, &allocation.bytes[range.clone()])
                };
                visible.extend(written.ranges.iter().map(part));
            }
        }
        visible
    }

    fn region(&self, call: &Call, does: &str, address: u64, bytes: usize) -> Result<Region> {
        let stray = |problem: String| call.fault(FaultKind::OutOfBounds, format!("{} {does} {problem}", call.what));
        let index = allocation_at(&self.allocations, &self.mapped, address)
            .ok_or_else(|| stray(format!("address {address:#x}, which is in no buffer")))?;
        let allocation = &self.allocations[index];
        let (name, offset, length) =
            (&allocation.name, address.wrapping_sub(allocation.base) as i64, allocation.bytes.len());
        let place = || format!("{bytes} bytes from {}", allocation.element_at(offset, 1));
        match (&allocation.freed_by, usize::try_from(offset)) {
            (Some(freer), _) => Err(stray(format!("{name}, which was freed by {freer}"))),
            (_, Err(_)) => Err(stray(format!("{}, before its start", place()))),
            (_, Ok(start)) if start.saturating_add(bytes) > length => {
                Err(stray(format!("{}, past its end: it has {length} bytes", place())))
            }
            (_, Ok(start)) => Ok(Region { allocation: index, range: start..start + bytes }),
        }
    }
}
