//! What a trial's cases add up to.

use std::ops::Range;

use kernspec_oracles::bulk::{BLOCK, choose, map_ranges};
use kernspec_oracles::dtype::Values;
use kernspec_oracles::vectorised;

use super::examination::Examination;
use crate::judge::{Defect, Measurement, Totals};
use crate::plan::Case;
use crate::spec::FailureKind;

/// A case that has run.
#[derive(Clone)]
pub struct Record {
    pub case: Case,
    pub failure: Option<FailureKind>,
    pub step: usize,
    /// Of its outputs.
    pub elements: usize,
    pub is_random: bool,
    /// How many of them are wrong.
    pub wrong: usize,
    /// It wrote where it must not.
    pub has_stray_write: bool,
    /// The least and the greatest finite value of its largest input.
    pub extremes: (f64, f64),
    /// A crash or a hang is not launched again, so what it said is kept.
    pub fault: Option<String>,
}

#[derive(Default)]
pub struct Tally {
    pub records: Vec<Record>,
    pub totals: Totals,
    pub measurement: Measurement,
}

impl Record {
    pub fn of(examination: &Examination) -> Record {
        let Examination { instance, inputs, outputs, defect, .. } = examination;
        let largest = inputs.values.iter().rev().max_by_key(|values| values.len());
        Record {
            case: instance.case.clone(),
            failure: examination.kind(),
            step: examination.step,
            elements: instance.outputs.iter().map(|output| output.layout.count()).sum(),
            is_random: inputs.is_random,
            wrong: match defect {
                Some(Defect::Unwritten { indices, .. } | Defect::Unstable { indices, .. }) => indices.len(),
                _ => outputs.iter().map(|judged| judged.assessment.wrong.len()).sum(),
            },
            has_stray_write: matches!(defect, Some(Defect::StrayWrite(_) | Defect::Fault(..))),
            extremes: largest.map_or(NO_EXTREMES, extremes),
            fault: if let Some(Defect::Fault(fault, printed)) = defect {
                Some(super::explain::fault(fault, printed))
            } else {
                None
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
        vectorised!(for run in floats[at].chunks(LANES) {
            for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(run) {
                *low = choose((value < *low) & (value >= f64::MIN), value, *low);
                *high = choose((value > *high) & (value <= f64::MAX), value, *high);
            }
        });
        lows.into_iter().zip(highs).fold(NO_EXTREMES, widen)
    };
    map_ranges(floats.len(), BLOCK, &block).into_iter().fold(NO_EXTREMES, widen)
}

impl Tally {
    pub fn add(&mut self, examination: &Examination, is_core: bool) {
        self.records.push(Record::of(examination));
        self.totals.add(examination.judged(), examination.defect.is_some(), is_core);
    }
}
