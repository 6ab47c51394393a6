//! Decodes an entry point into the machine's instructions. Every call is inlined, and each number gets a register.

mod builtins;
mod control;
mod extended;
mod memory;
mod pointer;
mod synchronise;
mod tidy;
mod values;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use spirv::Decoration;

use self::pointer::{Pointer, Stored};
use super::types::Type;
use super::{Decoded, EntryPoint, Id, MISMATCH, Member, Module, Problem, arithmetic};
use crate::analysis::{self, Body};
use crate::code::{
    Constants, Dialect, Function, Guard, Instruction, Kernel, Op, Origin, Register, SharedVariable, SourceLine,
};
use crate::lanes::LaneFunction;
use crate::race::SITE_LIMIT;
use crate::{Location, Result, ShaderInfo};

#[derive(Clone)]
struct Value {
    ty: Rc<Type>,
    registers: Rc<[Register]>,
}

/// What an id stands for.
#[derive(Clone)]
enum Meaning {
    Value(Value),
    Pointer(Pointer),
}

/// What a first decoding learns of a thread's own variables, by which a second one places them.
#[derive(Default)]
struct Placement {
    /// Those that are indexed at run time, and so cannot be in registers.
    indexed: HashSet<Id>,
    stored: HashMap<Id, Stored>,
}

struct Builder<'a> {
    module: &'a Module<'a>,
    entry: &'a EntryPoint,
    locate: &'a dyn Fn(Location) -> Location,
    placement: &'a Placement,
    learnt: Placement,
    /// Whether any buffer's plain accesses can be ordered between workgroups.
    has_coherent_memory: bool,

    /// What runs once at the start: it reads the arguments, the uniforms and the built-in inputs.
    prologue: Vec<Instruction>,
    instructions: Vec<Instruction>,
    register_count: Register,
    label_count: usize,
    constants: Constants,
    /// An inlined function's ids get new meanings at each call, since no function calls itself.
    meanings: HashMap<Id, Meaning>,
    /// The functions that are being inlined.
    calls: Vec<Id>,

    /// The registers with each member's address and size.
    members: IndexMap<Member, [Register; 2]>,
    /// The registers of the uniform values that the prologue reads, by base, offset and size.
    uniforms: HashMap<(Register, u64, usize), Vec<Register>>,
    shared: Vec<SharedVariable>,
    private_count: usize,
    uses_subgroups: bool,

    /// The source line of the instruction that is being decoded, if the module tells it.
    line: Option<usize>,
    origin: Origin,
    lines: IndexSet<SourceLine>,
    forms: IndexSet<String>,
}

pub fn kernel(
    module: &Module,
    entry: &EntryPoint,
    locate: &dyn Fn(Location) -> Location,
) -> Result<(Kernel, ShaderInfo)> {
    let unplaced = Placement::default();
    let mut first = Builder::new(module, entry, locate, &unplaced).build()?;
    if first.learnt.indexed.is_empty() {
        return Ok(first.finish());
    }
    let placement = std::mem::take(&mut first.learnt);
    Ok(Builder::new(module, entry, locate, &placement).build()?.finish())
}

impl<'a> Builder<'a> {
    fn new(
        module: &'a Module,
        entry: &'a EntryPoint,
        locate: &'a dyn Fn(Location) -> Location,
        placement: &'a Placement,
    ) -> Builder<'a> {
        let start =
            SourceLine { location: Location { file: module.path.into(), line: 1 }, is_own: false, callers: Vec::new() };
        let is_decorated =
            [Decoration::Coherent, Decoration::Volatile].iter().any(|&what| module.uses_decoration(what));
        Builder {
            module,
            entry,
            locate,
            placement,
            learnt: Placement::default(),
            has_coherent_memory: is_decorated || module.has_vulkan_memory_model,
            prologue: Vec::new(),
            instructions: Vec::new(),
            register_count: 0,
            label_count: 0,
            constants: Constants::default(),
            meanings: HashMap::new(),
            calls: Vec::new(),
            members: IndexMap::new(),
            uniforms: HashMap::new(),
            shared: Vec::new(),
            private_count: 0,
            uses_subgroups: false,
            line: None,
            origin: Origin::default(),
            lines: IndexSet::from([start]),
            forms: IndexSet::new(),
        }
    }

    fn build(mut self) -> Result<Builder<'a>> {
        match self.inline(self.entry.function, &[]) {
            Ok(()) if self.instructions.len() + self.prologue.len() <= INSTRUCTION_LIMIT => Ok(self),
            outcome => {
                let instruction = self.origin.form.map_or("OpEntryPoint", |form| &self.forms[form]);
                let location = self.lines[self.origin.line].location.clone();
                Err(outcome.err().unwrap_or(TOO_LONG).fault(instruction, |kind, problem| kind.at(location, problem)))
            }
        }
    }

    fn finish(mut self) -> (Kernel, ShaderInfo) {
        self.emit_unlisted(Op::Exit, None);
        self.prologue.append(&mut self.instructions);
        let mut body = Body { instructions: self.prologue, register_count: self.register_count as usize };
        tidy::remove_moves(&mut body);
        let body = body.prepare(&mut self.constants);
        let mut functions = vec![Function {
            address: 0,
            start: 0,
            registers: 0..0,
            is_reentrant: false,
            frame_bytes: 0,
            parameters: Vec::new(),
            results: Vec::new(),
        }];
        let (instructions, register_count) = analysis::link(vec![body], &mut functions, self.constants.values.len());
        let kernel = Kernel {
            instructions,
            functions,
            constants: Vec::from_iter(self.constants.values),
            register_count,
            parameters: (0..2 * self.members.len()).map(|index| 8 * index..8 * index + 8).collect(),
            shared: self.shared,
            reserved_shared_bytes: 0,
            dynamic_shared_name: String::new(),
            lines: Vec::from_iter(self.lines),
            forms: Vec::from_iter(self.forms),
            dialect: if self.module.is_wgsl { Dialect::Wgsl } else { Dialect::Glsl },
            private_count: self.private_count,
        };
        let (members, shared_bytes) = (self.members.into_keys().collect(), kernel.static_shared_bytes());
        (kernel, ShaderInfo { members, shared_bytes, uses_subgroups: self.uses_subgroups })
    }

    fn register(&mut self) -> Register {
        self.register_count += 1;
        self.register_count - 1
    }

    fn registers(&mut self, count: usize) -> Vec<Register> {
        (0..count).map(|_| self.register()).collect()
    }

    fn constant(&mut self, value: u64) -> Register {
        self.constants.register(value)
    }

    fn emit(&mut self, op: Op, results: &[Register], sources: &[Register]) {
        self.instructions.push(Instruction::new(op, results, sources, self.origin));
    }

    /// For an instruction that does not make its line one of the kernel's, such as the jump at a closing brace.
    fn emit_unlisted(&mut self, op: Op, guard: Option<Guard>) {
        let origin = Origin { form: None, ..self.origin };
        self.instructions.push(Instruction { guard, ..Instruction::new(op, &[], &[], origin) });
    }

    fn produce(&mut self, op: Op, sources: &[Register]) -> Register {
        let result = self.register();
        self.emit(op, &[result], sources);
        result
    }

    /// Constant operands give a constant, so that specialisation constants decide branches.
    fn compute(&mut self, function: LaneFunction, sources: &[Register]) -> Register {
        if let Some(values) = sources.iter().map(|&source| self.constants.value(source)).collect::<Option<Vec<_>>>() {
            return self.constant(arithmetic::evaluate(&function, &values));
        }
        let zero = self.constant(0);
        let sources: [Register; 4] = std::array::from_fn(|index| sources.get(index).copied().unwrap_or(zero));
        self.produce(Op::Compute(function), &sources)
    }

    fn copy(&mut self, to: &[Register], from: &[Register]) -> Decoded {
        to.iter().zip(from).for_each(|(&to, &from)| self.emit(Op::Move, &[to], &[from]));
        if to.len() == from.len() { Ok(()) } else { Err(MISMATCH) }
    }

    /// Runs `work` with its instructions going to the prologue.
    fn at_start<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (body, form) = (std::mem::take(&mut self.instructions), self.origin.form.take());
        let outcome = work(self);
        self.prologue.append(&mut self.instructions);
        (self.instructions, self.origin.form) = (body, form);
        outcome
    }

    fn meaning(&mut self, id: Id) -> Decoded<Meaning> {
        if let Some(known) = self.meanings.get(&id) {
            return Ok(known.clone());
        }
        let module = self.module;
        let meaning = if let Some(variable) = module.variables.get(&id) {
            Meaning::Pointer(self.at_start(|this| this.declare(id, variable))?)
        } else if let Some(&ty) = module.undefined.get(&id) {
            let ty = module.type_of(ty)?.clone();
            Meaning::Value(Value { registers: self.registers(ty.value_count()?).into(), ty })
        } else {
            let constant = module.constant(id)?;
            let registers = constant.numbers.iter().map(|&number| self.constant(number)).collect();
            Meaning::Value(Value { ty: constant.ty.clone(), registers })
        };
        self.meanings.insert(id, meaning.clone());
        Ok(meaning)
    }

    fn value(&mut self, id: Id) -> Decoded<Value> {
        match self.meaning(id)? {
            Meaning::Value(value) if value.registers.is_empty() => Err(MISMATCH),
            Meaning::Value(value) => Ok(value),
            Meaning::Pointer(_) => Err(Problem::lacks("variable pointers")),
        }
    }

    fn values(&mut self, ids: &[Id]) -> Decoded<Vec<Value>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn scalar(&mut self, id: Id) -> Decoded<Register> {
        Ok(self.value(id)?.registers[0])
    }

    fn define(&mut self, ty: Id, id: Id, registers: Vec<Register>) -> Decoded {
        let ty = self.module.type_of(ty)?.clone();
        if registers.len() != ty.value_count()? {
            return Err(MISMATCH);
        }
        self.meanings.insert(id, Meaning::Value(Value { ty, registers: registers.into() }));
        Ok(())
    }
}

/// Leaves room for the checks that analysis adds.
const INSTRUCTION_LIMIT: usize = SITE_LIMIT / 4;
const TOO_LONG: Problem = Problem::TooLarge("the kernel, with its calls inlined,");
