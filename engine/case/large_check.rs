//! Judges a large output that has a check, on some elements of that check.

use kernspec_oracles::eval::{NoSlices, SlicedOracle};
use kernspec_oracles::strided::count;

use super::large_case::{Ended, Judging, LargeCase};
use super::sliced::Flaw;
use crate::judge::slices::Sample;
use crate::judge::{Assessment, assess_check};
use crate::launch::filled::Scan;

impl LargeCase<'_> {
    /// The check alone decides which results may be unwritten or not finite, so it is tried where the `scan` found those.
    pub(super) fn judge_check(&self, output: usize, oracle: &SlicedOracle, scan: &Scan) -> Judging<Assessment> {
        let (tensor, root) = (&self.instance.outputs[output], self.instance.expected[output]);
        let shape = &self.instance.scope.graph[root].shape;
        let judge = |sample: Sample| {
            let condition = sample.reference.map_err(Flaw::Unusable)?;
            let (assessment, judged) = (assess_check(&condition, sample.indices.len()), sample.indices.len());
            match assessment.wrong[..] {
                [first, ..] => {
                    let (index, wrong) = (sample.indices[first], assessment.wrong.len());
                    Err(Flaw::Unsatisfied { output, index, wrong, judged }.into())
                }
                // Only all of the check could tell whether the kernel's results are to blame.
                [] if assessment.unchecked > 0 => {
                    Err(Ended::Unjudged(format!("the check of `{}` has no bound", tensor.name)))
                }
                [] => Ok(assessment),
            }
        };
        // A check with another shape, such as one for each row, most likely follows the order of its output.
        let place = |&index: &usize| (index as u128 * count(shape) as u128 / tensor.layout.count() as u128) as usize;
        let suspects = [&scan.unwritten, &scan.nonfinite].into_iter().filter(|it| !it.is_empty() && count(shape) > 0);
        for suspects in suspects.clone() {
            let mut places = Vec::from_iter(suspects.iter().map(place));
            places.dedup();
            judge(Sample::among(oracle, root, &places, usize::MAX)?)?;
        }
        let sampled = judge(self.on_lattice(output, oracle)?)?;
        if suspects.count() == 0 || **shape == *tensor.shape() || sampled.elements == count(shape) {
            return Ok(sampled);
        }
        // That guess can find a fault, but cannot clear those results.
        match Sample::of_all(oracle, root) {
            Err(NoSlices::TooCostly) => Err(Ended::Unjudged(format!(
                "some of `{}` is unwritten or not finite, and its check is too costly to evaluate whole",
                tensor.name
            ))),
            all => judge(all?),
        }
    }
}
