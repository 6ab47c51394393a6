//! Barriers, fences and subgroup operations.

use spirv::{GroupOperation, MemorySemantics, Op};

use super::Builder;
use super::values::is_subgroup_operation;
use crate::code::{self, Barrier, Memories, Register, Scope};
use crate::lanes::SubgroupFunction;
use crate::shader::binary::Instruction;
use crate::shader::{Decoded, Id, MISMATCH, Number, UNKNOWN, arithmetic};

impl Builder<'_> {
    /// Returns false for an instruction that is no barrier or fence.
    pub fn synchronise(&mut self, instruction: &Instruction) -> Decoded<bool> {
        match instruction.op {
            Op::MemoryBarrier => {
                let [scope, semantics] = instruction.first()?;
                // A subgroup's barrier orders all that a subgroup's fence could.
                if let Some(scope) = self.fence_scope(scope)? {
                    self.emit(code::Op::Fence(scope, self.memories(semantics)?), &[], &[]);
                }
            }
            Op::ControlBarrier => {
                let [execution, scope, semantics] = instruction.first()?;
                let (scope, named) = (self.fence_scope(scope)?, self.memories(semantics)?);
                let is_subgroups = self.scope(execution)?.is_none();
                let mut orders = if scope.is_some() || is_subgroups { named } else { Memories::default() };
                // Every thread has run the fences just before the barrier, so it orders their memories too.
                let mut crosses_groups = scope == Some(Scope::Device) && named.global;
                while let Some(&code::Op::Fence(scope, fenced)) = self.instructions.last().map(|last| &last.op) {
                    orders = Memories { shared: orders.shared | fenced.shared, global: orders.global | fenced.global };
                    crosses_groups |= scope == Scope::Device && fenced.global;
                    self.instructions.pop();
                }
                if crosses_groups {
                    self.emit(code::Op::Fence(Scope::Device, Memories { shared: false, global: true }), &[], &[]);
                }
                if is_subgroups {
                    self.uses_subgroups = true;
                    self.emit(code::Op::SubgroupBarrier(orders), &[], &[]);
                } else {
                    let (place, zero) = (Some(self.instructions.len() as u64), self.constant(0));
                    self.emit(
                        code::Op::Barrier(Barrier { waits: true, reduction: None, place, orders }),
                        &[],
                        &[zero; 3],
                    );
                }
            }
            Op::AssumeTrueKHR => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `None` for a subgroup or less.
    pub fn scope(&self, id: Id) -> Decoded<Option<Scope>> {
        Ok(match spirv::Scope::from_u32(self.module.integer(id)? as u32).ok_or(MISMATCH)? {
            spirv::Scope::Subgroup | spirv::Scope::Invocation => None,
            spirv::Scope::Workgroup => Some(Scope::Block),
            _ => Some(Scope::Device),
        })
    }

    /// Only a coherent buffer's plain accesses can be ordered between workgroups.
    fn fence_scope(&self, id: Id) -> Decoded<Option<Scope>> {
        Ok(self.scope(id)?.map(|scope| if self.has_coherent_memory { scope } else { Scope::Block }))
    }

    fn memories(&self, semantics: Id) -> Decoded<Memories> {
        let semantics = MemorySemantics::from_bits_truncate(self.module.integer(semantics)? as u32);
        // naga names this for `subgroupBarrier()`, which orders both.
        let both = semantics.contains(MemorySemantics::SUBGROUP_MEMORY);
        Ok(Memories {
            shared: both || semantics.contains(MemorySemantics::WORKGROUP_MEMORY),
            global: both || semantics.contains(MemorySemantics::UNIFORM_MEMORY),
        })
    }

    /// Whether an instruction waits for the rest of its subgroup.
    pub fn needs_subgroup(&self, instruction: &Instruction) -> bool {
        match (instruction.op, instruction.operands) {
            (Op::ControlBarrier, &[execution, ..]) => matches!(self.scope(execution), Ok(None)),
            (op, _) => is_subgroup_operation(op),
        }
    }

    pub fn subgroup_operation(&mut self, op: Op, operands: &[u32]) -> Decoded<Vec<Register>> {
        self.uses_subgroups = true;
        let (module, zero) = (self.module, self.constant(0));
        let group_operation = |code: u32| GroupOperation::from_u32(code).ok_or(MISMATCH);
        let cluster = |rest: &[Id]| rest.first().map(|&size| module.integer(size)).transpose();
        let is_fold = (Op::GroupNonUniformIAdd as u32..=Op::GroupNonUniformLogicalXor as u32).contains(&(op as u32));
        Ok(match (op, operands.get(1..).unwrap_or_default()) {
            (Op::GroupNonUniformElect, _) => vec![self.across(arithmetic::vote(op, Number::BOOL), zero, zero)],
            (Op::GroupNonUniformAll | Op::GroupNonUniformAny | Op::GroupNonUniformAllEqual, &[value]) => {
                let value = self.value(value)?;
                let number = value.ty.number()?;
                let votes = Vec::from_iter(
                    value.registers.iter().map(|&it| self.across(arithmetic::vote(op, number), it, zero)),
                );
                vec![self.reduce(Op::LogicalAnd, Number::BOOL, &votes)?]
            }
            (Op::GroupNonUniformBallot, &[value]) => {
                let value = self.scalar(value)?;
                let mask = self.across(arithmetic::vote(op, Number::BOOL), value, zero);
                self.ballot_words(mask)
            }
            (Op::GroupNonUniformBallotBitCount, &[operation, ballot]) => {
                self.ask_ballot(op, Some(group_operation(operation)?), ballot, None)?
            }
            (Op::GroupNonUniformBallotBitExtract, &[ballot, lane]) => self.ask_ballot(op, None, ballot, Some(lane))?,
            (
                Op::GroupNonUniformInverseBallot | Op::GroupNonUniformBallotFindLSB | Op::GroupNonUniformBallotFindMSB,
                &[ballot],
            ) => self.ask_ballot(op, None, ballot, None)?,
            (_, &[operation, value, ref rest @ ..]) if is_fold => {
                let (value, operation, cluster) = (self.value(value)?, group_operation(operation)?, cluster(rest)?);
                let number = value.ty.number()?;
                let function = || arithmetic::fold(op, number, operation, cluster).ok_or(UNKNOWN);
                value.registers.iter().map(|&it| Ok(self.across(function()?, it, zero))).collect::<Decoded<_>>()?
            }
            (_, &[value, ref rest @ ..]) => {
                let (value, cluster) = (self.value(value)?, cluster(rest.get(1..).unwrap_or_default())?);
                let operand = rest.first().map_or(Ok(zero), |&operand| self.scalar(operand))?;
                let function = || arithmetic::exchange(op, cluster).ok_or(UNKNOWN);
                value.registers.iter().map(|&it| Ok(self.across(function()?, it, operand))).collect::<Decoded<_>>()?
            }
            _ => return Err(MISMATCH),
        })
    }

    fn across(&mut self, function: SubgroupFunction, value: Register, operand: Register) -> Register {
        self.produce(code::Op::Subgroup(function), &[value, operand])
    }

    /// With no `lane`, the question is about the thread's own.
    fn ask_ballot(
        &mut self,
        op: Op,
        operation: Option<GroupOperation>,
        ballot: Id,
        lane: Option<Id>,
    ) -> Decoded<Vec<Register>> {
        let ballot = self.value(ballot)?;
        let mask = self.regroup(ballot.registers.get(..2).ok_or(MISMATCH)?, 32, 64)[0];
        let lane = if let Some(lane) = lane { self.scalar(lane)? } else { self.subgroup_lane() };
        let size = self.subgroup_size();
        Ok(vec![self.compute(arithmetic::ballot_query(op, operation), &[mask, lane, size])])
    }
}
