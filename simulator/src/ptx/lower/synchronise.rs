//! Barriers, fences, and the instructions that exchange values within a warp.

use super::function::{FunctionBuilder, at_least, exactly, wrong_count};
use super::modifiers::Modifiers;
use super::{Decoded, UNKNOWN};
use crate::code::{
    Access, Barrier, Collective, Mbarrier, Memories, Op, Reduction, Register, Shuffle, Special, Strength, Vote,
};
use crate::number::loops::lanes;
use crate::ptx::operand::Operand;

impl<'a> FunctionBuilder<'a, '_> {
    pub fn barrier(&mut self, modifiers: &mut Modifiers, operands: &[Operand<'a>]) -> Decoded {
        modifiers.ignore(&["cta", "sync", "pred", "u32"]);
        if modifiers.take("warp") {
            let members = self.source(&exactly::<1>(operands)?[0], "b32")?;
            self.emit_collective(Collective::Sync, &[], members, &[]);
            return Ok(());
        }
        let is_aligned = modifiers.take("aligned") || modifiers.opcode == "bar";
        let mut barrier = Barrier {
            waits: !modifiers.take("arrive"),
            reduction: None,
            place: is_aligned.then_some(self.place),
            orders: Memories::ALL,
        };
        let (mut results, mut sources, mut operands) = (Vec::new(), [self.constant(0); 3], operands);
        if modifiers.take("red") {
            let [result, middle @ .., predicate] = operands else { return Err(wrong_count(3)) };
            barrier.reduction =
                Some(modifiers.choose(&[("and", Vote::All), ("or", Vote::Any), ("popc", Vote::Count)]).ok_or(UNKNOWN)?);
            (results, sources[2], operands) = (vec![self.result(result)?], self.source(predicate, "pred")?, middle);
        }
        if !matches!(operands.len(), 1 | 2) {
            return Err(wrong_count(2));
        }
        for (source, operand) in sources.iter_mut().zip(operands) {
            *source = self.source(operand, "u32")?;
        }
        self.emit(Op::Barrier(barrier), &results, &sources);
        Ok(())
    }

    pub fn fence(&mut self, modifiers: &mut Modifiers) -> Decoded {
        modifiers.ignore(&["sc", "acq_rel", "acquire", "release"]);
        self.emit(Op::Fence(modifiers.take_scope().ok_or(UNKNOWN)?, Memories::ALL), &[], &[]);
        Ok(())
    }

    pub fn mbarrier(&mut self, modifiers: &mut Modifiers, operands: &[Operand<'a>]) -> Decoded {
        let one = self.constant(1);
        if modifiers.take("init") {
            let [address, count] = exactly(operands)?;
            let count = self.source(count, "u32")?;
            return self.emit_mbarrier(Mbarrier::Initialise, modifiers, address, &[], count);
        }
        if modifiers.take("inval") {
            return self.emit_mbarrier(Mbarrier::Invalidate, modifiers, &exactly::<1>(operands)?[0], &[], one);
        }
        let [result, address] = at_least(operands)?;
        let result = self.result(result)?;
        if modifiers.take("pending_count") {
            // An arrival's state has the phase's parity in bit 0, and the pending count above it.
            let state = self.source(address, "b64")?;
            self.compute(lanes!(|state| state >> 1), result, &[state]);
            modifiers.ignore(&["b64"]);
            return Ok(());
        }
        let kinds = [
            ("arrive", Mbarrier::Arrive { drops: false }),
            ("arrive_drop", Mbarrier::Arrive { drops: true }),
            ("test_wait", Mbarrier::Test),
        ];
        let kind = modifiers.choose(&kinds).ok_or(UNKNOWN)?;
        modifiers.ignore(&["noComplete", "parity", "release", "acquire", "cta"]);
        let operand = operands.get(2).map_or(Ok(one), |operand| self.source(operand, "u32"))?;
        self.emit_mbarrier(kind, modifiers, address, &[result], operand)
    }

    pub fn emit_mbarrier(
        &mut self,
        kind: Mbarrier,
        modifiers: &mut Modifiers,
        address: &Operand<'a>,
        results: &[Register],
        operand: Register,
    ) -> Decoded {
        modifiers.ignore(&["b64"]);
        let (base, offset) = self.address(address)?;
        let strength = if kind == Mbarrier::Initialise { Strength::Plain } else { Strength::RELAXED };
        let access = Access { offset, strength, ..Access::plain(modifiers.take_space(), 8) };
        self.emit(Op::Mbarrier(access, kind), results, &[base, operand]);
        Ok(())
    }

    pub fn collective(&mut self, modifiers: &mut Modifiers, operands: &[Operand<'a>]) -> Decoded {
        let (type_name, bytes) = modifiers.take_type()?;
        if modifiers.opcode == "activemask" {
            let result = self.result(&exactly::<1>(operands)?[0])?;
            self.emit(Op::Special(Special::ActiveMask), &[result], &[]);
            return Ok(());
        }
        // The forms with no `.sync` ended with Pascal.
        let kind =
            modifiers.take("sync").then(|| collective_kind(modifiers, type_name, bytes)).flatten().ok_or(UNKNOWN)?;
        let count = if modifiers.opcode == "shfl" { 5 } else { 3 };
        let ([result, values @ .., members], true) = (operands, operands.len() == count) else {
            return Err(wrong_count(count));
        };
        let (results, members) = (self.result_pair(result)?, self.source(members, "b32")?);
        let values: Vec<_> = values.iter().map(|value| self.source(value, "b32")).collect::<Decoded<_>>()?;
        self.emit_collective(kind, &results, members, &values);
        Ok(())
    }

    pub fn emit_collective(&mut self, kind: Collective, results: &[Register], members: Register, values: &[Register]) {
        let mut sources = vec![members];
        sources.extend(values);
        sources.resize(4, self.constant(0));
        self.emit(Op::Collective(kind), results, &sources);
    }
}

fn collective_kind(modifiers: &mut Modifiers, type_name: &str, bytes: usize) -> Option<Collective> {
    let (is_signed, bits) = (type_name == "s32", crate::number::low_bits(8 * bytes as u64));
    match modifiers.opcode {
        "shfl" => {
            let modes =
                [("up", Shuffle::Up), ("down", Shuffle::Down), ("bfly", Shuffle::Butterfly), ("idx", Shuffle::Index)];
            modifiers.choose(&modes).map(Collective::Shuffle)
        }
        "vote" => {
            let modes = [("all", Vote::All), ("any", Vote::Any), ("uni", Vote::Uniform), ("ballot", Vote::Ballot)];
            modifiers.choose(&modes).map(Collective::Vote)
        }
        "match" => modifiers.choose(&[("any", Collective::MatchAny(bits)), ("all", Collective::MatchAll(bits))]),
        _ => {
            use Reduction::*;
            let modes = [
                ("add", Add),
                ("min", Min { is_signed }),
                ("max", Max { is_signed }),
                ("and", And),
                ("or", Or),
                ("xor", Xor),
            ];
            modifiers.choose(&modes).filter(|_| type_name != "f32").map(Collective::Reduce)
        }
    }
}
