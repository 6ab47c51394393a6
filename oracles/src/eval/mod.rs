//! Evaluates a graph in f64, carrying a hard bound and a typical error beside each value.

mod contract;
mod fused;
mod grid;
mod loops;
mod model;
mod node;
mod number;
mod planes;
mod products;
mod real;
mod rows;
mod sums;
mod tiles;
mod whole;

use std::sync::Arc;

pub use contract::Product;
pub use model::{MathLibrary, Model};
pub use number::{Real, Whole, quadrature};
pub use tiles::Tiles;

use crate::dtype::Values;
use crate::graph::{Checked, Graph, NodeId};
use crate::random::Key;
use crate::strided::count;
use grid::Grid;

/// In one tensor, which then takes 6 GiB.
const MAX_ELEMENTS: usize = 1 << 28;

#[derive(Clone, Debug)]
pub enum Elements {
    Real(Arc<Vec<Real>>),
    Whole(Arc<Vec<Whole>>),
}

/// The elements of a node, in row-major order.
#[derive(Clone, Debug)]
struct Tensor {
    elements: Elements,
    grid: Option<Grid>,
    /// Present for a product. See [`products`].
    gain: Option<f64>,
}

impl Elements {
    pub fn len(&self) -> usize {
        match self {
            Elements::Real(reals) => reals.len(),
            Elements::Whole(wholes) => wholes.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn part(&self, at: std::ops::Range<usize>) -> Elements {
        match self {
            Elements::Real(reals) => reals[at].to_vec().into(),
            Elements::Whole(wholes) => wholes[at].to_vec().into(),
        }
    }

    /// Without their errors.
    pub fn values(&self) -> Values {
        match self {
            Elements::Real(reals) => Values::Float(reals.iter().map(|x| x.value).collect()),
            Elements::Whole(wholes) => Values::Int(wholes.iter().map(|x| x.value).collect()),
        }
    }
}

impl Tensor {
    fn len(&self) -> usize {
        self.elements.len()
    }

    /// Empty for integers.
    fn reals(&self) -> &[Real] {
        if let Elements::Real(reals) = &self.elements { reals } else { &[] }
    }

    /// Empty for floats.
    fn wholes(&self) -> &[Whole] {
        if let Elements::Whole(wholes) = &self.elements { wholes } else { &[] }
    }

    fn map_reals(&self, change: impl Fn(usize, Real) -> Real) -> Tensor {
        let Elements::Real(reals) = &self.elements else { return self.clone() };
        let changed = reals.iter().enumerate().map(|(index, &x)| change(index, x)).collect();
        Tensor { elements: Elements::Real(Arc::new(changed)), ..*self }
    }

    /// With no error, if it is exact. Other steps still see the errors: a kernel may fold them into inexact ones.
    fn settled(&self) -> Tensor {
        let settle = |_, x: Real| if x.is_unchecked() { x } else { Real::exact(x.value) };
        let has_errors = || self.reals().iter().any(|x| x.hard > 0.0);
        if self.grid.is_some() && has_errors() { self.map_reals(settle) } else { self.clone() }
    }
}

/// A graph with its inputs, ready to evaluate.
#[derive(Clone, Copy)]
pub struct Oracle<'a> {
    pub graph: &'a Graph,
    /// By input number.
    pub inputs: &'a [&'a Values],
    pub model: Model,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Plain,
    /// Also measures the drift of each sum.
    Careful,
    /// Moves each value by its own step's typical error, and carries no errors.
    Noisy(Key),
}

impl Oracle<'_> {
    /// Fails on an index outside its axis, and on a tensor too large to hold.
    pub fn evaluate(&self, roots: &[NodeId]) -> Checked<Vec<Elements>> {
        if let Some(tiles) = roots.iter().map(|&root| self.tiles(root)).collect::<Option<Vec<_>>>() {
            return Ok(tiles.iter().map(Tiles::joined).collect());
        }
        Ok(self.run(roots, Pass::Plain)?.iter().map(|tensor| tensor.settled().elements).collect())
    }

    /// As [`Self::evaluate`], with typical errors that also cover biased roundings and errors shared by broadcasting.
    /// It costs ten times as much, so it serves to confirm a failure.
    pub fn evaluate_carefully(&self, root: NodeId) -> Checked<Elements> {
        const NOISY_PASSES: u64 = 8;
        let careful = self.run(&[root], Pass::Careful)?.remove(0);
        let mut spread = vec![0.0; careful.reals().len()];
        for pass in 0..NOISY_PASSES {
            let noisy = self.run(&[root], Pass::Noisy(Key(pass)))?.remove(0);
            for ((spread, moved), x) in spread.iter_mut().zip(noisy.reals()).zip(careful.reals()) {
                *spread = quadrature(*spread, (moved.value - x.value) / (NOISY_PASSES as f64).sqrt());
            }
        }
        Ok(careful.map_reals(|index, x| Real { typical: x.typical.max(spread[index]), ..x }).settled().elements)
    }

    fn run(&self, roots: &[NodeId], pass: Pass) -> Checked<Vec<Tensor>> {
        let order = self.graph.needed(roots);
        if let Some(shape) = order.iter().map(|&id| &self.graph[id].shape).find(|shape| count(shape) > MAX_ELEMENTS) {
            return Err(format!("a step has shape {shape:?}, and the oracle holds {MAX_ELEMENTS} elements at most"));
        }
        let mut uses = vec![0usize; self.graph.size()];
        order.iter().flat_map(|&id| &self.graph[id].operands).chain(roots).for_each(|id| uses[id.0] += 1);
        let mut tensors: Vec<Option<Tensor>> = vec![None; self.graph.size()];
        for id in order {
            let node = &self.graph[id];
            let operands: Vec<&Tensor> =
                node.operands.iter().filter_map(|operand| tensors[operand.0].as_ref()).collect();
            let mut tensor = self.node(node, &operands, pass)?;
            if let Pass::Noisy(key) = pass {
                let noise = key.with(id.0 as u64);
                let shift = |index: usize, x: Real| {
                    if x.typical.is_finite() { noise.sign(index as u64) * x.typical } else { 0.0 }
                };
                tensor = tensor.map_reals(|index, x| Real::exact(x.value + shift(index, x)));
            }
            for operand in &node.operands {
                uses[operand.0] -= 1;
                if uses[operand.0] == 0 {
                    tensors[operand.0] = None;
                }
            }
            tensors[id.0] = Some(tensor);
        }
        Ok(roots.iter().filter_map(|root| tensors[root.0].clone()).collect())
    }
}
