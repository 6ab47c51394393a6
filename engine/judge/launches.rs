//! Compares two launches of one case, which had different poison or a different order of threads.

use std::sync::Arc;

use kernspec_oracles::dtype::Values;

use super::{Judged, JudgedOutput};

/// What one launch left in one output.
#[derive(Clone, PartialEq)]
pub struct Written {
    pub values: Arc<Values>,
    /// For each element, whether it still holds its poison. Empty where none does.
    pub untouched: Vec<bool>,
}

impl From<&JudgedOutput> for Written {
    fn from(judged: &JudgedOutput) -> Written {
        Written { values: judged.result.clone(), untouched: Vec::new() }
    }
}

impl Written {
    pub fn has_nan(&self) -> bool {
        (0..self.values.len()).any(|index| is_nan(self, index))
    }
}

/// The first output with elements that both launches left unwritten though they had to write them, and those elements.
pub fn unwritten(judged: Judged, first: &[Written], second: &[Written]) -> Option<(usize, Vec<usize>)> {
    first.iter().zip(second).enumerate().find_map(|(output, (first, second))| {
        let indices = Vec::from_iter((0..first.untouched.len()).filter(|&index| is_untouched(first, second, index)));
        (!indices.is_empty() && !may_stay_unwritten(judged, output, &indices)).then_some((output, indices))
    })
}

/// A check decides which elements must be written: a compaction's leaves the tail free. If the check is false only at
/// written elements, it failed for another reason.
fn may_stay_unwritten(Judged { instance, outputs, .. }: Judged, output: usize, unwritten: &[usize]) -> bool {
    let Some(judged) = outputs.get(output).filter(|judged| judged.is_check) else { return false };
    let is_elementwise = *instance.scope.graph[instance.expected[output]].shape == *instance.outputs[output].shape();
    judged.assessment.wrong.iter().all(|index| is_elementwise && unwritten.binary_search(index).is_err())
}

fn is_nan(output: &Written, index: usize) -> bool {
    matches!(&*output.values, Values::Float(values) if values[index].is_nan())
}

/// Whether one launch wrote more NaNs than the other.
pub fn differ_in_nan(first: &[Written], second: &[Written]) -> bool {
    let surplus = first.iter().zip(second).flat_map(|(first, second)| {
        let written = (0..first.values.len()).filter(|&index| !is_untouched(first, second, index));
        written.map(|index| i64::from(is_nan(first, index)) - i64::from(is_nan(second, index)))
    });
    surplus.sum::<i64>() != 0
}

fn is_untouched(first: &Written, second: &Written, index: usize) -> bool {
    first.untouched.get(index) == Some(&true) && second.untouched.get(index) == Some(&true)
}

/// The first output on which two launches differ, and where. All NaNs count as equal.
pub fn disagreement(first: &[Written], second: &[Written]) -> Option<(usize, Vec<usize>)> {
    first.iter().zip(second).enumerate().find_map(|(output, (first, second))| {
        if Arc::ptr_eq(&first.values, &second.values) {
            return None;
        }
        let differs = |&index: &usize| match (&*first.values, &*second.values) {
            (Values::Float(a), Values::Float(b)) => {
                a[index].to_bits() != b[index].to_bits() && !(a[index].is_nan() && b[index].is_nan())
            }
            (a, b) => a.get(index) != b.get(index),
        };
        let indices: Vec<usize> =
            (0..first.values.len()).filter(differs).filter(|&index| !is_untouched(first, second, index)).collect();
        (!indices.is_empty()).then_some((output, indices))
    })
}
