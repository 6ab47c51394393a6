//! Judges a case with steps against the oracle's own trajectory, where errors that are each allowed can add up.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;

use super::judged::tensors;
use super::reference::references;
use super::{Defect, Judged};
use crate::plan::Inputs;
use crate::spec::Margin;

/// One step of the oracle's trajectory, and how the kernel's results compare with it.
pub struct TrajectoryStep {
    /// The oracle's outputs. An output that has a check has no single value, so the kernel's stands in.
    pub expected: Vec<Values>,
    /// The greatest distance from them that was allowed.
    pub error: Option<f64>,
    pub defect: Option<Defect>,
}

pub(super) fn numbers(values: &Values) -> impl Iterator<Item = f64> {
    (0..values.len()).map(|index| values.get(index).to_f64())
}

impl Judged<'_> {
    /// Whether an overflow would give the next step values that the spec does not ask the kernel to cope with.
    pub fn has_left_the_domain(self) -> bool {
        self.instance.carries().iter().any(|carry| {
            let allow = self.instance.plan.spec.inputs[carry.input].allow;
            let is_allowed = |x: f64| match x {
                f64::INFINITY => allow.infinity,
                f64::NEG_INFINITY => allow.negative_infinity,
                _ => !x.is_nan() || allow.nan,
            };
            !numbers(&self.outputs[carry.output].result).all(is_allowed)
        })
    }

    /// Takes step number `step` from the oracle's own state, `ideal_inputs`.
    pub fn compare_with_trajectory(self, ideal_inputs: &Inputs, step: usize) -> Result<TrajectoryStep> {
        let (instance, spec) = (self.instance, self.instance.plan.spec);
        let references = references(instance, &self.rules(), &tensors(ideal_inputs, self.outputs));
        let references = references.map_err(|message| spec.outputs[0].formula().span.error(message))?;
        let outputs = self.outputs.iter().zip(&instance.outputs).zip(references);
        let expected = Vec::from_iter(outputs.map(|((judged, tensor), own)| match judged.is_check {
            true => Values::clone(&judged.result),
            false => tensor.stored(&own.values()),
        }));

        let (mut greatest, mut defect) = (None::<f64>, None);
        for output in instance.carries().iter().map(|carry| carry.output) {
            let (judged, finite) = (&self.outputs[output], numbers(&expected[output]).filter(|x| x.is_finite()));
            // Steps mix the elements, so each is held to the size of the largest. A narrow dtype rounds once a step.
            let (dtype, model) = (judged.rule.dtype, judged.rule.model);
            let formats = dtype.format().into_iter().chain([model.compute]).chain(model.matmul);
            let rounding = 2.0 * step as f64 * formats.map(|format| format.unit()).fold(0.0, f64::max);
            let usual =
                Margin::USUAL.at(finite.map(f64::abs).fold(0.0, f64::max)) * (rounding / Margin::USUAL.rel).max(1.0);
            let given = spec.steps.as_ref().and_then(|steps| steps.tolerance);
            for (index, (expected, found)) in numbers(&expected[output]).zip(numbers(&judged.result)).enumerate() {
                let (error, allowed) = ((found - expected).abs(), given.map_or(usual, |margin| margin.at(expected)));
                if expected.is_finite() && (error > allowed || error.is_nan()) {
                    defect.get_or_insert(Defect::Drifted { output, index, expected, allowed });
                } else if expected.is_finite() {
                    greatest = Some(greatest.unwrap_or(0.0).max(error));
                }
            }
        }
        Ok(TrajectoryStep { expected, error: greatest, defect })
    }
}
