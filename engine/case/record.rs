//! What is kept of a case once its tensors are dropped: enough to classify a failure and to find its pattern.

use std::ops::Range;

use kernspec_oracles::bulk::{BLOCK, choose, map_ranges};
use kernspec_oracles::dtype::Values;
use kernspec_oracles::vectorised;

use super::result::CaseResult;
use crate::backend::Fault;
use crate::judge::Defect;
use crate::plan::Case;
use crate::spec::FailureKind;

#[derive(Clone)]
pub struct CaseRecord {
    pub case: Case,
    pub failure: Option<FailureKind>,
    pub step: usize,
    /// The number of output elements.
    pub elements: usize,
    pub is_random: bool,
    /// The number of wrong output elements.
    pub wrong: usize,
    /// The kernel wrote where it must not, or faulted.
    pub has_stray_write: bool,
    /// The least and the greatest finite value of the largest input.
    pub extremes: (f64, f64),
    /// A crash or a hang is not launched again, so its fault is kept, with the last lines that the worker printed.
    pub fault: Option<(Fault, String)>,
}

impl CaseRecord {
    pub fn of(case_result: &CaseResult) -> CaseRecord {
        let CaseResult { instance, inputs, outputs, defect, .. } = case_result;
        let largest = inputs.values.iter().rev().max_by_key(|values| values.len());
        CaseRecord {
            case: instance.case.clone(),
            failure: case_result.kind(),
            step: case_result.step,
            elements: instance.outputs.iter().map(|output| output.layout.count()).sum(),
            is_random: inputs.is_random,
            wrong: match defect {
                Some(Defect::Unwritten { indices, .. } | Defect::Unstable { indices, .. }) => indices.len(),
                _ => outputs.iter().map(|judged| judged.assessment.wrong.len()).sum(),
            },
            has_stray_write: matches!(defect, Some(Defect::StrayWrite(_) | Defect::Fault(..))),
            extremes: largest.map_or(NO_EXTREMES, extremes),
            fault: match defect {
                Some(Defect::Fault(fault, printed)) => Some((fault.clone(), printed.clone())),
                _ => None,
            },
        }
    }
}

const NO_EXTREMES: (f64, f64) = (f64::INFINITY, f64::NEG_INFINITY);

fn extremes(values: &Values) -> (f64, f64) {
    const LANES: usize = 16;
    let widen = |(low, high): (f64, f64), (least, greatest): (f64, f64)| (low.min(least), high.max(greatest));
    let floats = match values {
        Values::Float(floats) => floats,
        Values::Int(ints) => return ints.iter().map(|&int| (int as f64, int as f64)).fold(NO_EXTREMES, widen),
    };
    let block = |at: Range<usize>| {
        let (mut lows, mut highs) = ([NO_EXTREMES.0; LANES], [NO_EXTREMES.1; LANES]);
        let ((runs, rest), mut last) = (floats[at].as_chunks::<LANES>(), [f64::NAN; LANES]);
        last[..rest.len()].copy_from_slice(rest);
        vectorised!(for run in runs.iter().chain([&last]) {
            for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(run) {
                *low = choose((value < *low) & (value >= f64::MIN), value, *low);
                *high = choose((value > *high) & (value <= f64::MAX), value, *high);
            }
        });
        lows.into_iter().zip(highs).fold(NO_EXTREMES, widen)
    };
    map_ranges(floats.len(), BLOCK, &block).into_iter().fold(NO_EXTREMES, widen)
}
