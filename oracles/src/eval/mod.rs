//! Evaluates a graph in f64, carrying a hard bound and a typical error beside each value.
//!
//! `docs/bounds.md` states the rules. `node` picks the rule for each primitive, from `real`, `integer`, `rows`, `sums`
//! and `matmul`, and `model` holds the accuracy that a kernel is allowed. `grid` and `exact` narrow the bounds of
//! exact data. `reordering`, `methods`, `narrowing` and `straddles` widen them for what a right kernel may do.
//! `tiles`, `fused` and `simd` are fast paths, and `slices` evaluates part of a graph that is too large to hold.

mod exact;
mod fused;
mod grid;
mod integer;
mod loops;
mod matmul;
mod methods;
mod model;
mod narrowing;
mod node;
mod number;
mod overflow;
mod real;
mod reordering;
mod rows;
mod simd;
mod slices;
mod straddles;
mod sums;
mod tiles;

use std::sync::Arc;

pub use matmul::Matmul;
pub use model::{MathLibrary, Model};
pub use number::{Real, Whole, quadrature};
pub use slices::{NoSlices, SlicedOracle, Slices};
pub use tiles::Tiles;

use crate::dtype::Values;
use crate::graph::{Checked, Graph, Node, NodeId};
use crate::random::Key;
use crate::strided::{Few, count};
use grid::Grid;

/// The most elements in one tensor. At 24 bytes each, that is 6 GiB.
const MAX_ELEMENTS: usize = 1 << 28;

/// A tensor's elements with their errors, in row-major order.
#[derive(Clone, Debug)]
pub enum Elements {
    Real(Arc<Vec<Real>>),
    Whole(Arc<Vec<Whole>>),
}

/// The result of one node, and what later nodes need to know about it.
#[derive(Clone, Debug)]
struct Tensor {
    elements: Elements,
    /// Present if every right kernel computes the tensor exactly.
    grid: Option<Grid>,
    /// For a product or quotient, how much its factors can magnify an underflow. See [`reordering`].
    gain: Option<reordering::Gain>,
}

impl Elements {
    pub fn len(&self) -> usize {
        match self {
            Elements::Real(reals) => reals.len(),
            Elements::Whole(integers) => integers.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A copy of the elements in the range `at`.
    pub fn part(&self, at: std::ops::Range<usize>) -> Elements {
        match self {
            Elements::Real(reals) => reals[at].to_vec().into(),
            Elements::Whole(integers) => integers[at].to_vec().into(),
        }
    }

    /// The values without their errors.
    pub fn values(&self) -> Values {
        match self {
            Elements::Real(reals) => Values::Float(reals.iter().map(|x| x.value).collect()),
            Elements::Whole(integers) => Values::Int(integers.iter().map(|x| x.value).collect()),
        }
    }
}

impl Tensor {
    fn len(&self) -> usize {
        self.elements.len()
    }

    /// The float elements. Empty for an integer tensor.
    fn reals(&self) -> &[Real] {
        if let Elements::Real(reals) = &self.elements { reals } else { &[] }
    }

    /// The integer elements. Empty for a float tensor.
    fn integers(&self) -> &[Whole] {
        if let Elements::Whole(integers) = &self.elements { integers } else { &[] }
    }

    fn map_reals(&self, change: impl Fn(usize, Real) -> Real) -> Tensor {
        let Elements::Real(reals) = &self.elements else { return self.clone() };
        let changed = reals.iter().enumerate().map(|(index, &x)| change(index, x)).collect();
        Tensor { elements: Elements::Real(Arc::new(changed)), grid: self.grid, gain: self.gain.clone() }
    }

    /// This tensor with its errors set to zero, if it is exact. Intermediate results keep their errors, since a kernel
    /// may regroup an exact step with inexact ones.
    fn without_errors_if_exact(&self) -> Tensor {
        let settle = |_, x: Real| if x.is_unchecked() { x } else { Real::exact(x.value) };
        let has_errors = || self.reals().iter().any(|x| x.hard > 0.0);
        if self.grid.is_some() && has_errors() { self.map_reals(settle) } else { self.clone() }
    }
}

/// A graph with its inputs, ready to evaluate.
#[derive(Clone, Copy)]
pub struct Oracle<'a> {
    pub graph: &'a Graph,
    /// The input tensors, indexed by the number in their `Op::Input`.
    pub inputs: &'a [&'a Values],
    pub model: Model,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Plain,
    /// Also measures the rounding bias of each sum.
    Careful,
    /// Carries no errors. Instead, each step moves its values up or down at random by the typical error that it adds.
    Noisy(Key),
}

impl Oracle<'_> {
    /// The values and bounds of `roots`. Fails if an index is out of bounds, or if a tensor is too large to hold.
    pub fn evaluate(&self, roots: &[NodeId]) -> Checked<Vec<Elements>> {
        if let Some(tiles) = roots.iter().map(|&root| self.tiles(root)).collect::<Option<Vec<_>>>() {
            return Ok(tiles.iter().map(Tiles::joined).collect());
        }
        Ok(self.run(roots, Mode::Plain)?.iter().map(|tensor| tensor.without_errors_if_exact().elements).collect())
    }

    /// Like [`Self::evaluate`], with typical errors that also cover biased roundings and errors shared by broadcasting.
    /// It costs ten times as much, so it serves only to confirm a failure.
    pub fn evaluate_carefully(&self, root: NodeId) -> Checked<Elements> {
        carefully(&|mode| Ok(self.run(&[root], mode)?.remove(0)))
    }

    /// The step at which elements of `root` lose their bound, if any do.
    pub fn first_unchecked_step(&self, root: NodeId) -> Option<NodeId> {
        let order = self.graph.needed(&[root]);
        let tensors = self.run(&order, Mode::Plain).ok()?;
        let share = |id: NodeId| {
            let tensor = &tensors[order.binary_search_by_key(&id.0, |id| id.0).expect("operands are needed")];
            let reals = tensor.reals().iter().filter(|x| !x.hard.is_finite() && (id != root || !x.has_overflowed()));
            let integers = tensor.integers().iter().filter(|x| !x.slack.is_finite());
            (reals.count() + integers.count()) as f64 / tensor.len().max(1) as f64
        };
        let worst_operand = |id: &NodeId| {
            let operands = self.graph[*id].operands.iter().copied().filter(|&operand| share(operand) > 0.0);
            operands.max_by(|&a, &b| share(a).total_cmp(&share(b)))
        };
        std::iter::successors((share(root) > 0.0).then_some(root), worst_operand).last()
    }

    fn run(&self, roots: &[NodeId], mode: Mode) -> Checked<Vec<Tensor>> {
        self.run_given(roots, Vec::new(), mode)
    }

    /// `given` replaces the values of some nodes.
    fn run_given(&self, roots: &[NodeId], given: Vec<(NodeId, Tensor)>, mode: Mode) -> Checked<Vec<Tensor>> {
        let order = self.graph.needed_given(roots, &Vec::from_iter(given.iter().map(|(id, _)| *id)));
        let has_steps = self.has_steps(&order);
        if let Some(shape) = order.iter().map(|&id| &self.graph[id].shape).find(|shape| count(shape) > MAX_ELEMENTS) {
            return Err(format!("a step has shape {shape:?}, and the oracle holds {MAX_ELEMENTS} elements at most"));
        }
        // Count each tensor's uses, to free it after the last.
        let mut uses = vec![0usize; self.graph.size()];
        order.iter().flat_map(|&id| &self.graph[id].operands).chain(roots).for_each(|id| uses[id.0] += 1);
        let mut tensors: Vec<Option<Tensor>> = vec![None; self.graph.size()];
        given.into_iter().for_each(|(id, tensor)| tensors[id.0] = Some(tensor));
        for id in order {
            let node = &self.graph[id];
            let operands = node.operands.iter().filter_map(|operand| tensors[operand.0].as_ref());
            let tensor = self.step(id, node, &Few::from_iter(operands), mode, has_steps)?;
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

    fn step(&self, id: NodeId, node: &Node, operands: &[&Tensor], mode: Mode, has_steps: bool) -> Checked<Tensor> {
        let mut tensor = self.node(node, operands, mode)?;
        tensor = self.with_exact_elements(node, operands, tensor, has_steps);
        if let Mode::Noisy(key) = mode {
            let noise = key.with(id.0 as u64);
            let shift = |index: usize, x: Real| {
                if x.typical.is_finite() { noise.sign(index as u64) * x.typical } else { 0.0 }
            };
            tensor = tensor.map_reals(|index, x| Real::exact(x.value + shift(index, x)));
        }
        Ok(tensor)
    }
}

fn carefully(run: &dyn Fn(Mode) -> Checked<Tensor>) -> Checked<Elements> {
    const NOISY_PASSES: u64 = 8;
    let careful = run(Mode::Careful)?;
    // The RMS distance of the noisy results from the exact one: a Monte Carlo estimate of the typical error.
    let mut deviation = vec![0.0; careful.reals().len()];
    for pass in 0..NOISY_PASSES {
        let noisy = run(Mode::Noisy(Key(pass)))?;
        for ((deviation, moved), x) in deviation.iter_mut().zip(noisy.reals()).zip(careful.reals()) {
            *deviation = quadrature(*deviation, (moved.value - x.value) / (NOISY_PASSES as f64).sqrt());
        }
    }
    Ok(careful
        .map_reals(|index, x| Real { typical: x.typical.max(deviation[index]), ..x })
        .without_errors_if_exact()
        .elements)
}
