//! Matches a kernel's parameters with the names of a catalogue operation.

use super::draft::{Draft, Operation, quoted};
use super::strides;
use crate::language::{Parameter, ParameterType};
use crate::plan::Plan;
use crate::spec::{Spec, catalogue};

#[derive(Clone, Copy, PartialEq)]
enum ParameterRole {
    Input,
    Output,
    Integer,
    Float,
}

/// Drafts a spec that inherits from `spec`. Parameters are matched by name where possible, and otherwise by order.
pub fn inherit(draft: &Draft, spec: &Spec, dtypes: &str) -> Operation {
    let params = spec.params.iter().map(|(name, values)| {
        (name, if values[0].to_int().is_some() { ParameterRole::Integer } else { ParameterRole::Float })
    });
    let mut free: Vec<(&String, ParameterRole)> = (spec.inputs.keys().map(|name| (name, ParameterRole::Input)))
        .chain(spec.outputs.keys().map(|name| (name, ParameterRole::Output)))
        .chain(spec.dims.keys().map(|name| (name, ParameterRole::Integer)))
        .chain(params)
        .collect();
    let is_operand =
        |parameter: &Parameter| !strides::is_layout(parameter) || spec.names().any(|name| *name == parameter.name);
    let roles = Vec::from_iter(
        draft.parameters.iter().map(|parameter| role(parameter.takes).filter(|_| is_operand(parameter))),
    );
    let is_tensor = |role: ParameterRole| matches!(role, ParameterRole::Input | ParameterRole::Output);
    let mut supplies: Vec<Option<String>> = vec![None; roles.len()];
    for (at, parameter) in draft.parameters.iter().enumerate() {
        let name = parameter.name.to_lowercase();
        let plain =
            ["num_", "n_", "n", "d_"].iter().filter_map(|prefix| name.strip_prefix(prefix)).chain([name.as_str()]);
        let fits = |(known, role): &(&String, ParameterRole)| {
            // A kernel's `x` may be its output, and its `y` an input.
            let suits = |own| if is_tensor(own) { own == *role } else { !is_tensor(*role) };
            plain.clone().any(|name| name == *known) && roles[at].is_some_and(suits)
        };
        supplies[at] = free.iter().position(fits).map(|found| free.remove(found).0.clone());
    }
    // Match from the last parameter: a kernel with fewer sizes than the operation gets the outer ones from its grid.
    let mut guessed = Vec::new();
    for at in (0..roles.len()).rev() {
        let same = free.iter().rposition(|(_, role)| Some(*role) == roles[at]);
        // A buffer that is not `const` may still be an input.
        let found = same.or(free
            .iter()
            .rposition(|(_, role)| (*role, roles[at]) == (ParameterRole::Input, Some(ParameterRole::Output))));
        if let Some(found) = found.filter(|_| supplies[at].is_none()) {
            let name = free.remove(found).0;
            guessed.insert(0, format!("{} is {name}", draft.parameters[at].name));
            supplies[at] = Some(name.clone());
        }
    }

    let tensor_of = |at: usize| supplies[at].clone();
    let layouts = strides::named(&draft.parameters, draft.dtype(), tensor_of);
    supplies
        .iter_mut()
        .zip(layouts)
        .filter(|(supply, _)| supply.is_none())
        .for_each(|(supply, layout)| *supply = layout);

    let (output, input) = (spec.outputs.keys()[0].clone(), spec.inputs.keys().next());
    let is_unsupplied = |name: &String| free.iter().any(|(free, _)| *free == name);
    let in_place = input.filter(|input| is_unsupplied(input) != is_unsupplied(&output) && spec.inputs.len() == 1);
    let in_place = in_place.filter(|_| !draft.language.returns_outputs);
    let id = catalogue::id(spec.name());
    let mut tables = format!(
        "# See its dims and formula with `kernspec list --builtin --filter {id}`. An entry here replaces one there.\n"
    );
    tables += &format!("op = {}\n{dtypes}", quoted(&id));
    // A kernel that does not take a param can only implement one value of it.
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

fn role(takes: ParameterType) -> Option<ParameterRole> {
    match takes {
        ParameterType::Buffer { writable, .. } => {
            Some(if writable { ParameterRole::Output } else { ParameterRole::Input })
        }
        ParameterType::Scalar { dtype, lanes: 1 } => {
            Some(if dtype.is_float() { ParameterRole::Float } else { ParameterRole::Integer })
        }
        ParameterType::Opaque { .. } => Some(ParameterRole::Float),
        _ => None,
    }
}

/// Names the first output's dims. The sample case gives each dim a different size, so a length identifies its dim.
fn output_shape(spec: &Spec) -> Option<Vec<String>> {
    let plan = Plan::new(spec, &spec.kernels[0], spec.dtypes[0]).ok()?;
    let sample = plan.sample().ok()?;
    let dims = plan.dims(&sample);
    let named = |length: &usize| dims.iter().find(|(_, size)| *size == length).map(|(name, _)| name.clone());
    plan.instance(&sample).ok()?.outputs[0].shape().iter().map(named).collect()
}
