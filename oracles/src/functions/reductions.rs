//! Formula functions for reductions, cumulative sums and sorting.

use super::Body::{self, Formula, Native, Reduce};
use super::{Call, Definition};
use crate::dtype::Scalar;
use crate::graph::op::{Binary, Reduction, Scan};
use crate::graph::{Checked, NodeId};
use crate::strided::count;

pub const DEFINITIONS: &[Definition] = &[
    ("sum(x, axis=None, keepdims=False)", Reduce(Reduction::Sum)),
    ("prod(x, axis=None, keepdims=False)", Reduce(Reduction::Prod)),
    ("max(x, axis=None, keepdims=False)", Reduce(Reduction::Max)),
    ("min(x, axis=None, keepdims=False)", Reduce(Reduction::Min)),
    ("argmax(x, axis=None, keepdims=False)", Reduce(Reduction::Argmax)),
    ("argmin(x, axis=None, keepdims=False)", Reduce(Reduction::Argmin)),
    ("all(x, axis=None, keepdims=False)", Formula("sum(x == 0, axis, keepdims) == 0")),
    ("any(x, axis=None, keepdims=False)", Formula("sum(x != 0, axis, keepdims) != 0")),
    ("mean(x, axis=None, keepdims=False)", Formula("_inexact(sum(x, axis, keepdims) / _count(x, axis))")),
    (
        "var(x, axis=None, ddof=0, keepdims=False)",
        Formula("_inexact(sum((x - mean(x, axis, True)) ** 2, axis, keepdims) / maximum(_count(x, axis) - ddof, 0))"),
    ),
    ("std(x, axis=None, ddof=0, keepdims=False)", Formula("sqrt(var(x, axis, ddof, keepdims))")),
    ("cumsum(x, axis=None)", Body::Scan(Scan::Cumsum)),
    ("sort(x, axis=-1)", Body::Scan(Scan::Sort)),
    ("argsort(x, axis=-1)", Body::Scan(Scan::Argsort)),
    ("_count(x, axis)", Native(reduced_count)),
];

pub fn reduce(call: &mut Call, op: Reduction) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    if call.shape_of(x).is_empty() && !call.is_none(1) {
        // On scalars, `min(cols, 256)` compares two numbers, as in Python. On a tensor, the second argument is an axis.
        let is_default = matches!(call.values[2].scalar(&call.scope.graph), Ok(Scalar::Bool(false)));
        let are_numbers = call.number(0).is_ok() && call.number(1).is_ok() && is_default;
        let pairwise = match op {
            Reduction::Max if are_numbers => Binary::Maximum,
            Reduction::Min if are_numbers => Binary::Minimum,
            _ => return Err("a single number has no axis; `minimum(a, b)` and `maximum(a, b)` compare two".into()),
        };
        return call.tensors().and_then(|[a, b]| call.graph().binary(pairwise, a, b));
    }
    let (axes, keep_axes) = (call.axes(x, 1)?, call.flag(2)?);
    call.graph().reduce(op, x, &axes, keep_axes)
}

pub fn scan(call: &mut Call, op: Scan) -> Checked<NodeId> {
    let (x, axis) = call.tensor_and_axis(1)?;
    call.graph().scan(op, x, axis)
}

fn reduced_count(call: &mut Call) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    let shape = call.shape_of(x);
    let lengths: Vec<usize> = call.axes(x, 1)?.into_iter().map(|axis| shape[axis]).collect();
    Ok(call.graph().int(count(&lengths) as i64))
}
