//! Matches a kernel's parameters with the names of a catalogue operation.

use super::draft::{Draft, Operation, quoted};
use crate::language::ParameterType;
use crate::plan::Plan;
use crate::spec::{Spec, catalogue};

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Input,
    Output,
    Whole,
    Fraction,
}

/// By name where that can be done, and otherwise in order.
pub fn inherit(draft: &Draft, spec: &Spec, dtypes: &str) -> Operation {
    let params = spec
        .params
        .iter()
        .map(|(name, values)| (name, if values[0].to_int().is_some() { Part::Whole } else { Part::Fraction }));
    let mut free: Vec<(&String, Part)> = (spec.inputs.keys().map(|name| (name, Part::Input)))
        .chain(spec.outputs.keys().map(|name| (name, Part::Output)))
        .chain(spec.dims.keys().map(|name| (name, Part::Whole)))
        .chain(params)
        .collect();
    let parts: Vec<Option<Part>> = draft.parameters.iter().map(|parameter| part(parameter.takes)).collect();
    let is_tensor = |part: Part| matches!(part, Part::Input | Part::Output);
    let mut supplies: Vec<Option<String>> = vec![None; parts.len()];
    for (at, parameter) in draft.parameters.iter().enumerate() {
        let name = parameter.name.to_lowercase();
        let plain =
            ["num_", "n_", "n", "d_"].iter().filter_map(|prefix| name.strip_prefix(prefix)).chain([name.as_str()]);
        let fits = |(known, part): &(&String, Part)| {
            plain.clone().any(|name| name == *known) && parts[at].is_some_and(|own| is_tensor(own) == is_tensor(*part))
        };
        supplies[at] = free.iter().position(fits).map(|found| free.remove(found).0.clone());
    }
    // From the last: a kernel that takes fewer sizes than the operation has leaves the outer ones to its launch.
    let mut guessed = Vec::new();
    for at in (0..parts.len()).rev() {
        let same = free.iter().rposition(|(_, part)| Some(*part) == parts[at]);
        // A buffer that is not `const` may still be an input.
        let found = same.or(free.iter().rposition(|(_, part)| (*part, parts[at]) == (Part::Input, Some(Part::Output))));
        if let Some(found) = found.filter(|_| supplies[at].is_none()) {
            let name = free.remove(found).0;
            guessed.insert(0, format!("{} is {name}", draft.parameters[at].name));
            supplies[at] = Some(name.clone());
        }
    }

    let (output, input) = (spec.outputs.keys()[0].clone(), spec.inputs.keys().next());
    let is_unsupplied = |name: &String| free.iter().any(|(free, _)| *free == name);
    let in_place = input.filter(|input| is_unsupplied(input) != is_unsupplied(&output) && spec.inputs.len() == 1);
    let in_place = in_place.filter(|_| !draft.language.returns_outputs);
    let id = catalogue::id(spec.name());
    let mut tables = format!(
        "# See its dims and formula with `kernspec list --builtin --filter {id}`. An entry here replaces one there.\n"
    );
    tables += &format!("op = {}\n{dtypes}", quoted(&id));
    // A kernel that is not told a param can only have one value of it in mind.
    let fixed: String = spec
        .params
        .iter()
        .filter(|(name, values)| is_unsupplied(name) && values.len() > 1)
        .map(|(name, values)| format!("{name} = {}\n", values[0]))
        .collect();
    tables.extend((!fixed.is_empty()).then(|| format!("\n# The kernel takes none of these.\n[params]\n{fixed}")));
    tables.extend((!guessed.is_empty()).then(|| format!("\n# Guessed from their order: {}.", guessed.join(", "))));
    let unknown =
        |takes: ParameterType| if takes == ParameterType::Local { "local(1024)" } else { "UNKNOWN" }.to_string();
    Operation {
        tables,
        supplies: supplies
            .into_iter()
            .zip(&draft.parameters)
            .map(|(supply, parameter)| supply.unwrap_or(unknown(parameter.takes)))
            .collect(),
        inplace: Vec::from_iter(in_place.map(|input| (output.clone(), input.clone()))),
        output_shape: output_shape(spec).unwrap_or_default(),
        output,
    }
}

fn part(takes: ParameterType) -> Option<Part> {
    match takes {
        ParameterType::Buffer { writable, .. } => Some(if writable { Part::Output } else { Part::Input }),
        ParameterType::Scalar { dtype, lanes: 1 } => Some(if dtype.is_float() { Part::Fraction } else { Part::Whole }),
        ParameterType::Opaque { .. } => Some(Part::Fraction),
        _ => None,
    }
}

/// The sample case has unequal dims, so each length tells its dim.
fn output_shape(spec: &Spec) -> Option<Vec<String>> {
    let plan = Plan::new(spec, &spec.kernels[0], spec.dtypes[0]).ok()?;
    let sample = plan.sample().ok()?;
    let dims = plan.dims(&sample);
    let named = |length: &usize| dims.iter().find(|(_, size)| *size == length).map(|(name, _)| name.clone());
    plan.instance(&sample).ok()?.outputs[0].shape().iter().map(named).collect()
}
