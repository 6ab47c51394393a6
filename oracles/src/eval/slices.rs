//! Evaluates some elements of a root, from only the elements of each step that they need.
//!
//! A backward pass lists those elements. The forward pass then applies the usual rules to the short tensors.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::number::{Number, Whole};
use super::{Elements, Mode, Model, Oracle, Tensor, carefully, straddles};
use crate::bulk::generate;
use crate::dtype::Values;
use crate::graph::op::{Binary, Op};
use crate::graph::{Checked, Graph, Kind, Node, NodeId};
use crate::strided::{Strided, count};

/// Row-major indices into one tensor.
type Indices = Arc<Vec<usize>>;

/// A graph whose inputs are too large to hold.
#[derive(Clone, Copy)]
pub struct SlicedOracle<'a> {
    pub graph: &'a Graph,
    /// Gives the elements of the input with this number, at indices that ascend.
    pub inputs: &'a (dyn Fn(usize, &[usize]) -> Values + Sync),
    pub model: Model,
}

/// All that some elements of a root depend on.
pub struct Slices<'a> {
    oracle: SlicedOracle<'a>,
    root: NodeId,
    asked: Indices,
    /// In topological order.
    steps: Vec<Step>,
    /// The elements that are read or computed, with a product's terms counted at their lower price.
    pub cost: usize,
}

/// A node, cut down to the elements that are needed.
struct Step {
    id: NodeId,
    /// The elements that it computes, in ascending order.
    computed: Indices,
    shape: Vec<usize>,
    /// For each operand, the elements that it reads, and their shape.
    reads: Vec<(Indices, Vec<usize>)>,
}

const PRODUCTS_PER_ELEMENT: usize = 64;

/// Why no slices were made.
#[derive(Debug)]
pub enum NoSlices {
    TooCostly,
    /// The formula's mistake: an index is outside its axis.
    Invalid(String),
}

fn ascending(mut indices: Vec<usize>) -> Vec<usize> {
    indices.dedup();
    if indices.is_sorted() {
        return indices;
    }
    let (low, high) = indices.iter().fold((usize::MAX, 0), |(low, high), &index| (low.min(index), high.max(index)));
    if (high - low) / 64 > indices.len() {
        indices.par_sort_unstable();
        indices.dedup();
        return indices;
    }
    // They are dense, as those of a transposed operand are, so a bitmap is quicker than a sort.
    let mut words = vec![0u64; (high - low) / 64 + 1];
    indices.drain(..).for_each(|index| words[(index - low) / 64] |= 1 << ((index - low) % 64));
    for (mut word, first) in words.into_iter().zip((low..).step_by(64)) {
        while word != 0 {
            indices.push(first + word.trailing_zeros() as usize);
            word &= word - 1;
        }
    }
    indices
}

fn union(mut lists: Vec<Indices>) -> Indices {
    lists.dedup_by(|a, b| Arc::ptr_eq(a, b) || a == b);
    match &lists[..] {
        [only] if only.is_sorted_by(|a, b| a < b) => only.clone(),
        _ => ascending(Vec::from_iter(lists.iter().map(|list| &list[..])).concat()).into(),
    }
}

/// The offset in `layout` of each of `indices`.
fn through(layout: &Strided, indices: &Indices) -> Indices {
    if layout.is_packed() {
        return indices.clone();
    }
    let mut offsets = Vec::with_capacity(indices.len());
    for run in indices.chunk_by(|a, b| a + 1 == *b) {
        layout.for_each(run[0]..run[0] + run.len(), |offset| offsets.push(offset));
    }
    offsets.into()
}

fn whole_rows(rows: &[usize], length: usize) -> Indices {
    let mut indices = Vec::with_capacity(rows.len() * length);
    rows.iter().for_each(|row| indices.extend(row * length..(row + 1) * length));
    indices.into()
}

/// The batches, the rows and the columns that ascending `indices` are in. A division for each would cost more than the rest.
fn coordinates_of(mut indices: &[usize], height: usize, width: usize) -> [Vec<usize>; 3] {
    let (mut batches, mut rows, mut columns) = (Vec::new(), Vec::new(), Vec::with_capacity(indices.len()));
    while let Some(line) = indices.first().map(|first| first / width) {
        let (within, later) = indices.split_at(indices.partition_point(|&index| index < (line + 1) * width));
        batches.push(line / height);
        rows.push(line % height);
        columns.extend(within.iter().map(|index| index - line * width));
        indices = later;
    }
    [batches, rows, columns].map(ascending)
}

/// The elements at each combination of `batches`, `rows` and `columns`, in a tensor whose last axes are `height` by `width`.
fn crossed([batches, rows, columns]: [&[usize]; 3], height: usize, width: usize) -> Indices {
    let starts = batches.iter().flat_map(|batch| rows.iter().map(move |row| (batch * height + row) * width));
    let mut indices = Vec::with_capacity(batches.len() * rows.len() * columns.len());
    starts.for_each(|start| indices.extend(columns.iter().map(|column| start + column)));
    indices.into()
}

/// The operand of a concatenation that an element comes from, and its index there.
fn origin(graph: &Graph, node: &Node, axis: usize, index: usize) -> (usize, usize) {
    let width = count(&node.shape[axis..]);
    let (row, mut column) = (index / width, index % width);
    for (part, &operand) in node.operands.iter().enumerate() {
        match count(&graph[operand].shape[axis..]) {
            own if column < own => return (part, row * own + column),
            own => column -= own,
        }
    }
    unreachable!("the parts fill each row")
}

impl<'a> SlicedOracle<'a> {
    /// `asked` ascend. It stops as soon as the cost would pass `limit`.
    pub fn slices(&self, root: NodeId, asked: &[usize], limit: usize) -> Result<Slices<'a>, NoSlices> {
        self.listed(root, asked, limit, true)
    }

    /// Fails only if [`Self::slices`] does. It is quicker, since it does not list what products read of the inputs.
    pub fn check_cost(&self, root: NodeId, asked: &[usize], limit: usize) -> Result<(), NoSlices> {
        self.listed(root, asked, limit, false).map(drop)
    }

    fn is_view_of_input(&self, id: NodeId) -> bool {
        match self.graph[id].op {
            Op::View(_) => self.is_view_of_input(self.graph[id].operands[0]),
            ref op => matches!(op, Op::Input(_)),
        }
    }

    fn listed(&self, root: NodeId, asked: &[usize], limit: usize, lists_all: bool) -> Result<Slices<'a>, NoSlices> {
        let asked = Indices::new(asked.to_vec());
        let mut slices = Slices { oracle: *self, root, asked: asked.clone(), steps: Vec::new(), cost: 0 };
        let mut demands = HashMap::from([(root, vec![asked])]);
        for id in self.graph.needed(&[root]).into_iter().rev() {
            let wanted = union(demands.remove(&id).unwrap_or_default());
            let step = self.step(id, wanted, &mut slices.cost, limit, lists_all)?;
            for (operand, (read, _)) in self.graph[id].operands.iter().zip(&step.reads) {
                demands.entry(*operand).or_default().push(read.clone());
            }
            slices.steps.push(step);
        }
        slices.steps.reverse();
        Ok(slices)
    }

    fn step(
        &self,
        id: NodeId,
        wanted: Indices,
        cost: &mut usize,
        limit: usize,
        lists_all: bool,
    ) -> Result<Step, NoSlices> {
        let (graph, node) = (self.graph, &self.graph[id]);
        let shape_of = |position: usize| &graph[node.operands[position]].shape;
        let flat = |indices: Indices| (indices.clone(), vec![indices.len()]);
        let mut spend = |elements: usize| {
            *cost = cost.saturating_add(elements);
            if *cost > limit { Err(NoSlices::TooCostly) } else { Ok(()) }
        };
        let (mut computed, mut shape) = flat(wanted.clone());
        let reads = match &node.op {
            Op::Input(_) | Op::Constant(_) | Op::Arange => Vec::new(),
            Op::View(layout) => {
                spend(if layout.is_packed() { 0 } else { wanted.len() })?;
                vec![flat(through(layout, &wanted))]
            }
            Op::Reduce(_) | Op::Scan(_) => {
                let (length, is_scan) = (shape_of(0)[shape_of(0).len() - 1], matches!(node.op, Op::Scan(_)));
                let rows =
                    ascending(wanted.iter().map(|index| if is_scan { index / length } else { *index }).collect());
                spend(rows.len().saturating_mul(length))?;
                let read = (whole_rows(&rows, length), vec![rows.len(), length]);
                if is_scan {
                    (computed, shape) = read.clone();
                }
                vec![read]
            }
            Op::Contract => {
                let (m, n, k) = (node.shape[1], node.shape[2], shape_of(0)[2]);
                let [batches, rows, columns] = coordinates_of(&wanted, m, n);
                shape = vec![batches.len(), rows.len(), columns.len()];
                spend((shape[0] * (shape[1] + shape[2])).saturating_mul(k))?;
                spend(count(&shape).saturating_mul(1 + k / PRODUCTS_PER_ELEMENT))?;
                let terms = Vec::from_iter(0..k);
                computed = crossed([&batches, &rows, &columns], m, n);
                let [left, right] = [0, 1].map(|position| {
                    if lists_all || !self.is_view_of_input(node.operands[position]) { &batches[..] } else { &[] }
                });
                vec![
                    (crossed([left, &rows, &terms], m, k), vec![shape[0], shape[1], k]),
                    (crossed([right, &terms, &columns], k, n), vec![shape[0], k, shape[2]]),
                ]
            }
            Op::Concatenate { axis } => {
                spend(wanted.len())?;
                let mut parts = vec![Vec::new(); node.operands.len()];
                wanted
                    .iter()
                    .map(|&index| origin(graph, node, *axis, index))
                    .for_each(|(part, at)| parts[part].push(at));
                parts.into_iter().map(|part| flat(part.into())).collect()
            }
            Op::Gather { places, length, stride } => {
                let chosen = self.slices(node.operands[1], &wanted, limit)?;
                spend(chosen.cost + wanted.len())?;
                let chosen = chosen.run(Mode::Plain).map_err(NoSlices::Invalid)?;
                let offset = |(place, index): (&usize, &Whole)| match straddles::position(index.value, *length) {
                    Some(at) => Ok(place + at * stride),
                    None if index.slack != 0.0 && *length > 0 => Ok(*place),
                    None => {
                        Err(NoSlices::Invalid(format!("index {} is outside an axis of length {length}", index.value)))
                    }
                };
                let offsets =
                    through(places, &wanted).iter().zip(chosen.integers()).map(offset).collect::<Result<_, _>>();
                vec![flat(Indices::new(offsets?)), flat(wanted)]
            }
            // Any term may land anywhere.
            Op::ScatterAdd { .. } => {
                (0..3).try_for_each(|position| spend(count(shape_of(position))))?;
                let whole = |shape: &[usize]| (whole_rows(&[0], count(shape)), shape.to_vec());
                (computed, shape) = whole(&node.shape);
                (0..3).map(|position| whole(shape_of(position))).collect()
            }
            _ => {
                spend(wanted.len())?;
                let read = |position: usize| match count(shape_of(position)) {
                    1 => (Indices::new(vec![0]), Vec::new()),
                    _ => flat(through(&Strided::broadcast(shape_of(position), &node.shape), &wanted)),
                };
                if wanted.len() == 1 && (0..node.operands.len()).all(|position| count(shape_of(position)) == 1) {
                    shape = Vec::new();
                }
                (0..node.operands.len()).map(read).collect()
            }
        };
        Ok(Step { id, computed, shape, reads })
    }
}

impl Tensor {
    fn picked(&self, position: impl Fn(std::ops::Range<usize>) -> Vec<usize> + Sync, length: usize) -> Tensor {
        fn pick<T: Number>(from: &[T], positions: Vec<usize>, into: &mut [T]) {
            into.iter_mut().zip(positions).for_each(|(slot, position)| *slot = from[position]);
        }
        let elements = match &self.elements {
            Elements::Real(reals) => generate(length, &|at, into| pick(reals, position(at), into)).into(),
            Elements::Whole(integers) => generate(length, &|at, into| pick(integers, position(at), into)).into(),
        };
        Tensor { elements, grid: self.grid, gain: self.gain.as_ref().map(|gain| gain.picked(|| position(0..length))) }
    }

    /// Its elements at `read`, where it holds those at `held`.
    fn at(&self, held: &Indices, read: &Indices) -> Tensor {
        if Arc::ptr_eq(held, read) || held == read {
            return self.clone();
        }
        let is_one_run = held.first().zip(held.last()).is_some_and(|(first, last)| last - first + 1 == held.len());
        let positions = |at: std::ops::Range<usize>| {
            if is_one_run {
                return read[at].iter().map(|index| index - held[0]).collect();
            }
            let mut last = 0;
            let position = |index: &usize| {
                let near = [last + 1, last].into_iter().find(|&near| held.get(near) == Some(index));
                last = near.unwrap_or_else(|| held.binary_search(index).expect("each read was demanded"));
                last
            };
            read[at].iter().map(position).collect()
        };
        self.picked(positions, read.len())
    }
}

impl Slices<'_> {
    /// The elements that were asked for.
    pub fn indices(&self) -> &[usize] {
        &self.asked
    }

    /// As [`Oracle::evaluate`], for the elements that were asked for.
    pub fn evaluate(&self) -> Checked<Elements> {
        Ok(self.run(Mode::Plain)?.without_errors_if_exact().elements)
    }

    /// As [`Oracle::evaluate_carefully`].
    pub fn evaluate_carefully(&self) -> Checked<Elements> {
        carefully(&|mode| self.run(mode))
    }

    fn run(&self, mode: Mode) -> Checked<Tensor> {
        let (whole, mut cut) = (self.oracle.graph, self.oracle.graph.clone());
        let order = Vec::from_iter(self.steps.iter().map(|step| step.id));
        let has_steps = Oracle { graph: whole, inputs: &[], model: self.oracle.model }.has_steps(&order);
        let last_uses: HashMap<NodeId, NodeId> =
            order.iter().flat_map(|&id| whole[id].operands.iter().map(move |&operand| (operand, id))).collect();
        let mut held = HashMap::<NodeId, (&Indices, Tensor)>::new();
        for step in &self.steps {
            let (node, mut operands) = (&whole[step.id], Vec::new());
            for (&operand, (read, shape)) in node.operands.iter().zip(&step.reads) {
                // A sum that is broadcast is one term of each sum that it joins.
                let is_one_term = matches!(node.op, Op::Binary(Binary::Add | Binary::Sub))
                    && count(&whole[operand].shape) != count(&node.shape);
                cut.resize(operand, shape, if is_one_term { 1 } else { whole[operand].facts.terms });
                operands.push(held[&operand].1.at(held[&operand].0, read));
            }
            held.retain(|id, _| last_uses.get(id) != Some(&step.id));
            held.insert(step.id, (&step.computed, self.apply(&cut, step, &operands, mode, has_steps)?));
        }
        let (computed, tensor) = &held[&self.root];
        Ok(tensor.at(computed, &self.asked))
    }

    fn apply(&self, cut: &Graph, step: &Step, operands: &[Tensor], mode: Mode, has_steps: bool) -> Checked<Tensor> {
        let (SlicedOracle { graph, inputs, model }, length) = (self.oracle, step.computed.len());
        let node = &graph[step.id];
        let run = |op: Op, inputs: &[&Values]| {
            let node = Node { op, shape: step.shape[..].into(), ..node.clone() };
            Oracle { graph: cut, inputs, model }.step(step.id, &node, &Vec::from_iter(operands), mode, has_steps)
        };
        let is_certain = |position: usize| operands[position].integers().iter().all(|index| index.slack == 0.0);
        match node.op {
            Op::Input(number) => run(Op::Input(0), &[&inputs(number, &step.computed)]),
            Op::Arange => {
                let values = Vec::from_iter(step.computed.iter().map(|&index| Whole::exact(index as i64)));
                Ok(Tensor { elements: values.into(), grid: None, gain: None })
            }
            Op::View(_) => run(Op::View(Strided::packed(&[length])), &[]),
            Op::Concatenate { axis } => {
                let starts = operands.iter().scan(0, |start, part| Some(std::mem::replace(start, *start + part.len())));
                let mut next = Vec::from_iter(starts);
                let position = |&index: &usize| {
                    let part = origin(graph, node, axis, index).0;
                    next[part] += 1;
                    next[part] - 1
                };
                let positions = Vec::from_iter(step.computed.iter().map(position));
                Ok(run(Op::Concatenate { axis: 0 }, &[])?.picked(|at| positions[at].to_vec(), length))
            }
            Op::Gather { .. } if is_certain(1) => Ok(operands[0].clone()),
            // The other side of an uncertain index was not demanded.
            Op::Gather { .. } => {
                fn doubted<T: Number>(values: &[T], indices: &[Whole]) -> Vec<T> {
                    let each = values.iter().zip(indices);
                    each.map(|(&value, index)| if index.slack == 0.0 { value } else { value.into_unchecked() })
                        .collect()
                }
                let elements = match node.kind {
                    Kind::Float => doubted(operands[0].reals(), operands[1].integers()).into(),
                    _ => doubted(operands[0].integers(), operands[1].integers()).into(),
                };
                Ok(Tensor { elements, grid: None, gain: None })
            }
            Op::ScatterAdd { .. } if !is_certain(1) => Err("rounding may change the indices of a scatter".into()),
            ref op => run(op.clone(), &[]),
        }
    }
}
