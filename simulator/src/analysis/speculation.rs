//! Keeps reads whose values are discarded from counting as races.
//!
//! For `if (threadIdx.x == 0) sum += total`, the compiler has every thread load `total`, and then selects. It widens
//! loads of shared memory over elements that nothing uses. Authors clamp an index, load, and test it only afterwards.
//! So such a read is checked only for the lanes that use its value.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use indexmap::IndexSet;

use super::Body;
use super::flow::Flow;
use crate::code::{Access, CONSTANT, Gate, Guard, Instruction, Op, Origin, Register, Space, Strength};

const USE_LIMIT: usize = 32;

pub fn check_where_used(body: &mut Body) {
    let flow = Flow::new(body);
    let (mut checks, mut replacements) = (HashMap::<usize, Vec<Instruction>>::new(), HashMap::new());
    for (position, load) in body.instructions.iter().enumerate() {
        let Op::Load(access @ Access { strength: Strength::Plain, .. }) = load.op else { continue };
        let like = |access, results: &[Register], guard, origin| Instruction {
            guard,
            ..Instruction::new(Op::Load(access), results, &load.sources, origin)
        };
        let is_used = |result: &Register| !flow.readers[*result as usize].is_empty();
        if access.space == Space::Shared && is_used(&load.results[0]) && !load.results.iter().all(is_used) {
            // The first goes last, in case it overwrites the address.
            let used = load.results.iter().zip(0..load.results.len()).rev().filter(|(result, _)| is_used(result));
            let parts = used.map(|(&result, index)| like(element(&access, index), &[result], load.guard, load.origin));
            replacements.insert(position, Vec::from_iter(parts));
        } else if let Some(uses) = conditional_uses(&flow, position) {
            let unchecked = Access { strength: Strength::Speculative, ..access };
            replacements.insert(position, vec![like(unchecked, &load.results, None, load.origin)]);
            for (user, guard) in uses {
                checks.entry(user).or_default().push(like(access, &[], guard, Origin { form: None, ..load.origin }));
            }
        }
    }
    body.rewrite(|position, instruction, into| {
        into.extend(checks.remove(&position).into_iter().flatten());
        into.extend(replacements.remove(&position).unwrap_or_else(|| vec![instruction]));
    });
}

/// One element of a vector. The first still needs the vector's alignment.
fn element(vector: &Access, index: usize) -> Access {
    let (offset, bytes) = (vector.offset.wrapping_add((index * vector.element_bytes) as u64), vector.element_bytes);
    Access { offset, bytes, alignment: if index == 0 { vector.alignment } else { bytes }, ..*vector }
}

/// Each instruction that uses a load's value, with the condition on which it does. `None` if the load should be
/// checked where it is: its value is always used, or a later check would be of another address or another order.
fn conditional_uses(flow: &Flow, load: usize) -> Option<Vec<(usize, Option<Guard>)>> {
    let instructions = flow.instructions;
    let has_one_writer = |results: &[Register]| results.iter().all(|&result| flow.writer_counts[result as usize] == 1);
    let Instruction { results, sources, guard, .. } = &instructions[load];
    let is_fixed = sources[0] & CONSTANT != 0;
    if !is_fixed && !has_one_writer(&sources[..1]) || guard.is_some() || !has_one_writer(results) {
        return None;
    }
    let next_branch = (load..instructions.len())
        .find(|&later| matches!(instructions[later].op, Op::Branch(_) | Op::Exit | Op::Return))?;
    let (mut carriers, mut next, mut uses) = (IndexSet::<Register>::from_iter(results.iter().copied()), 0, Vec::new());
    while let Some(&register) = carriers.get_index(next) {
        next += 1;
        for &reader in &flow.readers[register as usize] {
            let user = &instructions[reader];
            let condition =
                user.guard.filter(|guard| guard.register != register).or_else(|| gate_condition(user, register));
            // Past a branch, only what the compiler has hoisted is followed to the select that it feeds.
            let passes_it_on =
                user.guard.is_none() && has_one_writer(&user.results) && (is_fixed || reader <= next_branch);
            match (&user.op, condition) {
                _ if reader <= load => return None,
                (Op::Compute(_) | Op::Move, None) if passes_it_on => carriers.extend(&user.results),
                (_, None) if reader <= next_branch => return None,
                _ => uses.push((reader, condition)),
            }
        }
    }
    let last = uses.iter().map(|found| found.0).max()?;
    let has_use =
        |body: &&RangeInclusive<usize>| load < *body.start() && uses.iter().any(|found| body.contains(&found.0));
    let last_loop_end = flow.loops.iter().filter(has_use).map(|body| *body.end() + 1).max();
    let end = last_loop_end.map_or(last, |end| end.max(last));
    // A check for each use would slow the inner loops of matrix products.
    let is_cheap = is_fixed || last_loop_end.is_none() && uses.len() <= USE_LIMIT;
    (is_cheap && !instructions[load..end].iter().any(synchronises)).then_some(uses)
}

/// When a select, an `and` or an `or` passes on one of its operands.
fn gate_condition(user: &Instruction, register: Register) -> Option<Guard> {
    let (gate, sources) = (user.gate?, &user.sources);
    let is_first = sources[0] == register;
    let (decider, is_negated) = match gate {
        Gate::Select => (sources[2], !is_first),
        Gate::And => (sources[usize::from(is_first)], false),
        Gate::Or => (sources[usize::from(is_first)], true),
    };
    (decider != register && sources[0] != sources[1]).then_some(Guard { register: decider, is_negated })
}

fn synchronises(instruction: &Instruction) -> bool {
    match instruction.op {
        Op::Barrier(_) | Op::Collective(_) | Op::Fence(..) | Op::Call(_) | Op::WaitForCopies(_) | Op::Mbarrier(..) => {
            true
        }
        Op::SubgroupBarrier(_) => true,
        _ => !instruction.strength().is_plain(),
    }
}
