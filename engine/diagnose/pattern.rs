//! Looks for a pattern in one failing case, and maps its wrong elements.

use kernspec_oracles::dtype::Values;

use crate::case::CaseResult;
use crate::judge::{self, Defect, Evidence};
use crate::plan::Setting;

/// Whether a pattern fits a case's wrong elements, and lines that name it and map them. `in_values` also looks at what
/// the elements hold.
pub fn find(case_result: &CaseResult, in_values: bool) -> (bool, Vec<String>) {
    let instance = &case_result.instance;
    let (output, wrong, state) = match &case_result.defect {
        Some(Defect::Unwritten { output, indices }) => (*output, indices, "never written"),
        Some(Defect::Unstable { output, indices, .. }) => (*output, indices, "not the same in both launches"),
        Some(Defect::Wrong { output }) if !case_result.outputs[*output].is_check && in_values => {
            (*output, &case_result.outputs[*output].assessment.wrong, "wrong")
        }
        _ => return Default::default(),
    };
    let (tensor, id) = (&instance.outputs[output], &instance.id);
    let mut found = Vec::from_iter(judge::whereabouts(tensor.shape(), wrong));
    if let Some(Defect::Wrong { .. }) = case_result.defect {
        let judged = &case_result.outputs[output];
        let numbers = |values: &Values| (0..values.len()).map(|index| values.get(index).to_f64()).collect();
        let scalars =
            instance.plan.axes.iter().zip(&instance.case.settings).filter_map(|(axis, setting)| match setting {
                Setting::Size(size) => Some((axis.name.as_str(), *size as f64)),
                Setting::Number(number) => Some((axis.name.as_str(), number.to_f64())),
                Setting::Choice(_) => None,
            });
        let inputs =
            instance.inputs.iter().zip(&case_result.inputs.values).filter(|(input, _)| input.shape() == tensor.shape());
        found.extend(judge::patterns(&Evidence {
            shape: tensor.shape(),
            reference: numbers(&case_result.judged().reference(output).values()),
            result: numbers(&judged.result),
            wrong,
            closeness: tensor.dtype.format().map_or(1e-9, |format| f64::max(4.0 * format.unit(), 1e-4)),
            inputs: inputs.map(|(input, values)| (input.name, input.dtype, values)).collect(),
            scalars: scalars.collect(),
        }));
    }
    let total = tensor.layout.count();
    if total == 1 {
        return (false, Vec::new());
    }
    let heading = format!("in {id}, {} of the {total} elements of `{}` are {state}", wrong.len(), tensor.name);
    let map = if wrong.len() < total { judge::map(tensor.shape(), wrong) } else { Vec::new() };
    let details = found.iter().chain(&map).map(|line| format!("  {line}"));
    (!found.is_empty(), [heading].into_iter().chain(details).collect())
}
