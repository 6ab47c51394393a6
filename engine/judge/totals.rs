//! Adds up a trial's judged cases, and finds the faults that only the total shows.

use std::collections::BTreeMap;

use kernspec_oracles::bulk::BLOCK;
use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::{Elements, Real};
use kernspec_oracles::format::{Format, power_of_two};

use super::reference::oracle;
use super::{AcceptanceRule, Control, Controls, Judged, Metrics, Pool, assess, assess_check};
use crate::plan::Case;
use crate::spec::Spec;

#[derive(Default)]
pub struct Totals {
    pub elements: usize,
    pub unchecked: usize,
    /// The smallest relative error that some case would have caught.
    pub sensitivity: Option<f64>,
    /// The accuracy of the core cases alone, which goldens record.
    core: (Metrics, Pool),
    outputs: Vec<OutputTotals>,
}

/// An output with too many unchecked elements.
pub struct Shortfall {
    pub output: usize,
    pub share: f64,
    /// The case that has the most of them.
    pub case: Case,
}

#[derive(Default)]
struct OutputTotals {
    controls: Controls,
    is_check: bool,
    elements: usize,
    checked: usize,
    /// The case with the most unchecked elements, and how many it has.
    least_checked: Option<(Case, usize)>,
    /// The RMS of each random case in typical units, so that cases with few outputs are judged together.
    case_errors: Pool,
    store_errors: Pool,
    is_derived: bool,
}

impl Totals {
    pub fn add(&mut self, case: Judged, has_defect: bool, is_core: bool) {
        let is_random = case.inputs.is_random;
        self.outputs.resize_with(case.instance.outputs.len(), OutputTotals::default);
        for (output, judged) in case.outputs.iter().enumerate() {
            let (assessment, totals) = (&judged.assessment, &mut self.outputs[output]);
            self.elements += assessment.elements;
            self.unchecked += assessment.unchecked;
            if has_defect {
                continue;
            }
            (totals.is_check, totals.is_derived) = (judged.is_check, judged.rule.is_derived());
            totals.elements += assessment.elements;
            totals.checked += assessment.elements - assessment.unchecked;
            if assessment.unchecked > totals.least_checked.as_ref().map_or(0, |(_, unchecked)| *unchecked) {
                totals.least_checked = Some((case.instance.case.clone(), assessment.unchecked));
            }
            try_controls(&mut totals.controls, case, output);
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
                totals.case_errors.add(assessment.errors.rms());
                totals.store_errors.merge(assessment.store_errors);
            }
        }
    }

    /// The accuracy of the core cases, to three digits.
    pub fn metrics(&self) -> Metrics {
        let round = |value: f64| format!("{value:.2e}").parse().unwrap_or(value);
        let (metrics, errors) = self.core;
        Metrics { worst_ulp: round(metrics.worst_ulp), rms: round(errors.rms()), bound_used: round(metrics.bound_used) }
    }

    /// How many results the RMS of [`Self::metrics`] is of.
    pub fn measured_results(&self) -> usize {
        self.core.1.count
    }

    /// Whether each control was rejected on every output that it could change.
    pub fn controls(&self) -> BTreeMap<Control, bool> {
        let mut controls = BTreeMap::new();
        for (control, is_rejected) in self.outputs.iter().flat_map(|output| &output.controls.0) {
            *controls.entry(*control).or_insert(true) &= is_rejected;
        }
        controls
    }

    /// Finds a loss of precision that no single case has enough outputs to show.
    pub fn pooled_imprecision(&self, spec: &Spec) -> Option<String> {
        const LEAST_CASES: usize = 8;
        spec.outputs.iter().zip(&self.outputs).filter(|(_, totals)| totals.is_derived).find_map(|((name, output), totals)| {
            let (cases, rms) = (totals.case_errors.count, totals.case_errors.rms());
            if cases >= LEAST_CASES && rms > Pool::TYPICAL_LIMIT {
                Some(format!("over {cases} random cases, the errors in `{name}` are {rms:.1} times the typical ones"))
            } else if totals.store_errors.leans() && !output.tolerance.rule.is_loosened() {
                Some(format!("over {cases} random cases, the errors in `{name}` lean one way: the store does not round to nearest"))
            } else {
                None
            }
        })
    }

    /// The first output of which too much went unchecked for a pass to mean that it is right.
    pub fn shortfall(&self, is_one_case: bool) -> Option<Shortfall> {
        const MOST_UNCHECKED: f64 = 0.01;
        self.outputs.iter().enumerate().find_map(|(output, totals)| {
            let (case, _) = totals.least_checked.clone()?;
            let share = 1.0 - totals.checked as f64 / totals.elements as f64;
            // A replayed case may be one of the few that a whole trial is allowed.
            (totals.checked == 0 || share > MOST_UNCHECKED && !is_one_case).then_some(Shortfall { output, share, case })
        })
    }

    /// Why a trial that no case has failed proves nothing. One case alone need not reject every control.
    pub fn vacuity(&self, spec: &Spec, is_one_case: bool) -> Option<String> {
        spec.outputs.keys().zip(&self.outputs).find_map(|(name, totals)| match totals.controls.blind_spot(totals.is_check) {
            _ if totals.elements == 0 => (!is_one_case).then(|| format!("`{name}` is empty in every case\ngive the dims sizes above 0")),
            Some(answer) if !is_one_case => Some(format!(
                "a kernel that put {answer} in `{name}` would pass every case\ntighten the {}, or give the inputs a `range` where the output says more",
                if totals.is_check { "check" } else { "tolerance" }
            )),
            _ => None,
        })
    }
}

/// Whether some element is stored as other than zero, and is more than the oracle's own rounding.
fn has_nonzero(reference: &Elements, AcceptanceRule { dtype, model, .. }: &AcceptanceRule) -> bool {
    let noise = power_of_two(model.compute.precision - Format::F64.precision + 9);
    let is_nonzero =
        |x: &Real| x.value.abs() > noise * x.hard && dtype.float_from_bits(dtype.float_to_bits(x.value)) != 0.0;
    match reference {
        Elements::Real(reals) => reals.iter().any(is_nonzero),
        Elements::Whole(integers) => integers.iter().any(|x| x.value != 0 && x.slack == 0.0),
    }
}

fn try_controls(controls: &mut Controls, case: Judged, output: usize) {
    // The kernel's own answer has passed, so it serves as a right one.
    let (instance, judged) = (case.instance, &case.outputs[output]);
    let rejects = |reference: &Elements, wrong: &Values| {
        let assessment = assess(&judged.rule, reference, wrong);
        !assessment.wrong.is_empty() || case.inputs.is_random && assessment.is_imprecise(judged.rule.tolerance)
    };
    // No control differs from an answer that is itself all zeros.
    let is_all_zeros = || (0..judged.result.len()).all(|index| judged.result.get(index).to_f64() == 0.0);
    if !judged.is_check && !controls.0.contains_key(&Control::Zeros) && is_all_zeros() {
        controls.0.extend(has_nonzero(case.reference(output), &judged.rule).then_some((Control::Zeros, false)));
    }
    // A control that is rejected on the first block is rejected on the whole output.
    if !judged.is_check && judged.result.len() > 8 * BLOCK {
        let part = judged.result.part(0..BLOCK);
        controls.try_on(&part, judged.rule.dtype, |wrong| rejects(&case.start_of_reference(output), wrong));
    }
    controls.try_on(&judged.result, judged.rule.dtype, |wrong: &Values| {
        if !judged.is_check {
            return rejects(case.reference(output), wrong);
        }
        let mut tensors = case.tensors();
        tensors[instance.inputs.len() + output] = wrong;
        let condition = oracle(instance, &tensors, judged.rule.model).evaluate(&[instance.expected[output]]);
        !condition.is_ok_and(|condition| assess_check(&condition[0], 0).wrong.is_empty())
    });
}
