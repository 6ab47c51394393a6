//! Takes a case through its steps. Each is judged from the device's own state, so that errors do not compound.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;

use super::examination::{Defect, Examination};
use super::examiner::Examiner;
use super::standard;
use crate::plan::Inputs;
use crate::spec::Margin;

impl<'a> Examiner<'a> {
    /// From the examination of the first step, to that of the first wrong one or the last.
    pub(super) fn follow(&mut self, mut now: Examination<'a>) -> Result<Examination<'a>> {
        let (plan, case) = (self.plan, now.instance.case.clone());
        let count = plan.step_count(&case.settings)?;
        let mut ideal = (case == plan.measured_case()?).then(|| now.inputs.clone());
        while now.defect.is_none() {
            let expected = ideal.as_ref().map(|inputs| now.compare_with_trajectory(inputs)).transpose()?;
            if now.step == count || now.defect.is_some() {
                break;
            }
            if now.has_left_the_domain() {
                for (judged, tensor) in now.outputs.iter_mut().zip(&now.instance.outputs) {
                    judged.assessment.elements += (count - now.step) * tensor.layout.count();
                    judged.assessment.unchecked += (count - now.step) * tensor.layout.count();
                }
                break;
            }
            let mut instance = plan.instance_after(&case, now.step)?;
            let inputs = instance.carried(&now.inputs, |output| &*now.outputs[output].result)?;
            let both = ideal.as_ref().zip(expected.as_ref());
            ideal = both.map(|(inputs, outputs)| instance.carried(inputs, |output| &outputs[output])).transpose()?;
            let mut next = self.examine_step(Examination::new(instance, inputs, now.step + 1))?;
            next.trajectory_error = now.trajectory_error;
            for (judged, earlier) in next.outputs.iter_mut().zip(&now.outputs).filter(|_| next.defect.is_none()) {
                judged.assessment.absorb(&earlier.assessment);
            }
            now = next;
        }
        Ok(now)
    }
}

fn numbers(values: &Values) -> impl Iterator<Item = f64> {
    (0..values.len()).map(|index| values.get(index).to_f64())
}

impl Examination<'_> {
    /// Whether an overflow would give the next step values that the spec does not ask the kernel to cope with.
    fn has_left_the_domain(&self) -> bool {
        self.instance.carries().iter().any(|carry| {
            let allow = self.instance.plan.spec.inputs[carry.input].allow;
            let is_allowed = |x: f64| {
                x.is_finite()
                    || if x.is_nan() {
                        allow.nan
                    } else if x > 0.0 {
                        allow.infinity
                    } else {
                        allow.negative_infinity
                    }
            };
            !numbers(&self.outputs[carry.output].result).all(is_allowed)
        })
    }

    /// Takes this step from the oracle's own `inputs`, and gives its outputs. One that has a check is the kernel's.
    fn compare_with_trajectory(&mut self, inputs: &Inputs) -> Result<Vec<Values>> {
        let (instance, spec) = (&self.instance, self.instance.plan.spec);
        let tensors: Vec<&Values> =
            inputs.values.iter().chain(self.outputs.iter().map(|judged| &*judged.result)).collect();
        let standards: Vec<_> = self.outputs.iter().map(|judged| judged.standard).collect();
        let references = standard::references(instance, &standards, &tensors);
        let references = references.map_err(|message| spec.outputs[0].formula().span.error(message))?;
        let outputs = self.outputs.iter().zip(&instance.outputs).zip(references);
        let expected: Vec<Values> = outputs
            .map(
                |((judged, tensor), own)| {
                    if judged.is_check { Values::clone(&judged.result) } else { tensor.stored(&own.values()) }
                },
            )
            .collect();

        for output in instance.carries().iter().map(|carry| carry.output) {
            let (judged, finite) = (&self.outputs[output], || numbers(&expected[output]).filter(|x| x.is_finite()));
            // Steps mix the elements, so each is held to the size of them all. A narrow dtype rounds once a step.
            let formats = judged
                .standard
                .dtype
                .format()
                .into_iter()
                .chain([judged.standard.model.compute])
                .chain(judged.standard.model.matmul);
            let rounding = 2.0 * self.step as f64 * formats.map(|format| format.unit()).fold(0.0, f64::max);
            let usual =
                Margin::USUAL.at(finite().map(f64::abs).fold(0.0, f64::max)) * (rounding / Margin::USUAL.rel).max(1.0);
            let given = spec.steps.as_ref().and_then(|steps| steps.tolerance);
            for (index, (expected, found)) in numbers(&expected[output]).zip(numbers(&judged.result)).enumerate() {
                let (error, allowed) = ((found - expected).abs(), given.map_or(usual, |margin| margin.at(expected)));
                if expected.is_finite() && (error > allowed || error.is_nan()) {
                    self.defect.get_or_insert(Defect::Drifted { output, index, expected, allowed });
                } else if expected.is_finite() {
                    self.trajectory_error = Some(self.trajectory_error.unwrap_or(0.0).max(error));
                }
            }
        }
        Ok(expected)
    }
}
