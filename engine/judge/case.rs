//! Judges the results of one launch of a case against the oracle.

use std::cell::OnceCell;
use std::sync::OnceLock;

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::{Error, Result};
use kernspec_oracles::eval::{Elements, Real, Whole};
use kernspec_oracles::graph::Checked;

use super::reference::{oracle, references};
use super::{
    AcceptanceRule, Assessment, Defect, Judged, JudgedOutput, Written, assess, assess_check, assess_tiles, shares,
    undecided,
};
use crate::plan::{Inputs, Instance};

/// The verdict on one launch.
#[derive(Default)]
pub struct Judgement {
    /// Empty if there was nothing to judge.
    pub outputs: Vec<JudgedOutput>,
    pub defect: Option<Defect>,
}

impl Judgement {
    pub fn with_defect(self, defect: Defect) -> Judgement {
        Judgement { defect: Some(defect), ..self }
    }
}

impl From<Defect> for Judgement {
    fn from(defect: Defect) -> Judgement {
        Judgement::default().with_defect(defect)
    }
}

/// Judges any number of launches on the same inputs, and evaluates their references once.
pub struct CaseJudge<'c> {
    instance: &'c Instance<'c>,
    inputs: &'c Inputs,
    rules: &'c [AcceptanceRule],
    /// An example's outputs describe step 1 only.
    step: usize,
    /// Stays empty if some output has a check, which depends on the results.
    references: OnceLock<Vec<Elements>>,
}

impl<'c> CaseJudge<'c> {
    /// `step` counts from 1.
    pub fn new(instance: &'c Instance, inputs: &'c Inputs, rules: &'c [AcceptanceRule], step: usize) -> CaseJudge<'c> {
        CaseJudge { instance, inputs, rules, step, references: OnceLock::new() }
    }

    pub fn view<'j>(&'j self, outputs: &'j [JudgedOutput]) -> Judged<'j> {
        Judged { instance: self.instance, inputs: self.inputs, outputs, step: self.step }
    }

    /// Fails only on a mistake in the spec.
    pub fn judge(&self, written: &[Written]) -> Result<Judgement> {
        let instance = self.instance;
        let tensors = Vec::from_iter(self.inputs.values.iter().chain(written.iter().map(|written| &*written.values)));
        let assessed = match self.assess(&tensors) {
            Ok(assessed) => assessed,
            Err(message) if self.has_checks() => return Ok(Defect::Unusable(message).into()),
            Err(message) => return Err(index_mistake(instance, message)),
        };
        let (mut outputs, mut wrong, mut imprecise) = (Vec::new(), None, None);
        for (output, (mut assessment, reference)) in assessed.into_iter().enumerate() {
            let (rule, result) = (self.rules[output], written[output].values.clone());
            if !assessment.wrong.is_empty() {
                wrong.get_or_insert(Defect::Wrong { output });
            } else if self.inputs.is_random && assessment.needs_careful_reference(&rule) {
                let careful = oracle(instance, &tensors, rule.model).evaluate_carefully(instance.expected[output]);
                assessment = careful.map_or(assessment, |careful| assess(&rule, &careful, &result));
                if assessment.is_imprecise(rule.tolerance) {
                    imprecise.get_or_insert(Defect::Imprecise { output });
                }
            }
            if self.inputs.is_random {
                assessment.unchecked -= std::mem::take(&mut assessment.only_typical);
            }
            let reference = reference.map_or_else(OnceCell::new, OnceCell::from);
            outputs.push(JudgedOutput { rule, reference, is_check: self.is_check(output), result, assessment });
        }
        let judged = self.view(&outputs);
        let defect = wrong.or(imprecise).or_else(|| (0..outputs.len()).find_map(|output| misshared(judged, output)));
        let defect = if self.step == 1 { contradiction(judged)?.or(defect) } else { defect };
        Ok(Judgement { outputs, defect })
    }

    /// Where rounding could give either of two integers, an example's own output says which one the kernel must give.
    fn pinned(&self, output: usize, reference: Elements) -> Elements {
        let Elements::Whole(integers) = &reference else { return reference };
        let given = self.instance.given_arrays().ok().filter(|_| self.step == 1);
        let given =
            given.and_then(|given| Some(self.instance.outputs[output].stored(given.outputs.get(output)?.as_ref()?)));
        let Some(Values::Int(given)) = given else { return reference };
        let pin = |(&own, given): (&Whole, i64)| {
            if own.is_unchecked() || own.value.abs_diff(given) as f64 <= own.slack { Whole::exact(given) } else { own }
        };
        Vec::from_iter(integers.iter().zip(given).map(pin)).into()
    }

    fn has_checks(&self) -> bool {
        self.instance.plan.spec.has_checks()
    }

    fn is_check(&self, output: usize) -> bool {
        self.instance.plan.spec.outputs[output].is_check()
    }

    /// Each output's assessment, with its reference if that is kept. Fails on an index outside its axis.
    fn assess(&self, tensors: &[&Values]) -> Checked<Vec<(Assessment, Option<Elements>)>> {
        let (instance, rules, results) = (self.instance, self.rules, &tensors[self.inputs.values.len()..]);
        if self.references.get().is_none() && !self.has_checks() && !instance.case.is_example() {
            // The reference of a large elementwise output is judged a tile at a time, and not kept.
            let each = rules.iter().zip(&instance.expected);
            let tiles = each.map(|(rule, &root)| oracle(instance, tensors, rule.model).tiles(root));
            if let Some(tiles) = tiles.collect::<Option<Vec<_>>>() {
                let each = rules.iter().zip(tiles).zip(results);
                return Ok(each.map(|((rule, tiles), result)| (assess_tiles(rule, &tiles, result), None)).collect());
            }
        }
        let references = self.references.get().cloned().map_or_else(|| references(instance, rules, tensors), Ok)?;
        if !self.has_checks() {
            self.references.get_or_init(|| references.clone());
        }
        let assessed = references.into_iter().enumerate().map(|(output, reference)| {
            if !self.is_check(output) {
                let reference = self.pinned(output, reference);
                return Ok((assess(&rules[output], &reference, results[output]), Some(reference)));
            }
            let assessment = assess_check(&reference, results[output].len());
            if assessment.unchecked > 0 && assessment.wrong.is_empty() {
                undecided::blame(instance, rules[output].model, tensors, output, &reference)?;
            }
            Ok((assessment, Some(reference)))
        });
        assessed.collect()
    }
}

/// The spec's mistake, where the oracle has met an index outside its axis.
pub fn index_mistake(instance: &Instance, message: String) -> Error {
    let error = instance.plan.spec.outputs[0].formula().span.error(message);
    instance.plan.locate(error.help("give the index input a `range` or a `prepare`"), &instance.case.settings)
}

/// Tied extremes may share a gradient in any way, but their shares must add up to it.
fn misshared(judged: Judged, output: usize) -> Option<Defect> {
    let (instance, JudgedOutput { rule, result, .. }) = (judged.instance, &judged.outputs[output]);
    let tied = instance.scope.tied_gradients.iter().find(|tied| tied.gradient == instance.references[output])?;
    let (variable, tensors) = (instance.inputs.iter().position(|input| input.node == tied.variable)?, judged.tensors());
    let groups = Some(shares::equal_elements(tensors[variable])).filter(|groups| !groups.is_empty())?;
    let settled = oracle(instance, &tensors, rule.model).evaluate(&[tied.settled]).ok()?;
    let (Elements::Real(any), Elements::Real(settled)) = (judged.reference(output), &settled[0]) else { return None };
    // The settled gradient has no rounding sites, so each may move it by an ULP.
    let narrowing =
        instance.plan.narrow_format().map_or(0.0, |format| 2.0 * format.unit() * instance.plan.sites().len() as f64);
    let settled = &Vec::from_iter(settled.iter().map(|&x| Real { hard: x.hard + narrowing * x.value.abs(), ..x }));
    shares::misshared(rule, groups, [any.as_slice(), settled], result).map(|tie| Defect::Misshared { output, tie })
}

/// Holds an example's own outputs to the formula. They may have been worked out from its inputs as written, or as
/// rounded to their dtypes.
fn contradiction(judged: Judged) -> Result<Option<Defect>> {
    let (instance, mut as_written) = (judged.instance, judged.tensors());
    let given = instance.given_arrays()?;
    given.inputs.iter().zip(&mut as_written).for_each(|(given, slot)| *slot = given.as_ref().unwrap_or(slot));
    for (output, (JudgedOutput { rule, is_check, .. }, values)) in judged.outputs.iter().zip(&given.outputs).enumerate()
    {
        let Some(values) = values else { continue };
        let (values, root) = (instance.outputs[output].stored(values), instance.expected[output]);
        let first_wrong = |tensors: &[&Values]| {
            let mut tensors = tensors.to_vec();
            tensors[instance.inputs.len() + output] = &values;
            let Ok(reference) = oracle(instance, &tensors, rule.model).evaluate(&[root]) else { return Some(0) };
            let assessment =
                if *is_check { assess_check(&reference[0], 0) } else { assess(rule, &reference[0], &values) };
            assessment.wrong.first().copied()
        };
        if let Some(index) = first_wrong(&as_written).and(first_wrong(&judged.tensors())) {
            return Ok(Some(Defect::Contradicted { output, index, given: values }));
        }
    }
    Ok(None)
}
