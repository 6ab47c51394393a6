//! A module's declarations, and the basic blocks of its functions.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexMap;
use spirv::{
    BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, MemoryModel, Op, SourceLanguage, StorageClass,
};

use super::binary::{self, Instruction, string};
use super::constants::Constant;
use super::types::{Shape, Type};
use super::{Decoded, Id, MISMATCH, Problem, UNDEFINED};
use crate::Result;

#[derive(Default)]
pub struct Module<'w> {
    pub(super) path: &'w str,
    pub(super) words: &'w [u32],
    pub(super) instructions: Vec<Instruction<'w>>,
    /// The names of ids and of struct members, the texts of strings, and the names of extended instruction sets.
    names: HashMap<(Id, Option<u32>), String>,
    /// Each with its first operand, or 0.
    decorations: HashMap<(Id, Option<u32>, u32), u32>,
    types: HashMap<Id, Rc<Type>>,
    pub(super) constants: HashMap<Id, Decoded<Constant>>,
    /// The type of each undefined value that is declared outside a function.
    pub(super) undefined: HashMap<Id, Id>,
    pub(super) variables: IndexMap<Id, Variable>,
    pub(super) functions: HashMap<Id, Function>,
    /// The string that names each file of the non-semantic debug information.
    pub(super) debug_files: HashMap<Id, Id>,
    pub(super) is_wgsl: bool,
    pub(super) has_vulkan_memory_model: bool,
    capabilities: Vec<u32>,
    entry_points: Vec<EntryPoint>,
}

/// The entry point of a compute shader.
#[derive(Clone, Debug)]
pub struct EntryPoint {
    pub name: String,
    pub block: [u32; 3],
    pub(super) function: Id,
}

pub struct Variable {
    pub class: StorageClass,
    pub ty: Rc<Type>,
    pub initialiser: Option<Id>,
}

/// Its parts, as positions among the module's instructions.
#[derive(Default)]
pub struct Function {
    pub parameters: Vec<Id>,
    /// By label, without it.
    pub blocks: IndexMap<Id, Range<usize>>,
}

impl<'w> Module<'w> {
    /// Reads `words`, which messages call `path`.
    pub fn read(words: &'w [u32], path: &'w str) -> Result<Module<'w>> {
        let instructions = binary::instructions(words, path)?;
        let (mut module, mut function) = (Module { path, words, ..Module::default() }, None);
        let blame = |instruction: &Instruction, problem: Problem| {
            problem.fault(&instruction.name(), |kind, problem| {
                kind.because(format!("{path}: instruction {}: {problem}", instruction.number))
            })
        };
        for (position, instruction) in instructions.iter().enumerate() {
            module.add(instruction, position, &mut function).map_err(|problem| blame(instruction, problem))?;
        }
        for instruction in instructions.iter().filter(|it| matches!(it.op, Op::ExecutionMode | Op::ExecutionModeId)) {
            module.add_mode(instruction).map_err(|problem| blame(instruction, problem))?;
        }
        // This constant overrides every execution mode.
        let is_size =
            |id: &&Id| module.decoration(**id, None, Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32);
        let stated = module.constants.keys().find(is_size).and_then(|&id| module.constant(id).ok());
        if let Some(&[x, y, z]) = stated.map(|constant| &constant.numbers[..]) {
            module.entry_points.iter_mut().for_each(|entry| entry.block = [x, y, z].map(|size| size as u32));
        }
        Ok(Module { instructions, ..module })
    }

    fn add(&mut self, instruction: &Instruction, position: usize, open: &mut Option<(Id, Function)>) -> Decoded {
        let Some((id, function)) = open else {
            if instruction.op == Op::Function {
                *open = Some((instruction.first::<2>()?[1], Function::default()));
            }
            return self.declare(instruction);
        };
        match instruction.op {
            Op::FunctionParameter => function.parameters.push(instruction.first::<2>()?[1]),
            Op::Label => drop(function.blocks.insert(instruction.first::<1>()?[0], position + 1..position + 1)),
            Op::FunctionEnd => {
                self.functions.insert(*id, std::mem::take(function));
                *open = None;
            }
            _ => function.blocks.last_mut().into_iter().for_each(|(_, block)| block.end = position + 1),
        }
        Ok(())
    }

    fn declare(&mut self, instruction: &Instruction) -> Decoded {
        let first_of = |rest: &[u32]| rest.first().copied().unwrap_or(0);
        match (instruction.op, instruction.operands) {
            (Op::Capability, &[capability]) => self.capabilities.push(capability),
            (Op::MemoryModel, &[_, model]) => self.has_vulkan_memory_model = model == MemoryModel::Vulkan as u32,
            (Op::Source, &[language, ..]) => self.is_wgsl |= language == SourceLanguage::WGSL as u32,
            (Op::Name | Op::String | Op::ExtInstImport, [id, text @ ..]) => {
                self.names.insert((*id, None), string(text));
            }
            (Op::MemberName, [id, member, text @ ..]) => drop(self.names.insert((*id, Some(*member)), string(text))),
            (Op::Decorate, [id, what, rest @ ..]) => drop(self.decorations.insert((*id, None, *what), first_of(rest))),
            (Op::MemberDecorate, [id, member, what, rest @ ..]) => {
                self.decorations.insert((*id, Some(*member), *what), first_of(rest));
            }
            (Op::EntryPoint, [model, function, name @ ..]) if *model == ExecutionModel::GLCompute as u32 => {
                self.entry_points.push(EntryPoint { name: string(name), block: [1; 3], function: *function });
            }
            (Op::ExtInst, &[_, id, _, code, file, ..])
                if code == spirv::NonsemanticShaderDebuginfo100Op::DebugSource as u32 =>
            {
                self.debug_files.insert(id, file);
            }
            (Op::Undef, &[ty, id]) => drop(self.undefined.insert(id, ty)),
            (Op::Variable, [_, id, ..]) => drop(self.variables.insert(*id, self.read_variable(instruction)?)),
            (op, [id, ..]) if op.is_type() || op == Op::TypeForwardPointer => {
                self.types.insert(*id, self.read_type(instruction)?);
            }
            (op, [_, id, ..]) if op.is_constant() => drop(self.constants.insert(*id, self.read_constant(instruction))),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn read_variable(&self, instruction: &Instruction) -> Decoded<Variable> {
        let ([pointer, _, _], rest) = instruction.split()?;
        let Shape::Pointer(class, ty) = &self.type_of(pointer)?.shape else { return Err(MISMATCH) };
        // Before SPIR-V 1.3, a storage buffer was a uniform with this decoration.
        let is_buffer = self.decoration(ty.id, None, Decoration::BufferBlock).is_some();
        let class = if is_buffer { StorageClass::StorageBuffer } else { *class };
        Ok(Variable { class, ty: ty.clone(), initialiser: rest.first().copied() })
    }

    fn add_mode(&mut self, instruction: &Instruction) -> Decoded {
        let &[function, mode, x, y, z] = instruction.operands else { return Ok(()) };
        let block = match ExecutionMode::from_u32(mode) {
            Some(ExecutionMode::LocalSize) => [x, y, z],
            Some(ExecutionMode::LocalSizeId) => {
                [self.integer(x)?, self.integer(y)?, self.integer(z)?].map(|n| n as u32)
            }
            _ => return Ok(()),
        };
        self.entry_points.iter_mut().filter(|entry| entry.function == function).for_each(|entry| entry.block = block);
        Ok(())
    }

    pub fn entry_points(&self) -> &[EntryPoint] {
        &self.entry_points
    }

    /// The names of the capabilities that it declares, such as `Float16`.
    pub fn capabilities(&self) -> impl Iterator<Item = String> {
        self.capabilities.iter().filter_map(|&code| Capability::from_u32(code)).map(|known| format!("{known:?}"))
    }

    pub(super) fn type_of(&self, id: Id) -> Decoded<&Rc<Type>> {
        self.types.get(&id).ok_or(UNDEFINED)
    }

    pub(super) fn name(&self, id: Id, member: Option<u32>) -> Option<&str> {
        self.names.get(&(id, member)).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub(super) fn decoration(&self, id: Id, member: Option<u32>, what: Decoration) -> Option<u32> {
        self.decorations.get(&(id, member, what as u32)).copied()
    }

    pub(super) fn uses_decoration(&self, what: Decoration) -> bool {
        self.decorations.keys().any(|key| key.2 == what as u32)
    }

    /// The instructions of a function, and of those that it may call, each function once.
    pub(super) fn reachable(&self, function: Id) -> Vec<&Instruction<'w>> {
        let (mut functions, mut next, mut found) = (indexmap::IndexSet::from([function]), 0, Vec::new());
        while let Some(id) = functions.get_index(next) {
            let blocks = self.functions.get(id).into_iter().flat_map(|function| function.blocks.values());
            for instruction in blocks.flat_map(|block| &self.instructions[block.clone()]) {
                functions.extend(instruction.operands.get(2).filter(|_| instruction.op == Op::FunctionCall));
                found.push(instruction);
            }
            next += 1;
        }
        found
    }
}
