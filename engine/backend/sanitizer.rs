//! What a backend can look for besides wrong values.

use serde::{Deserialize, Serialize};

use crate::language::Language;

/// A kind of fault that a trial looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Values,
    Bounds,
    Alignment,
    Uninitialised,
    Races,
}

impl Check {
    pub const ALL: [Check; 5] = [Check::Values, Check::Bounds, Check::Alignment, Check::Uninitialised, Check::Races];

    pub fn noun(self) -> &'static str {
        match self {
            Check::Values => "values",
            Check::Bounds => "bounds",
            Check::Alignment => "alignment",
            Check::Uninitialised => "uninitialised memory",
            Check::Races => "races",
        }
    }
}

/// How a backend checks one language's accesses to memory, in a worker that is opened with [`super::Setup::sanitize`].
pub struct Sanitizer {
    pub language: Language,
    /// What its launches look for.
    pub finds: &'static [Check],
    /// What the backend's ordinary launches already look for.
    pub always_finds: &'static [Check],
    /// It interprets the kernel: it is a thousand times slower, and a crash is its own.
    pub is_interpreter: bool,
}

impl Sanitizer {
    /// Whether launches of its own would find anything.
    pub fn has_launches(&self) -> bool {
        !self.finds.is_empty()
    }

    /// One that runs the kernel as native code, on a backend whose ordinary launches poison the stack.
    pub(super) const fn native(language: Language, finds: &'static [Check]) -> Sanitizer {
        // Only Linux has the forks and the debug information that `host::sanitize` uses.
        let finds = if cfg!(target_os = "linux") { finds } else { &[] };
        Sanitizer { language, finds, always_finds: &[Check::Uninitialised], is_interpreter: false }
    }
}
