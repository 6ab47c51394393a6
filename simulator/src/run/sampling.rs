//! What a run may do when only some blocks of a grid run. The caller takes every result that has changed for the kernel's,
//! so nothing else may write one, and nothing may use one.

use super::Run;
use super::operation::Operation;
use crate::{FaultKind, Owner, Result};

/// The buffers of such a run have only the pages that are touched, so nothing else may touch many.
const MOST_BYTES_MOVED: usize = 64 << 20;

impl Run<'_, '_> {
    pub(super) fn check_sampled(&self, operation: &Operation) -> Result<()> {
        let has_launched = self.record.iter().any(|done| matches!(done.operation, Operation::Launch(_)));
        let is_results = |allocation: usize| self.allocations[allocation].owner == Owner::Caller;
        let is_blank = |allocation: usize| {
            let writes = |done: &Operation| match done {
                Operation::Write(to, _) | Operation::Fill(to, _) | Operation::Copy { to, .. } => {
                    to.allocation == allocation
                }
                _ => false,
            };
            !self.allocations[allocation].is_initialised() && !self.record.iter().any(|done| writes(&done.operation))
        };
        let is_allowed = match operation {
            Operation::Allocate { .. } | Operation::Free { .. } | Operation::Caller => true,
            Operation::Launch(_) => !has_launched,
            // This moves only what the kernel wrote, as when a launcher returns a tensor.
            Operation::Copy { from, to } if has_launched => is_blank(from.allocation) && is_blank(to.allocation),
            _ if has_launched => false,
            Operation::Write(to, _) | Operation::Fill(to, _) | Operation::Copy { to, .. } => {
                !is_results(to.allocation) && to.range.len() <= MOST_BYTES_MOVED
            }
            Operation::Read(from) => from.range.len() <= MOST_BYTES_MOVED,
        };
        match (is_allowed, has_launched) {
            (true, _) => Ok(()),
            (false, true) => Err(FaultKind::Limit.because("a later step needs every block of its first kernel")),
            (false, false) => Err(FaultKind::Limit.because("its host code fills or copies a whole tensor")),
        }
    }
}
