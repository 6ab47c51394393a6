//! Plans the cases of a spec with `[steps]`, and compiles its metrics.

use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::error::Result;
use kernspec_oracles::graph::NodeId;
use kernspec_oracles::strided::count;

use super::{Case, Instance, Plan, Setting, Tensor};
use crate::spec::{Carry, Metric};

const MAX_STEPS: usize = 100_000;

impl Plan<'_> {
    pub fn step_count(&self, settings: &[Setting]) -> Result<usize> {
        let Some(steps) = &self.spec.steps else { return Ok(1) };
        match self.scalars(settings, false).size(&steps.count)? {
            count @ 1..=MAX_STEPS => Ok(count),
            count => Err(steps
                .count
                .span
                .error(format!("a case cannot take {count} steps"))
                .help(format!("give from 1 to {MAX_STEPS}"))),
        }
    }

    /// The instance of `case` after `earlier` steps, with the step counter advanced.
    pub fn instance_after(&self, case: &Case, earlier: usize) -> Result<Instance<'_>> {
        let counter = self.spec.steps.as_ref().and_then(|steps| steps.counter.as_ref());
        let mut counted = case.clone();
        for (_, setting) in self.axes.iter().zip(&mut counted.settings).filter(|(axis, _)| Some(&axis.name) == counter)
        {
            if let Setting::Number(Scalar::Int(start)) = setting {
                *start = start.saturating_add(earlier as i64);
            }
        }
        let mut instance = self.instance(&counted)?;
        (instance.case, instance.id) = (case.clone(), self.id(case));
        Ok(instance)
    }

    /// The case for metrics and for the oracle's trajectory: the first example, or else the sample.
    pub fn measured_case(&self) -> Result<Case> {
        self.examples()?.into_iter().next().map_or_else(|| self.sample(), Ok)
    }
}

impl Instance<'_> {
    pub fn carries(&self) -> &[Carry] {
        self.plan.spec.steps.as_ref().map_or(&[], |steps| &steps.carry)
    }

    pub(super) fn validate_steps(&mut self) -> Result<()> {
        self.plan.step_count(&self.case.settings)?;
        let describe = |tensor: &Tensor| {
            format!("`{}`, {} {:?}", tensor.name, tensor.declared_dtype(), tensor.layout_of_values().shape)
        };
        for carry in self.carries() {
            let (input, output) = (&self.inputs[carry.input], &self.outputs[carry.output]);
            if (input.declared_dtype(), input.shape()) != (output.declared_dtype(), output.shape()) {
                let error =
                    carry.span.error(format!("{}, cannot take the place of {}", describe(output), describe(input)));
                return Err(error.help("give both one shape and one dtype"));
            }
        }
        self.plan.spec.metrics.values().try_for_each(|metric| self.metric(metric).map(drop))
    }

    /// Compiles a metric, in which outputs mean the kernel's own results. Returns its node and its allowed range.
    pub fn metric(&mut self, metric: &Metric) -> Result<(NodeId, [f64; 2])> {
        self.plan.spec.lets.iter().for_each(|(name, formula)| self.scope.defer(name, formula));
        let (value, span) = (self.scope.tensor(&metric.value)?, metric.value.span);
        let graph = &mut self.scope.graph;
        if count(&graph[value].shape) != 1 || graph.any_complex(&[value]) {
            let error =
                span.error(format!("a metric is one real number, and this has the shape {:?}", graph[value].shape));
            return Err(error.help("reduce it, as with `mean` or `max(abs(…))`"));
        }
        let value = graph.to_float(value);
        let Some([low, high]) = &metric.range else { return Ok((value, [f64::NEG_INFINITY, f64::INFINITY])) };
        Ok((value, [self.scope.scalar(low)?.to_f64(), self.scope.scalar(high)?.to_f64()]))
    }
}
