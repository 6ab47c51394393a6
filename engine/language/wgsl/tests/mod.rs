//! Reads shaders with no device. The wgpu backend's tests share the helpers.

mod defines;
mod instrument;
mod reflection;

use kernspec_oracles::dtype::Dtype;

use super::shader::entry_signatures;
use crate::language::{self, Define, Entry, ParameterType, Source};

pub fn source(text: &str, defines: &[(&str, Define)]) -> Source {
    Source {
        language: language::WGSL,
        path: "my kernel.wgsl".into(),
        text: text.into(),
        entries: vec![entry(None)],
        defines: defines.iter().map(|(name, define)| (name.to_string(), define.clone())).collect(),
        options: Vec::new(),
        include: Vec::new(),
        launcher: None,
        is_tiled: false,
    }
}

pub fn entry(name: Option<&str>) -> Entry {
    Entry::new(name, Dtype::F32)
}

/// Describes the parameters, as in `x: f32[], y: mut f32[], n: u32, pad?: u32 x 3`.
fn parameters(source: &Source) -> String {
    let signature = entry_signatures(source).unwrap().remove(0);
    let described = signature.parameters.unwrap().into_iter().map(|parameter| {
        let takes = match parameter.takes {
            ParameterType::Buffer { element, writable } => {
                format!("{}{}[]", if writable { "mut " } else { "" }, element.map_or("struct", Dtype::name))
            }
            ParameterType::Scalar { dtype, lanes: 1 } => dtype.to_string(),
            ParameterType::Scalar { dtype, lanes } => format!("{dtype} x {lanes}"),
            other => panic!("WGSL has no {other:?}"),
        };
        format!("{}{}: {takes}", parameter.name, if parameter.optional { "?" } else { "" })
    });
    described.collect::<Vec<_>>().join(", ")
}

fn refusal(source: &Source) -> String {
    entry_signatures(source).unwrap_err().0
}
