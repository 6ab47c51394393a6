//! Reads TOML into validated specs, with spans for errors.

mod argument;
mod arrays;
mod bench;
mod block_format;
mod buffer_use;
pub mod catalogue;
pub mod compile_commands;
mod discover;
mod example;
mod file;
mod functions;
mod item;
mod kernel;
mod known;
mod metric;
mod option_paths;
mod pass;
mod read;
mod replaced;
mod rule;
mod schema;
mod source_kernel;
mod steps;
mod subgroups;
mod tensor;
mod tolerance;
mod wire;

use std::sync::Arc;

use indexmap::IndexMap;
use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Error, Span};
use kernspec_oracles::syntax::Expr;

pub use argument::{Arg, Args};
pub use arrays::{Array, to_safetensors};
pub use bench::Bench;
pub use block_format::{BlockFormat, Field, FieldRole, Part};
pub use discover::{Location, discover, whole_folder};
pub use example::Example;
pub use file::{Word, read_source, read_text, read_text_within};
pub use functions::Functions;
pub use kernel::{Implementation, Kernel};
pub use known::{FailureKind, Known};
pub use metric::{Margin, Metric};
pub use pass::Pass;
pub use rule::{Method, Rule};
pub use schema::schema;
pub use source_kernel::{DefineValue, SourceKernel, language_named};
pub use steps::{Carry, Steps};
pub use tensor::{Allow, ElementType, Input, Layout, Output, Reference, Shape, View};
pub use tolerance::Tolerance;

/// One operation, and the kernels that claim to compute it.
#[derive(Clone, Debug)]
pub struct Spec {
    pub location: Location,
    /// The files that spans point into: the spec's own, then that of the operation that it inherits from.
    files: Vec<file::File>,
    pub about: String,
    /// The id of the catalogue operation that the spec inherits from.
    pub operation: Option<String>,
    /// The catalogue operations that the spec inherits from or is named after, but computes by other formulas.
    pub replaced_operations: Vec<String>,
    pub dtypes: Vec<Dtype>,
    pub backends: Option<Vec<Word>>,
    pub require: Vec<Expr>,
    pub dims: IndexMap<String, Dim>,
    pub params: IndexMap<String, Vec<Scalar>>,
    pub functions: Arc<Functions>,
    pub inputs: IndexMap<String, Input>,
    pub lets: IndexMap<String, Expr>,
    pub outputs: IndexMap<String, Output>,
    pub steps: Option<Steps>,
    pub metrics: IndexMap<String, Metric>,
    /// The span of `only_examples = true`, which turns generated cases off.
    pub only_examples: Option<Span>,
    /// The spec's kernels. The last is always [`Implementation::Framework`].
    pub kernels: Vec<Kernel>,
    pub examples: Vec<Example>,
    pub known: Vec<Known>,
    pub benches: Vec<Bench>,
}

#[derive(Clone, Debug)]
pub enum Dim {
    Listed(Vec<usize>),
    /// A range of sizes. Both ends are multiples of `step`.
    Range {
        min: usize,
        max: usize,
        step: usize,
    },
    Derived(Expr),
}

impl Spec {
    pub fn has_checks(&self) -> bool {
        self.outputs.values().any(Output::is_check)
    }

    /// Reads and validates a spec. The error is rendered for the user.
    pub fn load(location: Location) -> Result<Spec, String> {
        let mut files = vec![location.read()?];
        read::spec(location, &mut files).map_err(|error| file::render(&files, &error))
    }

    pub fn name(&self) -> &str {
        &self.location.name
    }

    pub fn text(&self) -> &str {
        &self.files[0].text
    }

    /// Whether the spec has hand-written kernels and no composites, so it tests kernels and not the device.
    pub fn is_for_own_kernels(&self) -> bool {
        self.kernels.len() > 1 && self.kernels.iter().filter(|kernel| !kernel.is_handwritten()).count() == 1
    }

    /// The kernels to validate before any runs. The framework entry is included only if there is no other, since
    /// formulas may use a kernel's defines.
    pub fn checked_kernels(&self) -> &[Kernel] {
        &self.kernels[..(self.kernels.len() - 1).max(1)]
    }

    /// The embedded files that the spec is read from: itself, or the operation that it inherits from.
    pub fn builtin_files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().skip(self.location.path.is_some().into()).map(|file| file.path.as_str())
    }

    /// Renders `error` with a snippet of the spec, as rustc would.
    pub fn render(&self, error: &Error) -> String {
        file::render(&self.files, error)
    }

    /// A formula as the spec writes it.
    pub fn source_of(&self, formula: &Expr) -> String {
        // A formula's span leaves out the brackets around its first or last operand.
        let (text, Span { mut start, mut end, .. }) = (&self.files[formula.span.file].text, formula.span);
        let open = |text: &str| text.matches('(').count() as isize - text.matches(')').count() as isize;
        while text.get(..start).is_some_and(|before| before.ends_with('(')) {
            start -= 1;
        }
        while text.get(start..end).is_some_and(|inside| open(inside) > 0) && text[end..].starts_with(')') {
            end += 1;
        }
        text.get(start..end).map_or(formula.to_string(), Into::into)
    }

    /// The spec's text at `span`.
    pub fn quote(&self, span: Span) -> &str {
        self.files[span.file].text.get(span.start..span.end).unwrap_or_default()
    }
}
