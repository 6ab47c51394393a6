//! Gathers and scatters whose indices come from a step, such as `floor`, that a float's bound straddles.
//!
//! A right kernel may take either side of each step, so the indices are evaluated for every combination of sides.

use super::number::{Number, Real, Whole};
use super::{Elements, Mode, Oracle, Tensor};
use crate::graph::op::Op;
use crate::graph::{Kind, NodeId};
use crate::strided::count;

/// Each doubles the work. Three cover a volume's axes.
const MOST_STEPS: usize = 4;

/// For each index, the other positions along its axis that a right kernel may use. `None` if those are not known.
pub type Alternatives = Vec<Option<Vec<usize>>>;

/// A step, and the part of its result that one axis reads.
#[derive(Clone, Copy, PartialEq)]
struct Source {
    step: NodeId,
    part: NodeId,
}

/// The position that an index names. Negative indices count from the end.
pub fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok().filter(|&at| at < length)
}

/// Widens each gathered element to accept its alternatives. `read` gives the element for an index at a position.
pub fn either_side<T: Number>(gathered: &mut [T], alternatives: &Alternatives, read: impl Fn(usize, usize) -> T) {
    for (at, (element, others)) in gathered.iter_mut().zip(alternatives).enumerate() {
        *element = match others {
            Some(others) => others.iter().fold(*element, |element, &other| element.or(read(at, other))),
            None => element.into_unchecked(),
        };
    }
}

impl Oracle<'_> {
    /// The alternatives to `indices`, which are the value of the node `index`. Empty if every index is certain.
    pub(super) fn alternatives(&self, index: NodeId, indices: &[Whole], length: usize) -> Alternatives {
        if indices.iter().all(|index| index.slack == 0.0) {
            return Vec::new();
        }
        let sides = self.on_each_side(index).unwrap_or_default();
        let sides = if sides.is_empty() { vec![indices] } else { sides.iter().map(Tensor::integers).collect() };
        let others = |(at, own): (usize, &Whole)| {
            let mut others = Vec::new();
            for Whole { value, slack } in sides.iter().filter(|_| own.slack != 0.0).map(|side| side[at]) {
                let reach = (slack <= length as f64).then_some(slack as i64)?;
                // An index that rounding takes below zero is out of bounds. It does not wrap to the far end.
                let near = (value.saturating_sub(reach)..=value.saturating_add(reach))
                    .filter(|&index| index >= 0 || own.value < 0);
                others.extend(near.filter_map(|index| position(index, length)));
            }
            others.sort_unstable();
            others.dedup();
            position(own.value, length).map(|_| others)
        };
        indices.iter().enumerate().map(others).collect()
    }

    /// The value of `index` for each combination of sides.
    fn on_each_side(&self, index: NodeId) -> Option<Vec<Tensor>> {
        let mut uncertain = Vec::new();
        for source in self.sources(index) {
            let [low, high] = [self.on_side(source, -1.0)?, self.on_side(source, 1.0)?];
            if low.elements.values() != high.elements.values() {
                uncertain.push([(source.part, low), (source.part, high)]);
            }
        }
        (uncertain.len() <= MOST_STEPS).then_some(())?;
        let combination = |bits: usize| {
            let given = Vec::from_iter(uncertain.iter().enumerate().map(|(at, sides)| sides[bits >> at & 1].clone()));
            self.run_given(&[index], given, Mode::Plain).ok()?.pop()
        };
        (0..1 << uncertain.len()).map(combination).collect()
    }

    /// The steps that an integer depends on element by element.
    fn sources(&self, id: NodeId) -> Vec<Source> {
        let node = &self.graph[id];
        let takes_reals = node.operands.iter().any(|&operand| !self.graph[operand].facts.integral);
        let beneath = || {
            let mut sources = Vec::new();
            for source in node.operands.iter().flat_map(|&operand| self.sources(operand)) {
                sources.extend((!sources.contains(&source)).then_some(source));
            }
            sources
        };
        match node.op {
            _ if !node.facts.integral => Vec::new(),
            Op::Unary(_) | Op::Cast(_) | Op::Compare(_) if takes_reals => vec![Source { step: id, part: id }],
            // Two slices of one step, such as the x and y of a grid of points, take their sides independently.
            Op::View(_) => match beneath()[..] {
                [only] if count(&node.shape) < count(&self.graph[node.operands[0]].shape) => {
                    vec![Source { part: id, ..only }]
                }
                ref sources => sources.to_vec(),
            },
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Promote | Op::Cast(_) => beneath(),
            _ => Vec::new(),
        }
    }

    /// The value of a source if every straddle of its step falls in the `direction`, -1 or 1.
    fn on_side(&self, Source { step, part }: Source, direction: f64) -> Option<Tensor> {
        let node = &self.graph[step];
        let stepped = if node.kind == Kind::Bool {
            let holds = self.run(&[step], Mode::Plain).ok()?.pop()?;
            let side = |x: &Whole| if x.slack > 0.0 { Whole::exact((direction > 0.0).into()) } else { *x };
            Tensor { elements: Elements::from(Vec::from_iter(holds.integers().iter().map(side))), ..holds }
        } else {
            let operand = self.run(&node.operands, Mode::Plain).ok()?.pop()?.without_errors_if_exact();
            // A wider bound may span several steps, and then its ends are not all the answers.
            let end = |_, x: Real| Real::exact(x.value + direction * x.hard).checked_if(x.hard < 0.5);
            self.node(node, &[&operand.map_reals(end)], Mode::Plain).ok()?
        };
        self.run_given(&[part], vec![(step, stepped)], Mode::Plain).ok()?.pop()
    }
}
