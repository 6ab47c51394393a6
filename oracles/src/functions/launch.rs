//! Formula functions for launch sizes and kernel arguments: `cdiv`, `numel`, `stride` and `offset`.

use super::Body::{Formula, Native};
use super::{Call, Definition};
use crate::graph::{Checked, NodeId};
use crate::strided::Strided;

pub const DEFINITIONS: &[Definition] = &[
    ("cdiv(a, b)", Formula("-(-a // b)")),
    ("numel(x)", Formula("_count(x, None)")),
    ("stride(x, axis)", Native(stride)),
    ("offset(x)", Native(|call| layout(call).map(|(_, layout)| call.graph().int(layout.offset as i64)))),
];

fn layout(call: &mut Call) -> Checked<(NodeId, Strided)> {
    let x = call.tensor(0)?;
    let known = call.scope.layouts.iter().find(|(tensor, _)| *tensor == x);
    known.cloned().ok_or("only a kernel's own buffers have a layout, and only under [[kernel]]".into())
}

fn stride(call: &mut Call) -> Checked<NodeId> {
    let ((x, layout), axis) = (layout(call)?, call.int(1)?);
    let axis = call.graph().axis(x, axis)?;
    Ok(call.graph().int(layout.strides[axis] as i64))
}
