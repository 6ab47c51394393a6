//! A check that overflows decides nothing. If the kernel's own results made it overflow, the kernel fails.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::{Elements, Model};
use kernspec_oracles::graph::Checked;

use super::reference::oracle;
use crate::plan::Instance;

/// Fails if some element of an output's `condition` is undecided, and would not be with sound results: the spec's own
/// answers, or else the kernel's brought within ±1.
pub fn blame(
    instance: &Instance,
    model: Model,
    tensors: &[&Values],
    output: usize,
    condition: &Elements,
) -> Checked<()> {
    let (inputs, results) = tensors.split_at(instance.inputs.len());
    let sound = results.iter().enumerate().map(|(position, &result)| {
        let answer = instance.answers.iter().find(|(answered, _)| *answered == position);
        Ok(match (answer, result) {
            (Some(&(_, root)), _) => oracle(instance, tensors, model).evaluate(&[root])?[0].values(),
            (None, Values::Float(reals)) => Values::Float(
                reals.iter().map(|real| if real.abs() <= 1.0 { *real } else { 1f64.copysign(*real) }).collect(),
            ),
            (None, integers) => integers.clone(),
        })
    });
    let sound: Vec<Values> = sound.collect::<Checked<_>>()?;
    let tensors = Vec::from_iter(inputs.iter().copied().chain(&sound));
    let again = oracle(instance, &tensors, model).evaluate(&[instance.expected[output]]).unwrap_or_default();
    let (Elements::Whole(found), [Elements::Whole(again)]) = (condition, &again[..]) else { return Ok(()) };
    match found.iter().zip(again.iter()).position(|(found, again)| found.is_unchecked() && !again.is_unchecked()) {
        Some(index) => Err(format!("they make element {index} of it overflow, or leave it with no bound")),
        None => Ok(()),
    }
}
