//! Removes most of the moves that loading and storing variables left. Unoptimised SPIR-V has several for each operation.

use std::collections::HashMap;

use crate::analysis::Body;
use crate::code::{CONSTANT, Instruction, Op, Register};

pub fn remove_moves(body: &mut Body) {
    forward_copies(body);
    let mut readers = vec![0usize; body.register_count];
    body.instructions.iter().flat_map(Instruction::reads).for_each(|register| readers[register as usize] += 1);
    let mut kept = Vec::<Instruction>::new();
    for mut instruction in std::mem::take(&mut body.instructions).into_iter().rev() {
        let is_pure = matches!(instruction.op, Op::Move | Op::Compute(_) | Op::Special(_) | Op::Parameter(_));
        if is_pure && readers[instruction.results[0] as usize] == 0 {
            instruction.reads().for_each(|register| readers[register as usize] -= 1);
            continue;
        }
        // A result that is only moved to a variable is computed into it.
        if let (Op::Compute(_), &[result]) = (&instruction.op, &instruction.results[..])
            && readers[result as usize] == 1
            && let Some(moved) = kept.pop_if(|next| matches!(next.op, Op::Move) && next.sources == [result])
        {
            instruction.results = moved.results;
        }
        kept.push(instruction);
    }
    body.instructions.extend(kept.into_iter().rev());
}

/// Within each basic block, reads a copy's original in its place, while neither has been written again.
fn forward_copies(body: &mut Body) {
    let (mut write_counts, mut copies) = (vec![0usize; body.register_count], HashMap::new());
    let writes =
        |counts: &[usize], register: Register| if register & CONSTANT == 0 { counts[register as usize] } else { 0 };
    for instruction in &mut body.instructions {
        if let Op::Label(_) = instruction.op {
            copies = HashMap::new();
        }
        let guard = instruction.guard.as_mut().map(|guard| &mut guard.register);
        for register in instruction.sources.iter_mut().chain(guard) {
            if let Some(&(original, count)) = copies.get(&*register)
                && writes(&write_counts, original) == count
            {
                *register = original;
            }
        }
        for result in &instruction.results {
            write_counts[*result as usize] += 1;
            copies.remove(result);
        }
        if let (Op::Move, &[copy], &[original]) = (&instruction.op, &instruction.results[..], &instruction.sources[..])
        {
            copies.insert(copy, (original, writes(&write_counts, original)));
        }
    }
}
