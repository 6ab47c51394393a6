//! Turns a case's formulas into a schedule of primitives: node by node, with no fusion.

mod arithmetic;
mod builder;
mod dtypes;
mod elementwise;
mod library;
mod rows;

use std::collections::HashMap;

use kernspec_kernels::primitives::{Kind, Schedule};
use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::graph::op::Op;
use kernspec_oracles::graph::{self, Graph, NodeId};

use self::builder::{Builder, Tensor};
use self::dtypes::Stored;
use crate::language::Language;
use crate::plan::Instance;

pub fn schedule(language: Language, instance: &Instance) -> Schedule {
    let builder = Builder::new(language, instance.is_double());
    let stored = instance.tensors().enumerate().map(|(slot, tensor)| {
        let kind = dtypes::kind_of(tensor.dtype);
        Stored {
            elements: Tensor { builder: &builder, slot, kind, layout: tensor.layout.clone() },
            dtype: tensor.dtype,
        }
    });
    let mut lowering =
        Lowering { builder: &builder, graph: &instance.scope.graph, buffers: stored.collect(), done: HashMap::new() };
    // A formula may read an output that has a check, so those are stored first.
    let is_value = |(position, _): &(usize, NodeId)| instance.answers.iter().all(|(other, _)| other != position);
    let values = instance.references.iter().copied().enumerate().filter(is_value);
    for (position, root) in instance.answers.iter().copied().chain(values) {
        lowering.store(root, instance.inputs.len() + position);
    }
    drop(lowering);
    builder.finish()
}

struct Lowering<'b> {
    builder: &'b Builder,
    graph: &'b Graph,
    /// By the graph's input numbers.
    buffers: Vec<Stored<'b>>,
    /// A condition stays in the kind of what it compared, until something needs it in another.
    done: HashMap<NodeId, Tensor<'b>>,
}

fn kind_of(kind: graph::Kind) -> Kind {
    match kind {
        graph::Kind::Float | graph::Kind::Complex => Kind::Real,
        graph::Kind::Unsigned => Kind::Unsigned,
        graph::Kind::Bool | graph::Kind::Int => Kind::Signed,
    }
}

impl<'b> Lowering<'b> {
    fn store(&mut self, mut root: NodeId, buffer: usize) {
        let dtype = self.buffers[buffer].dtype;
        // A store wraps an integer as the cast before it would.
        if self.graph[root].op == Op::Cast(dtype) && !dtype.is_float() {
            root = self.graph[root].operands[0];
        }
        // A plain copy is of bits, so that it keeps even those that the device's arithmetic would not.
        if let Op::Input(source) = self.graph[root].op
            && self.buffers[source].dtype == dtype
        {
            return self.buffers[buffer].store_bits(&self.buffers[source].bits());
        }
        self.lower(root);
        self.buffers[buffer].store(&self.done[&root]);
    }

    fn lower(&mut self, root: NodeId) {
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            let node = &self.graph[id];
            // The other operands of these only say what else would be right.
            let used =
                if matches!(node.op, Op::Either | Op::Blur { .. }) { &node.operands[..1] } else { &node.operands };
            let missing = used.iter().find(|operand| !self.done.contains_key(operand));
            if let Some(&operand) = missing.filter(|_| node.facts.constant.is_none()) {
                pending.push(operand);
                continue;
            }
            if !self.done.contains_key(&id) {
                self.done.insert(id, self.node(id));
            }
            pending.pop();
        }
    }

    fn node(&self, id: NodeId) -> Tensor<'b> {
        let (node, builder) = (&self.graph[id], self.builder);
        let (kind, held) = (kind_of(node.kind), |position: usize| &self.done[&node.operands[position]]);
        let operand = |position: usize| held(position).to(kind_of(self.graph[node.operands[position]].kind));
        match (node.facts.constant, &node.op) {
            (Some(Scalar::Float(value)), _) => builder.real(value),
            (Some(value), _) => builder.whole(value.to_int().unwrap_or(0)).to(kind),
            (_, Op::Constant(_)) => unreachable!("a constant's value is known"),
            (_, Op::Input(number)) => self.buffers[*number].load(),
            (_, Op::Arange) => rows::arange(builder, node.shape[0]),
            (_, Op::Unary(op)) => elementwise::unary(*op, &operand(0)),
            (_, Op::Binary(op)) => {
                let known = self.graph[node.operands[1]].facts.constant.and_then(Scalar::to_int);
                elementwise::binary(*op, &operand(0).to(kind), &operand(1).to(kind), known)
            }
            (_, Op::Compare(op)) => elementwise::compare(*op, &operand(0), &operand(1)),
            (_, Op::Select) => held(0).to(kind).pick(operand(1), operand(2)),
            (_, Op::Promote) if self.graph[node.operands[0]].kind == graph::Kind::Bool => held(0).to(Kind::Real),
            (_, Op::Promote) => operand(0).to(Kind::Real),
            (_, Op::Cast(dtype)) => dtypes::cast(held(0), *dtype),
            (_, Op::Hint(_) | Op::Either | Op::Blur { .. }) => held(0).broadcast(&node.shape),
            (_, Op::Complex) => unreachable!("a store takes the parts"),
            (_, Op::Reduce(op)) => rows::reduce(*op, &operand(0)),
            (_, Op::Scan(op)) => rows::scan(*op, &operand(0)),
            (_, Op::Contract) => rows::contract(&operand(0), &operand(1), &node.shape),
            (_, Op::View(places)) => held(0).view(places),
            (_, &Op::Concatenate { axis }) => {
                let (joined, mut start) = (builder.fresh(kind, &node.shape), 0);
                for part in (0..node.operands.len()).map(operand) {
                    part.copy_to(&joined.part(axis, start..start + part.shape()[axis]));
                    start += part.shape()[axis];
                }
                joined
            }
            (_, Op::Gather { places, length, stride }) => {
                rows::gather(&held(0).view(places), &operand(1), *length, *stride)
            }
            (_, Op::ScatterAdd { places, length, stride }) => {
                rows::scatter_add([&operand(0), &operand(1), &operand(2)], places, *length, *stride)
            }
        }
    }
}
