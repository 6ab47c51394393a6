//! Drafts a spec's text from a kernel's parameters.

use kernspec_oracles::dtype::Dtype;

use super::{launch, operation};
use crate::language::{Language, Parameter, ParameterType, Signature};
use crate::spec::Spec;

pub struct Draft<'a> {
    pub language: Language,
    pub text: &'a str,
    pub signature: &'a Signature,
    /// The parameters that the spec must supply. Unnamed ones have been given a name.
    pub parameters: Vec<Parameter>,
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
    if name.is_ascii() { name.into() } else { quoted(name) }
}

impl<'a> Draft<'a> {
    pub fn new(language: Language, text: &'a str, signature: &'a Signature, source: String) -> Draft<'a> {
        // An unread dim still belongs in the spec, but padding does not.
        let is_padding = |parameter: &&Parameter| {
            parameter.optional && (parameter.name.starts_with('_') || parameter.name.starts_with("pad"))
        };
        let parameters = signature.parameters.iter().flatten().filter(|parameter| !is_padding(parameter)).enumerate();
        let named = |(at, parameter): (usize, &Parameter)| match parameter.name.as_str() {
            "" => Parameter { name: format!("argument{}", at + 1), ..parameter.clone() },
            _ => parameter.clone(),
        };
        Draft { language, text, signature, parameters: parameters.map(named).collect(), source }
    }

    /// The element type of the first float buffer, or else of the first buffer.
    fn dtype(&self) -> Dtype {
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
        lines.push(format!("entry = {}", quoted(&self.signature.entry)));
        lines.extend(launch::guess(self, &operation));
        let supplied = self.parameters.iter().zip(&operation.supplies);
        if self.language.accepts("bind") {
            let renamed: Vec<String> = supplied
                .filter(|(parameter, supply)| parameter.name != **supply)
                .map(|(parameter, supply)| format!("{} = {}", key(&parameter.name), quoted(supply)))
                .collect();
            lines.extend((!renamed.is_empty()).then(|| {
                format!(
                    "# The other parameters take the tensor, dim or param of their own name.\nbind = {{ {} }}",
                    renamed.join(", ")
                )
            }));
        } else {
            let arg = |(parameter, supply): (&Parameter, &String)| match parameter.takes {
                ParameterType::Scalar { dtype, .. } => quoted(&format!("{dtype}({supply})")),
                ParameterType::Opaque { .. } => quoted(&format!("T({supply})")),
                _ => quoted(supply),
            };
            lines.push(format!("args = [{}]", supplied.map(arg).collect::<Vec<_>>().join(", ")));
        }
        let inplace: Vec<String> =
            operation.inplace.iter().map(|(output, input)| format!("{output} = {}", quoted(input))).collect();
        lines.extend((!inplace.is_empty()).then(|| format!("inplace = {{ {} }}", inplace.join(", "))));
        if self.text.contains("atomic") {
            lines.push(format!("# zeroed = [{}] # if atomics add to what is there", quoted(&operation.output)));
            lines.push("# deterministic = false # if their order may change a result".into());
        }
        lines.join("\n") + "\n"
    }

    fn blank_operation(&self, dtypes: &str) -> Operation {
        let is_size = |parameter: &&Parameter| matches!(parameter.takes, ParameterType::Scalar { dtype, lanes: 1 } if !dtype.is_float() && dtype != Dtype::Bool);
        let mut dims: Vec<String> =
            self.parameters.iter().filter(is_size).map(|parameter| parameter.name.clone()).collect();
        let has_input = self
            .parameters
            .iter()
            .any(|parameter| matches!(parameter.takes, ParameterType::Buffer { writable: false, .. }));
        let (mut params, mut inputs, mut outputs, mut operation) =
            (String::new(), String::new(), String::new(), Operation::default());
        let shape = dims.first().cloned().unwrap_or("n".into());
        let last_buffer =
            self.parameters.iter().rposition(|parameter| matches!(parameter.takes, ParameterType::Buffer { .. }));
        for (at, parameter) in self.parameters.iter().enumerate() {
            let (name, mut supply) = (&parameter.name, parameter.name.clone());
            match parameter.takes {
                ParameterType::Buffer { element, writable } => {
                    let dtype = element
                        .filter(|dtype| *dtype != self.dtype())
                        .map_or(String::new(), |dtype| format!(", dtype = \"{dtype}\""));
                    // If no buffer is `const`, the last is taken as the output. A lone buffer is the input too.
                    let is_output = writable && (has_input || last_buffer == Some(at));
                    let is_in_place = is_output && inputs.is_empty() && !has_input;
                    if !is_output || is_in_place {
                        inputs += &format!("{} = {{ shape = [{}]{dtype} }}\n", key(name), quoted(&shape));
                    }
                    if is_output {
                        operation.output = if is_in_place { "result".into() } else { name.clone() };
                        operation.inplace.extend(is_in_place.then(|| ("result".into(), name.clone())));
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
                _ if is_size(&parameter) => {}
                _ => {
                    params += &format!("{} = {}\n", key(name), if name.contains("eps") { "1e-5" } else { "[1.0, 0.0]" })
                }
            }
            operation.supplies.push(supply);
        }
        if outputs.is_empty() && self.language.returns_outputs {
            outputs += "result = \"FORMULA\"\n";
        }
        if !dims.contains(&shape) {
            dims.push(shape);
        }
        let max = [100_000, 1024, 130].get(dims.len() - 1).unwrap_or(&18);
        let dims: String = dims.iter().map(|name| format!("{} = {{ min = 1, max = {max} }}\n", key(name))).collect();
        let params = if params.is_empty() { params } else { format!("\n# Each value is used.\n[params]\n{params}") };
        operation.tables = format!(
            "{dtypes}\n# The sizes that the kernel must handle. kernspec picks the telling ones.\n[dims]\n{dims}{params}\n\
             # Fill in each shape, row-major, in terms of the dims.\n[inputs]\n{inputs}\n\
             # Fill in each formula, as NumPy would have it: \"x * rsqrt(mean(x * x, axis=-1, keepdims=True))\".\n[outputs]\n{outputs}"
        );
        operation
    }
}
