//! Compile-time control flow for built-in formulas: they inspect their arguments and pick a branch before any data is
//! seen.

use super::Body::{Lazy, Native};
use super::{Call, Definition};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::graph::{Checked, Kind, NodeId};
use crate::lower::{Scope, Value};
use crate::syntax::Argument;

pub const DEFINITIONS: &[Definition] = &[
    ("_if(condition, then, otherwise)", Lazy(|scope, arguments, _| branch(scope, arguments))),
    ("_choose(name, names, values)", Native(choose)),
    ("_require(condition, message, x)", Native(require)),
    ("_is_none(x)", Native(|call| answer(call, call.is_none(0)))),
    ("_is_condition(x)", Native(|call| call.tensor(0).and_then(|x| has_kind(call, x, Kind::Bool)))),
    ("_rank(x)", Native(rank)),
];

/// `_if`. Lowers only the branch that is taken, so the other one may be invalid.
fn branch(scope: &mut Scope, arguments: &[Argument]) -> Result<Value> {
    let holds = scope.scalar(&arguments[0].value)?.to_f64() != 0.0;
    scope.lower(&arguments[if holds { 1 } else { 2 }].value)
}

fn choose(call: &mut Call) -> Checked<NodeId> {
    let graph = &call.scope.graph;
    let names = call.values[1].items().iter().map(|name| name.text(graph)).collect::<Checked<Vec<_>>>()?;
    let name = call.text(0)?;
    let position = names.iter().position(|known| *known == name).ok_or(format!("{name:?} is none of {names:?}"))?;
    call.values[2].items()[position].tensor(&mut call.scope.graph)
}

fn require(call: &mut Call) -> Checked<NodeId> {
    if call.flag(0)? { call.tensor(2) } else { Err(call.text(1)?.to_owned()) }
}

fn answer(call: &mut Call, holds: bool) -> Checked<NodeId> {
    Ok(call.graph().constant(Scalar::Bool(holds)))
}

fn has_kind(call: &mut Call, x: NodeId, kind: Kind) -> Checked<NodeId> {
    answer(call, call.scope.graph[x].kind == kind)
}

fn rank(call: &mut Call) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    let rank = call.shape_of(x).len();
    Ok(call.graph().int(rank as i64))
}
