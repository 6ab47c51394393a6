//! SPIR-V's binary form: a header, and then instructions of 32-bit words.

use spirv::Op;

use super::{Decoded, Problem};
use crate::{FaultKind, Result};

const HEADER_WORDS: usize = 5;

#[derive(Clone, Copy)]
pub struct Instruction<'w> {
    /// `Nop` for an opcode that is newer than this program.
    pub op: Op,
    pub opcode: u16,
    pub operands: &'w [u32],
    /// Where its operands start among the module's words.
    pub start: usize,
    /// Counted from 1, so it is its line in the output of `spirv-dis --no-header`.
    pub number: u32,
}

/// The words of a file in either byte order, or `None` if it is not SPIR-V.
pub fn words_of(bytes: &[u8]) -> Option<Vec<u32>> {
    let (words, []) = bytes.as_chunks() else { return None };
    let is_right = |read: &fn([u8; 4]) -> u32| words.first().is_some_and(|&word| read(word) == spirv::MAGIC_NUMBER);
    let read = [u32::from_le_bytes, u32::from_be_bytes].into_iter().find(is_right)?;
    Some(words.iter().map(|&word| read(word)).collect())
}

pub fn instructions<'w>(words: &'w [u32], path: &str) -> Result<Vec<Instruction<'w>>> {
    let cut_short = || FaultKind::Invalid.because(format!("{path} is cut short or damaged: compile it again"));
    if words.len() < HEADER_WORDS || words[0] != spirv::MAGIC_NUMBER {
        return Err(cut_short());
    }
    let (mut found, mut position) = (Vec::new(), HEADER_WORDS);
    while let Some(&first) = words.get(position) {
        let (opcode, start, end) = (first as u16, position + 1, position + (first >> 16) as usize);
        let (op, operands) = (Op::from_u32(opcode.into()), words.get(start..end).ok_or_else(cut_short)?);
        found.push(Instruction { op: op.unwrap_or(Op::Nop), opcode, operands, start, number: found.len() as u32 + 1 });
        position = end;
    }
    Ok(found)
}

impl<'w> Instruction<'w> {
    /// The first operands, and the rest.
    pub fn split<const COUNT: usize>(&self) -> Decoded<([u32; COUNT], &'w [u32])> {
        let (first, rest) = self.operands.split_first_chunk().ok_or(Problem::Invalid("has too few operands"))?;
        Ok((*first, rest))
    }

    pub fn first<const COUNT: usize>(&self) -> Decoded<[u32; COUNT]> {
        Ok(self.split()?.0)
    }

    pub fn name(&self) -> String {
        if self.op == Op::Nop { format!("opcode {}", self.opcode) } else { format!("Op{:?}", self.op) }
    }
}

pub fn string(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into()
}

/// A literal of one word or two.
pub fn literal(words: &[u32]) -> u64 {
    words.iter().take(2).rev().fold(0, |value, &word| value << 32 | u64::from(word))
}
