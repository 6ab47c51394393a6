//! Acceptance rules: how close a result must be to its reference.

use kernspec_oracles::format::Format;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The oracle's bound, times `slack`.
    Derived {
        slack: f64,
    },
    Close {
        abs: f64,
        rel: f64,
    },
    Ulp(f64),
    Exact,
    Bits,
}

impl Default for Rule {
    fn default() -> Rule {
        Rule::Derived { slack: 1.0 }
    }
}

impl Rule {
    /// Whether the rule is anything other than the derived bound or a tighter multiple of it.
    pub fn is_loosened(self) -> bool {
        !matches!(self, Rule::Derived { slack } if slack <= 1.0)
    }
}

/// A way of computing that needs one key under `[tolerance]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Compute(Format),
    Matmul(Format),
    Normwise(f64),
}
