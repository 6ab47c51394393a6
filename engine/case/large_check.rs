//! Judges a large output that has a check, on some elements of that check.

use kernspec_oracles::eval::SlicedOracle;
use kernspec_oracles::strided::count;

use super::large_case::{Ended, Judging, LargeCase, MOST_SUSPECTS, OFFSETS};
use super::sliced::Flaw;
use crate::judge::slices::{Sample, lattice, runs_among};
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
        for suspects in [&scan.unwritten, &scan.nonfinite].into_iter().filter(|it| !it.is_empty() && count(shape) > 0) {
            let mut places = Vec::from_iter(suspects.iter().map(place));
            places.dedup();
            judge(Sample::within_budget(
                oracle,
                root,
                |wanted| runs_among(&places, wanted.min(MOST_SUSPECTS)),
                false,
            )?)?;
        }
        let key = self.key.with_text(tensor.name);
        judge(Sample::within_budget(oracle, root, |wanted| lattice(shape, wanted, &OFFSETS, key), true)?)
    }
}
