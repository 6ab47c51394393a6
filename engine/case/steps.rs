//! Takes a case through its steps. Each is judged from the device's own state, so that errors do not compound.

use kernspec_oracles::error::Result;

use super::result::CaseResult;
use super::runner::CaseRunner;

impl<'a> CaseRunner<'a> {
    /// Continues from the first step's result. Returns the result of the first wrong step, or else of the last.
    pub(super) fn follow(&mut self, mut now: CaseResult<'a>) -> Result<CaseResult<'a>> {
        let (plan, case) = (self.plan, now.instance.case.clone());
        let count = plan.step_count(&case.settings)?;
        let mut ideal = (case == plan.measured_case()?).then(|| now.inputs.clone());
        while now.defect.is_none() {
            let on_trajectory = ideal.as_ref().map(|inputs| now.judged().compare_with_trajectory(inputs, now.step));
            let expected = on_trajectory.transpose()?.map(|step| {
                now.trajectory_error = now.trajectory_error.into_iter().chain(step.error).reduce(f64::max);
                now.defect = step.defect;
                step.expected
            });
            if now.step == count || now.defect.is_some() {
                break;
            }
            if now.judged().has_left_the_domain() {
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
            let mut next = self.run_step(instance, inputs, now.step + 1, false, Default::default())?;
            next.trajectory_error = now.trajectory_error;
            for (judged, earlier) in next.outputs.iter_mut().zip(&now.outputs).filter(|_| next.defect.is_none()) {
                judged.assessment.absorb(&earlier.assessment);
            }
            now = next;
        }
        Ok(now)
    }
}
