//! A spec exactly as TOML has it. Nothing here is validated but keys and types. Editors show each key's comment.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::item::{Item, NoTable, Spanned};

pub type Text = Spanned<String>;
/// A number, a formula in quotes, or a list of those; or else a table `T`.
pub type Loose<T = NoTable> = Spanned<Item<T>>;
pub type Named<T> = IndexMap<Text, T>;

#[derive(Default, Deserialize, JsonSchema)]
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
    /// Sizes: a number, a list, `{ min, max, multiple_of }`, or a formula of other dims.
    pub dims: Named<Loose<Range>>,
    /// Scalars: a number, a bool, or a list of them.
    pub params: Named<Loose>,
    /// The tensors that the kernel reads.
    pub inputs: Named<Input>,
    /// Named formulas, in any order.
    #[serde(rename = "let")]
    pub lets: Named<Loose>,
    /// The tensors that the kernel writes: each a formula, or a table.
    pub outputs: Named<Loose<Output>>,
    /// By default, the bound is derived from the formula.
    pub tolerance: Option<Spanned<Tolerance>>,
    /// Runs each case many times, with outputs fed back as inputs.
    pub steps: Option<Spanned<Steps>>,
    /// Single numbers that are measured on the kernel's results.
    pub metrics: Named<Loose<Metric>>,
    /// Runs the examples, and generates no other case.
    pub only_examples: Option<Spanned<bool>>,
    /// An implementation under test.
    pub kernel: Vec<Spanned<Kernel>>,
    /// A pinned case, run besides the generated ones.
    pub example: Vec<Spanned<Example>>,
    /// An expected failure.
    pub known: Vec<Spanned<Known>>,
    /// A case for `kernspec bench` to time: one table, or several.
    pub bench: Option<Loose<Bench>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    /// The least size.
    pub min: Box<Loose>,
    /// The greatest size.
    pub max: Box<Loose>,
    /// Every size is a multiple of this.
    pub multiple_of: Option<Box<Loose>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// Row-major.
    pub shape: Loose,
    /// By default `T`.
    pub dtype: Option<Text>,
    /// `[low, high]`, inclusive.
    pub range: Option<Loose>,
    /// The special values that the kernel must cope with.
    pub allow: Option<Loose>,
    /// Where the elements may lie. By default, packed.
    pub layouts: Option<Loose<Strides>>,
    /// Restricts the value patterns.
    pub fills: Option<Loose>,
    /// A formula over the inputs that makes the generated values valid.
    pub prepare: Option<Loose>,
    /// A condition that marks elements which the kernel must ignore.
    pub unused: Option<Loose>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Strides {
    /// In elements, one for each axis.
    pub strides: Box<Loose>,
    /// Elements before the first.
    pub offset: Option<Box<Loose>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    /// The formula. The shape follows from it.
    pub value: Option<Loose>,
    /// By default `T`, but `i32` for an integer value when `T` is a float.
    pub dtype: Option<Text>,
    /// Where the elements may lie. By default, packed.
    pub layouts: Option<Loose<Strides>>,
    /// Overrides the spec's.
    pub tolerance: Option<Spanned<Tolerance>>,
    /// With `check`, where there is no `answer` to give it.
    pub shape: Option<Loose>,
    /// With `check`: one right answer, for composites and frameworks to compute. No kernel is compared with it.
    pub answer: Option<Loose>,
    /// A condition on the kernel's own results, which must hold everywhere.
    pub check: Option<Loose>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    /// The precision that the kernel promises for arithmetic.
    pub compute: Option<Text>,
    /// The same for the operands of every product.
    pub matmul: Option<Text>,
    /// A factor on the derived bound.
    pub slack: Option<Spanned<f64>>,
    /// A fixed rule: error <= abs + rel * |reference|.
    pub abs: Option<Spanned<f64>>,
    /// A fixed rule: error <= abs + rel * |reference|.
    pub rel: Option<Spanned<f64>>,
    /// A fixed rule, in units in the last place.
    pub ulp: Option<Spanned<f64>>,
    /// `true`, or `"bits"`, which also tells -0 from 0.
    pub exact: Option<Loose>,
}

#[derive(Deserialize, JsonSchema)]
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    /// A formula, in which outputs are the kernel's own results.
    pub value: Box<Loose>,
    /// `[low, high]`, inclusive. Outside it, the trial fails.
    pub range: Option<Box<Loose>>,
    /// How far it may be from another backend's, or from its golden.
    pub compare: Option<Spanned<Margin>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Margin {
    /// The distance that is always allowed.
    pub abs: f64,
    /// The share of the value that is allowed on top.
    pub rel: f64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    /// Its extension gives the language.
    pub source: Option<Text>,
    /// In place of `source`: a function registered with the suite.
    pub rust: Option<Text>,
    /// Tells two kernels for one backend apart.
    pub name: Option<Text>,
    // These six are also each pass's defaults. Serde cannot flatten a struct and still deny unknown keys.
    /// By default the only entry point. `{T}` expands to the dtype's name.
    pub entry: Option<Text>,
    /// Workgroups per axis.
    pub groups: Option<Loose>,
    /// Threads per group, for OpenCL, CUDA and Metal.
    pub block: Option<Loose>,
    /// Bytes of dynamic shared memory, for CUDA.
    pub shared: Option<Loose>,
    /// What the parameters take that no tensor, dim or param is named after.
    pub bind: Option<Named<Loose>>,
    /// The arguments in order: "x", "i32(n)" or "local(bytes)".
    pub args: Option<Loose>,
    /// Macros, or WGSL `override` values. A list is swept like a dim.
    #[serde(default)]
    pub defines: Named<Loose>,
    /// The library whose arrays a Python kernel takes.
    pub arrays: Option<Text>,
    /// Compiler flags.
    pub options: Option<Loose>,
    /// Header folders.
    pub include: Option<Loose>,
    /// Narrows the spec's list.
    pub dtypes: Option<Loose>,
    /// Narrows the spec's list.
    pub backends: Option<Loose>,
    /// For each output, the input whose buffer it lives in.
    #[serde(default)]
    pub inplace: Named<Text>,
    /// Outputs and work buffers that start cleared, not poisoned.
    pub zeroed: Option<Loose>,
    /// Work buffers.
    #[serde(default)]
    pub scratch: Named<Scratch>,
    /// Launches in order. The kernel's own keys are their defaults.
    pub passes: Option<Spanned<Vec<Spanned<Pass>>>>,
    /// Whether a repeated launch gives the same bits.
    pub deterministic: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scratch {
    /// Row-major.
    pub shape: Loose,
    /// By default `T`.
    pub dtype: Option<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Example {
    /// Runs it at this `T` only.
    pub dtype: Option<Text>,
    /// Needed where the arrays' shapes do not give them.
    pub dims: Named<Loose>,
    /// By default, the first of each list.
    pub params: Named<Loose>,
    /// By default, the first of each list.
    pub defines: Named<Loose>,
    /// By default, the first of each list.
    pub layouts: Named<Text>,
    /// Nested arrays, or paths to `.npy` files.
    pub inputs: Named<Loose>,
    /// Known right values, given in the same way.
    pub outputs: Named<Loose>,
    /// A `.safetensors` file with tensors named as the inputs and outputs are.
    pub file: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Known {
    /// Why it fails, for reports.
    pub reason: Text,
    /// The kind of failure that is expected.
    pub kind: Text,
    /// Only on these backends.
    pub backend: Option<Loose>,
    /// Only for the kernels of these names.
    pub kernel: Option<Loose>,
    /// Only at these values of `T`.
    pub dtype: Option<Loose>,
    /// A glob on the device's name and driver.
    pub device: Option<Text>,
    /// A condition on dims and params.
    pub when: Option<Loose>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bench {
    /// The sizes to time. They may lie outside the spec's ranges.
    pub dims: Named<Loose>,
    /// By default, the first of each list.
    pub params: Named<Loose>,
    /// By default, the first of each list.
    pub defines: Named<Loose>,
    /// Narrows the spec's list.
    pub dtypes: Option<Loose>,
    /// Narrows the spec's list.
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
