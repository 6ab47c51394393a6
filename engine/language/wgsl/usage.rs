//! Analyses an entry point and its callees: the variables that they read and write, and where they index arrays.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use naga::valid::FunctionInfo;
use naga::{ArraySize, Block, Expression, Function, GlobalVariable, Handle, Module, Statement, TypeInner};

use super::shader::Shader;

/// A global variable, or the part of one that a chain of constant indices selects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessPath {
    pub global: Handle<GlobalVariable>,
    pub path: Vec<u32>,
}

impl AccessPath {
    pub fn member(&self, index: u32) -> AccessPath {
        AccessPath { global: self.global, path: [&self.path[..], &[index]].concat() }
    }

    pub fn overlaps(&self, others: &[AccessPath]) -> bool {
        let nested = |other: &AccessPath| other.path.starts_with(&self.path) || self.path.starts_with(&other.path);
        others.iter().any(|other| other.global == self.global && nested(other))
    }
}

/// Maps (start, end) source offsets to the variable whose runtime-sized array is used there.
pub type Sites = BTreeMap<(usize, usize), Handle<GlobalVariable>>;

#[derive(Default)]
pub struct EntryUsage {
    pub read: Vec<AccessPath>,
    pub written: Vec<AccessPath>,
    /// Each `x[i]` on a runtime-sized array.
    pub indexings: Sites,
    /// The name in each `arrayLength(&x)`.
    pub lengths: Sites,
    pub loops: bool,
    pub subgroups: bool,
}

impl EntryUsage {
    pub fn of(shader: &Shader, entry: usize) -> EntryUsage {
        let mut usage = EntryUsage::default();
        let mut pending = vec![(&shader.module.entry_points[entry].function, shader.info.get_entry_point(entry))];
        let mut seen = BTreeSet::new();
        while let Some((function, info)) = pending.pop() {
            let called = usage.add(&shader.module, function, info).into_iter().filter(|&callee| seen.insert(callee));
            pending.extend(called.map(|callee| (&shader.module.functions[callee], &shader.info[callee])));
        }
        usage
    }

    /// Adds one function's usage, and returns its callees.
    fn add(&mut self, module: &Module, function: &Function, info: &FunctionInfo) -> Vec<Handle<Function>> {
        let mut called = Vec::new();
        // Counts the references that only select a part of an expression or store to it. Any other reads all of it.
        let mut unread = vec![0; function.expressions.len()];
        visit(&function.body, &mut |statement| match *statement {
            Statement::Store { pointer, .. } => {
                unread[pointer.index()] += 1;
                self.written.extend(enclosing(function, pointer));
            }
            Statement::Atomic { pointer, .. } => self.written.extend(enclosing(function, pointer)),
            Statement::Call { function: callee, .. } => called.push(callee),
            Statement::Loop { .. } => self.loops = true,
            Statement::SubgroupBallot { .. }
            | Statement::SubgroupGather { .. }
            | Statement::SubgroupCollectiveOperation { .. } => self.subgroups = true,
            Statement::ControlBarrier(barrier) if barrier.contains(naga::Barrier::SUB_GROUP) => self.subgroups = true,
            _ => {}
        });

        for (handle, expression) in function.expressions.iter() {
            let site = |array| {
                let Range { start, end } = function.expressions.get_span(handle).to_range()?;
                Some(((start, end), access_path(function, array)?.global))
            };
            match *expression {
                Expression::AccessIndex { base, .. } | Expression::Load { pointer: base } => unread[base.index()] += 1,
                Expression::ArrayLength(array) => self.lengths.extend(site(array)),
                Expression::Access { base, .. } => {
                    if let TypeInner::Pointer { base: array, .. } = *info[base].ty.inner_with(&module.types)
                        && let TypeInner::Array { size: ArraySize::Dynamic, .. } = module.types[array].inner
                    {
                        self.indexings.extend(site(base));
                    }
                }
                _ => {}
            }
        }
        let read = function.expressions.iter().filter(|(handle, _)| info[*handle].ref_count > unread[handle.index()]);
        self.read.extend(read.filter_map(|(handle, _)| access_path(function, handle)));
        called
    }
}

fn access_path(function: &Function, expression: Handle<Expression>) -> Option<AccessPath> {
    match function.expressions[expression] {
        Expression::GlobalVariable(global) => Some(AccessPath { global, path: Vec::new() }),
        Expression::AccessIndex { base, index } => Some(access_path(function, base)?.member(index)),
        Expression::Load { pointer } => access_path(function, pointer),
        _ => None,
    }
}

/// The narrowest constant path that contains what `pointer` points to.
fn enclosing(function: &Function, pointer: Handle<Expression>) -> Option<AccessPath> {
    access_path(function, pointer).or_else(|| match function.expressions[pointer] {
        Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => enclosing(function, base),
        _ => None,
    })
}

fn visit(block: &Block, each: &mut impl FnMut(&Statement)) {
    for statement in block {
        each(statement);
        match statement {
            Statement::Block(inner) => visit(inner, each),
            Statement::If { accept: first, reject: second, .. }
            | Statement::Loop { body: first, continuing: second, .. } => {
                visit(first, each);
                visit(second, each);
            }
            Statement::Switch { cases, .. } => cases.iter().for_each(|case| visit(&case.body, each)),
            _ => {}
        }
    }
}
