//! Describes a race: both sides, the element, and the likely fix.

use super::Stop;
use super::execute::Executor;
use super::locate::{Area, Span};
use crate::FaultKind;
use crate::code::{Access, Dialect, Op, Strength};
use crate::race::{Distance, Race, Stamp};

impl Executor<'_, '_, '_> {
    #[cold]
    pub fn race(&mut self, access: &Access, span: &Span, race: &Race, is_write: bool) -> Stop {
        let (grid, earlier, now) = (self.grid, race.earlier, self.machine.timeline.now);
        let by = self.memory(span.area, Strength::Uncached, now).by;
        let own = by.stamp.of_lane(race.lane);
        let (distance, block) = (by.distance(earlier, own), by.block_of(earlier));
        let lacks_own_fence = !is_write && by.is_ordered_after(earlier, own, true);
        let both_are_atomic = by.is_atomic(earlier) && access.strength.scope().is_some();

        let did = match (&grid.kernel.instructions[earlier.site()].op, race.earlier_is_write) {
            (Op::AsyncCopy { .. }, true) if earlier.time() == Stamp::IN_FLIGHT => "is still copying to from",
            (Op::Atomic(..), _) => "updated atomically at",
            (_, true) => "wrote at",
            (_, false) => "read at",
        };
        let does = match (&grid.kernel.instructions[self.site].op, is_write) {
            (Op::Atomic(..), _) => "atomically updates",
            (_, true) => "writes",
            (_, false) => "reads",
        };
        let fix = match distance {
            _ if grid.kernel.dialect != Dialect::Cuda => shader_fix(grid.kernel.dialect, span.area, distance),
            _ if earlier.time() == Stamp::IN_FLIGHT => "Commit the copy's group and wait for it first",
            _ if lacks_own_fence && access.strength == Strength::NonCoherent => {
                "No fence orders a read through `__ldg` or a `const __restrict__` pointer: use a plain pointer"
            }
            _ if lacks_own_fence => "The reader needs a `__threadfence()` after its atomic, or a `volatile` read",
            _ if both_are_atomic => "An atomic with a block's scope does not exclude other blocks",
            Distance::Thread | Distance::Warp => "Lanes need not run in step: put `__syncwarp()` between the two",
            Distance::Block => "No barrier is between the two: add `__syncthreads()`, or use atomics",
            Distance::Grid => {
                "Blocks run in any order: use atomics or another launch, or `__threadfence()` before signalling"
            }
        };
        let (who, other) = (self.who(race.lane), grid.thread_name(earlier.thread(), block));
        let element = self.element(span.area, span.offsets.at(race.lane), access.element_bytes);
        let there = grid.kernel.location(earlier.site());
        self.fault(FaultKind::Race, format!("race: {who} {does} {element}, which {other} {did} {there}. {fix}")).into()
    }
}

fn shader_fix(dialect: Dialect, area: Area, distance: Distance) -> &'static str {
    match (dialect == Dialect::Wgsl, area, distance) {
        (true, _, Distance::Grid) => "Workgroups run in any order: use atomics or another pass",
        (true, Area::Shared, _) => "Put `workgroupBarrier()` between the two, or use atomics",
        (true, ..) => "Put `storageBarrier()` between the two, or use atomics: `workgroupBarrier()` orders no buffer",
        (false, _, Distance::Grid) => {
            "Workgroups run in any order: use atomics or another pass, or a `coherent` buffer with \
             `memoryBarrierBuffer()` before signalling"
        }
        (false, Area::Shared, _) => "Put `barrier()` between the two, or use atomics",
        (false, ..) => {
            "Put `memoryBarrierBuffer(); barrier();` between the two, or use atomics: `barrier()` alone orders no buffer"
        }
    }
}
