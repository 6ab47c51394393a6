//! One case that has run: its results, their references, and what is wrong with them.

use std::cell::OnceCell;
use std::sync::Arc;

use kernspec_oracles::bulk::BLOCK;
use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{Elements, Tiles};
use kernspec_oracles::graph::Checked;

use super::inspect::{Trespass, Written};
use super::{standard, undecided};
use crate::backend::{Fault, FaultKind};
use crate::judge::{self, Assessment, Misshared, Pool, Standard};
use crate::plan::{Inputs, Instance};
use crate::spec::{FailureKind, Reference};

pub struct Examination<'a> {
    pub instance: Instance<'a>,
    pub inputs: Inputs,
    /// One for each output. Empty if there was nothing to judge.
    pub outputs: Vec<Judged>,
    pub defect: Option<Defect>,
    /// The results are those with zeros around the tensors, since poison there spoils them further.
    pub also_reads_outside: bool,
    /// The results are those that the kernel gave for other inputs just before.
    pub repeats_decoy: bool,
    /// Which step all this is about, from 1: the first that is wrong, or else the last.
    pub step: usize,
    /// The greatest distance from the oracle's trajectory, where that was followed.
    pub trajectory_error: Option<f64>,
    /// Those of the last launch that was judged, unless they depend on its results.
    references: Option<Vec<Elements>>,
}

pub struct Judged {
    pub standard: Standard,
    reference: OnceCell<Elements>,
    pub is_check: bool,
    pub result: Arc<Values>,
    pub assessment: Assessment,
}

pub enum Defect {
    /// With the last lines that the worker printed, if that was the end of it.
    Fault(Fault, String),
    Trespass(Trespass),
    Unwritten {
        output: usize,
        indices: Vec<usize>,
    },
    /// The two launches disagree on these elements. `other` is the result that was not kept.
    Unstable {
        output: usize,
        indices: Vec<usize>,
        other: Arc<Values>,
        cause: Influence,
    },
    /// Outside its bound.
    Wrong {
        output: usize,
    },
    /// Within its bound, but too far out for the promised precision.
    Imprecise {
        output: usize,
    },
    /// Each element is a valid share of a tie's gradient, but together they are not the whole.
    Misshared {
        output: usize,
        tie: Misshared,
    },
    /// Each step is right, but together they have left the oracle's trajectory.
    Drifted {
        output: usize,
        index: usize,
        expected: f64,
        allowed: f64,
    },
    /// A check cannot be evaluated on the kernel's results.
    Unusable(String),
    /// The formula does not give an example's own outputs.
    Contradicted {
        output: usize,
        index: usize,
        given: Values,
    },
}

/// What a result was found to depend on, though it must not.
#[derive(Clone, Copy, PartialEq)]
pub enum Influence {
    /// Nothing that the engine controls: the same launch gives other results.
    Chance,
    Outside,
    Unwritten,
    Unused,
    /// The order of threads, or memory that the kernel never initialised.
    Schedule,
}

impl<'a> Examination<'a> {
    pub(super) fn new(instance: Instance<'a>, inputs: Inputs, step: usize) -> Examination<'a> {
        Examination {
            instance,
            inputs,
            outputs: Vec::new(),
            defect: None,
            also_reads_outside: false,
            repeats_decoy: false,
            step,
            trajectory_error: None,
            references: None,
        }
    }

    /// The inputs, then the results: what the graph's inputs are.
    pub fn tensors(&self) -> Vec<&Values> {
        self.inputs.values.iter().chain(self.outputs.iter().map(|output| &*output.result)).collect()
    }

    /// For another launch of the same case.
    pub(super) fn start_over(&mut self, inputs: Inputs) {
        (self.inputs, self.outputs, self.references) = (inputs, Vec::new(), None);
    }

    fn has_checks(&self) -> bool {
        (0..self.instance.outputs.len()).any(|output| self.is_check(output))
    }

    fn is_check(&self, output: usize) -> bool {
        matches!(self.instance.plan.spec.outputs[output].reference, Reference::Check { .. })
    }

    /// The value of an output that has been judged, or its condition.
    pub fn reference(&self, output: usize) -> &Elements {
        self.outputs[output].reference.get_or_init(|| self.with_tiles(output, |tiles| tiles.joined()))
    }

    /// The first block of a reference that has more.
    pub fn start_of_reference(&self, output: usize) -> Elements {
        match self.outputs[output].reference.get() {
            Some(reference) => reference.part(0..BLOCK),
            None => self.with_tiles(output, |tiles| tiles.first()),
        }
    }

    fn with_tiles(&self, output: usize, take: impl Fn(Tiles) -> Elements) -> Elements {
        let (tensors, model) = (self.tensors(), self.outputs[output].standard.model);
        let tiles = standard::oracle(&self.instance, &tensors, model).tiles(self.instance.references[output]);
        take(tiles.expect("only a reference that has tiles is not kept"))
    }

    /// How many of the first `count` elements of an output nothing could be asked of.
    pub fn unchecked_among(&self, output: usize, count: usize) -> usize {
        let Judged { standard, is_check, result, assessment, .. } = &self.outputs[output];
        if *is_check || count == result.len() {
            return assessment.unchecked.min(count);
        }
        judge::assess(standard, &self.reference(output).part(0..count), &result.part(0..count)).unchecked
    }

    /// Each output's assessment, with its reference if that is kept. It fails on an index outside its axis.
    fn assess(&self, standards: &[Standard], tensors: &[&Values]) -> Checked<Vec<(Assessment, Option<Elements>)>> {
        let (instance, results) = (&self.instance, &tensors[self.inputs.values.len()..]);
        if self.references.is_none() && !self.has_checks() {
            // The reference of a large elementwise output is judged a tile at a time, and not kept.
            let each = standards.iter().zip(&instance.references);
            let tiles = each.map(|(standard, &root)| standard::oracle(instance, tensors, standard.model).tiles(root));
            if let Some(tiles) = tiles.collect::<Option<Vec<_>>>() {
                let each = standards.iter().zip(tiles).zip(results);
                return Ok(each
                    .map(|((standard, tiles), result)| (judge::assess_tiles(standard, &tiles, result), None))
                    .collect());
            }
        }
        let references =
            self.references.clone().map_or_else(|| standard::references(instance, standards, tensors), Ok)?;
        let assessed = references.into_iter().enumerate().map(|(output, reference)| match self.is_check(output) {
            true => (judge::assess_check(&reference, results[output].len()), Some(reference)),
            false => (judge::assess(&standards[output], &reference, results[output]), Some(reference)),
        });
        let assessed = Vec::from_iter(assessed);
        for (output, (assessment, condition)) in
            assessed.iter().enumerate().filter(|(output, _)| self.is_check(*output))
        {
            if let Some(condition) =
                condition.as_ref().filter(|_| assessment.unchecked > 0 && assessment.wrong.is_empty())
            {
                undecided::blame(instance, standards[output].model, tensors, output, condition)?;
            }
        }
        Ok(assessed)
    }

    /// Judges one launch's results, and keeps them as this examination's.
    pub(super) fn judge(&mut self, standards: &[Standard], written: &[Written]) -> Result<Option<Defect>> {
        let (instance, spec) = (&self.instance, self.instance.plan.spec);
        let tensors: Vec<&Values> =
            self.inputs.values.iter().chain(written.iter().map(|written| &*written.values)).collect();
        let assessed = match self.assess(standards, &tensors) {
            Ok(assessed) => assessed,
            Err(message) if self.has_checks() => return Ok(Some(Defect::Unusable(message))),
            Err(message) => {
                let error =
                    spec.outputs[0].formula().span.error(message).help("give the index input a `range` or a `prepare`");
                return Err(instance.plan.locate(error, &instance.case.settings));
            }
        };
        let (mut outputs, mut defect) = (Vec::new(), None);
        for (output, (mut assessment, reference)) in assessed.into_iter().enumerate() {
            let (standard, result) = (standards[output], written[output].values.clone());
            if !assessment.wrong.is_empty() {
                defect =
                    defect.filter(|defect| matches!(defect, Defect::Wrong { .. })).or(Some(Defect::Wrong { output }));
            } else if self.inputs.is_random
                && standard.is_derived()
                && (assessment.errors.rms() > Pool::TYPICAL_LIMIT || assessment.store_errors.leans())
            {
                // The plain typical error leaves out what is costly to measure, so it only raises the suspicion.
                let careful = standard::oracle(instance, &tensors, standard.model)
                    .evaluate_carefully(instance.references[output]);
                assessment = careful.map_or(assessment, |careful| judge::assess(&standard, &careful, &result));
                defect = defect.or(assessment.is_imprecise(standard.rule).then_some(Defect::Imprecise { output }));
            }
            let reference = reference.map_or_else(OnceCell::new, OnceCell::from);
            outputs.push(Judged { standard, reference, is_check: self.is_check(output), result, assessment });
        }
        if !self.has_checks() {
            self.references = outputs.iter().map(|judged| judged.reference.get().cloned()).collect();
        }
        self.outputs = outputs;
        let defect = defect.or_else(|| (0..written.len()).find_map(|output| self.misshared(output)));
        Ok(if self.step == 1 { self.contradiction()?.or(defect) } else { defect })
    }

    fn misshared(&self, output: usize) -> Option<Defect> {
        let (instance, judged, tensors) = (&self.instance, &self.outputs[output], self.tensors());
        let tied = instance.scope.tied_gradients.iter().find(|tied| tied.gradient == instance.references[output])?;
        let variable = instance.inputs.iter().position(|input| input.node == tied.variable)?;
        let groups = Some(judge::equal_elements(tensors[variable])).filter(|groups| !groups.is_empty())?;
        let settled = standard::oracle(instance, &tensors, judged.standard.model).evaluate(&[tied.settled]).ok()?;
        let (Elements::Real(any), Elements::Real(settled)) = (self.reference(output), &settled[0]) else { return None };
        judge::misshared(&judged.standard, groups, [any, settled], &judged.result)
            .map(|tie| Defect::Misshared { output, tie })
    }

    /// Whether an output that has been judged would have another reference on `inputs`.
    pub(super) fn differs_on(&self, inputs: &Inputs, standards: &[Standard], output: usize) -> bool {
        let tensors = Vec::from_iter(inputs.values.iter().chain(self.outputs.iter().map(|judged| &*judged.result)));
        let references = standard::references(&self.instance, standards, &tensors);
        references.is_ok_and(|references| references[output].values() != self.reference(output).values())
    }

    /// An example's outputs may have been worked out from its inputs as written, or as rounded to their dtypes.
    fn contradiction(&self) -> Result<Option<Defect>> {
        let given = self.instance.given_arrays()?;
        let mut as_written = self.tensors();
        given.inputs.iter().zip(&mut as_written).for_each(|(given, slot)| *slot = given.as_ref().unwrap_or(slot));
        for (output, (judged, values)) in self.outputs.iter().zip(&given.outputs).enumerate() {
            let Some(values) = values else { continue };
            let (values, root) = (self.instance.outputs[output].stored(values), self.instance.references[output]);
            let first_wrong = |tensors: &[&Values]| {
                let mut tensors = tensors.to_vec();
                tensors[self.inputs.values.len() + output] = &values;
                let Ok(reference) = standard::oracle(&self.instance, &tensors, judged.standard.model).evaluate(&[root])
                else {
                    return Some(0);
                };
                let assessment = if judged.is_check {
                    judge::assess_check(&reference[0], 0)
                } else {
                    judge::assess(&judged.standard, &reference[0], &values)
                };
                assessment.wrong.first().copied()
            };
            if let Some(index) = first_wrong(&as_written).and(first_wrong(&self.tensors())) {
                return Ok(Some(Defect::Contradicted { output, index, given: values }));
            }
        }
        Ok(None)
    }

    pub fn kind(&self) -> Option<FailureKind> {
        let numeric = |output: usize| match self.outputs.get(output).and_then(|judged| judged.assessment.worst) {
            Some(mistake) if mistake.is_nonfinite => FailureKind::Nonfinite,
            _ => FailureKind::Accuracy,
        };
        Some(match self.defect.as_ref()? {
            Defect::Fault(fault, _) => kind_of(fault),
            Defect::Trespass(Trespass::Outside { .. }) | Defect::Unstable { cause: Influence::Outside, .. } => {
                FailureKind::Overrun
            }
            Defect::Trespass(Trespass::Input { .. }) => FailureKind::InputModified,
            Defect::Unwritten { .. } | Defect::Unstable { cause: Influence::Unwritten, .. } => FailureKind::Unwritten,
            Defect::Unstable { cause: Influence::Chance | Influence::Schedule, .. } => FailureKind::Nondeterministic,
            Defect::Unstable { cause: Influence::Unused, output, .. } | Defect::Wrong { output } => numeric(*output),
            Defect::Imprecise { .. } => FailureKind::Precision,
            Defect::Unusable(_) | Defect::Drifted { .. } | Defect::Misshared { .. } => FailureKind::Accuracy,
            Defect::Contradicted { .. } => FailureKind::Oracle,
        })
    }
}

pub fn kind_of(fault: &Fault) -> FailureKind {
    match fault.kind {
        FaultKind::Absent | FaultKind::Build | FaultKind::Limit => FailureKind::Build,
        FaultKind::Crash => FailureKind::Crash,
        FaultKind::Timeout => FailureKind::Timeout,
        FaultKind::StrayAccess => FailureKind::Overrun,
        FaultKind::Race => FailureKind::Nondeterministic,
        FaultKind::InputModified => FailureKind::InputModified,
    }
}
