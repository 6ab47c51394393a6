//! A spec exactly as TOML has it, with only keys and types validated. The doc comments go into the JSON Schema, so
//! editors show them to users.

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
    /// A one-line description for reports.
    pub about: String,
    /// A catalogue operation to inherit dims, params, conditions, inputs and formulas from.
    pub op: Option<Text>,
    /// The values of `T`, the default dtype of every tensor.
    pub dtypes: Option<Loose>,
    /// Also runs the formulas on each backend's primitive kernels, wherever no kernel is given.
    pub composite: Option<Spanned<bool>>,
    /// The backends that the spec is for. A family includes its variants.
    pub backends: Option<Loose>,
    /// Conditions on dims and params.
    pub require: Option<Loose>,
    /// Sizes: a number, a list, `{ min, max, multiple_of }`, or a formula of other dims.
    pub dims: Named<Loose<Range>>,
    /// Scalars: a number, a bool, or a list of them.
    pub params: Named<Loose>,
    /// PyTorch functions that formulas can call, each as `"file.py:function"`.
    pub functions: Named<Text>,
    /// Block formats of your own, which a tensor can name as its `format`.
    pub formats: Named<BlockFormat>,
    /// The tensors that the kernel reads.
    pub inputs: Named<Input>,
    /// Named formulas, in any order.
    #[serde(rename = "let")]
    pub lets: Named<Loose>,
    /// The tensors that the kernel writes: each a formula, or a table.
    pub outputs: Named<Loose<Output>>,
    /// The accuracy that outputs must have. By default, the bound is derived from the formula.
    pub tolerance: Option<Spanned<Tolerance>>,
    /// Runs each case many times, with outputs fed back as inputs.
    pub steps: Option<Spanned<Steps>>,
    /// Single numbers that are measured on the kernel's results.
    pub metrics: Named<Loose<Metric>>,
    /// Runs the examples, and generates no other case.
    pub only_examples: Option<Spanned<bool>>,
    /// An implementation under test.
    pub kernel: Vec<Spanned<Kernel>>,
    /// A fixed case, run in addition to the generated ones.
    pub example: Vec<Spanned<Example>>,
    /// An expected failure.
    pub known: Vec<Spanned<Known>>,
    /// A case for `kernspec bench` to time: one table, or several.
    pub bench: Option<Loose<Bench>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    /// The smallest size.
    pub min: Box<Loose>,
    /// The largest size.
    pub max: Box<Loose>,
    /// Every size is a multiple of this.
    pub multiple_of: Option<Box<Loose>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The length of each axis, in row-major order.
    pub shape: Loose,
    /// The element type. By default `T`.
    pub dtype: Option<Text>,
    /// A block format such as "q4_0". The kernel gets its blocks along the last axis, and formulas see their values.
    pub format: Option<Text>,
    /// The range of values: `[low, high]`, inclusive.
    pub range: Option<Loose>,
    /// The special values that the kernel must cope with.
    pub allow: Option<Loose>,
    /// The memory layouts to test. By default, packed. `"any"` is every stride that a view can have.
    pub layouts: Option<Loose<Strides>>,
    /// Restricts the patterns of generated values.
    pub fills: Option<Loose>,
    /// A formula over the inputs that makes the generated values valid.
    pub prepare: Option<Loose>,
    /// A condition that marks elements which the kernel must ignore.
    pub unused: Option<Loose>,
    /// The values that it has in every case: nested arrays, or the path of an `.npy` file.
    pub values: Option<Loose>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BlockFormat {
    /// The values in one block.
    pub values: Loose,
    /// The size of one block.
    pub bytes: Loose,
    /// A formula of the fields that gives a value: the quant times a scale, plus an offset.
    pub decode: Loose,
    /// The numbers that a block stores.
    pub fields: Named<Spanned<Field>>,
    /// The default range of an input's values.
    pub range: Option<Loose>,
    /// Quantisers search for the scales, so an output is judged by its error alone.
    #[serde(default)]
    pub searched: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Field {
    /// The elements in a block, which share its values evenly. By default 1.
    pub count: Option<Loose>,
    /// The type of an element. By default an unsigned integer of `bits`.
    pub dtype: Option<Text>,
    /// The width of an element, or a list of the widths of its parts, the lowest first.
    pub bits: Option<Loose>,
    /// The byte in which element `i` starts, as a formula, or a list with one for each part.
    pub byte: Loose,
    /// The bit of that byte at which it starts. By default 0.
    pub shift: Option<Loose>,
    /// The valid numbers: `[low, high]`, inclusive.
    pub range: Option<Loose>,
    /// For quants, the number that each value of their bits stands for.
    pub table: Option<Loose>,
    /// For a scale or an offset, its formula of `low`, `high`, `peak`, `x` and earlier fields.
    pub from: Option<Loose>,
    /// For a stored sum, "quants" or "values".
    pub sum: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Strides {
    /// The stride of each axis, in elements.
    pub strides: Box<Loose>,
    /// The number of elements before the tensor's first.
    pub offset: Option<Box<Loose>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    /// The formula, which also gives the output's shape.
    pub value: Option<Loose>,
    /// The element type. By default `T`, but `i32` for an integer value when `T` is a float.
    pub dtype: Option<Text>,
    /// The memory layouts to test. By default, packed. `"any"` is every stride that a view can have.
    pub layouts: Option<Loose<Strides>>,
    /// A block format such as "q8_0", in which the kernel must quantise the `value`.
    pub format: Option<Text>,
    /// Overrides the spec's tolerance for this output.
    pub tolerance: Option<Spanned<Tolerance>>,
    /// With `check` and no `answer`: the output's shape.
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
    /// The precision that the kernel promises for the operands of every product.
    pub matmul: Option<Text>,
    /// For a kernel that computes products by a transform (Winograd, FFT, Strassen): a factor on their norm-wise error.
    pub normwise: Option<Spanned<f64>>,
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
    /// How many steps to run: a number, or a formula of dims and params.
    pub count: Loose,
    /// For each input, the output that takes its place in the next step.
    pub carry: Named<Text>,
    /// A param that goes up by 1 with each step.
    pub counter: Option<Text>,
    /// How far the carried outputs may be from the oracle's own trajectory.
    pub tolerance: Option<Spanned<Margin>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    /// A formula, in which outputs are the kernel's own results.
    pub value: Box<Loose>,
    /// The allowed range: `[low, high]`, inclusive. Outside it, the trial fails.
    pub range: Option<Box<Loose>>,
    /// How far the metric may be from another backend's, or from its golden.
    pub compare: Option<Spanned<Margin>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Margin {
    /// The absolute difference that is always allowed.
    pub abs: f64,
    /// The further difference that is allowed, as a fraction of the value.
    pub rel: f64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    /// The kernel's source file, whose extension gives the language.
    pub source: Option<Text>,
    /// The language of a `source` whose extension does not give it, such as "cuda".
    pub language: Option<Text>,
    /// More files to compile and link with `source`, for C, C++ or a launcher.
    pub sources: Option<Loose>,
    /// In a CUDA file, in place of `entry`, `groups` and `block`: the host function to call with `args`.
    pub launcher: Option<Text>,
    /// A host function with no parameters, which is called once before the launcher or the entry.
    pub setup: Option<Text>,
    /// The output that the launcher or the C function returns, or a list of them for a tuple or a struct.
    pub returns: Option<Loose>,
    /// The project's `compile_commands.json`, which gives header folders, macros and flags.
    pub compile_commands: Option<Text>,
    /// In place of `source`: a function registered with the suite.
    pub rust: Option<Text>,
    /// A name that distinguishes two kernels for one backend.
    pub name: Option<Text>,
    // These six are also each pass's defaults. Serde cannot flatten a struct and still deny unknown keys.
    /// The entry point, by default the only one. `{T}` expands to the dtype's name.
    pub entry: Option<Text>,
    /// Workgroups per axis.
    pub groups: Option<Loose>,
    /// Threads per group, for OpenCL, CUDA and Metal.
    pub block: Option<Loose>,
    /// Bytes of dynamic shared memory, for CUDA.
    pub shared: Option<Loose>,
    /// The only subgroup sizes that a shader is meant for. By default, cases vary the size from 8 to 64.
    pub subgroup_size: Option<Loose>,
    /// "linear" if a shader may assume that each subgroup has consecutive threads. The default is "any".
    pub subgroup_layout: Option<Text>,
    /// Values for the parameters that are not named after a tensor, dim or param.
    pub bind: Option<Named<Loose>>,
    /// The arguments in order: "x", "i32(n)" or "local(bytes)". CUDA, C and C++ also take "None", and tables for structs.
    pub args: Option<Loose<Members>>,
    /// Macros, or WGSL `override` values. A list is swept like a dim.
    #[serde(default)]
    pub defines: Named<Loose>,
    /// The library whose arrays a Python kernel takes.
    pub arrays: Option<Text>,
    /// Compiler flags.
    pub options: Option<Loose>,
    /// Header folders.
    pub include: Option<Loose>,
    /// Narrows the spec's `dtypes`.
    pub dtypes: Option<Loose>,
    /// Narrows the spec's `backends`.
    pub backends: Option<Loose>,
    /// For each in-place output, the input whose buffer it overwrites.
    #[serde(default)]
    pub inplace: Named<Text>,
    /// Outputs and work buffers that start cleared, not poisoned.
    pub zeroed: Option<Loose>,
    /// For an output or a work buffer, the constant that each element starts at, such as `-inf`.
    #[serde(default)]
    pub starts_at: Named<Loose>,
    /// Inputs that the kernel may overwrite.
    pub clobbers: Option<Loose>,
    /// For a tensor, the bytes after it that the kernel may read, though no result may depend on them.
    #[serde(default)]
    pub reads_past: Named<Spanned<i64>>,
    /// Work buffers.
    #[serde(default)]
    pub scratch: Named<Scratch>,
    /// The entry points to run, in order. The kernel's own keys are their defaults.
    pub passes: Option<Spanned<Vec<Spanned<Pass>>>>,
    /// Whether a repeated launch gives the same bits.
    pub deterministic: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pass {
    /// The entry point. `{T}` expands to the dtype's name.
    pub entry: Option<Text>,
    /// Workgroups per axis.
    pub groups: Option<Loose>,
    /// Threads per group.
    pub block: Option<Loose>,
    /// Bytes of dynamic shared memory.
    pub shared: Option<Loose>,
    /// Values for the parameters that are not named after a tensor, dim or param.
    pub bind: Option<Named<Loose>>,
    /// The arguments in order.
    pub args: Option<Loose<Members>>,
}

/// A struct's members by name. One that is left out is zero.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Members(pub Named<Loose<Members>>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scratch {
    /// The length of each axis, in row-major order.
    pub shape: Loose,
    /// The element type. By default `T`.
    pub dtype: Option<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Example {
    /// Runs the example at this `T` only.
    pub dtype: Option<Text>,
    /// The sizes that the arrays' shapes do not give.
    pub dims: Named<Loose>,
    /// A value for each param. By default, the first of its list.
    pub params: Named<Loose>,
    /// A value for each define. By default, the first of its list.
    pub defines: Named<Loose>,
    /// A layout for each tensor. By default, the first of its list.
    pub layouts: Named<Text>,
    /// The inputs' values: nested arrays, or paths to `.npy` files.
    pub inputs: Named<Loose>,
    /// The expected outputs: nested arrays, or paths to `.npy` files.
    pub outputs: Named<Loose>,
    /// A `.safetensors` file with tensors named as the inputs and outputs are.
    pub file: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Known {
    /// Why the trial fails, for reports.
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
    /// The sizes to time, which may be outside the spec's ranges.
    pub dims: Named<Loose>,
    /// A value for each param. By default, the first of its list.
    pub params: Named<Loose>,
    /// A value for each define. By default, the first of its list.
    pub defines: Named<Loose>,
    /// Narrows the spec's `dtypes`.
    pub dtypes: Option<Loose>,
    /// Narrows the spec's `backends`.
    pub backends: Option<Loose>,
    /// The floating-point operations in one launch.
    pub flops: Option<Loose>,
    /// The bytes that one launch moves. By default, the size of its inputs and outputs.
    pub bytes: Option<Loose>,
    /// The backend that speedups are measured against, with `::name` for one of its kernels.
    pub baseline: Option<Text>,
    /// The minimum speedup: one for all hardware, or a table by backend, or by `backend on device`.
    pub speedup: Option<Loose<Named<Loose>>>,
}
