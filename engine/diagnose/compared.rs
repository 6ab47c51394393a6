//! Shows one element of an output beside its reference.

use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::eval::Elements;
use kernspec_oracles::strided::coordinates;

use crate::judge::{AcceptanceRule, element_name, show};
use crate::plan::Tensor;
use crate::report::WrongElement;

pub struct Compared<'c> {
    pub tensor: &'c Tensor<'c>,
    pub rule: &'c AcceptanceRule,
    pub index: usize,
    pub result: Scalar,
    /// It has only this element.
    pub reference: Elements,
}

impl Compared<'_> {
    /// How far the element may be from its reference. NaN where that is not a number.
    fn allowance(&self) -> f64 {
        match (&self.reference, self.rule.dtype.format()) {
            (Elements::Real(reference), Some(format)) if reference[0].value.is_finite() => {
                let is_exact = self.rule.is_derived() && reference[0].hard == 0.0 && format.holds(reference[0].value);
                if is_exact { 0.0 } else { self.rule.allowance(format, reference[0]) }
            }
            (Elements::Whole(reference), _) => self.rule.whole_allowance(reference[0]),
            _ => f64::NAN,
        }
    }

    pub fn for_report(&self) -> WrongElement {
        // JSON has no NaN or infinity, so those are strings.
        let number = |value: Scalar| match value {
            Scalar::Float(value) if !value.is_finite() => value.to_string().into(),
            Scalar::Float(value) => serde_json::Value::from(value),
            Scalar::Int(value) if self.tensor.dtype == Dtype::U64 => (value as u64).into(),
            Scalar::Int(value) => value.into(),
            Scalar::Bool(value) => value.into(),
        };
        WrongElement {
            output: self.tensor.name.into(),
            index: coordinates(self.tensor.shape(), self.index).into_vec(),
            result: number(self.result),
            expected: number(self.reference.values().get(0)),
            bound: Some(self.allowance()).filter(|bound| bound.is_finite()),
        }
    }
}

impl std::fmt::Display for Compared<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let margin = match self.allowance() {
            0.0 => " exactly".into(),
            allowance if allowance.is_nan() => String::new(),
            allowance => format!(" ± {allowance:.1e}"),
        };
        let [result, expected] =
            [self.result, self.reference.values().get(0)].map(|value| show(value, self.rule.dtype));
        let name = element_name(self.tensor.name, self.tensor.shape(), self.index);
        write!(formatter, "{name} = {result}, expected {expected}{margin}")
    }
}
