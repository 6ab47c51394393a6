//! A spec exactly as TOML has it. Nothing here is validated but keys and types.

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use super::item::{Item, NoTable};

pub type Text = Spanned<String>;
/// A number, a formula in quotes, or a list of those; or else a table `T`.
pub type Loose<T = NoTable> = Spanned<Item<T>>;
pub type Named<T> = IndexMap<Text, T>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    /// One line for reports.
    pub about: String,
    /// A catalogue operation to inherit dims, params, conditions, inputs and formulas from.
    pub op: Option<Text>,
    /// The values of `T`, the default dtype of every tensor.
    pub dtypes: Option<Loose>,
    /// Runs the formulas from each backend's primitive kernels, wherever no kernel is given.
    pub composite: Option<Spanned<bool>>,
    /// The backends that the spec is for. A family includes its variants.
    pub backends: Option<Loose>,
    /// Conditions on dims and params.
    pub require: Option<Loose>,
    pub dims: Named<Loose<Range>>,
    pub params: Named<Loose>,
    pub inputs: Named<Input>,
    /// Named formulas, in any order.
    #[serde(rename = "let")]
    pub lets: Named<Loose>,
    pub outputs: Named<Loose<Output>>,
    pub tolerance: Option<Spanned<Tolerance>>,
    pub steps: Option<Spanned<Steps>>,
    /// Single numbers that are measured on the kernel's results.
    pub metrics: Named<Loose<Metric>>,
    /// Runs the examples, and generates no other case.
    pub only_examples: Option<Spanned<bool>>,
    pub kernel: Vec<Spanned<Kernel>>,
    pub example: Vec<Spanned<Example>>,
    pub known: Vec<Known>,
    /// One table, or several.
    pub bench: Option<Loose<Bench>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Range {
    pub min: Box<Loose>,
    pub max: Box<Loose>,
    pub multiple_of: Option<Box<Loose>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// Row-major.
    pub shape: Loose,
    pub dtype: Option<Text>,
    /// `[low, high]`, inclusive.
    pub range: Option<Loose>,
    /// The special values that the kernel must cope with.
    pub allow: Option<Loose>,
    pub layouts: Option<Loose<Strides>>,
    /// Restricts the value patterns.
    pub fills: Option<Loose>,
    /// A formula over the inputs that makes the generated values valid.
    pub prepare: Option<Loose>,
    /// A condition that marks elements which the kernel must ignore.
    pub unused: Option<Loose>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Strides {
    pub strides: Box<Loose>,
    pub offset: Option<Box<Loose>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub value: Option<Loose>,
    pub dtype: Option<Text>,
    pub layouts: Option<Loose<Strides>>,
    pub tolerance: Option<Spanned<Tolerance>>,
    /// With `check`, where there is no `value` to give it.
    pub shape: Option<Loose>,
    /// A condition on the kernel's own results, which must hold everywhere.
    pub check: Option<Loose>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    /// The precision that the kernel promises for arithmetic.
    pub compute: Option<Text>,
    /// The same for the operands of every product.
    pub matmul: Option<Text>,
    /// A factor on the derived bound.
    pub slack: Option<Spanned<f64>>,
    pub abs: Option<Spanned<f64>>,
    pub rel: Option<Spanned<f64>>,
    pub ulp: Option<Spanned<f64>>,
    /// `true`, or `"bits"`, which also tells -0 from 0.
    pub exact: Option<Loose>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Steps {
    /// A number, or a formula of dims and params.
    pub count: Loose,
    /// For each input, the output that takes its place in the next step.
    pub carry: Named<Text>,
    /// A param that goes up by 1 with each step.
    pub counter: Option<Text>,
    /// How far what is carried may be from the oracle's own trajectory.
    pub tolerance: Option<Spanned<Margin>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub value: Box<Loose>,
    /// `[low, high]`, inclusive. Outside it, the trial fails.
    pub range: Option<Box<Loose>>,
    /// How far it may be from another backend's, or from its golden.
    pub compare: Option<Spanned<Margin>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Margin {
    pub abs: f64,
    pub rel: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    /// Its extension gives the language.
    pub source: Option<Text>,
    /// In place of `source`: a function registered with the suite.
    pub rust: Option<Text>,
    /// Tells two kernels for one backend apart.
    pub name: Option<Text>,
    // These six are also each pass's defaults. Serde cannot flatten a struct and still deny unknown keys.
    pub entry: Option<Text>,
    pub groups: Option<Loose>,
    pub block: Option<Loose>,
    pub shared: Option<Loose>,
    pub bind: Option<Named<Loose>>,
    pub args: Option<Loose>,
    /// Macros, or WGSL `override` values. A list is swept like a dim.
    #[serde(default)]
    pub defines: Named<Loose>,
    /// The library whose arrays a Python kernel takes.
    pub arrays: Option<Text>,
    pub options: Option<Loose>,
    pub include: Option<Loose>,
    pub dtypes: Option<Loose>,
    pub backends: Option<Loose>,
    /// For each output, the input whose buffer it lives in.
    #[serde(default)]
    pub inplace: Named<Text>,
    /// Outputs and work buffers that start cleared, not poisoned.
    pub zeroed: Option<Loose>,
    #[serde(default)]
    pub scratch: Named<Scratch>,
    pub passes: Option<Spanned<Vec<Spanned<Pass>>>>,
    /// Whether a repeated launch gives the same bits.
    pub deterministic: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pass {
    /// `{T}` expands to the dtype's name.
    pub entry: Option<Text>,
    /// Workgroups per axis.
    pub groups: Option<Loose>,
    /// Threads per group.
    pub block: Option<Loose>,
    /// Bytes of dynamic shared memory.
    pub shared: Option<Loose>,
    /// What the parameters take that no tensor, dim or param is named after.
    pub bind: Option<Named<Loose>>,
    /// The arguments in order.
    pub args: Option<Loose>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scratch {
    pub shape: Loose,
    pub dtype: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Example {
    /// Runs it at this `T` only.
    pub dtype: Option<Text>,
    pub dims: Named<Loose>,
    pub params: Named<Loose>,
    pub defines: Named<Loose>,
    pub layouts: Named<Text>,
    /// Nested arrays, or paths to `.npy` files.
    pub inputs: Named<Loose>,
    /// Known right values, given in the same way.
    pub outputs: Named<Loose>,
    /// A `.safetensors` file with tensors named as the inputs and outputs are.
    pub file: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub reason: Text,
    pub kind: Text,
    pub backend: Option<Loose>,
    pub kernel: Option<Loose>,
    pub dtype: Option<Loose>,
    /// A glob on the device's name and driver.
    pub device: Option<Text>,
    /// A condition on dims and params.
    pub when: Option<Loose>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bench {
    /// The sizes to time. They may lie outside the spec's ranges.
    pub dims: Named<Loose>,
    pub params: Named<Loose>,
    pub defines: Named<Loose>,
    /// Narrow the spec's lists.
    pub dtypes: Option<Loose>,
    pub backends: Option<Loose>,
    /// The arithmetic of one launch.
    pub flops: Option<Loose>,
    /// The bytes that it moves. By default, those of its inputs and outputs.
    pub bytes: Option<Loose>,
    /// The backend that speedups are over, with `::name` for one of its kernels.
    pub baseline: Option<Text>,
    /// The least speedup: one for all hardware, or a table by backend.
    pub speedup: Option<Loose<Named<Loose>>>,
}
