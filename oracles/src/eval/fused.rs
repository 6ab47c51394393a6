//! Takes a run of elements through a whole elementwise formula, with no tensor between its steps.
//!
//! It gives the same bits as evaluating node by node does, or else nothing.

use super::number::Real;
use super::planes::{Planes, RUN, Step};
use super::{Oracle, Pass};
use crate::dtype::Values;
use crate::format::power_of_two;
use crate::graph::op::{Binary, Op};
use crate::graph::{Kind, NodeId};
use crate::strided::count;
use crate::vectorised;

pub struct Fused<'a> {
    oracle: Oracle<'a>,
    /// Operands first, and the root last.
    stages: Vec<Stage<'a>>,
    /// The stages that are part of a product of three factors or more.
    chained: Vec<usize>,
    /// While all of those are within this factor of 1, no order of the factors underflows.
    window: f64,
}

enum Stage<'a> {
    Single(Real),
    Input(&'a [f64]),
    Step(Step, [usize; 2]),
}

impl<'a> Fused<'a> {
    pub fn of(oracle: Oracle<'a>, root: NodeId) -> Option<Fused<'a>> {
        let (graph, is_whole) = (oracle.graph, |id: &NodeId| count(&oracle.graph[*id].shape) > 1);
        let (mut ids, mut stages, mut factors) = (Vec::new(), Vec::new(), Vec::new());
        let (mut chained, mut is_off_grid) = (Vec::new(), false);
        for id in graph.needed(&[root]) {
            let node = &graph[id];
            let place = |position: usize| ids.iter().position(|id| Some(id) == node.operands.get(position));
            let mut own_factors = 1;
            stages.push(match node.op {
                _ if node.kind != Kind::Float && !is_whole(&id) => continue,
                _ if !is_whole(&id) => {
                    let single = oracle.run(&[id], Pass::Plain).ok()?.pop().filter(|single| single.gain.is_none())?;
                    Stage::Single(single.reals()[0])
                }
                Op::Input(number) => match oracle.inputs[number] {
                    Values::Float(values) => Stage::Input(values),
                    Values::Int(_) => return None,
                },
                _ => {
                    let operands = [place(0)?, place(1).or(place(0))?];
                    let [a, b] = operands.map(|at| (is_whole(&ids[at]), graph[ids[at]].facts));
                    let terms = [a, b].map(|(is_whole, facts)| if is_whole { facts.terms } else { 1 });
                    if let Op::Binary(Binary::Mul | Binary::Div) = node.op {
                        own_factors = usize::saturating_add(factors[operands[0]], factors[operands[1]]);
                    }
                    is_off_grid |= matches!(node.op, Op::Unary(op) if !op.keeps_int());
                    Stage::Step(Step::of(&node.op, terms.into(), b.1.range, &oracle.model)?, operands)
                }
            });
            ids.push(id);
            factors.push(own_factors);
        }
        for (at, stage) in stages.iter().enumerate().rev() {
            if let Stage::Step(_, operands) = stage
                && (factors[at] > 2 || factors[at] == 2 && chained.contains(&at))
            {
                chained.extend([at, operands[0], operands[1]]);
            }
        }
        chained.sort_unstable();
        chained.dedup();
        let exponent = -oracle.model.compute.min_exponent as usize / factors.iter().max()?.saturating_add(2);
        // Without a function such as `exp`, the result may be exact, which only whole tensors show.
        is_off_grid.then_some(Fused { oracle, stages, chained, window: power_of_two(exponent as i32) })
    }

    /// The elements from `first` on.
    pub fn fill(&self, first: usize, elements: &mut [Real]) -> Option<()> {
        let start = |stage: &Stage| Planes::repeating(if let Stage::Single(x) = stage { *x } else { Real::default() });
        let (mut planes, model) = (Vec::from_iter(self.stages.iter().map(start)), &self.oracle.model);
        for (elements, first) in elements.chunks_mut(RUN).zip((first..).step_by(RUN)) {
            for (at, stage) in self.stages.iter().enumerate() {
                let (earlier, [out, ..]) = planes.split_at_mut(at) else { unreachable!() };
                let applies = match *stage {
                    Stage::Single(_) => true,
                    Stage::Input(values) => out.load(&values[first..][..elements.len()], model),
                    Stage::Step(step, [a, b]) => step.apply([&earlier[a], &earlier[b]], out, elements.len(), model),
                };
                applies.then_some(())?;
            }
            self.chained.iter().all(|&at| self.is_within_window(&planes[at].value[..elements.len()])).then_some(())?;
            planes.last()?.write(elements);
        }
        Some(())
    }

    fn is_within_window(&self, values: &[f64]) -> bool {
        let (low, high, mut outside) = (1.0 / self.window, self.window, 0u64);
        vectorised!(for size in values.iter().map(|value| value.abs()) {
            outside |= u64::from((size > high) | (size < low) & (size != 0.0));
        });
        outside == 0
    }
}
