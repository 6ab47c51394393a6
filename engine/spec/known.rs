//! The kinds of failure, and `[[known]]`: the failures that a spec expects.

use std::fmt;

use glob::Pattern;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::syntax::Expr;
use serde::{Deserialize, Serialize};

use super::file::{File, Word};
use super::{Spec, wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Accuracy,
    Precision,
    Nonfinite,
    Unwritten,
    Overrun,
    InputModified,
    Nondeterministic,
    Crash,
    Timeout,
    Build,
    Oracle,
    Golden,
    Vacuous,
}

impl FailureKind {
    pub(super) const NAMED: [(&str, FailureKind); 13] = [
        ("accuracy", FailureKind::Accuracy),
        ("precision", FailureKind::Precision),
        ("nonfinite", FailureKind::Nonfinite),
        ("unwritten", FailureKind::Unwritten),
        ("overrun", FailureKind::Overrun),
        ("input-modified", FailureKind::InputModified),
        ("nondeterministic", FailureKind::Nondeterministic),
        ("crash", FailureKind::Crash),
        ("timeout", FailureKind::Timeout),
        ("build", FailureKind::Build),
        ("oracle", FailureKind::Oracle),
        ("golden", FailureKind::Golden),
        ("vacuous", FailureKind::Vacuous),
    ];

    /// Whether the failure is only about the computed values.
    pub fn is_numeric(self) -> bool {
        matches!(self, FailureKind::Accuracy | FailureKind::Precision | FailureKind::Nonfinite)
    }

    /// Whether the kernel's behaviour is at fault, and not the spec or the setup.
    pub fn is_in_kernel(self) -> bool {
        !matches!(self, FailureKind::Build | FailureKind::Oracle | FailureKind::Golden | FailureKind::Vacuous)
    }
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(Self::NAMED[*self as usize].0)
    }
}

/// An expected failure. A field that is `None` matches everything.
#[derive(Clone, Debug)]
pub struct Known {
    pub span: Span,
    pub reason: String,
    pub kind: FailureKind,
    pub backends: Option<Vec<Word>>,
    pub kernels: Option<Vec<String>>,
    pub dtypes: Option<Vec<Dtype>>,
    pub device: Option<Pattern>,
    pub when: Option<Expr>,
}

impl Known {
    pub(super) fn read(file: &File, wire: &wire::Known, spec: &Spec) -> Result<Known> {
        let span = file.span(&wire.reason);
        if wire.reason.get_ref().trim().is_empty() {
            return Err(span.error("the reason is empty").help("say why this failure is expected"));
        }
        let can_be_known =
            FailureKind::NAMED.into_iter().filter(|(_, kind)| kind.is_in_kernel() || *kind == FailureKind::Build);
        let kernel = |word: Word| word.among("kernel", spec.kernels.iter().filter_map(|kernel| kernel.name.as_ref()));
        let device = wire.device.as_ref().map(|glob| {
            let bad = |error: glob::PatternError| file.span(glob).error(error.msg).help("write it as \"*llvmpipe*\"");
            Pattern::new(glob.get_ref()).map_err(bad)
        });
        Ok(Known {
            span,
            reason: wire.reason.get_ref().clone(),
            kind: file.word(&wire.kind).choose("kind", can_be_known)?,
            backends: file.selection(&wire.backend)?,
            kernels: file.selection(&wire.kernel)?.map(|words| words.into_iter().map(kernel).collect()).transpose()?,
            dtypes: file.dtypes(&wire.dtype)?,
            device: device.transpose()?,
            when: file.optional_formula(&wire.when)?,
        })
    }
}
