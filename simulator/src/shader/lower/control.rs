//! Functions, basic blocks and branches.

use std::collections::{BTreeSet, HashMap};

use spirv::{NonsemanticShaderDebuginfo100Op, Op};

use super::{Builder, INSTRUCTION_LIMIT, TOO_LONG};
use crate::code::{self, Guard, Memories, Origin, Register, SourceLine};
use crate::number::loops::lanes;
use crate::shader::binary::{Instruction, literal};
use crate::shader::module::Function;
use crate::shader::{Decoded, Id, MISMATCH, Problem, UNDEFINED};
use crate::{FaultKind, Location};

/// Far more than any shader has, and few enough for this program's stack.
const CALL_DEPTH_LIMIT: usize = 128;

/// One call of a function, as it is inlined.
struct Inlined<'a> {
    function: &'a Function,
    /// The label of the first block. The others follow it, and then the label of the function's end.
    first_label: usize,
    results: &'a [Register],
    /// The blocks that some branch leads to, by position. Those that no constant condition takes are never decoded.
    reached: BTreeSet<usize>,
    pending: BTreeSet<usize>,
    block: Id,
    /// The registers that the edges into a block write for each of its phis.
    incoming: HashMap<Id, Vec<Register>>,
    /// The continue target of each loop that has subgroup operations, by its merge block.
    subgroup_loops: HashMap<Id, Id>,
}

impl<'a> Builder<'a> {
    /// Takes a function whose parameters have their meanings.
    pub fn inline(&mut self, id: Id, results: &[Register]) -> Decoded {
        if self.calls.contains(&id) || self.calls.len() == CALL_DEPTH_LIMIT {
            return Err(Problem::Invalid("is recursive"));
        }
        let module = self.module;
        let function = module.functions.get(&id).filter(|function| !function.blocks.is_empty()).ok_or(UNDEFINED)?;
        let (reached, pending, incoming, subgroup_loops) = ([0].into(), [0].into(), HashMap::new(), HashMap::new());
        let first_label = self.label_count;
        let mut call = Inlined { function, first_label, results, reached, pending, block: 0, incoming, subgroup_loops };
        self.label_count += function.blocks.len() + 1;
        self.calls.push(id);
        // A block's dominators are on every path to it, so its operands are decoded before it.
        while let Some(position) = call.pending.pop_first() {
            let (&label, block) = function.blocks.get_index(position).ok_or(UNDEFINED)?;
            call.block = label;
            self.emit_unlisted(code::Op::Label(first_label + position), None);
            if call.subgroup_loops.values().any(|&target| target == label) {
                self.emit_unlisted(code::Op::SubgroupBarrier(Memories::default()), None);
            }
            for instruction in &module.instructions[block.clone()] {
                if !self.note_line(instruction)? {
                    self.step(instruction, &mut call)?;
                }
                if self.instructions.len() > INSTRUCTION_LIMIT {
                    return Err(TOO_LONG);
                }
            }
            if !self.instructions.last().is_some_and(code::Instruction::always_leaves) {
                return Err(Problem::Invalid("ends a block, but is no branch"));
            }
        }
        self.calls.pop();
        self.emit_unlisted(code::Op::Label(first_label + function.blocks.len()), None);
        Ok(())
    }

    /// Sets the origin of what an instruction becomes. Returns true for one that is only debug information.
    fn note_line(&mut self, instruction: &Instruction) -> Decoded<bool> {
        let module = self.module;
        let is_non_semantic = |set| module.name(set, None).is_some_and(|name| name.starts_with("NonSemantic."));
        let (file, line) = match (instruction.op, instruction.operands) {
            (Op::Line, &[file, line, _]) => (file, line),
            (Op::ExtInst, &[_, _, set, code, ref rest @ ..]) if is_non_semantic(set) => match *rest {
                [source, line, ..] if code == NonsemanticShaderDebuginfo100Op::DebugLine as u32 => {
                    (*module.debug_files.get(&source).ok_or(UNDEFINED)?, module.integer(line)? as u32)
                }
                _ => return Ok(true),
            },
            (Op::NoLine, _) => return Ok(true),
            _ => {
                let unlined = || Location { file: module.path.into(), line: instruction.number };
                let line = self.line.unwrap_or_else(|| self.add_line(unlined(), false));
                self.origin = Origin { line, form: Some(self.forms.insert_full(instruction.name()).0) };
                return Ok(false);
            }
        };
        if line != 0 {
            let location =
                (self.locate)(Location { file: module.name(file, None).unwrap_or(module.path).into(), line });
            self.line = Some(self.add_line(location, true));
        }
        Ok(true)
    }

    fn add_line(&mut self, location: Location, is_own: bool) -> usize {
        self.lines.insert_full(SourceLine { location, is_own, callers: Vec::new() }).0
    }

    fn step(&mut self, instruction: &Instruction, call: &mut Inlined) -> Decoded {
        match instruction.op {
            Op::SelectionMerge => {}
            Op::LoopMerge => {
                let [merge, target] = instruction.first()?;
                if self.has_subgroup_operation(call.function, call.block, merge) {
                    call.subgroup_loops.insert(merge, target);
                    if target == call.block {
                        self.emit_unlisted(code::Op::SubgroupBarrier(Memories::default()), None);
                    }
                }
            }
            Op::Phi => {
                let [ty, id] = instruction.first()?;
                let incoming = call.incoming.get(&id).ok_or(UNDEFINED)?;
                let registers = incoming.iter().map(|&from| self.produce(code::Op::Move, &[from])).collect();
                self.define(ty, id, registers)?;
            }
            Op::Branch => self.branch(instruction.first::<1>()?[0], None, call)?,
            Op::BranchConditional => {
                let [condition, taken, otherwise] = instruction.first()?;
                let condition = self.scalar(condition)?;
                self.choose(&[(condition, taken)], otherwise, call)?;
            }
            Op::Switch => {
                let ([selector, default], cases) = instruction.split()?;
                let selector = self.value(selector)?;
                let number = selector.ty.number()?;
                let case = |case: &[u32]| {
                    let (words, target) = case.split_at(case.len() - 1);
                    let wanted = self.constant(literal(words) & number.mask());
                    (self.compute(lanes!(|a, b| u64::from(a == b)), &[selector.registers[0], wanted]), target[0])
                };
                let cases = Vec::from_iter(cases.chunks(number.bits.div_ceil(32) as usize + 1).map(case));
                self.choose(&cases, default, call)?;
            }
            Op::Return | Op::ReturnValue => {
                if let Some(&value) = instruction.operands.first() {
                    let value = self.value(value)?;
                    self.copy(call.results, &value.registers)?;
                }
                self.emit_unlisted(code::Op::Branch(call.first_label + call.function.blocks.len()), None);
            }
            Op::Unreachable => {
                self.emit_unlisted(code::Op::Fail(FaultKind::Trap, "code that is marked unreachable ran".into()), None);
            }
            Op::FunctionCall => self.call(instruction)?,
            _ => self.decode(instruction)?,
        }
        Ok(())
    }

    fn call(&mut self, instruction: &Instruction) -> Decoded {
        let ([ty, id, callee], arguments) = instruction.split()?;
        let parameters = &self.module.functions.get(&callee).ok_or(UNDEFINED)?.parameters;
        if parameters.len() != arguments.len() {
            return Err(MISMATCH);
        }
        for (&parameter, &argument) in parameters.iter().zip(arguments) {
            let meaning = self.meaning(argument)?;
            self.meanings.insert(parameter, meaning);
        }
        let (results, line) = (self.registers(self.module.type_of(ty)?.value_count()?), self.line);
        self.inline(callee, &results)?;
        self.line = line;
        self.define(ty, id, results)
    }

    /// Goes to the target of the first condition that holds.
    fn choose(&mut self, cases: &[(Register, Id)], otherwise: Id, call: &mut Inlined) -> Decoded {
        for &(condition, target) in cases {
            match self.constants.value(condition) {
                Some(0) => {}
                Some(_) => return self.branch(target, None, call),
                None => self.branch(target, Some(Guard { register: condition, is_negated: false }), call)?,
            }
        }
        self.branch(otherwise, None, call)
    }

    fn branch(&mut self, target: Id, guard: Option<Guard>, call: &mut Inlined) -> Decoded {
        let (position, _, block) = call.function.blocks.get_full(&target).ok_or(UNDEFINED)?;
        let module = self.module;
        for phi in module.instructions[block.clone()].iter().filter(|instruction| instruction.op == Op::Phi) {
            let ([ty, id], edges) = phi.split()?;
            let &[value, _] = edges.as_chunks().0.iter().find(|[_, from]| *from == call.block).ok_or(UNDEFINED)?;
            let count = module.type_of(ty)?.value_count()?;
            let incoming = call.incoming.entry(id).or_insert_with(|| self.registers(count));
            let value = self.value(value)?;
            self.copy(incoming, &value.registers)?;
        }
        // A branch that is never taken keeps the code before a `break` in its loop. So threads that leave in different
        // iterations do not run its subgroup operations together.
        if let Some(&next) = call.subgroup_loops.get(&target).filter(|&&next| next != call.block) {
            let position = call.function.blocks.get_index_of(&next).ok_or(UNDEFINED)?;
            let has_phi = module.instructions[call.function.blocks[position].clone()].iter().any(|it| it.op == Op::Phi);
            if !has_phi || call.reached.contains(&position) {
                let never = Guard { register: self.constant(0), is_negated: false };
                self.jump(position, Some(never), call);
            }
        }
        self.jump(position, guard, call);
        Ok(())
    }

    fn jump(&mut self, position: usize, guard: Option<Guard>, call: &mut Inlined) {
        if call.reached.insert(position) {
            call.pending.insert(position);
        }
        self.emit_unlisted(code::Op::Branch(call.first_label + position), guard);
    }

    /// Whether a loop, or a function that it calls, has one.
    fn has_subgroup_operation(&self, function: &Function, header: Id, merge: Id) -> bool {
        let module = self.module;
        let is_one = |instruction: &Instruction| self.needs_subgroup(instruction);
        let (mut blocks, mut next) = (indexmap::IndexSet::from([merge, header]), 1);
        while let Some(block) = blocks.get_index(next).and_then(|label| function.blocks.get(label)) {
            for instruction in &module.instructions[block.clone()] {
                match (instruction.op, instruction.operands) {
                    (Op::FunctionCall, &[_, _, callee, ..]) if module.reachable(callee).into_iter().any(is_one) => {
                        return true;
                    }
                    // A literal that equals a label can only add blocks.
                    (Op::Branch | Op::BranchConditional | Op::Switch, operands) => {
                        blocks.extend(operands.iter().filter(|label| function.blocks.contains_key(*label)));
                    }
                    _ if is_one(instruction) => return true,
                    _ => {}
                }
            }
            next += 1;
        }
        false
    }
}
