//! Puts one failing case into words.

use kernspec_oracles::dtype::{Dtype, Scalar, Values};

use super::blocks;
use super::compared::Compared;
use crate::backend::{Fault, FaultKind};
use crate::case::CaseResult;
use crate::judge::JudgedOutput;
use crate::judge::{Defect, Influence, StrayWrite, element_name, least_typical, show};
use crate::language::Language;
use crate::launch::buffers;
use crate::plan::Instance;
use crate::report::WrongElement;

/// Tensors of more elements than this are only saved, not shown.
pub const MOST_SHOWN: usize = 12;

pub fn fault(fault: &Fault, output: &str) -> String {
    let message = match fault.kind {
        FaultKind::Crash => format!("the kernel crashed: {}", fault.message),
        FaultKind::Timeout => format!("the kernel was stopped: {}", fault.message),
        FaultKind::Limit | FaultKind::TooManyThreads => {
            format!("the launch is past a limit of the device: {}", fault.message)
        }
        _ => fault.message.clone(),
    };
    with_printed(&message, output)
}

pub fn with_printed(message: &str, output: &str) -> String {
    if output.is_empty() { message.trim_end().into() } else { format!("{}\n{}", message.trim_end(), printed(output)) }
}

pub fn printed(output: &str) -> String {
    format!("it last printed:\n  {}", output.replace('\n', "\n  "))
}

/// A tensor as nested arrays, which TOML reads too.
pub fn array(values: &Values, dtype: Dtype, shape: &[usize], start: usize) -> String {
    let Some((&length, inner)) = shape.split_first() else { return show(values.get(start), dtype).to_lowercase() };
    let stride: usize = inner.iter().product();
    format!(
        "[{}]",
        (0..length).map(|row| array(values, dtype, inner, start + row * stride)).collect::<Vec<_>>().join(", ")
    )
}

pub fn inputs(case_result: &CaseResult) -> Vec<String> {
    let each =
        case_result.instance.inputs.iter().zip(&case_result.inputs.values).filter(|(_, values)| !values.is_empty());
    let lines = each.map(|(tensor, values)| {
        if let Some(line) = blocks::input(case_result, tensor) {
            return line;
        }
        if values.len() <= MOST_SHOWN {
            return format!("{} = {}", tensor.name, array(values, tensor.dtype, tensor.shape(), 0));
        }
        let numbers = || (0..values.len()).map(|index| values.get(index)).filter(|value| !value.to_f64().is_nan());
        let order = |a: &Scalar, b: &Scalar| a.to_f64().total_cmp(&b.to_f64());
        let [least, greatest] = [numbers().min_by(order), numbers().max_by(order)]
            .map(|end| end.map_or("NaN".into(), |end| show(end, tensor.dtype)));
        format!("{}: {:?}, from {least} to {greatest}", tensor.name, tensor.shape())
    });
    lines.collect()
}

/// One element against its reference, such as `c[0, 0] = 0.82584, expected 0.8253356 ± 1.2e-6`.
pub fn comparison(case_result: &CaseResult, output: usize, index: usize, result: &Values) -> String {
    let (instance, judged) = (&case_result.instance, &case_result.outputs[output]);
    let (tensor, dtype) = (&instance.outputs[output], judged.rule.dtype);
    if let Some(line) = blocks::misquantised(case_result, output, index, result) {
        return line;
    }
    if judged.is_check {
        let values = (result.len() <= MOST_SHOWN)
            .then(|| format!(", with {} = {}", tensor.name, array(result, dtype, tensor.shape(), 0)));
        return false_check(instance, output, index) + &values.unwrap_or_default();
    }
    let reference = case_result.judged().reference(output).part(index..index + 1);
    Compared { tensor, rule: &judged.rule, index, result: result.get(index), reference }.to_string()
}

/// The element that the failure's message shows.
pub fn wrong_element(case_result: &CaseResult) -> Option<WrongElement> {
    let (output, index) = match case_result.defect.as_ref()? {
        Defect::Wrong { output } => (*output, case_result.outputs[*output].assessment.worst?.index),
        Defect::Imprecise { output } => {
            let JudgedOutput { rule, result, .. } = &case_result.outputs[*output];
            (*output, least_typical(rule, case_result.judged().reference(*output), result)?)
        }
        Defect::Unwritten { output, indices } | Defect::Unstable { output, indices, .. } => (*output, indices[0]),
        Defect::Misshared { output, tie } => (*output, tie.indices[0]),
        _ => return None,
    };
    let judged = case_result.outputs.get(output).filter(|judged| !judged.is_check)?;
    let tensor = &case_result.instance.outputs[output];
    let reference = case_result.judged().reference(output).part(index..index + 1);
    Some(Compared { tensor, rule: &judged.rule, index, result: judged.result.get(index), reference }.for_report())
}

pub fn false_check(instance: &Instance, output: usize, index: usize) -> String {
    let (spec, shape) = (instance.plan.spec, &instance.scope.graph[instance.expected[output]].shape);
    let (condition, place) = (spec.quote(spec.outputs[output].formula().span), element_name("", shape, index));
    format!("the check `{condition}` is false{}{place}", if place.is_empty() { "" } else { " at " })
}

pub fn unusable_check(message: &str) -> String {
    format!("the check cannot be evaluated on the kernel's results: {message}")
}

fn worst(case_result: &CaseResult, output: usize) -> Option<String> {
    let judged = case_result.outputs.get(output)?;
    Some(comparison(case_result, output, judged.assessment.worst?.index, &judged.result))
}

pub fn defect(case_result: &CaseResult) -> Vec<String> {
    let instance = &case_result.instance;
    let name = |output: usize, index: usize| {
        element_name(instance.outputs[output].name, instance.outputs[output].shape(), index)
    };
    let Some(defect) = &case_result.defect else {
        return vec!["it passed when it was run again, so the result depends on timing".into()];
    };
    match defect {
        Defect::Fault(cause, output) => vec![fault(cause, output)],
        Defect::StrayWrite(stray_write) => vec![self::stray_write(case_result, stray_write)],
        Defect::Unwritten { output, indices } => {
            let total = instance.outputs[*output].layout.count();
            let unwritten =
                format!("{} was never written ({} of {total} elements)", name(*output, indices[0]), indices.len());
            // A check may leave elements free, as a compaction's does, and fail for another reason.
            let is_check = case_result.outputs.get(*output).is_some_and(|judged| judged.is_check);
            worst(case_result, *output).filter(|_| is_check).into_iter().chain([unwritten]).collect()
        }
        Defect::Unstable { output, indices, other, cause } => {
            let (dtype, index) = (instance.outputs[*output].dtype, indices[0]);
            let both = case_result.outputs.get(*output).map(|judged| {
                let [kept, other] = [&judged.result, other].map(|values| show(values.get(index), dtype));
                format!("{} = {kept} in one launch, and {other} in the next", name(*output, index))
            });
            let wrong = worst(case_result, *output);
            let advice = (wrong.is_none() && matches!(cause, Influence::Chance | Influence::Schedule)).then(|| {
                "both are right: if the order of atomics may change a result, set `deterministic = false` on the kernel".into()
            });
            both.into_iter()
                .chain(wrong)
                .chain([influence(*cause, instance.plan.kernel.language()).into()])
                .chain(advice)
                .collect()
        }
        Defect::Wrong { output } => {
            let outside = case_result
                .clues
                .also_reads_outside
                .then(|| "that is with zeros around the tensors, for it also reads outside them".into());
            worst(case_result, *output).into_iter().chain(outside).collect()
        }
        Defect::Imprecise { output } => {
            let judged = &case_result.outputs[*output];
            let element = least_typical(&judged.rule, case_result.judged().reference(*output), &judged.result)
                .map(|index| comparison(case_result, *output, index, &judged.result));
            let summary = match judged.assessment.errors {
                errors if errors.is_atypical() => format!(
                    "that is within the worst-case bound, but errors are {:.0} times the typical ones",
                    errors.rms()
                ),
                _ => "that is within the worst-case bound, but the errors lean one way".into(),
            };
            element.into_iter().chain([summary]).collect()
        }
        Defect::Drifted { output, index, expected, allowed } => {
            let [found, expected] = [case_result.outputs[*output].result.get(*index), Scalar::Float(*expected)];
            let [found, expected] = [found, expected].map(|value| show(value, instance.outputs[*output].dtype));
            vec![
                format!(
                    "{} = {found}, and the oracle's trajectory has {expected} ± {allowed:.1e}",
                    name(*output, *index)
                ),
                "each step alone is within its bound: if errors are meant to grow so, set `tolerance` under [steps]"
                    .into(),
            ]
        }
        Defect::Misshared { output, tie } => {
            let [found, expected] = [tie.found, tie.expected].map(|total| show(Scalar::Float(total), Dtype::F32));
            let (first, others) = (name(*output, tie.indices[0]), tie.indices.len() - 1);
            vec![
                format!(
                    "{first} and the {others} others whose input is equal to its own add up to {found}, not {expected}"
                ),
                "tied extremes share one gradient: give it to one of them, or split it among them".into(),
            ]
        }
        Defect::Unusable(message) => vec![unusable_check(message)],
        Defect::Contradicted { output, index, given } => vec![
            format!("the example gives {}", comparison(case_result, *output, *index, given)),
            "the formula and the example disagree, whatever the kernel does: fix one of them".into(),
        ],
    }
}

fn influence(cause: Influence, language: Option<Language>) -> &'static str {
    match cause {
        Influence::Unwritten if language.is_some_and(|language| language.returns_outputs) => {
            "the result depends on stale memory: look for elements of an output, or of an `empty` array, that are never written"
        }
        Influence::Chance => {
            "the same launch gives other results each time: look for a race, or for memory that is never initialised"
        }
        Influence::Schedule => {
            "the result depends on the order of threads, or on memory that is never initialised: look for a race"
        }
        Influence::Outside => {
            "the result depends on memory outside the tensors: the kernel reads past an end, or between strides"
        }
        Influence::Unwritten => {
            "the result depends on what an output or a work buffer held before: if it must start cleared, list it under `zeroed`"
        }
        Influence::Unused => {
            "the result depends on elements that the spec marks `unused`: skip them, since even 0 × NaN is NaN"
        }
    }
}

fn stray_write(case_result: &CaseResult, stray_write: &StrayWrite) -> String {
    let instance = &case_result.instance;
    match stray_write {
        StrayWrite::Outside { buffer, places } => {
            let Some(tensor) = buffers::owners(instance).nth(*buffer) else { return String::new() };
            let (name, span, first) =
                (tensor.name, (tensor.layout.extent() - tensor.layout.offset) as isize, places[0]);
            let side = match first {
                ..0 => "before its start",
                _ if first >= span => "past its end",
                _ => "in a gap between its strides",
            };
            let more = if places.len() > 1 {
                format!(", and {} more up to index {}", places.len() - 1, places[places.len() - 1])
            } else {
                String::new()
            };
            format!("`{name}` has the length {span}, but index {first} was written, {side}{more}")
        }
        StrayWrite::Input { input, indices, first_value } => {
            let tensor = &instance.inputs[*input];
            let [old, new] = [case_result.inputs.values[*input].get(indices[0]), first_value.get(0)]
                .map(|value| show(value, tensor.dtype));
            let element = element_name(tensor.name, tensor.shape(), indices[0]);
            format!(
                "the input {element} was changed from {old} to {new} ({} of {} elements)",
                indices.len(),
                tensor.layout.count()
            )
        }
    }
}
