//! The built-in inputs of a compute shader.

use spirv::BuiltIn;

use super::Builder;
use crate::code::{Op, Register, Special};
use crate::lanes::WARP_SIZE;
use crate::number::loops::{lanes, per_lane};
use crate::shader::{Decoded, Problem};

impl Builder<'_> {
    pub fn builtin(&mut self, builtin: BuiltIn) -> Decoded<Vec<Register>> {
        let block = self.entry.block.map(u64::from);
        let threads = block.into_iter().fold(1, u64::saturating_mul);
        Ok(match builtin {
            BuiltIn::LocalInvocationId => self.axes(Special::ThreadIndex),
            BuiltIn::WorkgroupId => self.axes(Special::BlockIndex),
            BuiltIn::NumWorkgroups => self.axes(Special::GridSize),
            BuiltIn::WorkgroupSize => self.axes(Special::BlockSize),
            BuiltIn::GlobalInvocationId => {
                let (groups, threads) = (self.axes(Special::BlockIndex), self.axes(Special::ThreadIndex));
                let axis = |axis: usize| {
                    let (size, sources) = (block[axis], [groups[axis], threads[axis]]);
                    self.compute(
                        lanes!(|group, thread| group.wrapping_mul(size).wrapping_add(thread) & 0xffff_ffff),
                        &sources,
                    )
                };
                (0..3).map(axis).collect()
            }
            BuiltIn::LocalInvocationIndex => {
                let axes = self.axes(Special::ThreadIndex);
                let index =
                    lanes!(|x, y, z| z.wrapping_mul(block[1]).wrapping_add(y).wrapping_mul(block[0]).wrapping_add(x));
                vec![self.compute(index, &axes)]
            }
            BuiltIn::SubgroupSize => vec![self.subgroup_size()],
            BuiltIn::SubgroupLocalInvocationId => vec![self.subgroup_lane()],
            BuiltIn::SubgroupId => {
                let sources = [self.position(), self.subgroup_size()];
                vec![self.compute(per_lane(|[position, size, ..]| position / size), &sources)]
            }
            BuiltIn::NumSubgroups => {
                let size = self.subgroup_size();
                vec![self.compute(per_lane(move |[size, ..]| threads.div_ceil(size)), &[size])]
            }
            BuiltIn::SubgroupEqMask => self.lane_mask(|other, own| other == own),
            BuiltIn::SubgroupGeMask => self.lane_mask(|other, own| other >= own),
            BuiltIn::SubgroupGtMask => self.lane_mask(|other, own| other > own),
            BuiltIn::SubgroupLeMask => self.lane_mask(|other, own| other <= own),
            BuiltIn::SubgroupLtMask => self.lane_mask(|other, own| other < own),
            other => return Err(Problem::lacks(&format!("the built-in `{other:?}`"))),
        })
    }

    fn axes(&mut self, special: fn(usize) -> Special) -> Vec<Register> {
        (0..3).map(|axis| self.produce(Op::Special(special(axis)), &[])).collect()
    }

    /// The thread's position among the lanes of all warps.
    fn position(&mut self) -> Register {
        let sources = [Special::Warp, Special::Lane].map(|special| self.produce(Op::Special(special), &[]));
        self.compute(lanes!(|warp, lane| warp.wrapping_mul(WARP_SIZE as u64) | lane), &sources)
    }

    pub fn subgroup_size(&mut self) -> Register {
        self.uses_subgroups = true;
        self.produce(Op::Special(Special::SubgroupSize), &[])
    }

    pub fn subgroup_lane(&mut self) -> Register {
        let sources = [self.position(), self.subgroup_size()];
        self.compute(lanes!(|position, size| position & size.wrapping_sub(1)), &sources)
    }

    fn lane_mask(&mut self, includes: fn(u64, u64) -> bool) -> Vec<Register> {
        let sources = [self.subgroup_lane(), self.subgroup_size()];
        let mask =
            per_lane(move |[own, size, ..]| (0..size).filter(|&other| includes(other, own)).map(|it| 1 << it).sum());
        let mask = self.compute(mask, &sources);
        self.ballot_words(mask)
    }

    /// A ballot has four words, and no subgroup here needs more than two.
    pub fn ballot_words(&mut self, mask: Register) -> Vec<Register> {
        [self.regroup(&[mask], 64, 32), vec![self.constant(0); 2]].concat()
    }
}
