//! Measures a spec's metrics on a kernel's results, and holds them to their ranges.

use indexmap::IndexMap;
use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{MathLibrary, Model};
use kernspec_oracles::format::Format;

use super::reference::oracle;
use crate::plan::Instance;
use crate::spec::FailureKind;

#[derive(Default)]
pub struct Measurement {
    /// The metrics that are finite.
    pub metrics: IndexMap<String, f64>,
    pub trajectory_error: Option<f64>,
    /// The first metric that is out of its range, or has no value.
    pub miss: Option<(FailureKind, String)>,
}

/// `tensors` are the inputs, then the kernel's results.
pub fn measure(instance: &mut Instance, tensors: &[&Values], trajectory_error: Option<f64>) -> Result<Measurement> {
    let mut measurement = Measurement { trajectory_error, ..Measurement::default() };
    for (name, metric) in &instance.plan.spec.metrics {
        let (root, [low, high]) = instance.metric(metric)?;
        let elements = oracle(instance, tensors, Model::new(Format::F64, MathLibrary::Cpu)).evaluate(&[root]);
        let miss = match elements.map(|elements| elements[0].values().get(0).to_f64()) {
            Err(problem) => {
                Some((FailureKind::Accuracy, format!("the metric `{name}` cannot be evaluated: {problem}")))
            }
            Ok(value) if !value.is_finite() => {
                Some((FailureKind::Nonfinite, format!("the metric `{name}` is {value}")))
            }
            Ok(value) => {
                measurement.metrics.insert(name.clone(), value);
                let message = format!("the metric `{name}` is {value:?}, outside its range of {low:?} to {high:?}");
                (!(low..=high).contains(&value)).then_some((FailureKind::Accuracy, message))
            }
        };
        measurement.miss = measurement.miss.or(miss);
    }
    Ok(measurement)
}
