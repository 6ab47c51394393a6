//! Describes a source's entry points and their parameters, as backends report them.

use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

use super::{FastMath, Result, SourceError};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub entry: String,
    /// A pass has one argument for each parameter, in this order. `None` if the backend cannot tell.
    pub parameters: Option<Vec<Parameter>>,
    /// The size of the thread block, if the source states it.
    pub block: Option<[u32; 3]>,
    /// The fast math that the entry point uses. A kernel is held to the loosest bounds among its passes.
    #[serde(default)]
    pub fast_math: FastMath,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// Empty if the backend cannot tell.
    pub name: String,
    pub takes: ParameterType,
    /// The spec need not supply it: it is a `std::optional`, or the kernel never reads it, as with padding in a struct.
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ParameterType {
    /// A pointer. For vectors `element` is the lane's dtype, and for structs and `void` it is `None`.
    Buffer { element: Option<Dtype>, writable: bool },
    /// A number, or a vector or short array of `lanes` of them.
    Scalar { dtype: Dtype, lanes: usize },
    /// Another name for the buffer at position `of`, as GLSL's blocks on one binding are. It takes no value of its own.
    Alias { of: usize },
    /// OpenCL's `__local` pointer, or Metal's `threadgroup` one.
    Local,
    /// A `torch::Tensor`.
    Tensor,
    /// A string.
    Text,
    /// Any count of numbers, as in a `std::vector`.
    List { dtype: Dtype },
    /// A struct or other value of which only the size in bytes is known.
    Opaque { size: usize },
}

/// The index in `names` of the `wanted` entry point or, if none is named, of the only one.
pub fn choose_entry(names: &[&str], wanted: Option<&str>, path: &str) -> Result<usize> {
    let listed = format!("`{}`", names.join("`, `"));
    let problem = match (wanted, names) {
        (None, [_]) => return Ok(0),
        (_, []) => "has no entry point: mark its function as a kernel, or give another `source`".into(),
        (None, _) => format!("has several entry points ({listed}): name one with `entry`"),
        (Some(name), _) => match names.iter().position(|known| *known == name) {
            Some(position) => return Ok(position),
            None => format!("has no entry point `{name}`; it has {listed}"),
        },
    };
    Err(SourceError(format!("{path} {problem}")))
}
