//! What a trial's cases add up to.

use std::collections::BTreeMap;
use std::ops::Range;

use kernspec_oracles::bulk::{BLOCK, choose, map_ranges};
use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::Elements;
use kernspec_oracles::vectorised;

use super::examination::{Defect, Examination};
use super::metrics::Measurement;
use super::standard;
use crate::judge::{self, Control, Controls, Metrics, Pool};
use crate::plan::Case;
use crate::spec::{FailureKind, Spec};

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
    pub trespasses: bool,
    /// The least and the greatest finite value of its largest input.
    pub extremes: (f64, f64),
    /// A crash or a hang is not launched again, so what it said is kept.
    pub fault: Option<String>,
}

#[derive(Default)]
pub struct Tally {
    pub records: Vec<Record>,
    pub elements: usize,
    pub unchecked: usize,
    pub sensitivity: Option<f64>,
    pub measurement: Measurement,
    /// Of the core cases alone, since goldens record them.
    core: (Metrics, Pool),
    outputs: Vec<OutputTally>,
}

#[derive(Default)]
struct OutputTally {
    controls: Controls,
    is_check: bool,
    elements: usize,
    checked: usize,
    /// The RMS of each random case in typical units, so that cases with few outputs are judged together.
    case_errors: Pool,
    store_errors: Pool,
    is_derived: bool,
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
            trespasses: matches!(defect, Some(Defect::Trespass(_) | Defect::Fault(..))),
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
        let is_random = examination.inputs.is_random;
        self.records.push(Record::of(examination));
        self.outputs.resize_with(examination.instance.outputs.len(), OutputTally::default);
        for (output, judged) in examination.outputs.iter().enumerate() {
            let (assessment, tally) = (&judged.assessment, &mut self.outputs[output]);
            self.elements += assessment.elements;
            self.unchecked += assessment.unchecked;
            if examination.defect.is_some() {
                continue;
            }
            (tally.is_check, tally.is_derived) = (judged.is_check, judged.standard.is_derived());
            tally.elements += assessment.elements;
            tally.checked += assessment.elements - assessment.unchecked;
            try_controls(&mut tally.controls, examination, output);
            self.sensitivity = self.sensitivity.into_iter().chain(assessment.sensitivity).reduce(f64::min);
            let (metrics, errors) = &mut self.core;
            if is_core {
                metrics.bound_used = metrics.bound_used.max(assessment.bound_used);
            }
            if is_core && is_random {
                metrics.worst_ulp = metrics.worst_ulp.max(assessment.worst_ulp);
                errors.merge(assessment.errors);
            }
            if is_random && assessment.errors.count > 0 {
                tally.case_errors.add(assessment.errors.rms());
                tally.store_errors.merge(assessment.store_errors);
            }
        }
    }

    /// To three digits.
    pub fn metrics(&self) -> Metrics {
        let round = |value: f64| format!("{value:.2e}").parse().unwrap_or(value);
        let (metrics, errors) = self.core;
        Metrics { worst_ulp: round(metrics.worst_ulp), rms: round(errors.rms()), bound_used: round(metrics.bound_used) }
    }

    /// Whether each control was rejected on every output that it could spoil.
    pub fn controls(&self) -> BTreeMap<Control, bool> {
        let mut controls = BTreeMap::new();
        for (control, is_rejected) in self.outputs.iter().flat_map(|output| &output.controls.0) {
            *controls.entry(*control).or_insert(true) &= is_rejected;
        }
        controls
    }

    /// A want of precision that no one case has enough outputs to show.
    pub fn pooled_imprecision(&self, spec: &Spec) -> Option<String> {
        const LEAST_CASES: usize = 8;
        spec.outputs.iter().zip(&self.outputs).filter(|(_, tally)| tally.is_derived).find_map(|((name, output), tally)| {
            let (cases, rms) = (tally.case_errors.count, tally.case_errors.rms());
            if cases >= LEAST_CASES && rms > Pool::TYPICAL_LIMIT {
                Some(format!("over {cases} random cases, the errors in `{name}` are {rms:.1} times the typical ones"))
            } else if tally.store_errors.leans() && !output.tolerance.rule.is_loosened() {
                Some(format!("over {cases} random cases, the errors in `{name}` lean one way: the store does not round to nearest"))
            } else {
                None
            }
        })
    }

    /// Why a trial that no case has failed proves nothing. One case alone need not reject every control.
    pub fn vacuity(&self, spec: &Spec, is_one_case: bool) -> Option<String> {
        spec.outputs.keys().zip(&self.outputs).find_map(|(name, tally)| match tally.controls.blind_spot(tally.is_check) {
            _ if tally.elements == 0 => (!is_one_case).then(|| format!("`{name}` is empty in every case\ngive the dims sizes above 0")),
            _ if tally.checked == 0 => Some(format!(
                "no element of `{name}` could be checked: the formula overflows, or leaves its domain\ngive the inputs a `range` where it does not"
            )),
            Some(answer) if !is_one_case => Some(format!(
                "a kernel that put {answer} in `{name}` would pass every case\ntighten the {}, or give the inputs a `range` where the output says more",
                if tally.is_check { "check" } else { "tolerance" }
            )),
            _ => None,
        })
    }
}

fn try_controls(controls: &mut Controls, examination: &Examination, output: usize) {
    // The kernel's own answer has passed, so it serves as a right one.
    let (instance, judged) = (&examination.instance, &examination.outputs[output]);
    let rejects = |reference: &Elements, wrong: &Values| {
        let assessment = judge::assess(&judged.standard, reference, wrong);
        !assessment.wrong.is_empty() || examination.inputs.is_random && assessment.is_imprecise(judged.standard.rule)
    };
    // What a part rejects, the whole would too.
    if !judged.is_check && judged.result.len() > 8 * BLOCK {
        let part = judged.result.part(0..BLOCK);
        controls.try_on(&part, judged.standard.dtype, |wrong| rejects(&examination.start_of_reference(output), wrong));
    }
    controls.try_on(&judged.result, judged.standard.dtype, |wrong: &Values| {
        if !judged.is_check {
            return rejects(examination.reference(output), wrong);
        }
        let mut tensors = examination.tensors();
        tensors[instance.inputs.len() + output] = wrong;
        let condition =
            standard::oracle(instance, &tensors, judged.standard.model).evaluate(&[instance.references[output]]);
        !condition.is_ok_and(|condition| judge::assess_check(&condition[0], 0).wrong.is_empty())
    });
}
