//! One implementation of a spec's operation, and the questions that planning and launching ask of any of them.

use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::syntax::{Argument, Expr, Form};

use super::argument::Names;
use super::buffer_use::{BufferUse, Scratch};
use super::file::{File, Word, is_word};
use super::item::Spanned;
use super::wire::{self, Loose};
use super::{Arg, DefineValue, Pass, SourceKernel, Spec};
use crate::language::{self, Arrays, Language};

#[derive(Clone, Debug)]
pub struct Kernel {
    /// Where errors about the kernel as a whole point: its `source`, `rust` or `composite` key.
    pub span: Span,
    pub name: Option<String>,
    pub dtypes: Vec<Dtype>,
    pub backends: Option<Vec<Word>>,
    pub implementation: Implementation,
}

#[derive(Clone, Debug)]
pub enum Implementation {
    Source(Box<SourceKernel>),
    Rust(Box<RustKernel>),
    /// The spec's formulas, run as a sequence of this language's primitive kernels.
    Composite(Language),
    /// The spec's formulas, computed by a framework such as PyTorch.
    Framework,
}

/// A function that is compiled into the running program.
#[derive(Clone, Debug)]
pub struct RustKernel {
    pub language: Language,
    /// The function's registered name, which may contain `{T}`.
    pub function: String,
    pub buffers: BufferUse,
}

impl RustKernel {
    pub fn function_at(&self, dtype: Dtype) -> String {
        self.function.replace("{T}", dtype.name())
    }
}

impl Kernel {
    pub(super) fn read(file: &File, table: &Spanned<wire::Kernel>, spec: &Spec) -> Result<Kernel> {
        let wire = table.get_ref();
        let (span, implementation) = match (&wire.source, &wire.rust) {
            (Some(source), None) => {
                let kernel = SourceKernel::read(file, table, &file.word(source), spec)?;
                (file.span(source), Implementation::Source(kernel.into()))
            }
            (None, Some(key)) => {
                let (function, buffers) = (key.get_ref().clone(), BufferUse::read(file, wire, spec)?);
                let language = language::rust::of_function(&function);
                // A function has no launch keys, so this only refuses any that were given.
                super::pass::read(file, table, language, Names { tensors: &[], outputs: &[], scalars: &[] })?;
                (file.span(key), Implementation::Rust(RustKernel { language, function, buffers }.into()))
            }
            _ => {
                let error = file.span(table).error("a kernel has either a `source` or a `rust`");
                return Err(error.help("give exactly one"));
            }
        };
        Ok(Kernel {
            span,
            name: wire.name.as_ref().map(|name| kernel_name(file.word(name))).transpose()?,
            dtypes: dtypes(file, &wire.dtypes, spec)?,
            backends: file.selection(&wire.backends)?,
            implementation,
        })
    }

    /// A composite for each language that has primitives, at the dtypes that its `direct` kernels do not cover.
    pub(super) fn composites(span: Span, dtypes: &[Dtype], direct: &[Kernel]) -> Vec<Kernel> {
        let composite = |language: Language| {
            let is_uncovered = |dtype: &Dtype| {
                !direct.iter().any(|kernel| kernel.language() == Some(language) && kernel.dtypes.contains(dtype))
            };
            let dtypes = dtypes.iter().copied().filter(is_uncovered).collect();
            Kernel::of_formulas(span, Implementation::Composite(language), dtypes)
        };
        let all = language::ALL.iter().copied().filter(|language| language.primitives.is_some()).map(composite);
        all.filter(|kernel| !kernel.dtypes.is_empty()).collect()
    }

    pub(super) fn of_formulas(span: Span, implementation: Implementation, dtypes: Vec<Dtype>) -> Kernel {
        Kernel { span, name: None, dtypes, backends: None, implementation }
    }

    pub fn source(&self) -> Option<&SourceKernel> {
        if let Implementation::Source(source) = &self.implementation { Some(source) } else { None }
    }

    /// The kernel's language, or `None` for a framework.
    pub fn language(&self) -> Option<Language> {
        match &self.implementation {
            Implementation::Source(source) => Some(source.language),
            Implementation::Rust(rust) => Some(rust.language),
            Implementation::Composite(language) => Some(*language),
            Implementation::Framework => None,
        }
    }

    /// Whether the kernel is source or Rust code, and not generated from the spec's formulas.
    pub fn is_handwritten(&self) -> bool {
        self.buffers().is_some()
    }

    /// The kernel's name in messages.
    pub fn label(&self) -> String {
        match &self.implementation {
            Implementation::Source(source) => source.path.clone(),
            Implementation::Rust(rust) => rust.function.clone(),
            Implementation::Composite(language) => format!("the {} primitives", language.name),
            Implementation::Framework => "the formulas".into(),
        }
    }

    pub fn arrays(&self) -> Option<Arrays> {
        self.source()?.arrays
    }

    /// The passes that the spec describes. Only a source kernel has any.
    pub fn passes(&self) -> &[Pass] {
        self.source().map_or(&[], |source| &source.passes)
    }

    /// Each define, with the values that cases choose from.
    pub fn defines(&self) -> impl Iterator<Item = (&String, &Vec<DefineValue>)> {
        self.source().into_iter().flat_map(|source| &source.defines)
    }

    fn buffers(&self) -> Option<&BufferUse> {
        match &self.implementation {
            Implementation::Source(source) => Some(&source.buffers),
            Implementation::Rust(rust) => Some(&rust.buffers),
            Implementation::Composite(_) | Implementation::Framework => None,
        }
    }

    pub fn is_deterministic(&self) -> bool {
        // No framework promises the same bits twice.
        !matches!(self.implementation, Implementation::Framework)
            && self.buffers().is_none_or(|buffers| buffers.deterministic)
    }

    pub fn scratch(&self) -> impl Iterator<Item = (&String, &Scratch)> {
        self.buffers().into_iter().flat_map(|buffers| &buffers.scratch)
    }

    /// The constant that an output or a work buffer starts at, if it is not poisoned.
    pub fn starts_at(&self, tensor: &str) -> Option<Scalar> {
        self.buffers()?.starts_at.get(tensor).map(|&(_, value)| value)
    }

    /// The constants that buffers start at, each with its place in the spec.
    pub fn starting_values(&self) -> impl Iterator<Item = (&String, &(Span, Scalar))> {
        self.buffers().into_iter().flat_map(|buffers| &buffers.starts_at)
    }

    pub fn has_launcher(&self) -> bool {
        self.source().is_some_and(|source| source.launcher.is_some() && !source.language.is_host_code)
    }

    /// Whether the kernel may leave anything in the buffer of `input`.
    pub fn clobbers(&self, input: &str) -> bool {
        self.buffers().is_some_and(|buffers| buffers.clobbers.iter().any(|name| name == input))
    }

    /// The bytes after the buffer of `tensor` that the kernel may read.
    pub fn reads_past(&self, tensor: &str) -> usize {
        let declared = self.buffers().into_iter().flat_map(|buffers| &buffers.reads_past);
        declared.filter(|(name, _)| self.buffer_of(name) == tensor).map(|(_, &bytes)| bytes).max().unwrap_or(0)
    }

    /// The input whose buffer an in-place `output` is written to.
    pub fn input_under(&self, output: &str) -> Option<&str> {
        self.buffers()?.inplace.get(output).map(String::as_str)
    }

    /// Whether the kernel may write to the buffer of `input`: an in-place output, or anything if it clobbers that.
    pub fn overwrites(&self, input: &str) -> bool {
        self.clobbers(input) || self.buffers().is_some_and(|buffers| buffers.inplace.values().any(|name| name == input))
    }

    /// Whether a second launch on the buffers that the first one left gives the same results.
    pub fn is_repeatable(&self) -> bool {
        self.buffers().is_none_or(|buffers| {
            buffers.inplace.is_empty() && buffers.starts_at.is_empty() && buffers.clobbers.is_empty()
        })
    }

    /// The tensor whose buffer holds `tensor`: itself, unless it is an in-place output.
    pub fn buffer_of<'a>(&'a self, tensor: &'a str) -> &'a str {
        self.input_under(tensor).unwrap_or(tensor)
    }

    /// Whether the kernel learns every tensor's strides without the spec passing them.
    pub fn sees_strides(&self) -> bool {
        self.has_launcher() || self.language().is_none_or(|language| language.tensors_carry_strides)
    }

    /// Whether the kernel's buffers can start at any element, as pointers can and bindings cannot.
    pub fn takes_pointers(&self) -> bool {
        self.language().is_some_and(|language| language.takes_pointers)
    }

    pub fn is_told_offset(&self, tensor: &str) -> bool {
        !self.is_handwritten() || !self.calls("offset", tensor).is_empty()
    }

    /// A kernel that takes pointers and is not told a tensor's offset gets a pointer that already includes it.
    pub fn gets_moved_pointer(&self, tensor: &str) -> bool {
        self.takes_pointers() && !self.is_told_offset(tensor)
    }

    /// Every formula that goes into a launch.
    pub fn launch_formulas(&self) -> impl Iterator<Item = &Expr> {
        self.passes().iter().flat_map(|pass| {
            let args = pass.args.iter().flat_map(|args| &args.values).filter_map(|(_, arg)| match arg {
                Arg::Scalar(_, formula) | Arg::Local(formula) => Some(formula),
                Arg::Tensor(_) | Arg::Text(_) | Arg::None(_) => None,
            });
            let bound = pass.bind.values().map(|(_, formula)| match &formula.form {
                Form::Call { function, arguments, .. } if function == "local" && arguments.len() == 1 => {
                    &arguments[0].value
                }
                _ => formula,
            });
            pass.groups.iter().chain(&pass.block).chain(&pass.shared).chain(bound).chain(args)
        })
    }

    /// The other arguments of each call of `function` on `tensor` in a launch, such as `stride(x, 0)`.
    pub fn calls(&self, function: &str, tensor: &str) -> Vec<&[Argument]> {
        let mut calls = Vec::new();
        for formula in self.launch_formulas() {
            formula.walk(&mut |expr| {
                if let Form::Call { function: called, arguments, .. } = &expr.form
                    && let [first, others @ ..] = arguments.as_slice()
                    && called == function
                    && first.value.as_name().is_some_and(|name| self.buffer_of(name) == self.buffer_of(tensor))
                {
                    calls.push(others);
                }
            });
        }
        calls
    }
}

fn kernel_name(word: Word) -> Result<String> {
    if is_word(&word.text.replace(['-', '.'], "_")) {
        return Ok(word.text);
    }
    Err(word.span.error("this cannot be part of a trial's name").help("use letters, digits, `_`, `-` and `.`"))
}

fn dtypes(file: &File, list: &Option<Loose>, spec: &Spec) -> Result<Vec<Dtype>> {
    let (Some(dtypes), Some(list)) = (file.dtypes(list)?, list) else { return Ok(spec.dtypes.clone()) };
    match dtypes.iter().find(|dtype| !spec.dtypes.contains(dtype)) {
        None => Ok(dtypes),
        Some(extra) => {
            let error = file.span(list).error(format!("{extra} is not among the spec's dtypes"));
            Err(error.help("a kernel only narrows the spec's list: add it to `dtypes` at the top of the file"))
        }
    }
}
