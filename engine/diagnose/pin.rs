//! Saves a failing case, and writes the lines that keep it as a test.

use kernspec_oracles::dtype::Dtype;

use super::describe::{MOST_SHOWN, array};
use super::failure::Replay;
use crate::case::CaseResult;
use crate::plan::{Axis, Role, Setting};
use crate::report::{make_scratch, replace};
use crate::spec::to_safetensors;

pub fn save(case_result: &CaseResult, replay: &Replay) -> Vec<String> {
    let instance = &case_result.instance;
    let stem = replay.trial_name.replace("::", "-").replace(['/', ':'], "-");
    let path = replay.folder.join(format!("{stem}.safetensors"));
    let references: Vec<_> =
        (0..case_result.outputs.len()).map(|output| case_result.judged().reference(output).values()).collect();
    let mut tensors = Vec::new();
    for (tensor, values) in instance.inputs.iter().zip(&case_result.inputs.values) {
        tensors.push((tensor.name.into(), tensor.dtype, tensor.shape(), values));
    }
    for (tensor, (judged, reference)) in instance.outputs.iter().zip(case_result.outputs.iter().zip(&references)) {
        tensors.push((format!("{}.result", tensor.name), tensor.dtype, tensor.shape(), &*judged.result));
        let wide = if tensor.dtype.is_float() { Dtype::F64 } else { tensor.dtype };
        tensors.extend(
            (!judged.is_check).then(|| (format!("{}.reference", tensor.name), wide, tensor.shape(), reference)),
        );
    }
    if let Err(error) = make_scratch(replay.folder).and_then(|()| replace(&path, &to_safetensors(&tensors)?)) {
        return vec![format!("the case could not be saved as {}: {error}", path.display())];
    }
    let saved = format!("saved: {}", path.display());
    // The inputs of a later step would not start the same case.
    if instance.case.is_example() || case_result.step > 1 || !replay.has_spec_file {
        return vec![saved];
    }

    let fits_inline = case_result.inputs.values.iter().all(|values| (1..=MOST_SHOWN).contains(&values.len()));
    let mut lines = vec!["[[example]]".to_string()];
    lines.extend((instance.plan.spec.dtypes.len() > 1).then(|| format!("dtype = \"{}\"", instance.plan.dtype)));
    for key in ["dims", "params", "defines", "layouts"] {
        let axes = instance
            .plan
            .axes
            .iter()
            .zip(&instance.case.settings)
            .filter(|(axis, _)| axis.varies() && table(axis) == key);
        let pairs: Vec<String> =
            axes.map(|(axis, &setting)| format!("{} = {}", axis.name, literal(axis, setting))).collect();
        lines.extend((!pairs.is_empty()).then(|| format!("{key} = {{ {} }}", pairs.join(", "))));
    }
    if fits_inline {
        let inputs = instance.inputs.iter().zip(&case_result.inputs.values);
        lines.extend(inputs.map(|(tensor, values)| {
            format!("inputs.{} = {}", tensor.name, array(values, tensor.dtype, tensor.shape(), 0))
        }));
    } else {
        lines.push(format!("file = {}", toml::Value::from(format!("{stem}.safetensors"))));
    }
    let advice =
        if fits_inline { "to pin it, add to the spec:" } else { "to pin it, copy that file beside the spec, and add:" };
    [saved, advice.into()].into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}

fn table(axis: &Axis) -> &'static str {
    match axis.role {
        Role::Range { .. } | Role::ListedDim => "dims",
        Role::Param => "params",
        Role::Define => "defines",
        Role::Layout => "layouts",
        Role::Config => "",
    }
}

fn literal(axis: &Axis, setting: Setting) -> String {
    match setting {
        Setting::Choice(_) => toml::Value::from(axis.label(setting)).to_string(),
        _ => axis.label(setting).to_lowercase(),
    }
}
