//! What a run is made of: launches, copies, fills and allocations. Each can be performed again from the run's record.

use std::ops::Range;

use super::Run;
use crate::machine::{History, Machine, Stop};
use crate::memory::{Allocation, Footprint, Originals, Storage, Use, address, append};
use crate::race::Stamp;
use crate::{FaultKind, Launch, Owner, Role};

const LEAST_SPARSE_BYTES: usize = 4 << 20;

/// Bytes within an allocation.
#[derive(Clone)]
pub struct Region {
    pub allocation: usize,
    pub range: Range<usize>,
}

pub enum Operation {
    Launch(Launch),
    Allocate {
        name: String,
        bytes: usize,
        host_address: Option<u64>,
    },
    Free {
        allocation: usize,
        by: String,
    },
    Copy {
        from: Region,
        to: Region,
    },
    Write(Region, Vec<u8>),
    Fill(Region, u8),
    /// A copy to the host.
    Read(Region),
    /// The caller's own work, which may write any of its buffers.
    Caller,
}

impl Run<'_, '_> {
    /// Returns what the operation accessed. A launch's accesses are listed only while streams may race.
    pub(super) fn perform(&mut self, operation: &Operation) -> Result<Vec<Footprint>, Stop> {
        let stamp = Stamp::first_at(self.history.timeline.tick());
        let used = |kind, region: &Region| Footprint::new(region.allocation, kind, region.range.clone());
        let whole = |index, allocation: &Allocation| Footprint::new(index, Use::Write, 0..allocation.bytes.len());
        Ok(match operation {
            Operation::Launch(launch) => self.run_kernel(launch)?,
            Operation::Allocate { name, bytes, host_address } => {
                let (index, word) = (self.allocations.len(), self.settings.poison.to_le_bytes());
                let storage = if self.settings.sampled_share.is_some() && *bytes >= LEAST_SPARSE_BYTES {
                    let mapped = memmap2::MmapOptions::new().len(*bytes).no_reserve_swap().map_anon();
                    Storage::Sparse(mapped.map_err(|_| FaultKind::Limit.because("what it allocates cannot be mapped"))?)
                } else {
                    let mut poison = word.repeat(bytes.div_ceil(word.len()));
                    poison.truncate(*bytes);
                    Storage::Own(poison)
                };
                // The host's writes are seen only where they change a byte, so mapped memory counts as initialised.
                let (owner, role, base) = match *host_address {
                    Some(base) => (Owner::Host, Role::InitialisedScratch, base),
                    None => (Owner::Heap, Role::Scratch, address::of_allocation(index)),
                };
                self.mapped.extend(host_address.map(|_| index));
                self.allocations.push(Allocation::new(name.clone(), owner, role, storage, base));
                vec![whole(index, &self.allocations[index])]
            }
            Operation::Free { allocation: index, by } => {
                let allocation = &mut self.allocations[*index];
                let footprint = whole(*index, allocation);
                allocation.freed_by = Some(by.clone());
                self.mapped.retain(|mapped| mapped != index);
                // A replay makes this run's allocations anew, and needs the bytes of older ones.
                if *index >= self.buffers.end {
                    (allocation.bytes, allocation.shadow) = (Storage::Own(Vec::new()), None);
                    allocation.originals = Originals::default();
                }
                vec![footprint]
            }
            Operation::Copy { from, to } => {
                self.copy_bytes(from, to, stamp);
                vec![used(Use::Read, from), used(Use::Write, to)]
            }
            Operation::Write(to, bytes) => {
                self.allocations[to.allocation].overwrite(to.range.clone(), stamp).copy_from_slice(bytes);
                vec![used(Use::Write, to)]
            }
            Operation::Fill(to, byte) => {
                self.allocations[to.allocation].overwrite(to.range.clone(), stamp).fill(*byte);
                vec![used(Use::Write, to)]
            }
            Operation::Read(from) => vec![used(Use::Read, from)],
            Operation::Caller => self.buffers.clone().map(|index| whole(index, &self.allocations[index])).collect(),
        })
    }

    fn run_kernel(&mut self, launch: &Launch) -> Result<Vec<Footprint>, Stop> {
        for allocation in &mut self.allocations {
            allocation.touches = self.may_race.then(Default::default);
        }
        let (empty, first_buffer) = (History::new(self.history.started, None), self.buffers.start);
        let history = std::mem::replace(&mut self.history, empty);
        let mut machine = Machine::new(&mut self.allocations, &self.mapped, first_buffer, &self.settings, history);
        let outcome = machine.launch(&mut self.program.kernels[launch.kernel], launch);
        self.history = machine.into_history();
        let touched =
            self.allocations.iter_mut().enumerate().filter_map(|(index, it)| Some((index, it.touches.take()?)));
        outcome.map(|()| touched.flat_map(|(index, touches)| touches.footprints(index)).collect())
    }

    /// Bytes that are uninitialised on both sides stay so, and keep the target's poison.
    fn copy_bytes(&mut self, from: &Region, to: &Region, stamp: Stamp) {
        let mut parts = Vec::new();
        for Region { allocation, range } in [from, to] {
            let initialised = self.allocations[*allocation].initialised(range.clone()).into_iter();
            parts.extend(initialised.map(|part| part.start - range.start..part.end - range.start));
        }
        parts.sort_by_key(|part| part.start);
        let mut joined = Vec::new();
        parts.into_iter().for_each(|part| append(&mut joined, part));
        let source = &self.allocations[from.allocation].bytes[from.range.clone()];
        let copies = Vec::from_iter(joined.iter().map(|part| source[part.clone()].to_vec()));
        for (part, bytes) in joined.into_iter().zip(copies) {
            let target = to.range.start + part.start..to.range.start + part.end;
            self.allocations[to.allocation].overwrite(target, stamp).copy_from_slice(&bytes);
        }
    }
}
