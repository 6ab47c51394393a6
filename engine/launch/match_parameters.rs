//! Matches a built kernel's parameters with what the spec supplies. It holds for every case.

use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::{Error, Result, Span, suggest};
use kernspec_oracles::format::Format;
use kernspec_oracles::syntax::{Expr, Form};

use super::match_positions;
use crate::backend::{Fault, FaultKind};
use crate::language::shader::macros;
use crate::language::{Parameter, ParameterType, Signature};
use crate::plan::Instance;
use crate::spec::{Pass, SourceKernel};

#[derive(Clone, Debug, Default)]
pub struct MatchedParameters {
    /// For each pass, each argument's name and source.
    pub passes: Vec<Vec<(String, Supply)>>,
    /// The params that the kernel gets as they are, and in which format.
    pub received: IndexMap<String, Format>,
    /// Oddities that are legal, but may well be why the kernel fails.
    pub hints: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Supply {
    Tensor(String),
    /// `wraps` is for an explicit cast, which may wrap or truncate.
    Scalar {
        formula: Expr,
        dtype: Dtype,
        /// `None` for a list of any length.
        lanes: Option<usize>,
        wraps: bool,
    },
    Text(String),
    Local(Expr),
    Unset,
}

/// A mismatch is the kernel's `build` failure, shown at the spec's line.
pub fn to_spec(instance: &Instance, signatures: &[Signature]) -> std::result::Result<MatchedParameters, Fault> {
    let mut wirer = Wirer { instance, matched: MatchedParameters::default() };
    wirer.all(signatures).map_err(|error| FaultKind::Build.because(instance.plan.spec.render(&error)))?;
    Ok(wirer.matched)
}

struct Wirer<'a> {
    instance: &'a Instance<'a>,
    matched: MatchedParameters,
}

fn name_at(name: &str, span: Span) -> Expr {
    Expr { form: Form::Name(name.into()), span }
}

impl Wirer<'_> {
    fn all(&mut self, signatures: &[Signature]) -> Result<()> {
        let (spec, kernel) = (self.instance.plan.spec, self.instance.plan.kernel);
        match kernel.source() {
            Some(source) => self.passes(source, signatures)?,
            None => self.matched.passes.push(self.everything()),
        }
        for (_, supply) in self.matched.passes.iter().flatten() {
            if let Supply::Scalar { formula, dtype, .. } = supply
                && let (Some(name), Some(format)) = (formula.as_name(), dtype.format())
                && spec.params.contains_key(name)
            {
                let is_single = kernel.source().is_none() && self.instance.plan.dtype.part() != Dtype::F64;
                self.matched.received.insert(name.into(), if is_single { Format::F32 } else { format });
            }
        }
        for tensor in self.instance.inputs.iter().chain(&self.instance.outputs) {
            let is_given = |(_, supply): &(String, Supply)| matches!(supply, Supply::Tensor(name) if kernel.buffer_of(name) == kernel.buffer_of(tensor.name));
            let may_be_returned = kernel.language().is_some_and(|language| language.returns_outputs)
                && spec.outputs.contains_key(tensor.name);
            if !may_be_returned && !self.matched.passes.iter().flatten().any(is_given) {
                self.matched.hints.push(format!("no parameter that the kernel uses takes `{}`", tensor.name));
            }
        }
        Ok(())
    }

    fn passes(&mut self, kernel: &SourceKernel, signatures: &[Signature]) -> Result<()> {
        for (pass, signature) in kernel.passes.iter().zip(signatures) {
            let supplies = match (&pass.args, &signature.parameters) {
                (Some(args), _) => match_positions::supplies(self.instance, args, signature)?,
                (None, Some(parameters)) => (0..parameters.len())
                    .map(|at| self.by_name(pass, &self.as_named(pass, parameters, at)?))
                    .collect::<Result<_>>()?,
                (None, None) => {
                    return Err(pass
                        .span
                        .error("the device does not name this kernel's parameters")
                        .help("give `args`"));
                }
            };
            for ((_, supply), parameter) in supplies.iter().zip(signature.parameters.iter().flatten()) {
                self.note_element(supply, parameter);
            }
            // A key for a variable that this entry never uses is no mistake, but one that the source lacks is.
            let has =
                |text: &str, key: &str| text.split(|it: char| !it.is_alphanumeric() && it != '_').any(|it| it == key);
            let texts =
                || super::build_request::source(self.instance, Vec::new()).map_or(Vec::new(), |it| macros::texts(&it));
            let is_stray = |key: &String| {
                supplies.iter().all(|(name, _)| name != key)
                    && signature.parameters.iter().flatten().all(|it| it.name != *key)
                    && !texts().iter().any(|text| has(text, key))
            };
            if let Some((key, (span, _))) = pass.bind.iter().find(|(key, _)| is_stray(key)) {
                return Err(Error::unknown(*span, "parameter", key, supplies.iter().map(|(name, _)| name.as_str())));
            }
            self.matched.passes.push(supplies);
        }
        Ok(())
    }

    /// A Rust function picks what it needs by name.
    fn everything(&self) -> Vec<(String, Supply)> {
        let (spec, span) = (self.instance.plan.spec, self.instance.plan.kernel.span);
        let tensors = self.instance.tensors().map(|tensor| (tensor.name.into(), Supply::Tensor(tensor.name.into())));
        let scalar = |name: &String| {
            (
                name.clone(),
                Supply::Scalar { formula: name_at(name, span), dtype: Dtype::F64, lanes: Some(1), wraps: false },
            )
        };
        tensors.chain(spec.dims.keys().chain(spec.params.keys()).map(scalar)).collect()
    }

    /// A parameter, under the one of its names that the spec uses.
    fn as_named(&self, pass: &Pass, parameters: &[Parameter], position: usize) -> Result<Parameter> {
        let aliases = parameters.iter().filter(|other| other.takes == ParameterType::Alias { of: position });
        let names = [&parameters[position]].into_iter().chain(aliases).map(|parameter| &parameter.name);
        let mut bound = names.clone().filter_map(|name| Some((name, pass.bind.get(name)?)));
        let first = bound.next();
        if let Some((name, (_, formula))) = first
            && let Some((other, (span, _))) = bound.find(|(_, (_, other))| other.as_name() != formula.as_name())
        {
            let error = span.error(format!("`{other}` and `{name}` share a binding, so they take one tensor"));
            return Err(error.help("remove one of them"));
        }
        let is_tensor = |name: &&String| self.instance.tensors().any(|tensor| tensor.name == *name);
        let name = first.map(|found| found.0).or_else(|| names.clone().find(is_tensor));
        Ok(Parameter { name: name.unwrap_or(&parameters[position].name).clone(), ..parameters[position].clone() })
    }

    fn by_name(&self, pass: &Pass, parameter: &Parameter) -> Result<(String, Supply)> {
        let (spec, kernel, name) = (self.instance.plan.spec, self.instance.plan.kernel, parameter.name.as_str());
        let tensors = || self.instance.tensors().map(|tensor| tensor.name);
        let scalars = || {
            spec.dims
                .keys()
                .chain(spec.params.keys())
                .chain(spec.lets.keys())
                .chain(kernel.defines().map(|(name, _)| name))
                .map(String::as_str)
        };
        let bound = pass.bind.get(name).map(|(_, formula)| formula.clone());
        let unsupplied = |what: &str, near: String, example: &str| {
            let error = kernel
                .span
                .error(format!("the kernel takes {}, and the spec has no {what} of that name", describe(parameter)));
            error.help(format!("{near}\nsay what it takes, as in bind = {{ {name} = \"{example}\" }}"))
        };
        let supply = match (parameter.takes, bound) {
            (ParameterType::Alias { .. }, _) => Supply::Unset,
            (ParameterType::Buffer { .. }, Some(formula)) => {
                match formula.as_name().filter(|name| tensors().any(|tensor| tensor == *name)) {
                    Some(tensor) => Supply::Tensor(tensor.into()),
                    None => return Err(Error::unknown(formula.span, "tensor", spec.quote(formula.span), tensors())),
                }
            }
            (ParameterType::Buffer { .. }, None) if tensors().any(|tensor| tensor == name) => {
                Supply::Tensor(name.into())
            }
            (ParameterType::Buffer { .. }, None) if !parameter.optional => {
                return Err(unsupplied("tensor", suggest(name, tensors()), tensors().next().unwrap_or("x")));
            }
            (ParameterType::Scalar { .. }, bound)
                if kernel.language().is_some_and(|language| language.scalars_bind_to_tensors)
                    && tensors().any(|tensor| Some(tensor) == bound.as_ref().map_or(Some(name), Expr::as_name)) =>
            {
                Supply::Tensor(bound.as_ref().and_then(Expr::as_name).unwrap_or(name).into())
            }
            (ParameterType::Scalar { dtype, lanes }, Some(formula)) => {
                Supply::Scalar { formula, dtype, lanes: Some(lanes), wraps: false }
            }
            (ParameterType::Scalar { dtype, lanes }, None)
                if scalars().any(|scalar| scalar == name) && !self.is_padding(parameter) =>
            {
                Supply::Scalar { formula: name_at(name, kernel.span), dtype, lanes: Some(lanes), wraps: false }
            }
            (ParameterType::Local, Some(formula)) => Supply::Local(match formula.form {
                Form::Call { function, mut arguments, .. } if function == "local" && arguments.len() == 1 => {
                    arguments.remove(0).value
                }
                _ => formula,
            }),
            (_, None) if parameter.optional => Supply::Unset,
            (ParameterType::Scalar { .. } | ParameterType::Buffer { .. }, None) => {
                return Err(unsupplied("dim or param", suggest(name, scalars()), "rows * cols"));
            }
            (ParameterType::Local, None) => {
                return Err(unsupplied("size", "local memory needs its size in bytes".into(), "local(1024)"));
            }
            _ => {
                return Err(kernel
                    .span
                    .error(format!("the type of `{name}` cannot be told"))
                    .help("give `args`, where each scalar carries its type"));
            }
        };
        Ok((name.into(), supply))
    }

    /// An unread member that only happens to share its name with a formula, or has more lanes than a dim could fill.
    fn is_padding(&self, parameter: &Parameter) -> bool {
        let is_vector = matches!(parameter.takes, ParameterType::Scalar { lanes: 2.., .. });
        parameter.optional && (is_vector || self.instance.plan.spec.lets.contains_key(&parameter.name))
    }

    fn note_element(&mut self, supply: &Supply, parameter: &Parameter) {
        let (Supply::Tensor(name), ParameterType::Buffer { element, .. }) = (supply, parameter.takes) else { return };
        let Some(dtype) = self.instance.tensors().find(|tensor| tensor.name == name).map(|tensor| tensor.dtype) else {
            return;
        };
        // Integers also serve to carry the bits of other types, so only these mismatches are worth a word.
        let is_odd = |element: &Dtype| match element.size() {
            _ if element.is_float() => *element != dtype,
            size => size >= 4 && dtype.size() >= 4 && (size != dtype.size() || dtype.is_float()),
        };
        if let Some(element) = element.filter(is_odd) {
            self.matched
                .hints
                .push(format!("the spec makes `{name}` {dtype}, but the kernel declares it as {element}"));
        }
    }
}

pub(super) fn describe(parameter: &Parameter) -> String {
    let takes = match parameter.takes {
        ParameterType::Buffer { .. } | ParameterType::Alias { .. } => "a buffer".into(),
        ParameterType::Scalar { dtype, lanes: 1 } => format!("a scalar {dtype}"),
        ParameterType::Scalar { dtype, lanes } => format!("a vector of {lanes} {dtype}"),
        ParameterType::Local => "local memory".into(),
        ParameterType::Tensor => "a tensor".into(),
        ParameterType::Text => "a string".into(),
        ParameterType::List { dtype } => format!("a list of {dtype}"),
        ParameterType::Opaque { size: 0 } => "a struct".into(),
        ParameterType::Opaque { size } => format!("a value of {size} bytes"),
    };
    if parameter.name.is_empty() { takes } else { format!("{takes} `{}`", parameter.name) }
}
