//! Drafts a spec's text from a kernel's parameters.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::Span;
use kernspec_oracles::syntax;

use super::{launch, operation, roles, strides};
use crate::language::candidate::{Candidate, Returned};
use crate::language::{Language, Parameter, ParameterType, Place};
use crate::spec::Spec;

pub struct Draft<'a> {
    pub language: Language,
    pub text: &'a str,
    pub function: &'a Candidate,
    /// The parameters that take a tensor, a dim or a param of the spec, each with a name of its own. The outputs that a
    /// launcher returns come last.
    pub parameters: Vec<Parameter>,
    /// The source's own name for each of those, which `bind` needs.
    declared_names: Vec<String>,
    /// Every value of `args` and `returns`: its place and its type, and what it always is unless it is in `parameters`.
    values: Vec<(Place, ParameterType, Option<&'static str>)>,
    pub source: String,
}

/// The draft's tables above `[[kernel]]`, and the facts about them that `[[kernel]]` needs.
#[derive(Default)]
pub struct Operation {
    pub tables: String,
    /// For each parameter, the tensor or the formula that it takes.
    pub supplies: Vec<String>,
    /// Each in-place output, and the input whose buffer it overwrites.
    pub inplace: Vec<(String, String)>,
    pub output: String,
    /// The first output's dims by name, where they are known.
    pub output_shape: Vec<String>,
}

pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn key(name: &str) -> String {
    if name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') { name.into() } else { quoted(name) }
}

fn is_name(text: &str) -> bool {
    syntax::parse(text, Span::default()).is_ok_and(|formula| formula.as_name() == Some(text))
}

/// One value, or an inline table or list of those that have members. Each comes with the way down to it.
fn nested(values: &[(&[String], &str)]) -> String {
    let Some(first) = values[0].0.first() else { return values[0].1.into() };
    let inner =
        |group: &[(&[String], &str)]| nested(&Vec::from_iter(group.iter().map(|(way, text)| (&way[1..], *text))));
    let members = values.chunk_by(|one, next| one.0[0] == next.0[0]);
    match first.parse::<usize>() {
        Ok(_) => format!("[{}]", Vec::from_iter(members.map(inner)).join(", ")),
        Err(_) => format!(
            "{{ {} }}",
            Vec::from_iter(members.map(|group| format!("{} = {}", key(&group[0].0[0]), inner(group)))).join(", ")
        ),
    }
}

impl<'a> Draft<'a> {
    pub fn new(language: Language, text: &'a str, function: &'a Candidate, source: String) -> Draft<'a> {
        // An unread dim still belongs in the spec, but padding does not.
        let is_padding = |parameter: &Parameter| {
            let is_named_so = parameter.name.starts_with('_') || parameter.name.starts_with("pad");
            parameter.optional && is_named_so && language.accepts("bind")
        };
        let (mut parameters, mut declared_names, mut values) = (Vec::<Parameter>::new(), Vec::new(), Vec::new());
        for (parameter, place) in function.signature.parameters.iter().flatten().zip(&function.places) {
            let fixed = language.has_typed_arguments.then(|| roles::fixed_value(parameter)).flatten();
            values.extend((!is_padding(parameter)).then(|| (place.clone(), parameter.takes, fixed)));
            // `T` is the dtype, and a formula cannot use a keyword of Python's as a name.
            let is_free =
                |name: &String| name != "T" && is_name(name) && parameters.iter().all(|other| other.name != *name);
            let names = [parameter.name.clone(), format!("{}_", parameter.name)].into_iter().filter(|name| name != "_");
            let name = names.into_iter().find(is_free).unwrap_or(format!("argument{}", values.len()));
            if fixed.is_none() && !is_padding(parameter) {
                parameters.push(Parameter { name, ..parameter.clone() });
                declared_names.push(parameter.name.clone());
            }
        }
        let is_output = |parameter: &Parameter| matches!(parameter.takes, ParameterType::Buffer { writable: true, .. });
        let is_input = |parameter: &Parameter| matches!(parameter.takes, ParameterType::Buffer { writable: false, .. });
        // BLAS has no `const`, so a function that returns a float probably only reads its pointers.
        let returns_float =
            matches!(function.result, Some(Returned::One(ParameterType::Scalar { dtype, .. })) if dtype.is_float());
        if language.is_host_code && returns_float && !parameters.iter().any(is_input) {
            for parameter in &mut parameters {
                if let ParameterType::Buffer { writable, .. } = &mut parameter.takes {
                    *writable = false;
                }
            }
        }
        let results = match function.result {
            Some(Returned::Tensors(count)) => {
                Vec::from_iter((0..count).map(|at| (Place::RESULT.member(at.to_string()), None)))
            }
            Some(Returned::One(ParameterType::Tensor)) => vec![(Place::RESULT, None)],
            // Beside an output, a number is more often a status.
            Some(Returned::One(ParameterType::Scalar { dtype, .. })) if !parameters.iter().any(is_output) => {
                vec![(Place::RESULT, Some(dtype))]
            }
            _ => Vec::new(),
        };
        roles::find_outputs(&mut parameters, &function.inner_pointers, !results.is_empty());
        for (place, element) in results {
            let (name, takes) =
                (format!("returned{}", place.members.concat()), ParameterType::Buffer { element, writable: true });
            parameters.push(Parameter { name, takes, optional: false });
            values.push((place, takes, None));
        }
        Draft { language, text, function, parameters, declared_names, values, source }
    }

    /// The lines for `args` and `returns`, given what each of `parameters` takes.
    fn arguments(&self, supplies: &[String]) -> Vec<String> {
        let mut supplies = supplies.iter().map(String::as_str);
        let written = self.values.iter().map(|(place, takes, fixed)| {
            let supply = fixed.or_else(|| supplies.next()).unwrap_or_default();
            let text = match takes {
                _ if *fixed == Some("None") || !place.members.is_empty() => supply.into(),
                ParameterType::Scalar { dtype, .. } | ParameterType::List { dtype } => format!("{dtype}({supply})"),
                ParameterType::Opaque { .. } => format!("T({supply})"),
                _ => supply.into(),
            };
            (place.parameter, &place.members[..], quoted(&text))
        });
        let written = Vec::from_iter(written);
        let whole =
            |values: &[(_, &[String], String)]| nested(&Vec::from_iter(values.iter().map(|it| (it.1, it.2.as_str()))));
        let (given, returned) = written.split_at(written.partition_point(|value| value.0.is_some()));
        let args = Vec::from_iter(given.chunk_by(|one, next| one.0 == next.0).map(whole));
        let returns = (!returned.is_empty()).then(|| format!("returns = {}", whole(returned)));
        [format!("args = [{}]", args.join(", "))].into_iter().chain(returns).collect()
    }

    /// The element type of the first float buffer, or else of the first buffer.
    pub fn dtype(&self) -> Dtype {
        let elements = self.parameters.iter().filter_map(|parameter| {
            if let ParameterType::Buffer { element, .. } = parameter.takes { element } else { None }
        });
        elements.min_by_key(|dtype| !dtype.is_float()).unwrap_or(Dtype::F32)
    }

    pub fn write(&self, operation: Option<&Spec>) -> String {
        let dtypes = format!("dtypes = [{}]\n", quoted(self.dtype().name()));
        let operation =
            operation.map_or_else(|| self.blank_operation(&dtypes), |spec| operation::inherit(self, spec, &dtypes));
        let mut lines =
            vec![operation.tables.clone(), "[[kernel]]".into(), format!("source = {}", quoted(&self.source))];
        let Candidate { signature, is_launcher, template, .. } = self.function;
        let guessed = Vec::from_iter(template.iter().map(|(name, _)| name.as_str()));
        lines.extend((!guessed.is_empty()).then(|| format!("# A guess at the template's {}.", guessed.join(", "))));
        lines.push(format!("{} = {}", if *is_launcher { "launcher" } else { "entry" }, quoted(&signature.entry)));
        lines.extend(if *is_launcher { Vec::new() } else { launch::guess(self, &operation) });
        let has_strides =
            operation.supplies.iter().any(|supply| supply.starts_with("stride(") || supply.starts_with("offset("));
        lines.extend(has_strides.then(|| {
            "# Check each stride's tensor, axis and unit. Then give the tensors `layouts`, to test them.".into()
        }));
        let supplied = self.declared_names.iter().zip(&operation.supplies);
        if self.language.accepts("bind") {
            let renamed: Vec<String> = supplied
                .filter(|(name, supply)| name != supply)
                .map(|(name, supply)| format!("{} = {}", key(name), quoted(supply)))
                .collect();
            lines.extend((!renamed.is_empty()).then(|| {
                format!(
                    "# The other parameters take the tensor, dim or param of their own name.\nbind = {{ {} }}",
                    renamed.join(", ")
                )
            }));
        } else {
            lines.extend(self.arguments(&operation.supplies));
        }
        let inplace: Vec<String> =
            operation.inplace.iter().map(|(output, input)| format!("{output} = {}", quoted(input))).collect();
        lines.extend((!inplace.is_empty()).then(|| format!("inplace = {{ {} }}", inplace.join(", "))));
        if self.text.contains("atomic") && !is_launcher {
            lines.push(format!("# zeroed = [{}] # if atomics add to what is there", quoted(&operation.output)));
            lines.push("# deterministic = false # if their order may change a result".into());
        }
        lines.join("\n") + "\n"
    }

    fn blank_operation(&self, dtypes: &str) -> Operation {
        let is_size = |parameter: &&Parameter| matches!(parameter.takes, ParameterType::Scalar { dtype, lanes: 1 } if !dtype.is_float() && dtype != Dtype::Bool);
        let layouts = strides::of(&self.parameters, self.dtype());
        let sizes =
            self.parameters.iter().zip(&layouts).filter(|(parameter, layout)| is_size(parameter) && layout.is_none());
        let mut dims: Vec<String> = sizes.map(|(parameter, _)| parameter.name.clone()).collect();
        let is_free = |name: &String| self.parameters.iter().all(|parameter| parameter.name != *name);
        let unused =
            |stem: &str| (0..).map(|extra| stem.to_owned() + &"_".repeat(extra)).find(is_free).unwrap_or_default();
        let result = unused("result");
        let has_input = self
            .parameters
            .iter()
            .any(|parameter| matches!(parameter.takes, ParameterType::Buffer { writable: false, .. }));
        let (mut params, mut inputs, mut outputs, mut operation) =
            (String::new(), String::new(), String::new(), Operation::default());
        let shape = dims.first().cloned().unwrap_or(unused("n"));
        for (parameter, layout) in self.parameters.iter().zip(&layouts) {
            let (name, mut supply) = (&parameter.name, parameter.name.clone());
            match parameter.takes {
                _ if layout.is_some() => supply = layout.clone().unwrap_or_default(),
                ParameterType::Buffer { element, writable } => {
                    let dtype = element
                        .filter(|dtype| *dtype != self.dtype())
                        .map_or(String::new(), |dtype| format!(", dtype = \"{dtype}\""));
                    // A lone buffer is the input too.
                    let is_in_place = writable && inputs.is_empty() && !has_input && !name.starts_with("returned");
                    if !writable || is_in_place {
                        inputs += &format!("{} = {{ shape = [{}]{dtype} }}\n", key(name), quoted(&shape));
                    }
                    if writable {
                        operation.output = if is_in_place { result.clone() } else { name.clone() };
                        operation.inplace.extend(is_in_place.then(|| (result.clone(), name.clone())));
                        let value = if dtype.is_empty() {
                            "\"FORMULA\"".into()
                        } else {
                            format!("{{ value = \"FORMULA\"{dtype} }}")
                        };
                        outputs += &format!("{} = {value}\n", key(&operation.output));
                    }
                }
                ParameterType::Scalar { lanes: lanes @ 2.., .. } => {
                    let each: Vec<String> = (0..lanes).map(|lane| format!("{name}{lane}")).collect();
                    supply = format!("[{}]", each.join(", "));
                    dims.extend(each);
                }
                ParameterType::Local => supply = "local(1024)".into(),
                ParameterType::List { .. } => supply = format!("[{shape}]"),
                ParameterType::Scalar { dtype: Dtype::Bool, .. } => {
                    params += &format!("{} = [false, true]\n", key(name))
                }
                _ if is_size(&parameter) => {}
                _ => {
                    params += &format!("{} = {}\n", key(name), if name.contains("eps") { "1e-5" } else { "[1.0, 0.0]" })
                }
            }
            operation.supplies.push(supply);
        }
        if outputs.is_empty() && self.language.returns_outputs {
            outputs += &format!("{result} = \"FORMULA\"\n");
        }
        if !dims.contains(&shape) {
            dims.push(shape);
        }
        let max = [100_000, 1024, 130].get(dims.len() - 1).unwrap_or(&18);
        let max_of = |name: &String| match self.parameters.iter().find(|it| it.name == *name).map(|it| it.takes) {
            Some(ParameterType::Scalar { dtype, .. }) => dtype.int_range().1.min(*max),
            _ => *max,
        };
        let dims: String =
            dims.iter().map(|name| format!("{} = {{ min = 1, max = {} }}\n", key(name), max_of(name))).collect();
        let params = if params.is_empty() { params } else { format!("\n# Each value is used.\n[params]\n{params}") };
        operation.tables = format!(
            "{dtypes}\n# The sizes that the kernel must handle. kernspec picks the telling ones.\n[dims]\n{dims}{params}\n\
             # Fill in each shape, row-major, in terms of the dims.\n[inputs]\n{inputs}\n\
             # Fill in each formula, as NumPy would have it: \"x * rsqrt(mean(x * x, axis=-1, keepdims=True))\".\n[outputs]\n{outputs}"
        );
        operation
    }
}
