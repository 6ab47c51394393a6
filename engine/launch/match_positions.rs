//! Matches a spec's `args` and `returns` with a function's parameters, by position.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::Result;
use kernspec_oracles::syntax::{Expr, Form};

use super::match_parameters::{Supply, describe};
use crate::language::{Parameter, ParameterType, Place, Signature};
use crate::plan::Instance;
use crate::spec::{Arg, Args};

/// The signature has a parameter for each value, so a struct's members count one each.
pub fn supplies(instance: &Instance, args: &Args, signature: &Signature) -> Result<Vec<(String, Supply)>> {
    let (spec, entry) = (instance.plan.spec, &signature.entry);
    if let Some(parameters) = signature.parameters.as_ref().filter(|all| all.len() != args.values.len()) {
        let given = Place::parameter_count(args.values.iter().map(|(place, _)| place));
        let error =
            args.span.error(format!("`{entry}` takes {} arguments, but `args` gives {given}", parameters.len()));
        return Err(error.help(format!("it takes {}", Vec::from_iter(parameters.iter().map(describe)).join(", "))));
    }
    let matched = |(position, (place, arg)): (usize, &(Place, Arg))| {
        let parameter = signature.parameters.as_ref().map(|all| &all[position]);
        let name = match arg {
            Arg::Tensor(name) => name.text.clone(),
            Arg::Local(_) => "local".into(),
            _ => spec.quote(arg.span()).into(),
        };
        let misfit = || {
            let (takes, path) = (parameter.map(describe).unwrap_or_default(), place.path());
            let Some(number) = place.parameter.map(|position| position + 1) else {
                let error = arg.span().error(format!("`{entry}` returns {takes}{path}, which cannot be `{name}`"));
                return error
                    .help("a tensor can be any output, and a number one with no axes, an integer only for an integer");
            };
            let member = if path.is_empty() { path } else { format!("`{path}` of ") };
            let error = arg.span().error(format!("{member}argument {number} of `{entry}` is {takes}"));
            error.help("give the arguments in the kernel's order, each scalar in the kernel's own type")
        };
        let found = match (place.parameter, parameter) {
            (None, Some(result)) => returned(instance, arg, result.takes),
            _ => supply(instance, arg, parameter),
        };
        Ok((name.clone(), found.ok_or_else(misfit)?))
    };
    args.values.iter().enumerate().map(matched).collect()
}

/// `None` if the argument does not fit. With no `parameter` the device cannot tell, and anything that has a type fits.
fn supply(instance: &Instance, arg: &Arg, parameter: Option<&Parameter>) -> Option<Supply> {
    use ParameterType::*;
    let (plan, takes) = (instance.plan, parameter.map(|parameter| parameter.takes));
    let is_launcher = plan.kernel.has_launcher();
    let is_host_code = plan.kernel.language().is_some_and(|language| language.is_host_code);
    match (arg, takes) {
        (Arg::Tensor(name), None | Some(Buffer { .. } | Tensor | Opaque { size: 8 })) => {
            Some(Supply::Tensor(name.text.clone()))
        }
        (Arg::Local(bytes), None | Some(Local)) => Some(Supply::Local(bytes.clone())),
        (Arg::Text(text), Some(Text | Buffer { element: Some(Dtype::I8), writable: false })) if is_launcher => {
            Some(Supply::Text(text.text.clone()))
        }
        (Arg::None(_), Some(Scalar { .. })) => parameter?.optional.then_some(Supply::Unset),
        (Arg::None(_), _) => Some(Supply::Unset),
        (Arg::Scalar(given, formula), _) => {
            numbers(given.map(|it| it.at(plan.dtype).part()), formula, takes, is_launcher || is_host_code)
        }
        _ => None,
    }
}

fn numbers(given: Option<Dtype>, formula: &Expr, takes: Option<ParameterType>, converts: bool) -> Option<Supply> {
    let supply = |dtype, lanes, wraps| Some(Supply::Scalar { formula: formula.clone(), dtype, lanes, wraps });
    let listed = if let Form::List(items) = &formula.form { items.len() } else { 1 };
    let (dtype, lanes) = match takes {
        None => return supply(given?, Some(1), true),
        Some(ParameterType::Opaque { size }) if given?.size() * listed == size => {
            return supply(given?, Some(listed), true);
        }
        Some(ParameterType::Scalar { dtype, lanes }) if lanes == listed => (dtype, Some(lanes)),
        Some(ParameterType::List { dtype }) => (dtype, None),
        Some(_) => return None,
    };
    let Some(given) = given else { return supply(dtype, lanes, false) };
    let is_same = given == dtype || given.size() == dtype.size() && !given.is_float() && !dtype.is_float();
    // A call in C++ converts a number. A narrower one is rounded or wrapped first, and a wider one must fit.
    let is_converted = converts && given.is_float() == dtype.is_float();
    let widens = is_converted && lanes == Some(1) && given.size() < dtype.size() && dtype.size() >= 4;
    if is_same || widens { supply(given, lanes, true) } else { supply(dtype, lanes, false).filter(|_| is_converted) }
}

fn returned(instance: &Instance, arg: &Arg, result: ParameterType) -> Option<Supply> {
    let Arg::Tensor(name) = arg else { return Some(Supply::Unset) };
    let output = instance.outputs.iter().find(|output| output.name == name.text)?;
    let fits = match result {
        ParameterType::Scalar { dtype, lanes: 1 } => {
            output.shape().is_empty() && dtype.is_float() == output.dtype.is_float()
        }
        other => other == ParameterType::Tensor,
    };
    fits.then(|| Supply::Tensor(name.text.clone()))
}
