//! Evaluates a large elementwise formula a tile at a time, so that its steps stay in cache.

use std::ops::Range;

use super::node::generate;
use super::number::Number;
use super::{Elements, MAX_ELEMENTS, Oracle, Pass, Tensor};
use crate::dtype::Values;
use crate::graph::{Kind, NodeId};
use crate::strided::count;

/// Smaller tensors fit in cache as they are.
const LEAST_ELEMENTS: usize = 1 << 14;

impl Oracle<'_> {
    pub(super) fn can_tile(&self, root: NodeId) -> bool {
        (LEAST_ELEMENTS..=MAX_ELEMENTS).contains(&count(&self.graph[root].shape)) && self.graph.is_elementwise(root)
    }

    pub(super) fn by_tiles(&self, root: NodeId) -> Elements {
        match self.graph[root].kind {
            Kind::Float => self.join_tiles(root, Tensor::reals).into(),
            _ => self.join_tiles(root, Tensor::wholes).into(),
        }
    }

    fn join_tiles<T: Number>(&self, root: NodeId, of: fn(&Tensor) -> &[T]) -> Vec<T> {
        generate(count(&self.graph[root].shape), |at, out| out.copy_from_slice(of(&self.tile(root, at))))
    }

    fn tile(&self, root: NodeId, at: Range<usize>) -> Tensor {
        let length = count(&self.graph[root].shape);
        // The other inputs are single numbers, or unused.
        let part = |all: usize| if all == length { at.clone() } else { 0..all.min(1) };
        let slice = |input: &&Values| match input {
            Values::Float(values) => Values::Float(values[part(values.len())].to_vec()),
            Values::Int(values) => Values::Int(values[part(values.len())].to_vec()),
        };
        let (graph, inputs) = (self.graph.tile(length, at.len()), self.inputs.iter().map(slice).collect::<Vec<_>>());
        let oracle = Oracle { graph: &graph, inputs: &inputs.iter().collect::<Vec<_>>(), model: self.model };
        oracle.run(&[root], Pass::Plain).expect("only indices and sizes can fail")[0].settled()
    }
}
