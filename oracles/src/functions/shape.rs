//! Formula functions that create, reshape and index tensors, with NumPy's meaning.

use super::Body::{Formula, Native};
use super::{Call, Definition};
use crate::graph::op::Binary;
use crate::graph::{Checked, Graph, NodeId};
use crate::lower::Value;
use crate::strided::{Strided, count};

pub const DEFINITIONS: &[Definition] = &[
    ("reshape(x, shape)", Native(reshape)),
    ("transpose(x, axes=None)", Native(transpose)),
    ("broadcast_to(x, shape)", Native(broadcast_to)),
    ("concatenate(tensors, axis=0)", Native(concatenate)),
    ("stack(tensors, axis=0)", Native(stack)),
    ("pad(x, pad_width, mode='constant', constant_values=0)", Native(pad)),
    ("flip(x, axis=None)", Native(flip)),
    ("roll(x, shift, axis=None)", Native(roll)),
    ("repeat(x, repeats, axis=None)", Native(repeat)),
    ("take(x, indices, axis=None)", Native(|call| gather(call, Graph::take))),
    ("take_along_axis(x, indices, axis=-1)", Native(|call| gather(call, Graph::take_along_axis))),
    ("scatter_add(x, axis, index, src)", Native(scatter_add)),
    ("tril(x, k=0)", Formula("where(arange(_count(x, -1)) <= _row_numbers(x) + k, x, False)")),
    ("triu(x, k=0)", Formula("where(arange(_count(x, -1)) >= _row_numbers(x) + k, x, False)")),
    ("_row_numbers(x)", Formula("arange(_count(x, -2))[:, None]")),
    ("arange(start, stop=None, step=1)", Native(arange)),
    ("zeros(shape)", Formula("broadcast_to(0, shape)")),
    ("ones(shape)", Formula("broadcast_to(1, shape)")),
];

fn reshape(call: &mut Call) -> Checked<NodeId> {
    let (x, written) = (call.tensor(0)?, call.ints(1)?);
    let mut shape: Vec<usize> = written.iter().map(|length| length.unsigned_abs() as usize).collect();
    match written.iter().filter(|length| **length < 0).collect::<Vec<_>>()[..] {
        [] => {}
        [-1] if count(&shape) > 0 => {
            let open = written.iter().position(|length| *length < 0).unwrap_or(0);
            shape[open] = count(&call.shape_of(x)) / count(&shape);
        }
        _ => return Err(format!("cannot reshape {:?} to {written:?}", call.shape_of(x))),
    }
    call.graph().reshape(x, &shape)
}

fn transpose(call: &mut Call) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    let mut order = call.axes(x, 1)?;
    if call.is_none(1) {
        order.reverse();
    }
    call.graph().permute(x, &order)
}

fn broadcast_to(call: &mut Call) -> Checked<NodeId> {
    let (x, shape) = (call.tensor(0)?, call.sizes(1)?);
    call.graph().broadcast_to(x, &shape)
}

fn concatenate(call: &mut Call) -> Checked<NodeId> {
    let (parts, axis) = (listed_tensors(call)?, call.int(1)?);
    let axis = call.graph().axis(parts[0], axis)?;
    call.graph().concatenate(&parts, axis)
}

fn listed_tensors(call: &mut Call) -> Checked<Vec<NodeId>> {
    match &call.values[0] {
        Value::List(items) if !items.is_empty() => items.iter().map(|x| x.tensor(&mut call.scope.graph)).collect(),
        _ => Err("expected a list of tensors, such as [a, b]".into()),
    }
}

fn stack(call: &mut Call) -> Checked<NodeId> {
    listed_tensors(call)?;
    let (stacked, axis) = (call.tensor(0)?, call.int(1)?);
    let mut order: Vec<usize> = (1..call.shape_of(stacked).len()).collect();
    order.insert(call.graph().axis(stacked, axis)?, 0);
    call.graph().permute(stacked, &order)
}

fn pad(call: &mut Call) -> Checked<NodeId> {
    let (mut x, value, mode) = (call.tensor(0)?, call.tensor(3)?, call.text(2)?.to_owned());
    let shape = call.shape_of(x);
    if !call.shape_of(value).is_empty() {
        return Err("`constant_values` must be one number".into());
    }
    let widths = call.values[1].clone();
    let graph = call.graph();
    let per_axis = match widths.items() {
        items @ [Value::List(_), ..] if items.len() == shape.len() => items.to_vec(),
        [only @ Value::List(_)] => vec![only.clone(); shape.len()],
        _ => vec![widths.clone(); shape.len()],
    };
    for (axis, width) in per_axis.iter().enumerate() {
        let sides = match width.items() {
            [both] => (both.size(graph)?, both.size(graph)?),
            [before, after] => (before.size(graph)?, after.size(graph)?),
            _ => return Err(format!("give [before, after] for each axis of shape {shape:?}")),
        };
        x = match mode.as_str() {
            "constant" => graph.pad(x, axis, sides, value)?,
            _ => pad_from_within(graph, x, axis, sides, &mode)?,
        };
    }
    Ok(x)
}

/// Pads with elements of `x` itself, by a gather: the modes `wrap`, `edge` and `reflect`.
fn pad_from_within(graph: &mut Graph, x: NodeId, axis: usize, sides: (usize, usize), mode: &str) -> Checked<NodeId> {
    let length = graph[x].shape[axis];
    let apply = |graph: &mut Graph, op: Binary, a: NodeId, b: usize| {
        let b = graph.int(b as i64);
        graph.binary(op, a, b)
    };
    let padded = graph.arange(sides.0 + length + sides.1);
    let at = apply(graph, Binary::Sub, padded, sides.0)?;
    let source = match mode {
        "wrap" => apply(graph, Binary::Mod, at, length)?,
        "edge" => {
            let at = apply(graph, Binary::Maximum, at, 0)?;
            apply(graph, Binary::Minimum, at, length.saturating_sub(1))?
        }
        "reflect" => {
            let period = (2 * length.saturating_sub(1)).max(1);
            let (forth, period) = (apply(graph, Binary::Mod, at, period)?, graph.int(period as i64));
            let back = graph.binary(Binary::Sub, period, forth)?;
            graph.binary(Binary::Minimum, forth, back)?
        }
        _ => return Err(format!("the mode `{mode}` is none of constant, edge, reflect and wrap")),
    };
    graph.take(x, source, axis)
}

fn flip(call: &mut Call) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    let axes = call.axes(x, 1)?;
    flipped(call.graph(), x, axes)
}

pub fn flipped(graph: &mut Graph, x: NodeId, axes: impl IntoIterator<Item = usize>) -> Checked<NodeId> {
    let mut layout = Strided::packed(&graph[x].shape);
    for axis in axes {
        let far_end = layout.strides[axis].saturating_mul(layout.shape[axis].saturating_sub(1) as isize);
        layout.offset = layout.offset.saturating_add_signed(far_end);
        layout.strides[axis] = -layout.strides[axis];
    }
    graph.view(x, layout)
}

fn roll(call: &mut Call) -> Checked<NodeId> {
    let (original, (x, axis), shift) = (call.tensor(0)?, call.tensor_and_axis(2)?, call.int(1)?);
    let (shape, length) = (call.shape_of(original), call.shape_of(x)[axis]);
    let split = length - shift.rem_euclid(length.max(1) as i64) as usize;
    let graph = call.graph();
    let parts = [graph.narrow(x, axis, split, length)?, graph.narrow(x, axis, 0, split)?];
    let rolled = graph.concatenate(&parts, axis)?;
    graph.reshape(rolled, &shape)
}

fn repeat(call: &mut Call) -> Checked<NodeId> {
    let ((x, axis), repeats) = (call.tensor_and_axis(2)?, call.size(1)?);
    let mut shape = call.shape_of(x);
    let mut layout = Strided::packed(&shape);
    layout.shape.insert(axis + 1, repeats);
    layout.strides.insert(axis + 1, 0);
    shape[axis] = shape[axis].saturating_mul(repeats);
    let repeated = call.graph().view(x, layout)?;
    call.graph().reshape(repeated, &shape)
}

fn gather(call: &mut Call, build: fn(&mut Graph, NodeId, NodeId, usize) -> Checked<NodeId>) -> Checked<NodeId> {
    let ((x, axis), indices) = (call.tensor_and_axis(2)?, call.tensor(1)?);
    build(call.graph(), x, indices, axis)
}

fn scatter_add(call: &mut Call) -> Checked<NodeId> {
    let ((x, axis), indices, terms) = (call.tensor_and_axis(1)?, call.tensor(2)?, call.tensor(3)?);
    call.graph().scatter_add(x, axis, indices, terms)
}

fn arange(call: &mut Call) -> Checked<NodeId> {
    let (start, stop) = if call.is_none(1) { (0.0, call.number(0)?) } else { (call.number(0)?, call.number(1)?) };
    let length = ((stop - start) / call.number(2)?).ceil();
    if !length.is_finite() {
        return Err("this range never ends".into());
    }
    let (counted, step) = (call.graph().arange(length as usize), call.tensor(2)?);
    let start = if call.is_none(1) { call.graph().int(0) } else { call.tensor(0)? };
    let scaled = call.graph().binary(Binary::Mul, counted, step)?;
    call.graph().binary(Binary::Add, scaled, start)
}
