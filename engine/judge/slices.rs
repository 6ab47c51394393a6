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
/// Offsets overflow here, or stop being exact in an f32.
const OFFSETS: [usize; 4] = [1 << 16, 1 << 24, 1 << 31, 1 << 32];

/// Some elements of an output, and their references.
pub struct Sample {
    pub indices: Vec<usize>,
    pub reference: Checked<Elements>,
}

/// About `wanted` elements: every combination of some positions along each axis. An axis has its ends, and a random position in
/// each of its equal bands, so every tile that is as large as a band has one. Some more are at the `offsets`.
fn lattice(shape: &[usize], wanted: usize, offsets: &[usize], key: Key) -> Vec<usize> {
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
fn runs_among(indices: &[usize], wanted: usize) -> Vec<usize> {
    let parts = indices.rchunks(indices.len().div_ceil(wanted.min(16)).max(1)).rev();
    parts.flat_map(|part| &part[part.len().saturating_sub(wanted.div_ceil(16))..]).copied().collect()
}

fn last_index(oracle: &SlicedOracle, root: NodeId) -> Option<usize> {
    count(&oracle.graph[root].shape).checked_sub(1)
}

/// Those of the last element of `root`.
pub fn of_last<'a>(oracle: &SlicedOracle<'a>, root: NodeId) -> Result<Slices<'a>, NoSlices> {
    oracle.slices(root, last_index(oracle, root).as_slice(), LIMIT)
}

/// Fails if not even one element is affordable.
pub fn check_cost(oracle: &SlicedOracle, root: NodeId) -> Result<(), NoSlices> {
    oracle.check_cost(root, last_index(oracle, root).as_slice(), LIMIT)
}

/// The largest slices that the budget allows. `choose` gives about as many elements as it is asked for, in order.
fn affordable<'a>(
    oracle: &SlicedOracle<'a>,
    root: NodeId,
    choose: impl Fn(usize) -> Vec<usize>,
) -> Result<Slices<'a>, NoSlices> {
    let (mut slices, mut wanted) = (oracle.slices(root, &choose(1), LIMIT)?, 1);
    while wanted < MOST_ELEMENTS && slices.indices().len() < count(&oracle.graph[root].shape) {
        // Elements that share their operands, as those of one long row do, add little.
        let limit = BUDGET.max(slices.cost + slices.cost / 4).min(LIMIT);
        wanted *= 16;
        match oracle.slices(root, &choose(wanted), limit) {
            Err(NoSlices::TooCostly) => return or_else(oracle.slices(root, &choose(wanted / 4), limit), slices),
            larger => slices = larger?,
        }
    }
    Ok(slices)
}

fn or_else<'a>(larger: Result<Slices<'a>, NoSlices>, smaller: Slices<'a>) -> Result<Slices<'a>, NoSlices> {
    if let Err(NoSlices::TooCostly) = larger { Ok(smaller) } else { larger }
}

/// The rest of a costly element's row is often cheap, as it is in attention.
fn with_whole_rows<'a>(oracle: &SlicedOracle<'a>, root: NodeId, slices: Slices<'a>) -> Result<Slices<'a>, NoSlices> {
    let width = oracle.graph[root].shape.last().map_or(1, |&width| width.max(1));
    let mut rows = Vec::from_iter(slices.indices().iter().map(|index| index / width));
    rows.dedup();
    if !(2 * slices.indices().len()..=MOST_ELEMENTS).contains(&(rows.len() * width)) {
        return Ok(slices);
    }
    let indices = Vec::from_iter(rows.iter().flat_map(|row| row * width..(row + 1) * width));
    or_else(oracle.slices(root, &indices, LIMIT.min(slices.cost + slices.cost / 2)), slices)
}

impl From<Slices<'_>> for Sample {
    fn from(slices: Slices) -> Sample {
        Sample { indices: slices.indices().to_vec(), reference: slices.evaluate() }
    }
}

impl Sample {
    /// As many elements of a [`lattice`] as the budget allows.
    pub fn on_lattice(oracle: &SlicedOracle, root: NodeId, key: Key) -> Result<Sample, NoSlices> {
        let slices = affordable(oracle, root, |wanted| lattice(&oracle.graph[root].shape, wanted, &OFFSETS, key))?;
        with_whole_rows(oracle, root, slices).map(Sample::from)
    }

    /// Up to `most` of the ascending `indices`, or as many as the budget allows.
    pub fn among(oracle: &SlicedOracle, root: NodeId, indices: &[usize], most: usize) -> Result<Sample, NoSlices> {
        affordable(oracle, root, |wanted| runs_among(indices, wanted.min(most))).map(Sample::from)
    }

    pub fn of_all(oracle: &SlicedOracle, root: NodeId) -> Result<Sample, NoSlices> {
        let count = Some(count(&oracle.graph[root].shape)).filter(|&count| count <= BUDGET);
        oracle.slices(root, &Vec::from_iter(0..count.ok_or(NoSlices::TooCostly)?), BUDGET).map(Sample::from)
    }

    /// `result` has the kernel's values at the sample's indices.
    pub fn judge(
        &self,
        (oracle, root): (&SlicedOracle, NodeId),
        rule: &AcceptanceRule,
        result: &Values,
        is_random: bool,
    ) -> Checked<(Assessment, Elements)> {
        let mut reference = self.reference.clone()?;
        let mut assessment = assess(rule, &reference, result);
        if assessment.wrong.is_empty() && is_random && assessment.needs_careful_reference(rule) {
            let slices = oracle.slices(root, &self.indices, LIMIT).expect("they have been made before");
            reference = slices.evaluate_carefully()?;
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
