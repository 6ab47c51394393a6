//! Reads the functions of a Python source, for a draft of its spec.

use kernspec_oracles::dtype::Dtype;

use crate::language::{Parameter, ParameterType, Signature};

/// Lists the public top-level functions, except Triton kernels, which only a wrapper can launch.
pub fn signatures(text: &str) -> Vec<Signature> {
    let text = format!("\n{text}");
    let signature = |(at, keyword): (usize, &str)| {
        let (name, rest) = text[at + keyword.len()..].split_once('(')?;
        let is_device_code = text[..at].lines().last().is_some_and(|line| line.starts_with("@triton."));
        let parameters = rest.split_once(')')?.0.split(',').filter_map(parameter).collect();
        let signature = Signature { entry: name.trim().into(), parameters: Some(parameters), block: None };
        (!name.starts_with('_') && !is_device_code).then_some(signature)
    };
    text.match_indices("\ndef ").filter_map(signature).collect()
}

/// Python states no types, so a parameter is an input unless its annotation or its name says otherwise.
fn parameter(text: &str) -> Option<Parameter> {
    let (name, annotation) = text.split_once(':').map_or((text.trim(), ""), |(name, rest)| (name.trim(), rest.trim()));
    let takes = match (name, annotation) {
        _ if name.is_empty() || text.contains(['=', '*', '/']) => return None,
        (_, "int" | "bool") | ("n" | "rows" | "cols", _) => ParameterType::Scalar { dtype: Dtype::I64, lanes: 1 },
        (_, "float") | ("eps", _) => ParameterType::Scalar { dtype: Dtype::F32, lanes: 1 },
        _ => ParameterType::Buffer { element: None, writable: name.starts_with("out") },
    };
    Some(Parameter { name: name.into(), takes, optional: false })
}
