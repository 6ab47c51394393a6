//! Chooses the elements on which a large output is judged, and judges them.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::{Elements, NoSlices, SlicedOracle, Slices};
use kernspec_oracles::graph::{Checked, NodeId};
use kernspec_oracles::random::Key;
use kernspec_oracles::strided::count;

use super::{AcceptanceRule, Assessment, assess};

/// What the oracle may spend on one output, in elements: a fraction of a second.
const BUDGET: usize = 1 << 24;
/// What the fewest elements may cost.
const LIMIT: usize = 1 << 26;
const MOST_ELEMENTS: usize = 1 << 16;

/// Some elements of an output, and what their references need.
pub struct Sample<'a> {
    pub indices: Vec<usize>,
    slices: Slices<'a>,
}

/// About `wanted` elements: every combination of some positions along each axis. An axis has its ends, and a random position in
/// each of its equal bands, so every tile that is as large as a band has one. Some more are at the `offsets`.
pub fn lattice(shape: &[usize], wanted: usize, offsets: &[usize], key: Key) -> Vec<usize> {
    let mut bands = vec![1; shape.len()];
    while count(&bands) < wanted
        && let Some(axis) =
            (0..shape.len()).rev().filter(|&axis| bands[axis] < shape[axis]).min_by_key(|&axis| bands[axis])
    {
        bands[axis] = shape[axis].min(2 * bands[axis]);
    }
    let mut indices = vec![0];
    for (axis, (&length, &bands)) in shape.iter().zip(&bands).enumerate().filter(|(_, (length, _))| **length > 0) {
        let within = |band: usize| {
            let (start, end) = (band * length / bands, (band + 1) * length / bands);
            start + key.with(axis as u64).below(band as u64, end - start)
        };
        let mut positions = Vec::from_iter([0].into_iter().chain((0..bands).map(within)).chain([length - 1]));
        positions.dedup();
        let positions = if bands == 1 { &positions[positions.len() - 1..] } else { &positions };
        indices = indices.iter().flat_map(|index| positions.iter().map(move |at| index * length + at)).collect();
    }
    indices.extend(offsets.iter().filter(|_| wanted > 1).flat_map(|&offset| [offset - 1, offset]));
    indices.retain(|&index| index < count(shape));
    indices.sort_unstable();
    indices.dedup();
    indices
}

/// About `wanted` of `indices`, in runs that end at each sixteenth of them. Neighbours share most of their cost.
pub fn runs_among(indices: &[usize], wanted: usize) -> Vec<usize> {
    let parts = indices.rchunks(indices.len().div_ceil(wanted.min(16)).max(1)).rev();
    parts.flat_map(|part| &part[part.len().saturating_sub(wanted.div_ceil(16))..]).copied().collect()
}

impl<'a> Sample<'a> {
    /// The last of `count` elements. It shows whether slices are affordable at all.
    pub fn of_last(oracle: &SlicedOracle<'a>, root: NodeId, count: usize) -> Result<Sample<'a>, NoSlices> {
        let indices = Vec::from_iter(count.checked_sub(1));
        Ok(Sample { slices: oracle.slices(root, &indices, LIMIT)?, indices })
    }

    /// As many elements as the budget allows. `choose` gives about as many as it is asked for, in ascending order.
    pub fn within_budget(
        oracle: &SlicedOracle<'a>,
        root: NodeId,
        choose: impl Fn(usize) -> Vec<usize>,
    ) -> Result<Sample<'a>, NoSlices> {
        let of = |indices: Vec<usize>, limit| Ok(Sample { slices: oracle.slices(root, &indices, limit)?, indices });
        let (mut sample, mut wanted) = (of(choose(1), LIMIT)?, 1);
        while wanted < MOST_ELEMENTS && sample.indices.len() < count(&oracle.graph[root].shape) {
            // Elements that share their operands, as those of one long row do, add little.
            let limit = BUDGET.max(sample.slices.cost + sample.slices.cost / 4).min(LIMIT);
            wanted *= 16;
            match of(choose(wanted), limit) {
                Err(NoSlices::TooCostly) => {
                    return match of(choose(wanted / 4), limit) {
                        Err(NoSlices::TooCostly) => Ok(sample),
                        between => between,
                    };
                }
                larger => sample = larger?,
            }
        }
        Ok(sample)
    }

    /// `result` has the kernel's values at the sample's indices.
    pub fn judge(&self, rule: &AcceptanceRule, result: &Values, is_random: bool) -> Checked<(Assessment, Elements)> {
        let mut reference = self.slices.evaluate()?;
        let mut assessment = assess(rule, &reference, result);
        if assessment.wrong.is_empty() && is_random && assessment.needs_careful_reference(rule) {
            reference = self.slices.evaluate_carefully()?;
            assessment = assess(rule, &reference, result);
        }
        if is_random {
            assessment.unchecked -= std::mem::take(&mut assessment.only_typical);
        }
        Ok((assessment, reference))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lattice_meets_every_tile_and_both_sides_of_an_offset() {
        for seed in 0..20 {
            let indices = lattice(&[4096, 4096], MOST_ELEMENTS, &[1 << 16], Key(seed));
            let tiles =
                std::collections::HashSet::<_>::from_iter(indices.iter().map(|at| (at / 4096 / 16, at % 4096 / 16)));
            assert_eq!(tiles.len(), 256 * 256);
            assert!([0, 65535, 65536, (1 << 24) - 1].iter().all(|index| indices.contains(index)));
        }
        assert_eq!(lattice(&[3, 1, 2], 100, &[1 << 16], Key(0)), [0, 1, 2, 3, 4, 5]);
        assert_eq!((lattice(&[], 4, &[], Key(0)), lattice(&[5, 0], 4, &[], Key(0))), (vec![0], vec![]));
    }
}
