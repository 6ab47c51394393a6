//! Formula functions for reductions, scans and sorting.

use super::Body::{self, Formula, Native, Reduce};
use super::shape::flipped;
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
    ("cumprod(x, axis=None)", Native(cumprod)),
    ("scan(step, state, sequences, axis=0)", Body::Lazy(|scope, arguments, span| scope.scan(arguments, span))),
    ("topk(x, k, axis=-1, largest=True)", Native(|call| top(call, Scan::Sort))),
    ("argtopk(x, k, axis=-1, largest=True)", Native(|call| top(call, Scan::Argsort))),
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

/// Multiplies windows that double in length. A result still takes one rounding for each factor, as in any other order.
fn cumprod(call: &mut Call) -> Checked<NodeId> {
    let (x, axis) = call.tensor_and_axis(1)?;
    let (length, graph) = (call.shape_of(x)[axis], call.graph());
    let one = graph.int(1);
    let mut x = graph.binary(Binary::Mul, x, one)?;
    for step in (0..usize::BITS).map(|power| 1 << power).take_while(|&step| step < length) {
        let (earlier, later) = (graph.narrow(x, axis, 0, length - step)?, graph.narrow(x, axis, step, length)?);
        let parts = [graph.narrow(x, axis, 0, step)?, graph.binary(Binary::Mul, earlier, later)?];
        x = graph.concatenate(&parts, axis)?;
    }
    Ok(x)
}

/// As in PyTorch, a NaN is larger than any number. The first index wins a tie.
fn top(call: &mut Call, op: Scan) -> Checked<NodeId> {
    let ((x, axis), k, is_largest) = (call.tensor_and_axis(2)?, call.size(1)?, call.flag(3)?);
    let (length, graph) = (call.shape_of(x)[axis], call.graph());
    if k > length {
        return Err(format!("an axis of length {length} has no top {k}; rule this out with `require`"));
    }
    if !is_largest {
        return graph.scan(op, x, axis).and_then(|sorted| graph.narrow(sorted, axis, 0, k));
    }
    let reversed = flipped(graph, x, [axis])?;
    let ascending = graph.scan(op, reversed, axis)?;
    let (descending, last) = (flipped(graph, ascending, [axis])?, graph.int(length as i64 - 1));
    let chosen = graph.narrow(descending, axis, 0, k)?;
    if op == Scan::Sort { Ok(chosen) } else { graph.binary(Binary::Sub, last, chosen) }
}

fn reduced_count(call: &mut Call) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    let shape = call.shape_of(x);
    let lengths: Vec<usize> = call.axes(x, 1)?.into_iter().map(|axis| shape[axis]).collect();
    Ok(call.graph().int(count(&lengths) as i64))
}
