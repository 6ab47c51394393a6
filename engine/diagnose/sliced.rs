//! Describes the flaw in a case that was judged on slices. It is too large to shrink.

use super::compared::Compared;
use super::describe;
use crate::case::sliced::Flaw;
use crate::judge::{element_name, failure_kind};
use crate::launch::buffers;
use crate::plan::Instance;
use crate::report::Failure;
use crate::spec::FailureKind;

pub fn failure(instance: &Instance, flaw: Flaw) -> Failure {
    let at = |kind, message: String| Failure::at(kind, instance.plan, &instance.case, message);
    match flaw {
        Flaw::Fault(fault, printed) => {
            Failure { location: fault.location.clone(), ..at(failure_kind(&fault), describe::fault(&fault, &printed)) }
        }
        Flaw::StrayWrite { buffer, place, is_outside } => {
            let name = buffers::owners(instance).nth(buffer).map_or("", |tensor| tensor.name);
            match is_outside {
                true => at(FailureKind::Overrun, format!("index {place} of `{name}` was written, which is outside it")),
                false => at(FailureKind::InputModified, format!("the input `{name}` was changed at index {place}")),
            }
        }
        Flaw::Unwritten { output, index, count } => {
            let tensor = &instance.outputs[output];
            let (name, total) = (element_name(tensor.name, tensor.shape(), index), tensor.layout.count());
            at(FailureKind::Unwritten, format!("{name} was never written ({count} of {total} elements)"))
        }
        Flaw::Unsatisfied { output, index, wrong, judged } => {
            let first = describe::false_check(instance, output, index);
            at(FailureKind::Accuracy, format!("{first}\nit is false at {wrong} of {judged} sampled elements"))
        }
        Flaw::Unusable(message) => at(FailureKind::Accuracy, describe::unusable_check(&message)),
        Flaw::Inexact { output, rule, index, result, reference, wrong, judged } => {
            let is_nonfinite = !result.to_f64().is_finite() && reference.values().get(0).to_f64().is_finite();
            let (kind, summary) = match wrong {
                0 => (
                    FailureKind::Precision,
                    "that is within the worst-case bound, but the errors are not typical ones".into(),
                ),
                _ => {
                    let kind = if is_nonfinite { FailureKind::Nonfinite } else { FailureKind::Accuracy };
                    (kind, format!("it is wrong at {wrong} of {judged} sampled elements"))
                }
            };
            let compared = Compared { tensor: &instance.outputs[output], rule: &rule, index, result, reference };
            Failure { element: Some(compared.for_report()), ..at(kind, format!("{compared}\n{summary}")) }
        }
    }
}
