//! Takes inputs as far as the results allow: evaluates the formulas, and backs off until every result fits its dtype.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{Elements, MathLibrary, Model, Oracle};
use kernspec_oracles::graph::op::{Op, widen};
use kernspec_oracles::graph::{Kind, NodeId};

use super::data::Draft;
use super::fill::wide_integer;
use super::integer_reach::IntegerReach;
use super::{Inputs, Instance, Tensor};
use crate::spec::Reference;

/// The limits on the magnitude of float inputs, tried in turn.
const CEILINGS: [f64; 7] = [f64::INFINITY, 1000.0, 100.0, 30.0, 12.0, 4.0, 1.0];
/// The bits by which an integer is shifted down, in turn, while its result does not fit.
const SHIFTS: [u32; 10] = [1, 1, 1, 2, 2, 4, 4, 8, 16, 32];

impl Instance<'_> {
    /// The inputs at the highest ceiling at which nearly all results fit. Each later `round` starts lower, where the
    /// bounds are tighter.
    pub(super) fn at_highest_ceiling(&self, draft: &Draft, round: usize) -> Result<Inputs> {
        let floats = draft.survey.inputs.iter().filter(|input| input.format.is_some());
        let reach = floats.map(|input| input.range.reach()).fold(0.0, f64::max);
        let ceilings = Vec::from_iter(CEILINGS.into_iter().filter(|&ceiling| ceiling.is_infinite() || ceiling < reach));
        let mut at = 2 * round % ceilings.len();
        loop {
            let inputs = self.completed(draft, self.drawn(draft, ceilings[at]))?;
            let fits = |misfits: &Vec<bool>| 100 * misfits.iter().filter(|&&misfit| misfit).count() <= misfits.len();
            at += 1;
            if at == ceilings.len() || self.misfits(&inputs).is_some_and(|outputs| outputs.iter().all(fits)) {
                return Ok(inputs);
            }
        }
    }

    /// The inputs with integers near the limits of their dtypes, wherever the results then fit.
    pub(super) fn with_widest_integers(&self, draft: &Draft) -> Result<Inputs> {
        let (graph, plain) = (&self.scope.graph, self.drawn(draft, f64::INFINITY));
        let roots = Vec::from_iter(self.computed().map(|(root, _)| root));
        let reach = IntegerReach::of(graph, &self.references, &self.inputs, &draft.survey);
        let widened = draft.survey.inputs_where(|input| input.may_widen);
        let mut wide: Vec<Vec<i128>> = Vec::new();
        for &position in &widened {
            let request = self.request(draft, position, f64::INFINITY);
            wide.push((0..request.count()).map(|index| wide_integer(&request, reach, index)).collect());
        }
        let is_elementwise = roots.iter().all(|&root| graph.is_elementwise(root));
        // The inputs give way one at a time, so that one can stay at its limit while the others are small.
        let turns = SHIFTS.into_iter().flat_map(|shift| (0..widened.len()).map(move |turn| (shift, turn)));
        for (shift, turn) in turns {
            let mut drawn = plain.clone();
            for (&position, wide) in widened.iter().zip(&wide) {
                let (range, Values::Int(values)) = (draft.survey.inputs[position].range, &mut drawn.values[position])
                else {
                    continue;
                };
                let beyond = values.iter_mut().zip(wide).filter(|(_, wide)| wide.abs() as f64 > range.reach());
                beyond.for_each(|(value, &wide)| *value = wide as i64);
            }
            let inputs = self.completed(draft, drawn).ok();
            let misfits = inputs.as_ref().and_then(|inputs| self.misfits(inputs));
            if let (Some(inputs), Some(misfits)) = (inputs, &misfits)
                && !misfits.iter().flatten().any(|&misfit| misfit)
            {
                return Ok(inputs);
            }
            let values = &mut wide[(turn + draft.draw) % widened.len()];
            let by_element = misfits.filter(|all| is_elementwise && all.iter().all(|one| one.len() == values.len()));
            for (index, value) in values.iter_mut().enumerate() {
                if by_element.as_ref().is_none_or(|outputs| outputs.iter().any(|misfits| misfits[index])) {
                    *value >>= shift;
                }
            }
        }
        self.completed(draft, plain)
    }

    /// The stored value of each output that has a formula, with the output's position.
    fn computed(&self) -> impl Iterator<Item = (NodeId, usize)> {
        let outputs = self.plan.spec.outputs.values().enumerate();
        let values = outputs.filter(|(_, output)| matches!(output.reference, Reference::Value(_)));
        let answers = self.answers.iter().map(|&(position, root)| (root, position));
        let is_known = |&(root, _): &(NodeId, usize)| {
            let needed = self.scope.graph.needed(&[root]);
            self.outputs.iter().all(|output| !needed.contains(&output.node))
        };
        values.map(|(position, _)| (self.references[position], position)).chain(answers).filter(is_known)
    }

    /// For each computed output, the elements that overflow its dtype or cannot be checked. `None` if an index is out
    /// of bounds.
    fn misfits(&self, inputs: &Inputs) -> Option<Vec<Vec<bool>>> {
        let (graph, tensors) = (&self.scope.graph, Vec::from_iter(&inputs.values));
        let misfits = |(root, position): (NodeId, usize)| {
            let Tensor { dtype, .. } = self.outputs[position];
            // An integer wraps when it is stored, so look at it before that.
            let is_wrapped = matches!(graph[root].op, Op::Cast(_)) && graph[graph[root].operands[0]].kind < Kind::Float;
            let root = if is_wrapped { graph[root].operands[0] } else { root };
            let model = Model::new(self.plan.compute_format(&self.plan.spec.outputs[position]), MathLibrary::Cpu);
            Some(match &(Oracle { graph, inputs: &tensors, model }).evaluate(&[root]).ok()?[0] {
                Elements::Real(reals) => {
                    let overflows =
                        |value: f64| value.is_finite() && dtype.format().is_some_and(|f| value.abs() > f.max);
                    reals.iter().map(|real| !real.hard.is_finite() || overflows(real.value)).collect()
                }
                Elements::Whole(integers) => {
                    let ((least, greatest), is_unsigned) = (dtype.int_range(), graph[root].kind == Kind::Unsigned);
                    let fits = |value: i64| (least..=greatest).contains(&widen(value, is_unsigned));
                    integers.iter().map(|integer| !integer.slack.is_finite() || !fits(integer.value)).collect()
                }
            })
        };
        self.computed().map(misfits).collect()
    }
}
