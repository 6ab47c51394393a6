//! What a module takes from its host: blocks of memory, and specialisation constants.
//!
//! None of this needs the simulator to have the module's instructions, so it also serves a Vulkan driver.

use std::collections::HashMap;

use spirv::{Decoration, Op, StorageClass};

use super::module::Variable;
use super::types::{Number, Shape, Type};
use super::{EntryPoint, Id, Module};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binding {
    pub set: u32,
    pub number: u32,
}

/// A member of a block that is not itself a struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    /// `None` for the push constants.
    pub binding: Option<Binding>,
    pub offset: usize,
}

/// A variable that the host binds.
pub struct Block {
    pub instance_name: Option<String>,
    pub type_name: Option<String>,
    pub kind: BlockKind,
    pub binding: Option<Binding>,
    /// Its size, counting one element of a runtime-sized array.
    pub bytes: usize,
    pub leaves: Vec<Leaf>,
    /// Whether the entry point names it at all.
    pub is_used: bool,
    /// Whether the entry point asks for the length of its runtime-sized array.
    pub is_measured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    Storage,
    Uniform,
    PushConstants,
    /// An image, a sampler, or an array of blocks.
    Other,
}

/// What a block declares of a [`Member`].
pub struct Leaf {
    /// The struct members that lead to it. One with no name is `member_0` and so on.
    pub path: Vec<String>,
    pub offset: usize,
    pub bytes: usize,
    /// `None` for an array of structs.
    pub number: Option<Number>,
    /// The offset of each of its numbers. Empty for a long or runtime-sized array, or one of structs.
    pub number_offsets: Vec<usize>,
    pub is_array: bool,
    /// The stride of a runtime-sized array.
    pub stride: Option<usize>,
    pub is_read: bool,
    pub is_written: bool,
}

pub struct SpecialisationConstant {
    pub name: Option<String>,
    /// Its `constant_id`.
    pub id: u32,
    pub number: Number,
    /// Where its value is among the module's words.
    position: usize,
}

/// A variable, and the members within it that a pointer has gone through. An index that is not constant ends them.
#[derive(Clone)]
struct Path {
    variable: Id,
    indices: Vec<Option<u64>>,
}

#[derive(Default)]
struct Usage {
    read: Vec<Path>,
    written: Vec<Path>,
    measured: Vec<Path>,
}

impl SpecialisationConstant {
    /// Writes a value's bits into a copy of the module's words. A narrow signed value comes extended to 32 bits.
    pub fn set(&self, words: &mut [u32], bits: u64) {
        if self.number == Number::BOOL {
            let op = if bits == 0 { Op::SpecConstantFalse } else { Op::SpecConstantTrue };
            words[self.position - 3] = 3 << 16 | op as u32;
            return;
        }
        for word in 0..self.number.bits.div_ceil(32) as usize {
            words[self.position + word] = (bits >> (32 * word)) as u32;
        }
    }
}

impl Module<'_> {
    pub fn specialisation_constants(&self) -> Vec<SpecialisationConstant> {
        let is_settable = |op| matches!(op, Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse);
        let found = self.instructions.iter().filter(|it| is_settable(it.op)).filter_map(|instruction| {
            let ([ty, id], value) = instruction.split().ok()?;
            let number = self.type_of(ty).ok()?.number().ok()?;
            (value.len() == if number == Number::BOOL { 0 } else { number.bits.div_ceil(32) as usize }).then_some(())?;
            let (name, id) = (self.name(id, None).map(String::from), self.decoration(id, None, Decoration::SpecId)?);
            Some(SpecialisationConstant { name, id, number, position: instruction.start + 2 })
        });
        found.collect()
    }

    /// The module's words, with the number that `new_number` gives each binding within its set.
    pub fn with_binding_numbers(&self, new_number: impl Fn(Binding) -> u32) -> Vec<u32> {
        let mut words = self.words.to_vec();
        for instruction in self.instructions.iter().filter(|instruction| instruction.op == Op::Decorate) {
            if let &[id, what, _] = instruction.operands
                && what == Decoration::Binding as u32
            {
                words[instruction.start + 2] = self.binding(id).map_or(0, &new_number);
            }
        }
        words
    }

    /// Takes from a copy of its `words` each request to unroll a loop, which changes no result.
    pub fn keep_loops_rolled(&self, words: &mut [u32]) {
        let loops = self.instructions.iter().filter(|it| it.op == Op::LoopMerge && it.operands.len() > 2);
        loops.for_each(|merge| words[merge.start + 2] &= !spirv::LoopControl::UNROLL.bits());
    }

    pub(super) fn binding(&self, variable: Id) -> Option<Binding> {
        let set = self.decoration(variable, None, Decoration::DescriptorSet).unwrap_or(0);
        Some(Binding { set, number: self.decoration(variable, None, Decoration::Binding)? })
    }

    /// Every block of the module, with what an entry point does to it.
    pub fn blocks(&self, entry: &EntryPoint) -> Vec<Block> {
        let usage = self.usage(entry);
        let block = |(&id, variable): (&Id, &Variable)| {
            let kind = match (variable.class, &variable.ty.shape) {
                (StorageClass::PushConstant, _) => BlockKind::PushConstants,
                (StorageClass::StorageBuffer, Shape::Struct(_)) => BlockKind::Storage,
                (StorageClass::Uniform, Shape::Struct(_)) => BlockKind::Uniform,
                (StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::UniformConstant, _) => {
                    BlockKind::Other
                }
                _ => return None,
            };
            let (mut leaves, whole) = (Vec::new(), Path { variable: id, indices: Vec::new() });
            self.add_leaves(&variable.ty, &whole, &[], 0, &usage, &mut leaves);
            Some(Block {
                instance_name: self.name(id, None).map(String::from),
                type_name: self.name(variable.ty.id, None).map(String::from),
                kind,
                binding: self.binding(id),
                bytes: variable.ty.bytes,
                leaves,
                is_used: [&usage.read, &usage.written, &usage.measured].iter().any(|paths| whole.overlaps(paths)),
                is_measured: whole.overlaps(&usage.measured),
            })
        };
        self.variables.iter().filter_map(block).collect()
    }

    fn add_leaves(&self, ty: &Type, at: &Path, names: &[String], offset: usize, usage: &Usage, leaves: &mut Vec<Leaf>) {
        if let Shape::Struct(fields) = &ty.shape {
            for (field, index) in fields.iter().zip(0u32..) {
                let name = self.name(ty.id, Some(index)).map_or_else(|| format!("member_{index}"), String::from);
                let (at, names) = (at.within([Some(index.into())]), [names, &[name]].concat());
                self.add_leaves(&field.ty, &at, &names, offset + field.offset, usage, leaves);
            }
            return;
        }
        let stride = if let Shape::List { length: None, stride, .. } = ty.shape { Some(stride) } else { None };
        let number = ty.number().ok();
        let numbers = number.filter(|_| stride.is_none()).and_then(|_| ty.numbers().ok()).unwrap_or_default();
        leaves.push(Leaf {
            path: names.to_vec(),
            offset,
            bytes: ty.bytes,
            number,
            number_offsets: numbers.into_iter().map(|(_, offset)| offset).collect(),
            is_array: matches!(ty.shape, Shape::List { is_array: true, .. }),
            stride,
            is_read: at.overlaps(&usage.read) || stride.is_some() && at.overlaps(&usage.measured),
            is_written: at.overlaps(&usage.written),
        });
    }

    fn usage(&self, entry: &EntryPoint) -> Usage {
        let whole = |&variable: &Id| (variable, Path { variable, indices: Vec::new() });
        let (mut pointers, mut usage) =
            (HashMap::<Id, Path>::from_iter(self.variables.keys().map(whole)), Usage::default());
        for instruction in self.reachable(entry.function) {
            let operands = instruction.operands;
            let operand = |position: usize| operands.get(position..=position).unwrap_or_default();
            let rest = operands.get(2..).unwrap_or_default();
            let paths = |ids: &[Id]| Vec::from_iter(ids.iter().filter_map(|id| pointers.get(id).cloned()));
            let (read, written) = match instruction.op {
                Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject => {
                    let indices = rest.iter().skip(1).map(|&index| self.integer(index).ok());
                    let inner = paths(operand(2)).first().map(|base| (operands[1], base.within(indices)));
                    pointers.extend(inner);
                    continue;
                }
                Op::ArrayLength => {
                    usage.measured.extend(paths(operand(2)));
                    continue;
                }
                Op::Load
                | Op::AtomicLoad
                | Op::CooperativeMatrixLoadKHR
                | Op::CooperativeMatrixLoadNV
                | Op::CooperativeMatrixLoadTensorNV => (operand(2), &[][..]),
                Op::Store
                | Op::AtomicStore
                | Op::CooperativeMatrixStoreKHR
                | Op::CooperativeMatrixStoreNV
                | Op::CooperativeMatrixStoreTensorNV => (&[][..], operand(0)),
                Op::CopyMemory => (operand(1), operand(0)),
                // The pointer is not followed from here.
                Op::FunctionCall | Op::Select | Op::Phi | Op::PtrAccessChain | Op::ImageTexelPointer => (rest, rest),
                op if super::arithmetic::is_atomic_update(op) => (operand(2), operand(2)),
                _ => continue,
            };
            usage.read.extend(paths(read));
            usage.written.extend(paths(written));
        }
        usage
    }
}

impl Path {
    fn within(&self, indices: impl IntoIterator<Item = Option<u64>>) -> Path {
        Path { variable: self.variable, indices: self.indices.iter().copied().chain(indices).collect() }
    }

    fn overlaps(&self, others: &[Path]) -> bool {
        let is_nested = |other: &Path| self.indices.iter().zip(&other.indices).all(|(own, other)| own == other);
        others.iter().any(|other| other.variable == self.variable && is_nested(other))
    }
}
