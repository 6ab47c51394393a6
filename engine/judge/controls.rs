//! Negative controls: wrong answers that a trial must reject, to prove that it can fail.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::format::Format;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    Zeros,
    /// Every element moved on by one place.
    Shift,
    /// One element off by a part in a hundred, or by 1 for integers.
    OneElement,
    /// Every element rounded to the next narrower format.
    LowerPrecision,
}

/// What became of each control on one output: absent if it never differed from the right answer.
#[derive(Clone, Debug, Default)]
pub struct Controls(pub std::collections::BTreeMap<Control, bool>);

impl Control {
    const ALL: [Control; 4] = [Control::Zeros, Control::Shift, Control::OneElement, Control::LowerPrecision];

    fn spoil(self, right: &Values, dtype: Dtype) -> Values {
        let (mut wrong, middle) = (right.clone(), right.len() / 2);
        match (self, &mut wrong) {
            (Control::Zeros, Values::Float(values)) => values.fill(0.0),
            (Control::Zeros, Values::Int(values)) => values.fill(0),
            (Control::Shift, Values::Float(values)) => values.rotate_right(1),
            (Control::Shift, Values::Int(values)) => values.rotate_right(1),
            (Control::OneElement, Values::Float(values)) => {
                values[middle] = dtype.float_from_bits(dtype.float_to_bits(values[middle] * 1.01))
            }
            (Control::OneElement, Values::Int(values)) => values[middle] ^= 1,
            (Control::LowerPrecision, Values::Float(values)) => {
                let narrower = match dtype {
                    Dtype::F64 => Format::F32,
                    Dtype::F32 => Format::TF32,
                    _ => Format::BF16,
                };
                values.iter_mut().filter(|value| value.is_finite()).for_each(|value| *value = narrower.round(*value));
            }
            (Control::LowerPrecision, Values::Int(_)) => {}
        }
        wrong
    }
}

impl Controls {
    /// Hands `rejects` each control that no earlier case has rejected. `right` is a right answer, as stored.
    pub fn try_on(&mut self, right: &Values, dtype: Dtype, mut rejects: impl FnMut(&Values) -> bool) {
        for control in Control::ALL {
            let cannot_differ = control == Control::LowerPrecision
                && dtype.format().is_none_or(|format| format.precision <= Format::BF16.precision);
            if right.is_empty() || cannot_differ || self.0.get(&control) == Some(&true) {
                continue;
            }
            let wrong = control.spoil(right, dtype);
            let differs = |index| {
                let (a, b) = (wrong.get(index), right.get(index));
                a != b && !(a.to_f64().is_nan() && b.to_f64().is_nan())
            };
            if (0..right.len()).any(differs) {
                self.0.insert(control, rejects(&wrong));
            }
        }
    }

    /// A gross fault that every case let through. Where several answers are right, one of the controls may be too.
    pub fn blind_spot(&self, has_several_answers: bool) -> Option<&'static str> {
        let is_accepted = |control| self.0.get(&control) == Some(&false);
        if has_several_answers && self.0.values().any(|&is_rejected| is_rejected) {
            None
        } else if is_accepted(Control::Zeros) {
            Some("all zeros")
        } else if is_accepted(Control::Shift) {
            Some("the right values shifted by one place")
        } else {
            None
        }
    }
}
