//! Launches one case twice, and finds what its results depend on that they must not.

use std::sync::Arc;

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::examination::{Defect, Examination, Influence};
use super::inspect::{Trespass, Written, inspect};
use super::launcher::{Job, Lap, Launcher, Stop, Turn};
use super::poison::{Poison, Poisons};
use super::{buffers, decoy, standard};
use crate::backend::FaultKind;
use crate::judge::Standard;
use crate::plan::{Case, Inputs, Instance, Plan};

pub struct Examiner<'a> {
    pub plan: &'a Plan<'a>,
    pub launcher: Launcher<'a>,
    pub seed: u64,
}

/// What launches of one case share.
pub(super) struct Prepared {
    job: Job,
    key: Key,
    pub standards: Vec<Standard>,
}

/// What came of one launch.
pub(super) struct LaunchResult {
    pub written: Vec<Written>,
    pub trespass: Option<Trespass>,
    pub lap: Option<Lap>,
}

type Launched<T> = std::result::Result<T, Stop>;

impl<'a> Examiner<'a> {
    /// Fails only on a mistake in the spec.
    pub fn examine(&mut self, case: &Case) -> Result<Examination<'a>> {
        let mut instance = self.plan.instance(case)?;
        let inputs = instance.generate(self.seed)?;
        let first = self.examine_step(Examination::new(instance, inputs, 1))?;
        if self.plan.spec.steps.is_some() { self.follow(first) } else { Ok(first) }
    }

    pub(super) fn examine_step(&mut self, mut examination: Examination<'a>) -> Result<Examination<'a>> {
        examination.defect = match self.find_defect(&mut examination) {
            Ok(defect) => defect,
            Err(Stop::Spec(error)) => return Err(error),
            Err(Stop::Fault(fault)) => {
                let is_fatal = matches!(fault.kind, FaultKind::Crash | FaultKind::Timeout);
                Some(Defect::Fault(fault, if is_fatal { self.launcher.discard() } else { String::new() }))
            }
        };
        Ok(examination)
    }

    pub(super) fn prepare(&mut self, instance: &mut Instance) -> Launched<Prepared> {
        let (job, key) = (self.launcher.job(instance)?, Key(self.seed).with_text(&self.plan.id(&instance.case)));
        Ok(Prepared { job, key, standards: standard::standards(instance, self.flushes_f16(instance)?) })
    }

    fn find_defect(&mut self, examination: &mut Examination) -> Launched<Option<Defect>> {
        let prepared = self.prepare(&mut examination.instance)?;
        let decoy = self.launch_decoy(examination, &prepared)?;
        let (first, first_trespass) = self.launch(examination, &prepared, Poisons::all(Poison::Nan))?;
        // The first step has shown that the poison and the order of threads do not matter.
        let is_plain =
            examination.step > 1 && first_trespass.is_none() && first.iter().all(|output| output.untouched.is_empty());
        let defect = examination.judge(&prepared.standards, &first)?;
        if let (Some(Defect::Wrong { output }), Some((inputs, earlier))) = (&defect, &decoy) {
            examination.repeats_decoy =
                disagreement(&first, earlier).is_none() && examination.differs_on(inputs, &prepared.standards, *output);
        }
        if is_plain && defect.is_none() {
            return Ok(None);
        }
        let turn = Turn { variant: 1, poisons: Poisons::all(Poison::Huge), repeats: None };
        let LaunchResult { written: second, trespass: second_trespass, .. } =
            self.take(turn, examination, &prepared, &first)?;
        if let Some(trespass) = first_trespass.or(second_trespass) {
            return Ok(Some(Defect::Trespass(trespass)));
        }
        for (output, (first, second)) in first.iter().zip(&second).enumerate() {
            let indices: Vec<usize> =
                (0..first.untouched.len()).filter(|&index| is_untouched(first, second, index)).collect();
            if !indices.is_empty() && !are_left_free(examination, output, &indices) {
                // Adding to either poison leaves it as it is, but adding to zero does not.
                let poisons = Poisons { unwritten: Poison::Zero, ..Poisons::all(Poison::Nan) };
                let cleared = self.launch(examination, &prepared, poisons)?.0.swap_remove(output);
                let added: Vec<usize> =
                    indices.iter().copied().filter(|&index| cleared.values.get(index).to_f64() != 0.0).collect();
                return Ok(Some(match added.is_empty() {
                    true => Defect::Unwritten { output, indices },
                    false => {
                        Defect::Unstable { output, indices: added, other: cleared.values, cause: Influence::Unwritten }
                    }
                }));
            }
        }
        if disagreement(&first, &second).is_some() {
            return self.trace(examination, &prepared, defect, &first, &second, Poison::Huge);
        }
        // Both poisons can end as NaN, so agreeing on that proves nothing.
        if defect.is_some() && first.iter().any(|output| (0..output.values.len()).any(|index| is_nan(output, index))) {
            let (clean, _) = self.launch(examination, &prepared, Poisons::all(Poison::Zero))?;
            return self.trace(examination, &prepared, defect, &first, &clean, Poison::Zero);
        }
        Ok(defect)
    }

    /// Launches a case once on each of many inputs, and judges every element.
    pub(super) fn examine_each(
        &mut self,
        case: &Case,
        inputs: impl Iterator<Item = Inputs>,
        mut visit: impl FnMut(&Examination),
    ) -> Launched<()> {
        let mut instance = self.plan.instance(case)?;
        let (prepared, nothing) = (self.prepare(&mut instance)?, Inputs::default());
        let mut examination = Examination::new(instance, nothing, 1);
        for inputs in inputs {
            examination.start_over(inputs);
            let (written, trespass) = self.launch(&examination, &prepared, Poisons::all(Poison::Nan))?;
            let defect = examination.judge(&prepared.standards, &written)?;
            examination.defect = trespass.map(Defect::Trespass).or(defect);
            visit(&examination);
        }
        Ok(())
    }

    /// Only Python makes it easy to keep anything from one call to the next.
    fn launch_decoy(
        &mut self,
        examination: &mut Examination,
        prepared: &Prepared,
    ) -> Launched<Option<(Inputs, Vec<Written>)>> {
        if !self.plan.kernel.language().is_some_and(|language| language.keeps_state) || examination.step > 1 {
            return Ok(None);
        }
        let Some(mut inputs) = decoy::inputs(&mut examination.instance, &examination.inputs, prepared.key)? else {
            return Ok(None);
        };
        std::mem::swap(&mut inputs, &mut examination.inputs);
        let launched = self.launch(examination, prepared, Poisons::all(Poison::Nan));
        std::mem::swap(&mut inputs, &mut examination.inputs);
        Ok(Some((inputs, launched?.0)))
    }

    /// Finds why two launches differ. `defect` is that of the `first`, and the `second` had `poison` throughout.
    fn trace(
        &mut self,
        examination: &mut Examination,
        prepared: &Prepared,
        mut defect: Option<Defect>,
        first: &[Written],
        second: &[Written],
        poison: Poison,
    ) -> Launched<Option<Defect>> {
        let Some((output, indices)) = disagreement(first, second) else { return Ok(defect) };
        let mut other = second;
        if defect.is_none() {
            let kept = std::mem::take(&mut examination.outputs);
            defect = examination.judge(&prepared.standards, second)?;
            if defect.is_some() { other = first } else { examination.outputs = kept }
        }
        let is_strict = self.plan.kernel.is_deterministic();
        if !is_strict && defect.is_none() {
            return Ok(None);
        }
        let base = Poisons::all(Poison::Nan);
        let suspects = [
            (Influence::Chance, base),
            (Influence::Outside, Poisons { outside: poison, ..base }),
            (Influence::Unwritten, Poisons { unwritten: poison, ..base }),
            (Influence::Unused, Poisons { unused: poison, ..base }),
        ];
        // Where results may differ, only the coming and going of NaN says that poison leaks in.
        let differ = |a: &[Written], b: &[Written]| {
            if is_strict { disagreement(a, b).is_some() } else { differ_in_nan(a, b) }
        };
        let mut cause = Influence::Schedule;
        for (suspect, poisons) in suspects {
            let (again, _) = self.launch(examination, prepared, poisons)?;
            if differ(first, &again) {
                // A race differs whatever is changed, and seldom in the same way twice.
                let mut is_steady = suspect != Influence::Chance;
                for (expected, poisons) in [(&again[..], poisons), (first, base)].repeat(3) {
                    is_steady = is_steady && !differ(expected, &self.launch(examination, prepared, poisons)?.0);
                }
                cause = if is_steady { suspect } else { Influence::Chance };
                break;
            }
        }
        if !is_strict && matches!(cause, Influence::Chance | Influence::Schedule) {
            return Ok(defect);
        }
        if cause == Influence::Outside {
            // A wrong index strays outside by the way. The stray read is the fault only if zeros there would mend it.
            let (clean, _) = self.launch(examination, prepared, Poisons { outside: Poison::Zero, ..base })?;
            let kept = std::mem::take(&mut examination.outputs);
            if let Some(defect @ Defect::Wrong { .. }) = examination.judge(&prepared.standards, &clean)? {
                examination.also_reads_outside = true;
                return Ok(Some(defect));
            }
            examination.outputs = kept;
        }
        Ok(Some(Defect::Unstable { output, indices, other: other[output].values.clone(), cause }))
    }

    fn launch(
        &mut self,
        examination: &Examination,
        prepared: &Prepared,
        poisons: Poisons,
    ) -> Launched<(Vec<Written>, Option<Trespass>)> {
        let outcome = self.take(Turn { variant: 0, poisons, repeats: None }, examination, prepared, &[])?;
        Ok((outcome.written, outcome.trespass))
    }

    /// `expected` are results that this launch is likely to give again.
    pub(super) fn take(
        &mut self,
        turn: Turn,
        examination: &Examination,
        prepared: &Prepared,
        expected: &[Written],
    ) -> Launched<LaunchResult> {
        let instance = &examination.instance;
        let before = buffers::contents(instance, &examination.inputs, turn.poisons, prepared.key);
        let read = |after: &[_]| inspect(instance, &before, after, expected);
        let ((written, trespass), lap) = self.launcher.launch(&prepared.job, turn, &before, read)?;
        Ok(LaunchResult { written, trespass, lap })
    }

    fn flushes_f16(&self, instance: &Instance) -> Launched<bool> {
        if !self.plan.arithmetic().may_flush_f16 || instance.tensors().all(|tensor| tensor.dtype != Dtype::F16) {
            return Ok(false);
        }
        Ok(self.launcher.target.habits()?.flushes_f16)
    }
}

/// A check says for itself which elements must be written, as a compaction's does. One that is false only where
/// elements were written has failed for another reason.
fn are_left_free(examination: &Examination, output: usize, unwritten: &[usize]) -> bool {
    let instance = &examination.instance;
    let Some(judged) = examination.outputs.get(output).filter(|judged| judged.is_check) else { return false };
    let is_elementwise = instance.scope.graph[instance.references[output]].shape == instance.outputs[output].shape();
    judged.assessment.wrong.iter().all(|index| is_elementwise && unwritten.binary_search(index).is_err())
}

fn is_nan(output: &Written, index: usize) -> bool {
    matches!(&*output.values, Values::Float(values) if values[index].is_nan())
}

/// Whether one launch wrote more NaNs than the other.
fn differ_in_nan(first: &[Written], second: &[Written]) -> bool {
    let surplus = first.iter().zip(second).flat_map(|(first, second)| {
        let written = (0..first.values.len()).filter(|&index| !is_untouched(first, second, index));
        written.map(|index| i64::from(is_nan(first, index)) - i64::from(is_nan(second, index)))
    });
    surplus.sum::<i64>() != 0
}

fn is_untouched(first: &Written, second: &Written, index: usize) -> bool {
    first.untouched.get(index) == Some(&true) && second.untouched.get(index) == Some(&true)
}

/// The first output on which two launches differ, and where. All NaNs count as one.
fn disagreement(first: &[Written], second: &[Written]) -> Option<(usize, Vec<usize>)> {
    first.iter().zip(second).enumerate().find_map(|(output, (first, second))| {
        if Arc::ptr_eq(&first.values, &second.values) {
            return None;
        }
        let differs = |&index: &usize| match (&*first.values, &*second.values) {
            (Values::Float(a), Values::Float(b)) => {
                a[index].to_bits() != b[index].to_bits() && !(a[index].is_nan() && b[index].is_nan())
            }
            (a, b) => a.get(index) != b.get(index),
        };
        let indices: Vec<usize> =
            (0..first.values.len()).filter(differs).filter(|&index| !is_untouched(first, second, index)).collect();
        (!indices.is_empty()).then_some((output, indices))
    })
}
