//! Reads `[functions]`: PyTorch functions that formulas can call. Each is traced when a formula first calls it, and again
//! only for arguments that no earlier trace holds for.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::lower::{Body, CustomFunctions, Described, Scope};
use kernspec_oracles::syntax::{self, Expr};

use super::Location;
use super::file::{File, Word};
use super::wire::{Named, Text};
use crate::language::python::{Trace, Tracer};

type Arguments = [(Option<String>, Described)];

#[derive(Default)]
pub struct Functions {
    /// Each function's file, and its name there.
    declared: IndexMap<String, (PathBuf, String)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tracer: Option<Tracer>,
    traced: Vec<Traced>,
    read: BTreeSet<PathBuf>,
}

struct Traced {
    name: String,
    /// With every axis of length zero.
    arguments: Vec<(Option<String>, Described)>,
    guards: Vec<Expr>,
    body: &'static Body,
}

impl Functions {
    pub(super) fn read(file: &File, table: &Named<Text>, location: &Location) -> Result<Functions> {
        let declared = file.table(table, |text| {
            let Word { text, span } = file.word(text);
            let Some((path, function)) = text.rsplit_once(':').filter(|(_, function)| !function.is_empty()) else {
                return Err(span.error("this names no function").help("write it as \"ref.py:rms_norm\""));
            };
            let path = location.resolve(path);
            if !path.is_file() {
                let error = span.error(format!("{} is no file", path.display()));
                return Err(error.help("paths in a spec are relative to the spec's own folder"));
            }
            Ok((path, function.into()))
        })?;
        Ok(Functions { declared, ..Functions::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.declared.is_empty()
    }

    /// Their files, and the user's others that Python has read for them so far.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        self.declared.values().map(|(path, _)| path.clone()).chain(self.state().read.clone()).collect()
    }

    /// Ends Python, which holds hundreds of megabytes, until the next trace.
    pub fn rest(&self) {
        self.state().tracer = None;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CustomFunctions for Functions {
    fn names(&self) -> Vec<&str> {
        self.declared.keys().map(String::as_str).collect()
    }

    fn body(&self, name: &str, arguments: &Arguments) -> std::result::Result<&'static Body, String> {
        let (mut state, mut shapes, mut shapeless) = (self.state(), Vec::new(), arguments.to_vec());
        shapeless.iter_mut().for_each(|(_, value)| take_shapes(value, &mut shapes));
        let holds = |known: &&Traced| known.name == name && known.arguments == shapeless && known.holds_for(&shapes);
        if let Some(known) = state.traced.iter().find(holds) {
            return Ok(known.body);
        }
        let ((path, function), tracer) = (&self.declared[name], state.tracer.take().map_or_else(Tracer::start, Ok)?);
        let Trace { tensors, guards, lets, result, read } =
            state.tracer.insert(tracer).trace(path, function, arguments)?;
        state.read.extend(read);
        let parse = |text: &String| {
            syntax::parse(text, Span::default()).map_err(|error| format!("in `{name}`: {}", error.message))
        };
        let lets = lets
            .iter()
            .map(|(name, text)| Ok((name.clone(), parse(text)?)))
            .collect::<std::result::Result<_, String>>()?;
        // Graphs of any lifetime borrow it.
        let body = Box::leak(Box::new(Body { tensors, lets, result: parse(&result)? }));
        let guards = guards.iter().map(parse).collect::<std::result::Result<_, _>>()?;
        state.traced.push(Traced { name: name.into(), arguments: shapeless, guards, body });
        Ok(body)
    }
}

impl Traced {
    fn holds_for(&self, shapes: &[Vec<usize>]) -> bool {
        let mut scope = Scope::default();
        for ((_, names), shape) in self.body.tensors.iter().zip(shapes) {
            names.iter().zip(shape).for_each(|(name, &length)| scope.define_scalar(name, Scalar::Int(length as i64)));
        }
        self.guards.iter().all(|guard| scope.scalar(guard).is_ok_and(|holds| holds.to_f64() != 0.0))
    }
}

fn take_shapes(value: &mut Described, shapes: &mut Vec<Vec<usize>>) {
    match value {
        Described::Tensor { shape, .. } => {
            shapes.push(shape.clone());
            shape.fill(0);
        }
        Described::List(items) => items.iter_mut().for_each(|item| take_shapes(item, shapes)),
        _ => {}
    }
}

impl fmt::Debug for Functions {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.declared.fmt(formatter)
    }
}
