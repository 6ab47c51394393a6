//! Makes small faults in a kernel's source, to show how many of them its spec would catch.

mod operators;
mod tokens;

use std::ops::Range;
use std::sync::Arc;

use crate::spec::{FailureKind, Implementation};
use crate::trial::{Options, Trial};

pub use operators::mutants;

/// One change to a source.
#[derive(Clone, Debug, PartialEq)]
pub struct Mutant {
    pub range: Range<usize>,
    pub replacement: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It does not build, so it says nothing of the spec.
    Invalid,
    Killed,
    Survived,
}

impl Mutant {
    fn apply(&self, text: &str) -> String {
        format!("{}{}{}", &text[..self.range.start], self.replacement, &text[self.range.end..])
    }

    /// Such as ``add.wgsl:9:14: `<` → `<=` ``, then the line itself.
    pub fn describe(&self, path: &str, text: &str) -> String {
        let before = &text[..self.range.start];
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let (line, column) = (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1);
        let [old, new] = [&text[self.range.clone()], &self.replacement]
            .map(|code| code.split_whitespace().collect::<Vec<_>>().join(" "));
        let change = if new.is_empty() { format!("`{old}` dropped") } else { format!("`{old}` → `{new}`") };
        format!(
            "{path}:{line}:{column}: {change}\n    {}",
            text[line_start..].lines().next().unwrap_or_default().trim()
        )
    }

    /// `trials` are all of one kernel, and pass as it stands.
    pub fn fate(&self, trials: &[(&Trial, Options)]) -> Fate {
        let first = trials[0].0;
        let mut spec = (*first.spec).clone();
        if let Implementation::Source(source) = &mut spec.kernels[first.kernel].implementation {
            source.text = self.apply(&source.text);
        }
        let (spec, mut fate) = (Arc::new(spec), Fate::Invalid);
        for (trial, options) in trials {
            match (Trial { spec: spec.clone(), ..(*trial).clone() }).run(options).report.failure {
                Some(failure) if failure.kind == FailureKind::Build => {}
                Some(failure) if failure.kind.is_in_kernel() => return Fate::Killed,
                _ => fate = Fate::Survived,
            }
        }
        fate
    }
}
