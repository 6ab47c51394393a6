//! The core instructions that compute values from values.

use std::collections::HashMap;

use spirv::Op;

use super::{Builder, Value};
use crate::code::{Gate, Register};
use crate::lanes::LaneFunction;
use crate::number::loops::{lanes, per_lane};
use crate::number::sign_extended;
use crate::shader::binary::Instruction;
use crate::shader::types::Type;
use crate::shader::{Decoded, MISMATCH, Number, Problem, UNKNOWN, arithmetic, composite};

impl Builder<'_> {
    /// Takes any instruction but one of control flow.
    pub fn decode(&mut self, instruction: &Instruction) -> Decoded {
        if self.access_memory(instruction)? || self.synchronise(instruction)? {
            return Ok(());
        }
        let (op, module) = (instruction.op, self.module);
        let ([ty, id], operands) = instruction.split().map_err(|_| UNKNOWN)?;
        let result = module.type_of(ty).map_err(|_| UNKNOWN)?;
        let count = result.value_count()?;
        let registers = match op {
            Op::Undef => self.registers(count),
            Op::ExtInst => self.extended(result, operands)?,
            _ if composite::is_rearrangement(op) => self.rearrange(op, operands)?,
            _ if is_subgroup_operation(op) => self.subgroup_operation(op, operands)?,
            _ if (Op::SDot as u32..=Op::SUDotAccSat as u32).contains(&(op as u32)) => {
                self.integer_dot(op, result.number()?, operands)?
            }
            _ => {
                // An unknown instruction's operands need not be ids.
                let values = self.values(operands).map_err(|problem| match problem {
                    Problem::Invalid(_) => UNKNOWN,
                    other => other,
                })?;
                self.operate(op, result, &values)?
            }
        };
        self.define(ty, id, registers)
    }

    fn rearrange(&mut self, op: Op, operands: &[u32]) -> Decoded<Vec<Register>> {
        let id_count = match op {
            Op::CompositeExtract => 1,
            Op::CompositeInsert | Op::VectorShuffle => 2,
            _ => operands.len(),
        };
        let (values, undefined) = (self.values(operands.get(..id_count).ok_or(MISMATCH)?)?, self.register());
        let values: HashMap<_, _> = operands.iter().zip(&values).collect();
        let value = |id| values.get(&id).map(|value| (&*value.ty, &*value.registers)).ok_or(MISMATCH);
        composite::rearrange(op, operands, value, undefined)
    }

    fn operate(&mut self, op: Op, result: &Type, values: &[Value]) -> Decoded<Vec<Register>> {
        let number = values.first().ok_or(UNKNOWN)?.ty.number()?;
        let same = |op| arithmetic::core(op, number, number);
        Ok(match (op, values) {
            (Op::ExpectKHR, [value, _]) => value.registers.to_vec(),
            (Op::Bitcast, [value]) => self.regroup(&value.registers, number.bits, result.number()?.bits),
            (Op::Select, [condition, a, b]) => {
                let pairs = a.registers.iter().zip(&*b.registers).enumerate();
                pairs.map(|(index, (&a, &b))| self.select(component(condition, index), a, b)).collect()
            }
            (Op::Any, [vector]) => vec![self.reduce(Op::LogicalOr, number, &vector.registers)?],
            (Op::All, [vector]) => vec![self.reduce(Op::LogicalAnd, number, &vector.registers)?],
            (Op::VectorExtractDynamic, [vector, index]) => {
                self.check_component(vector, index, false)?;
                let pick = |picked, (&part, at)| {
                    let is_this = self.equals(index.registers[0], at);
                    self.select(is_this, part, picked)
                };
                vec![vector.registers.iter().zip(0..).skip(1).fold(vector.registers[0], pick)]
            }
            (Op::VectorInsertDynamic, [vector, new, index]) => {
                self.check_component(vector, index, true)?;
                let replace = |(&old, at)| {
                    let is_this = self.equals(index.registers[0], at);
                    self.select(is_this, new.registers[0], old)
                };
                vector.registers.iter().zip(0..).map(replace).collect()
            }
            (Op::Dot | Op::VectorTimesMatrix, [a, b]) => self.product(number, a, b, a.registers.len())?,
            (Op::MatrixTimesVector | Op::MatrixTimesMatrix, [a, b]) => self.product(number, a, b, a.ty.length())?,
            (Op::OuterProduct, [a, b]) => self.product(number, a, b, 1)?,
            (Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended, [a, _]) => {
                let low = match op {
                    Op::IAddCarry => Op::IAdd,
                    Op::ISubBorrow => Op::ISub,
                    _ => Op::IMul,
                };
                let count = a.registers.len();
                [self.each_component(count, values, || same(low))?, self.each_component(count, values, || same(op))?]
                    .concat()
            }
            (Op::LogicalAnd | Op::LogicalOr, [a, b]) => {
                let gate = if op == Op::LogicalAnd { Gate::And } else { Gate::Or };
                let pairs = a.registers.iter().zip(&*b.registers);
                pairs.map(|(&a, &b)| Ok(self.gated(gate, same(op)?, &[a, b]))).collect::<Decoded<_>>()?
            }
            _ => {
                let produced = result.number().map_err(|_| UNKNOWN)?;
                self.each_component(result.count, values, || arithmetic::core(op, number, produced))?
            }
        })
    }

    /// A scalar operand goes with every component.
    pub fn each_component(
        &mut self,
        count: usize,
        values: &[Value],
        function: impl Fn() -> Decoded<LaneFunction>,
    ) -> Decoded<Vec<Register>> {
        let operands = |index| Vec::from_iter(values.iter().map(|value| component(value, index)));
        (0..count).map(|index| Ok(self.compute(function()?, &operands(index)))).collect()
    }

    /// An instruction whose operands and result have one type.
    pub fn apply(&mut self, op: Op, number: Number, operands: &[Register]) -> Decoded<Register> {
        Ok(self.compute(arithmetic::core(op, number, number)?, operands))
    }

    pub fn reduce(&mut self, op: Op, number: Number, terms: &[Register]) -> Decoded<Register> {
        let (&first, rest) = terms.split_first().ok_or(MISMATCH)?;
        rest.iter().try_fold(first, |total, &term| self.apply(op, number, &[total, term]))
    }

    pub fn dot(&mut self, number: Number, a: &[Register], b: &[Register]) -> Decoded<Register> {
        let products = a.iter().zip(b).map(|(&a, &b)| self.apply(Op::FMul, number, &[a, b]));
        let products = products.collect::<Decoded<Vec<_>>>()?;
        self.reduce(Op::FAdd, number, &products)
    }

    /// The product of two matrices by columns, where the first has `inner` columns.
    fn product(&mut self, number: Number, a: &Value, b: &Value, inner: usize) -> Decoded<Vec<Register>> {
        let (rows, mut product) = (a.registers.len().checked_div(inner).ok_or(MISMATCH)?, Vec::new());
        for column in b.registers.chunks(inner) {
            for row in 0..rows {
                let row = Vec::from_iter(a.registers.iter().copied().skip(row).step_by(rows));
                product.push(self.dot(number, &row, column)?);
            }
        }
        Ok(product)
    }

    pub fn select(&mut self, condition: Register, a: Register, b: Register) -> Register {
        match self.constants.value(condition) {
            Some(0) => b,
            Some(_) => a,
            None => {
                self.gated(Gate::Select, lanes!(|a, b, holds| if holds & 1 == 1 { a } else { b }), &[a, b, condition])
            }
        }
    }

    fn gated(&mut self, gate: Gate, function: LaneFunction, sources: &[Register]) -> Register {
        let result = self.compute(function, sources);
        if let Some(last) = self.instructions.last_mut().filter(|last| last.results == [result]) {
            last.gate = Some(gate);
        }
        result
    }

    fn equals(&mut self, value: Register, wanted: u64) -> Register {
        self.compute(lanes!(|a| u64::from(a == wanted)), &[value])
    }

    fn check_component(&mut self, vector: &Value, index: &Value, is_write: bool) -> Decoded {
        self.check_index(index.registers[0], index.ty.number()?.bits, vector.registers.len(), "vector", is_write);
        Ok(())
    }

    /// The same bits as numbers of another width, lowest first.
    pub fn regroup(&mut self, parts: &[Register], from: u32, to: u32) -> Vec<Register> {
        let (mask, mut regrouped) = (u64::MAX >> (64 - to), Vec::new());
        if from > to {
            for &part in parts {
                let piece = |shift: u32| self.compute(lanes!(|a| a.wrapping_shr(shift) & mask), &[part]);
                regrouped.extend((0..from).step_by(to as usize).map(piece));
            }
            return regrouped;
        }
        for group in parts.chunks((to / from) as usize) {
            let join = |low, (&part, index): (&Register, u32)| {
                self.compute(lanes!(|low, part| low | part.wrapping_shl(index.wrapping_mul(from))), &[low, part])
            };
            regrouped.push(group.iter().zip(0..).skip(1).fold(group[0], join));
        }
        regrouped
    }

    fn integer_dot(&mut self, op: Op, result: Number, operands: &[u32]) -> Decoded<Vec<Register>> {
        let saturates = op as u32 >= Op::SDotAccSat as u32;
        let values = self.values(operands.get(..2 + usize::from(saturates)).ok_or(MISMATCH)?)?;
        let is_signed = [!matches!(op, Op::UDot | Op::UDotAccSat), matches!(op, Op::SDot | Op::SDotAccSat)];
        let (mut bits, mut vectors) = (values[0].ty.number()?.bits, [0, 1].map(|side| values[side].registers.to_vec()));
        if vectors[0].len() == 1 {
            (vectors, bits) = (vectors.map(|packed| self.regroup(&packed, bits, 8)), 8);
        }
        let widen =
            move |value: u64, side: usize| if is_signed[side] { sign_extended(value, bits) as u64 } else { value };
        let mut total = self.constant(0);
        for (&a, &b) in vectors[0].iter().zip(&vectors[1]) {
            total = self
                .compute(lanes!(|a, b, sum| widen(a, 0).wrapping_mul(widen(b, 1)).wrapping_add(sum)), &[a, b, total]);
        }
        let mask = result.mask();
        let Some(start) = values.get(2) else { return Ok(vec![self.compute(lanes!(|a| a & mask), &[total])]) };
        let largest = (mask >> 1) as i64;
        let add = per_lane(move |[dot, start, ..]| match is_signed[0] {
            true => {
                (dot as i64).saturating_add(sign_extended(start, result.bits)).clamp(!largest, largest) as u64 & mask
            }
            false => dot.saturating_add(start).min(mask),
        });
        Ok(vec![self.compute(add, &[total, start.registers[0]])])
    }
}

pub fn is_subgroup_operation(op: Op) -> bool {
    (Op::GroupNonUniformElect as u32..=Op::GroupNonUniformQuadSwap as u32).contains(&(op as u32))
        || op == Op::GroupNonUniformRotateKHR
}

fn component(value: &Value, index: usize) -> Register {
    *value.registers.get(index).unwrap_or(&value.registers[0])
}
