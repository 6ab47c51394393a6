//! Loads, stores and atomics.

use std::rc::Rc;

use spirv::{MemoryAccess, MemorySemantics, Op, StorageClass};

use super::pointer::{Pointer, Stored, Target};
use super::{Builder, Meaning};
use crate::code::{self, Access, Register, Scope, Space, Strength};
use crate::number::loops::{lanes, per_lane};
use crate::shader::binary::Instruction;
use crate::shader::types::Shape;
use crate::shader::{Decoded, Id, MISMATCH, Number, Problem, arithmetic};

/// The most bytes that the machine moves at once.
const ACCESS_LIMIT: usize = 16;

impl Builder<'_> {
    /// Returns false for an instruction that is not about memory.
    pub fn access_memory(&mut self, instruction: &Instruction) -> Decoded<bool> {
        match instruction.op {
            Op::Variable => {
                let [_, id] = instruction.first()?;
                let pointer = self.declare(id, &self.module.read_variable(instruction)?)?;
                self.meanings.insert(id, Meaning::Pointer(pointer));
            }
            Op::AccessChain | Op::InBoundsAccessChain => {
                let ([_, id, base], indices) = instruction.split()?;
                let (base, indices) = (self.pointer(base)?, self.values(indices)?);
                let pointer = self.access_chain(base, &indices)?;
                self.meanings.insert(id, Meaning::Pointer(pointer));
            }
            Op::CopyObject => {
                let [_, id, original] = instruction.first()?;
                let meaning = self.meaning(original)?;
                self.meanings.insert(id, meaning);
            }
            Op::Load => {
                let ([ty, id, pointer], flags) = instruction.split()?;
                let (mut pointer, flags) = (self.pointer(pointer)?, flags.first().copied().unwrap_or(0));
                pointer.is_coherent |= flags & MemoryAccess::NON_PRIVATE_POINTER.bits() != 0;
                pointer.is_volatile |= flags & MemoryAccess::VOLATILE.bits() != 0;
                let registers = self.load(&pointer)?;
                self.define(ty, id, registers)?;
            }
            Op::Store => {
                let [pointer, value] = instruction.first()?;
                let (pointer, value) = (self.pointer(pointer)?, self.value(value)?);
                self.store(&pointer, &value.registers)?;
            }
            Op::CopyMemory => {
                let [to, from] = instruction.first()?;
                let (to, from) = (self.pointer(to)?, self.pointer(from)?);
                let registers = self.load(&from)?;
                self.store(&to, &registers)?;
            }
            Op::ArrayLength => {
                let [ty, id, block, member] = instruction.first()?;
                let block = self.pointer(block)?;
                let array = self.part(block, member as usize)?;
                let (&Target::Member(size), &Shape::List { stride: stride @ 1.., .. }) =
                    (&array.target, &array.ty.shape)
                else {
                    return Err(MISMATCH);
                };
                let length = self.compute(per_lane(move |[size, ..]| size / stride as u64), &[size]);
                self.define(ty, id, vec![length])?;
            }
            Op::AtomicStore => {
                let [pointer, scope, semantics, value] = instruction.first()?;
                let ((access, address), value) =
                    (self.atomic_access(pointer, scope, semantics, true)?, self.scalar(value)?);
                self.emit(code::Op::Store(access), &[], &[address, value]);
            }
            Op::AtomicLoad => {
                let [ty, id, pointer, scope, semantics] = instruction.first()?;
                let (access, address) = self.atomic_access(pointer, scope, semantics, false)?;
                let value = self.produce(code::Op::Load(access), &[address]);
                self.define(ty, id, vec![value])?;
            }
            op if arithmetic::is_atomic_update(op) => {
                let ([ty, id, pointer, scope, semantics], operands) = instruction.split()?;
                let (access, address) = self.atomic_access(pointer, scope, semantics, true)?;
                let (update, function) = arithmetic::atomic(op, self.module.type_of(ty)?.number()?)?;
                let sources = match *operands {
                    [_, new, expected] => [address, self.scalar(expected)?, self.scalar(new)?],
                    [value] => [address, self.scalar(value)?, self.constant(0)],
                    _ => [address, self.constant(0), self.constant(0)],
                };
                let old = self.produce(code::Op::Atomic(access, update, function), &sources);
                self.define(ty, id, vec![old])?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn load(&mut self, pointer: &Pointer) -> Decoded<Vec<Register>> {
        let (count, start) = (pointer.ty.value_count()?, pointer.offset as usize);
        let pointer = &self.checked_for_reading(pointer);
        let mut loaded = Vec::new();
        match &pointer.target {
            Target::Registers(registers) => {
                let own = registers.get(start..start + count).ok_or(MISMATCH)?;
                // A built-in input never changes, so it needs no copy.
                let is_fixed = pointer.class == StorageClass::Input;
                loaded.extend(own.iter().map(|&it| if is_fixed { it } else { self.produce(code::Op::Move, &[it]) }));
            }
            Target::Table(numbers) => {
                for position in self.positions(pointer, count) {
                    loaded.push(self.produce(code::Op::LookUp(numbers.clone()), &[position]));
                }
            }
            Target::Private => {
                let name = pointer.name.split('[').next().unwrap_or_default();
                for position in self.positions(pointer, count) {
                    loaded.push(self.produce(code::Op::ReadPrivate(name.into()), &[position]));
                }
            }
            Target::Block => {
                for index in 0..pointer.ty.length() {
                    let member = self.part(pointer.clone(), index)?;
                    loaded.extend(self.load(&member)?);
                }
            }
            Target::Shared | Target::Member(_) => {
                let (address, strength) = (self.address(pointer), self.read_strength(pointer));
                let is_uniform = matches!(pointer.class, StorageClass::Uniform | StorageClass::PushConstant);
                let is_array =
                    pointer.is_indexed() || pointer.name.contains('[') && pointer.class == StorageClass::Uniform;
                for access in accesses(pointer)? {
                    let read = |this: &mut Self| {
                        let results = this.registers(access.bytes / access.element_bytes);
                        this.emit(code::Op::Load(Access { strength, ..access }), &results, &[address]);
                        results
                    };
                    // An element of a uniform array may be past its tensor's end, so it is read only where it is used.
                    if !is_uniform || is_array {
                        loaded.extend(read(self));
                        continue;
                    }
                    let key = (address, access.offset, access.bytes);
                    let results = self.uniforms.get(&key).cloned().unwrap_or_else(|| self.at_start(read));
                    loaded.extend(&results);
                    self.uniforms.insert(key, results);
                }
            }
        }
        Ok(loaded)
    }

    pub fn store(&mut self, pointer: &Pointer, mut values: &[Register]) -> Decoded {
        let (count, start) = (pointer.ty.value_count()?, pointer.offset as usize);
        if values.len() != count {
            return Err(MISMATCH);
        }
        self.check_indices(pointer, true);
        let mut take = |count: usize| values.split_off(..count).ok_or(MISMATCH);
        match &pointer.target {
            Target::Registers(_) if pointer.class == StorageClass::Input => return Err(MISMATCH),
            Target::Registers(registers) => {
                let values = take(count)?;
                self.note_store(pointer.variable, values, count == registers.len() && !pointer.is_indexed());
                self.copy(registers.get(start..start + count).ok_or(MISMATCH)?, values)?;
            }
            Target::Table(_) => {}
            Target::Private => {
                for (position, &value) in self.positions(pointer, count).into_iter().zip(take(count)?) {
                    self.emit(code::Op::WritePrivate, &[], &[position, value]);
                }
            }
            Target::Block => {
                for index in 0..pointer.ty.length() {
                    let member = self.part(pointer.clone(), index)?;
                    self.store(&member, take(member.ty.count)?)?;
                }
            }
            Target::Shared | Target::Member(_) => {
                let address = self.address(pointer);
                // A volatile store may set a flag that another thread polls.
                let strength = if pointer.is_volatile { Strength::RELAXED } else { Strength::Plain };
                for access in accesses(pointer)? {
                    let sources = [&[address], take(access.bytes / access.element_bytes)?].concat();
                    self.emit(code::Op::Store(Access { strength, ..access }), &[], &sources);
                }
            }
        }
        Ok(())
    }

    fn note_store(&mut self, variable: Id, values: &[Register], is_whole: bool) {
        let numbers: Option<Rc<[u64]>> = values.iter().map(|&value| self.constants.value(value)).collect();
        let stored = numbers.filter(|_| is_whole).map_or(Stored::Various, Stored::Constant);
        let is_new = self.learnt.stored.get(&variable).is_some_and(|earlier| *earlier != stored);
        self.learnt.stored.insert(variable, if is_new { Stored::Various } else { stored });
    }

    /// The position of each of a value's numbers, in a table or among the thread's private numbers.
    fn positions(&mut self, pointer: &Pointer, count: usize) -> Vec<Register> {
        let base = self.address(pointer);
        let position =
            |offset: u64| if offset == 0 { base } else { self.compute(lanes!(|a| a.wrapping_add(offset)), &[base]) };
        (pointer.offset..pointer.offset + count as u64).map(position).collect()
    }

    fn address(&mut self, pointer: &Pointer) -> Register {
        pointer.dynamic.unwrap_or_else(|| self.constant(0))
    }

    fn read_strength(&self, pointer: &Pointer) -> Strength {
        match pointer.class {
            _ if pointer.is_volatile => Strength::Volatile,
            StorageClass::StorageBuffer if pointer.is_coherent => Strength::Uncached,
            // In any other module no fence reaches past the workgroup, and a plain read is checked more exactly.
            StorageClass::StorageBuffer if self.has_coherent_memory => Strength::NonCoherent,
            _ => Strength::Plain,
        }
    }

    /// Also returns the register of its address.
    fn atomic_access(&mut self, pointer: Id, scope: Id, semantics: Id, is_write: bool) -> Decoded<(Access, Register)> {
        let pointer = self.pointer(pointer)?;
        if !matches!((&pointer.target, &pointer.ty.shape), (Target::Shared | Target::Member(_), Shape::Number(_))) {
            return Err(Problem::lacks("atomics on anything but a number in a buffer or in shared memory"));
        }
        self.check_indices(&pointer, is_write);
        let semantics = MemorySemantics::from_bits_truncate(self.module.integer(semantics)? as u32);
        let both = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::SEQUENTIALLY_CONSISTENT;
        let strength = Strength::Atomic {
            scope: self.scope(scope)?.unwrap_or(Scope::Block),
            acquires: semantics.intersects(MemorySemantics::ACQUIRE | both),
            releases: semantics.intersects(MemorySemantics::RELEASE | both),
        };
        Ok((Access { strength, ..accesses(&pointer)?[0] }, self.address(&pointer)))
    }
}

/// Splits a value into accesses. Neighbouring numbers of one size share an access where that is surely aligned.
fn accesses(pointer: &Pointer) -> Decoded<Vec<Access>> {
    let space = if matches!(pointer.target, Target::Shared) { Space::Shared } else { Space::Global };
    let (numbers, mut accesses) = (pointer.ty.numbers()?, Vec::new());
    let mut rest = &numbers[..];
    while let Some(&(first, start)) = rest.first() {
        let (element_bytes, offset) = (first.bytes(), pointer.offset + start as u64);
        let is_next = |(index, (number, at)): &(usize, &(Number, usize))| {
            number.bytes() == element_bytes && *at == start + index * element_bytes
        };
        let aligned = pointer.alignment.min(1 << (offset | ACCESS_LIMIT as u64).trailing_zeros());
        let run = rest.iter().enumerate().take((aligned / element_bytes).max(1)).take_while(is_next).count();
        let count = 1 << run.ilog2();
        accesses.push(Access { offset, element_bytes, ..Access::plain(space, count * element_bytes) });
        rest = &rest[count..];
    }
    Ok(accesses)
}
