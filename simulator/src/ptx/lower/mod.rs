//! Decodes a kernel, and the functions that it can reach, into the machine's instructions.

mod control;
mod function;
mod memory;
mod modifiers;
mod moves;
mod scope;
mod synchronise;
mod tensor;

use std::collections::HashMap;

use indexmap::IndexSet;

use self::function::FunctionBuilder;
use super::declaration::Declaration;
use super::module::Module;
use super::positions::Files;
use super::variables::{source_name, stored_functions};
use crate::analysis::{self, Body};
use crate::code::{Constants, Dialect, Function, Kernel, Op, SharedVariable, SourceLine};
use crate::memory::address;
use crate::race::SITE_LIMIT;
use crate::{FaultKind, Location, Result};

/// Why an instruction could not be decoded.
enum Problem {
    Invalid(String),
    /// The simulator lacks the instruction, or the thing that is named. That matters only where a kernel reaches it.
    Unknown(Option<String>),
}

type Decoded<T = ()> = std::result::Result<T, Problem>;

const RESERVED_SHARED_BYTES: usize = 1024;

const UNKNOWN: Problem = Problem::Unknown(None);

/// What the functions of one kernel share.
struct KernelBuilder<'a> {
    module: &'a Module<'a>,
    files: &'a Files,
    constants: Constants,
    lines: IndexSet<SourceLine>,
    forms: IndexSet<String>,
    /// The module's functions that are needed so far.
    needed: IndexSet<usize>,
    shared: Vec<SharedVariable>,
    module_shared: HashMap<usize, u64>,
    reserved_shared: Option<u64>,
    dynamic_shared_name: String,
}

/// Decodes one of the module's functions as a kernel.
pub fn kernel(module: &Module, entry: usize, files: &Files) -> Result<Kernel> {
    let mut builder = KernelBuilder {
        module,
        files,
        constants: Constants::default(),
        lines: IndexSet::new(),
        forms: IndexSet::new(),
        needed: IndexSet::from([entry]),
        shared: Vec::new(),
        module_shared: HashMap::new(),
        reserved_shared: None,
        dynamic_shared_name: String::new(),
    };
    let (mut bodies, mut functions, mut callees) = (Vec::new(), Vec::<Function>::new(), Vec::new());
    while let Some(&index) = builder.needed.get_index(bodies.len()) {
        let (body, function) = FunctionBuilder::build(&mut builder, index)?;
        let body = body.prepare(&mut builder.constants);
        callees.push(builder.need_callees(&body));
        bodies.push(body);
        functions.push(function);
    }
    builder.refuse_unknown(&bodies, &callees)?;
    for (index, function) in functions.iter_mut().enumerate() {
        let mut calls = reachable(&callees, index).into_iter().flat_map(|caller| &callees[caller]);
        function.is_reentrant = calls.any(|callee| callee.is_none_or(|callee| callee == index));
    }

    let (instructions, register_count) = analysis::link(bodies, &mut functions, builder.constants.values.len());
    if instructions.len() > SITE_LIMIT {
        let name = module.functions[entry].name;
        return Err(FaultKind::Limit.because(format!("`{name}` has over {SITE_LIMIT} instructions")));
    }
    Ok(Kernel {
        instructions,
        parameters: std::mem::take(&mut functions[0].parameters),
        functions,
        constants: Vec::from_iter(builder.constants.values),
        register_count,
        shared: builder.shared,
        reserved_shared_bytes: builder.reserved_shared.map_or(0, |_| RESERVED_SHARED_BYTES),
        dynamic_shared_name: builder.dynamic_shared_name,
        lines: Vec::from_iter(builder.lines),
        forms: Vec::from_iter(builder.forms),
        dialect: Dialect::Cuda,
        private_count: 0,
    })
}

/// For each function, the one that each of its calls names. `None` for a call through a pointer.
type Callees = [Vec<Option<usize>>];

/// A function, and those that it reaches by name.
fn reachable(callees: &Callees, start: usize) -> IndexSet<usize> {
    let (mut reached, mut next) = (IndexSet::from([start]), 0);
    while let Some(&function) = reached.get_index(next) {
        reached.extend(callees[function].iter().flatten());
        next += 1;
    }
    reached
}

impl KernelBuilder<'_> {
    fn need_callees(&mut self, body: &Body) -> Vec<Option<usize>> {
        let calls = body.instructions.iter().filter(|instruction| matches!(instruction.op, Op::Call(_)));
        let callees =
            Vec::from_iter(calls.map(|call| self.need(address::function_at(self.constants.value(call.sources[0])?)?)));
        if callees.contains(&None) {
            stored_functions(self.module).into_iter().for_each(|function| _ = self.need(function));
        }
        callees
    }

    /// Queues a function for decoding, if it has a body, and returns its index in the kernel.
    fn need(&mut self, function: usize) -> Option<usize> {
        let definition = self.module.functions.get(function)?;
        (definition.body.is_some() && !definition.is_kernel).then(|| self.needed.insert_full(function).0)
    }

    /// A function that only a pointer leads to fails when it is called.
    fn refuse_unknown(&self, bodies: &[Body], callees: &Callees) -> Result<()> {
        for instruction in reachable(callees, 0).into_iter().flat_map(|function| &bodies[function].instructions) {
            if let Op::Fail(kind @ FaultKind::Unsupported, message) = &instruction.op {
                return Err(kind.at(self.lines[instruction.origin.line].location.clone(), message));
            }
        }
        Ok(())
    }

    /// The shared memory that the system sets aside in each block, where cooperative groups keep their barriers.
    fn reserved_shared(&mut self) -> Result<u64> {
        let (name, bytes, values) = ("reserved", Some(RESERVED_SHARED_BYTES), Vec::new());
        let declared = Declaration {
            name,
            space: "shared",
            type_name: "b8",
            alignment: 16,
            bytes,
            numbered: None,
            values,
            line: 1,
        };
        let address = self.reserved_shared.map_or_else(|| self.place_shared(&declared), Ok)?;
        Ok(*self.reserved_shared.insert(address))
    }

    /// Lays out a shared variable as a GPU does, after the earlier ones, and returns its address.
    fn place_shared(&mut self, declared: &Declaration) -> Result<u64> {
        let name = source_name(declared.name);
        let Some(bytes) = declared.bytes else {
            self.dynamic_shared_name = name;
            return Ok(address::DYNAMIC_SHARED);
        };
        let start = self.shared.last().map_or(0, |last| last.bytes.end).next_multiple_of(declared.alignment);
        let address = address::of_shared(self.shared.len(), start..start + bytes).ok_or_else(|| {
            let location = Location { file: self.module.path.to_owned(), line: declared.line };
            FaultKind::Limit.at(location, format!("`{name}` takes the kernel past the limit on shared memory"))
        })?;
        self.shared.push(SharedVariable { name, bytes: start..start + bytes, starts_as_zeros: false });
        Ok(address)
    }
}
