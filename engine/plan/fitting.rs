//! Takes inputs as far as the results allow: evaluates the formulas, and backs off where a result does not fit its
//! dtype or is not defined.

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
            let inputs = self.completed(draft, self.drawn(draft, draft.fill, ceilings[at])?)?;
            let fits = |misfits: &Vec<bool>| 100 * misfits.iter().filter(|&&misfit| misfit).count() <= misfits.len();
            at += 1;
            if at == ceilings.len() || self.misfits(&inputs).is_some_and(|outputs| outputs.iter().all(fits)) {
                return Ok(inputs);
            }
        }
    }

    /// The inputs with integers near the limits of their dtypes, wherever the results then fit.
    pub(super) fn with_widest_integers(&self, draft: &Draft) -> Result<Inputs> {
        let (graph, plain) = (&self.scope.graph, self.drawn(draft, draft.fill, f64::INFINITY)?);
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

    /// The fill's inputs, with plain values in place of those that take a formula out of its domain, as a constant row
    /// does when it is divided by its spread. Nothing could be asked of a kernel there.
    pub(super) fn within_domain(&self, draft: &Draft) -> Result<Inputs> {
        let mut drawn = self.drawn(draft, draft.fill, f64::INFINITY)?;
        let inputs = self.completed(draft, drawn.clone())?;
        let share = |outputs: &[(usize, Vec<bool>)]| {
            let of = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count() as f64 / flags.len().max(1) as f64;
            outputs.iter().map(|(_, flags)| of(flags)).fold(0.0, f64::max)
        };
        let Some(undefined) = self.undefined(&inputs).filter(|outputs| share(outputs) > 0.0) else { return Ok(inputs) };
        let plain = self.drawn(draft, self.plan.fills[0], f64::INFINITY)?;
        for (output, flags) in &undefined {
            let shape = self.outputs[*output].shape();
            let rows = &shape[..shape.iter().rposition(|&length| length != 1).map_or(0, |last| last + 1)];
            for (position, tensor) in self.inputs.iter().enumerate() {
                // A result comes from the element or the row at its own index, in the inputs that have such an index.
                let splits_blocks = tensor.blocks.is_some() && rows.len() == tensor.shape().len();
                if !tensor.shape().starts_with(rows) || flags.is_empty() || splits_blocks {
                    continue;
                }
                let length = tensor.layout.count() / flags.len();
                for index in (0..tensor.layout.count()).filter(|index| flags[index / length]) {
                    match (&mut drawn.values[position], &plain.values[position]) {
                        (Values::Float(values), Values::Float(plain)) => values[index] = plain[index],
                        (Values::Int(values), Values::Int(plain)) => values[index] = plain[index],
                        _ => unreachable!("every fill gives an input the same kind of values"),
                    }
                }
            }
        }
        let mixed = self.completed(draft, drawn)?;
        let is_mostly_defined = self.undefined(&mixed).is_some_and(|outputs| share(&outputs) <= 0.5);
        if is_mostly_defined { Ok(mixed) } else { self.completed(draft, plain) }
    }

    /// Whether the kernel's language leaves a result undefined where it is NaN or infinite.
    pub(super) fn assumes_finite(&self) -> bool {
        self.plan.arithmetic().assumes_finite && !self.plan.spec.inputs.values().any(|input| input.allow.is_nonfinite())
    }

    /// Each computed output's position, and its elements of which a kernel may make anything.
    fn undefined(&self, inputs: &Inputs) -> Option<Vec<(usize, Vec<bool>)>> {
        let assumes_finite = self.assumes_finite();
        let undefined = |(root, position): (NodeId, usize)| {
            let compute = self.plan.compute_format(&self.plan.spec.outputs[position]);
            let flags = match self.estimate(root, position, inputs)? {
                Elements::Real(reals) => {
                    let is_nonfinite = |value: f64| assumes_finite && !compute.round(value).is_finite();
                    reals.iter().map(|real| real.is_unchecked() || is_nonfinite(real.value)).collect()
                }
                Elements::Whole(integers) => integers.iter().map(|integer| integer.is_unchecked()).collect(),
            };
            Some((position, flags))
        };
        self.computed().map(undefined).collect()
    }

    /// Evaluates `root` in the precision that is promised for an output. `None` if an index is out of bounds.
    fn estimate(&self, root: NodeId, output: usize, inputs: &Inputs) -> Option<Elements> {
        // One library for all devices, so that a case has the same data on each.
        let model = Model::new(self.plan.compute_format(&self.plan.spec.outputs[output]), MathLibrary::Cpu);
        let oracle = Oracle { graph: &self.scope.graph, inputs: &Vec::from_iter(&inputs.values), model };
        oracle.evaluate(&[root]).ok()?.pop()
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
        let graph = &self.scope.graph;
        let misfits = |(root, position): (NodeId, usize)| {
            let Tensor { dtype, .. } = self.outputs[position];
            // An integer wraps when it is stored, so look at it before that.
            let is_wrapped = matches!(graph[root].op, Op::Cast(_)) && graph[graph[root].operands[0]].kind < Kind::Float;
            let root = if is_wrapped { graph[root].operands[0] } else { root };
            Some(match self.estimate(root, position, inputs)? {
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
