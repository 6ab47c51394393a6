//! Evaluates a large elementwise formula one tile at a time, so that its intermediate results stay in cache.

use std::ops::Range;

use super::fused::Fused;
use super::number::{Number, Real};
use super::{Elements, MAX_ELEMENTS, Mode, Oracle, Tensor};
use crate::bulk::{BLOCK, generate};
use crate::dtype::Values;
use crate::graph::{Graph, Kind, NodeId};
use crate::strided::count;

/// Smaller tensors fit in cache without tiling.
const MIN_ELEMENTS: usize = 1 << 14;

/// One root of a graph, whose tiles are evaluated on demand.
pub struct Tiles<'a> {
    oracle: Oracle<'a>,
    root: NodeId,
    length: usize,
    /// The graph resized for a full tile, and for the shorter last tile.
    graphs: [Graph; 2],
    fused: Option<Fused<'a>>,
}

impl<'a> Oracle<'a> {
    /// `None` unless the root is large and elementwise.
    pub fn tiles(&self, root: NodeId) -> Option<Tiles<'a>> {
        let length = count(&self.graph[root].shape);
        ((MIN_ELEMENTS..=MAX_ELEMENTS).contains(&length) && self.graph.is_elementwise(root)).then(|| {
            let graphs = [BLOCK, length % BLOCK].map(|part| self.graph.tile(length, part));
            Tiles { oracle: *self, root, length, graphs, fused: Fused::of(*self, root) }
        })
    }
}

impl Tiles<'_> {
    /// `at` is one of the blocks that [`crate::bulk::map_ranges`] gives.
    pub fn tile(&self, at: Range<usize>) -> Elements {
        self.at(at).elements
    }

    /// The element that fills a tile, if that shows without evaluating the tile.
    pub fn flat(&self, at: Range<usize>) -> Option<Real> {
        self.fused.as_ref()?.flat(at)
    }

    pub fn first(&self) -> Elements {
        self.tile(0..BLOCK)
    }

    /// All the tiles as one tensor.
    pub fn joined(&self) -> Elements {
        match self.oracle.graph[self.root].kind {
            Kind::Float => self.join(Tensor::reals).into(),
            _ => self.join(Tensor::integers).into(),
        }
    }

    fn join<T: Number>(&self, of: fn(&Tensor) -> &[T]) -> Vec<T> {
        generate(self.length, &|at, out| out.copy_from_slice(of(&self.at(at))))
    }

    fn at(&self, at: Range<usize>) -> Tensor {
        if let Some(reals) = self.fused.as_ref().and_then(|fused| fused.elements(at.clone())) {
            return Tensor { elements: reals.into(), grid: None, gain: None };
        }
        // An input of any other length is a scalar, or is not used by this root.
        let part = |all: usize| if all == self.length { at.clone() } else { 0..all.min(1) };
        let inputs = Vec::from_iter(self.oracle.inputs.iter().map(|input| input.part(part(input.len()))));
        let (graph, inputs): (_, Vec<&Values>) = (&self.graphs[usize::from(at.len() < BLOCK)], inputs.iter().collect());
        let oracle = Oracle { graph, inputs: &inputs, model: self.oracle.model };
        oracle.run(&[self.root], Mode::Plain).expect("only indices and sizes can fail")[0].without_errors_if_exact()
    }
}
