//! Tells the reads that are meant to race from those that are not, by where their values go.
//!
//! CUDA has long had no atomic load, so kernels poll flags with `volatile` and seed a compare-and-swap loop with a
//! plain read. Those count as atomic. Any other `volatile` read is of data, and must be ordered after its write.

use std::collections::HashSet;

use super::Body;
use super::flow::Flow;
use crate::code::{Instruction, Op, Register, Space, Strength, Update};

pub fn classify(body: &mut Body) {
    let flow = Flow::new(body);
    let loads = body.instructions.iter().enumerate().filter(|(_, instruction)| matches!(instruction.op, Op::Load(_)));
    let (volatile, others): (Vec<usize>, Vec<usize>) =
        loads.map(|found| found.0).partition(|&load| body.instructions[load].strength() == Strength::Volatile);

    let repeatable = |(position, instruction): (usize, &Instruction)| match instruction.op {
        Op::Atomic(_, update, _) if update != Update::Other => Some((position, update)),
        _ => None,
    };
    let atomics = Vec::from_iter(body.instructions.iter().enumerate().filter_map(repeatable));
    let polls = Vec::from_iter(volatile.iter().copied().filter(|&load| flow.polls(load)));
    // The compiler may peel the first poll off its loop.
    let is_flag = |load| polls.iter().any(|&poll| flow.have_one_address(poll, load)) || flow.only_decides(load);
    let mut strengths =
        Vec::from_iter(volatile.iter().map(|&load| match is_flag(load) || flow.precedes_atomic(load, &atomics) {
            true => (load, Strength::RELAXED),
            false => (load, Strength::Uncached),
        }));
    let weak = others.into_iter().filter(|&load| body.instructions[load].strength().scope().is_none());
    strengths.extend(weak.filter(|&load| flow.precedes_atomic(load, &atomics)).map(|load| (load, Strength::RELAXED)));

    let is_read = Vec::from_iter(flow.readers.iter().map(|readers| !readers.is_empty()));
    for (load, strength) in strengths {
        if let Op::Load(access) = &mut body.instructions[load].op {
            access.strength = strength;
        }
    }
    // An atomic whose old value nobody reads is a reduction, and tells its thread nothing.
    for atomic in body.instructions.iter_mut().filter(|instruction| matches!(instruction.op, Op::Atomic(..))) {
        atomic.results.retain(|&result| is_read[result as usize]);
    }
}

impl Flow<'_> {
    /// Where a load's value ends up after arithmetic: each instruction, with the register that carries it there.
    fn sinks(&self, load: usize) -> Vec<(usize, Register)> {
        let (mut pending, mut seen, mut sinks) = (self.instructions[load].results.clone(), HashSet::new(), Vec::new());
        while let Some(register) = pending.pop() {
            for &reader in self.readers[register as usize].iter() {
                let instruction = &self.instructions[reader];
                match instruction.op {
                    Op::Compute(_) | Op::Move | Op::Collective(_) | Op::Subgroup(_) | Op::Barrier(_) => {
                        pending.extend(instruction.results.iter().filter(|&&result| seen.insert(result)))
                    }
                    _ => sinks.push((reader, register)),
                }
            }
        }
        sinks
    }

    /// Whether the load is in a loop that ends by what it reads.
    fn polls(&self, load: usize) -> bool {
        let Some(body) = self.loops.iter().find(|body| body.contains(&load)) else { return false };
        let address = self.instructions[load].sources[0];
        let stays =
            |branch: &Instruction| matches!(branch.op, Op::Branch(to) if body.start() <= &to && &to < body.end());
        let ends_loop = |&(sink, _): &(usize, Register)| {
            // A conditional branch may have the way out on either side.
            let sides = self.instructions[sink..].iter().take(2);
            body.contains(&sink) && sides.take_while(|side| is_jump(side)).any(|side| !stays(side))
        };
        let changes_it = |other: usize| {
            let instruction = &self.instructions[other];
            instruction.results.contains(&address)
                || matches!(instruction.op, Op::Store(_)) && self.have_one_address(other, load)
        };
        let is_repeated = !body.clone().any(changes_it);
        // A block's loop ends by what one thread has read and passed on through shared memory.
        let has_barrier = body.clone().any(|other| matches!(self.instructions[other].op, Op::Barrier(_)));
        is_repeated && has_barrier && !self.is_shared(load) || self.sinks(load).iter().any(ends_loop)
    }

    fn is_shared(&self, load: usize) -> bool {
        matches!(self.instructions[load].op, Op::Load(access) if access.space == Space::Shared)
    }

    /// Whether the value picks what runs next, and is never stored or used as an address.
    fn only_decides(&self, load: usize) -> bool {
        self.sinks(load).iter().all(|&(sink, register)| !self.instructions[sink].sources.contains(&register))
    }

    /// Whether the load seeds a compare-and-swap, or only skips an atomic that would change nothing.
    fn precedes_atomic(&self, load: usize, atomics: &[(usize, Update)]) -> bool {
        atomics.iter().filter(|(atomic, _)| *atomic > load).any(|&(atomic, update)| {
            let expected = (atomic, self.instructions[atomic].sources[1]);
            update == Update::CompareAndSwap && self.sinks(load).contains(&expected)
                || self.have_one_address(atomic, load) && self.only_decides(load)
        })
    }

    fn have_one_address(&self, first: usize, second: usize) -> bool {
        address(&self.instructions[first]) == address(&self.instructions[second])
    }
}

fn is_jump(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Branch(_) | Op::Exit | Op::Return)
}

fn address(instruction: &Instruction) -> Option<(Register, u64)> {
    match instruction.op {
        Op::Load(access) | Op::Store(access) | Op::Atomic(access, ..) => Some((instruction.sources[0], access.offset)),
        _ => None,
    }
}
