//! Reads `[metrics]`: single numbers that summarise a whole computation, such as a final loss.

use kernspec_oracles::error::Result;
use kernspec_oracles::syntax::Expr;
use serde::{Deserialize, Serialize};

use super::file::File;
use super::item::{Item, Spanned};
use super::wire::{self, Loose};

#[derive(Clone, Debug)]
pub struct Metric {
    pub value: Expr,
    pub range: Option<[Expr; 2]>,
    /// The margin for comparisons. `None` means [`Margin::USUAL`].
    pub compare: Option<Margin>,
}

/// An allowed difference of `abs + rel * |expected|`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Margin {
    pub abs: f64,
    pub rel: f64,
}

impl Margin {
    pub const USUAL: Margin = Margin { abs: 5e-5, rel: 2e-4 };

    pub fn at(self, expected: f64) -> f64 {
        self.abs + self.rel * expected.abs()
    }

    /// Whether `found` is within the margin of `expected`. A NaN never is.
    pub fn admits(self, expected: f64, found: f64) -> bool {
        (found - expected).abs() <= self.at(expected)
    }

    pub(super) fn read(file: &File, table: &Spanned<wire::Margin>) -> Result<Margin> {
        let wire::Margin { abs, rel } = *table.get_ref();
        if [abs, rel].iter().all(|amount| (0.0..f64::INFINITY).contains(amount)) {
            return Ok(Margin { abs, rel });
        }
        Err(file.span(table).error("`abs` and `rel` are finite and not negative").help("give numbers from 0 up"))
    }
}

impl Metric {
    pub(super) fn read(file: &File, item: &Loose<wire::Metric>) -> Result<Metric> {
        let Item::Table(wire) = item.get_ref() else {
            return Ok(Metric { value: file.formula(item)?, range: None, compare: None });
        };
        Ok(Metric {
            value: file.formula(&wire.value)?,
            range: wire.range.as_deref().map(|range| file.range(range)).transpose()?,
            compare: wire.compare.as_ref().map(|table| Margin::read(file, table)).transpose()?,
        })
    }
}
