//! Judges the buffers that a large case has left: every element by a scan, and some against the oracle.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::{NoSlices, SlicedOracle};
use kernspec_oracles::random::Key;

use super::sliced::Flaw;
use crate::judge::slices::{Sample, check_cost, of_last};
use crate::judge::{AcceptanceRule, Assessment, least_typical};
use crate::launch::buffers;
use crate::launch::filled::{Filled, Scan};
use crate::parallel::on_at_most;
use crate::plan::{Inputs, Instance, LargeInput};

/// Of the elements that a scan finds.
const MOST_SUSPECTS: usize = 16;

pub(super) struct LargeCase<'c> {
    pub instance: &'c Instance<'c>,
    pub held: &'c Inputs,
    /// `None` for each input that is held.
    pub large: &'c [Option<LargeInput<'c>>],
    pub rules: &'c [AcceptanceRule],
    pub key: Key,
    /// Of the blocks that run, unless all do.
    pub share: Option<f64>,
}

pub(super) type Judging<T> = Result<T, Ended>;

/// Why judging ended early.
pub(super) enum Ended {
    Flaw(Box<Flaw>),
    NoSlices(NoSlices),
    Unjudged(String),
}

impl From<Flaw> for Ended {
    fn from(flaw: Flaw) -> Ended {
        Ended::Flaw(flaw.into())
    }
}

impl From<NoSlices> for Ended {
    fn from(reason: NoSlices) -> Ended {
        Ended::NoSlices(reason)
    }
}

impl LargeCase<'_> {
    /// Whether even one element of each output can be judged.
    pub fn check_affordable(&self) -> Judging<()> {
        let inputs = |number: usize, indices: &[usize]| self.input(number, indices, &[]);
        for (output, &root) in self.instance.expected.iter().enumerate() {
            match check_cost(&self.oracle(output, &inputs), root) {
                // The results, which a check may use as indices, are not known yet.
                Err(NoSlices::Invalid(_)) if self.has_checks() => {}
                checked => checked?,
            }
        }
        Ok(())
    }

    fn has_checks(&self) -> bool {
        self.instance.plan.spec.has_checks()
    }

    /// A sample of each output, or none if they depend on the launch. This runs beside it.
    pub fn foresee(&self, is_on_cpu: bool) -> Judging<Vec<Sample>> {
        if self.share.is_some() || self.has_checks() {
            return Ok(Vec::new());
        }
        let inputs = |number: usize, indices: &[usize]| self.input(number, indices, &[]);
        let sample = |output| self.on_lattice(output, &self.oracle(output, &inputs));
        let samples = || (0..self.instance.outputs.len()).map(sample).collect();
        // A CPU kernel takes far longer than its slices do, so the oracle must not take its core.
        if is_on_cpu { on_at_most(rayon::current_num_threads() - 1, samples) } else { samples() }
    }

    pub(super) fn on_lattice(&self, output: usize, oracle: &SlicedOracle) -> Judging<Sample> {
        let key = self.key.with_text(self.instance.outputs[output].name);
        Ok(Sample::on_lattice(oracle, self.instance.expected[output], key)?)
    }

    /// Returns the elements that were judged, and those of them that have no bound. `foreseen` waits for [`Self::foresee`].
    pub fn judge(&self, after: &[Filled], foreseen: impl FnOnce() -> Judging<Vec<Sample>>) -> Judging<(usize, usize)> {
        for (buffer, filled) in after.iter().enumerate() {
            if let Some((place, is_outside)) = filled.stray_write() {
                return Err(Flaw::StrayWrite { buffer, place, is_outside }.into());
            }
        }
        if self.share.is_some() && self.has_checks() {
            return Err(Ended::Unjudged("a check needs every block".into()));
        }
        let (mut elements, mut unchecked, mut foreseen) = (0, 0, foreseen()?.into_iter());
        for output in 0..self.instance.outputs.len() {
            let assessment = match self.judge_output(output, after, foreseen.next()) {
                Err(Ended::NoSlices(NoSlices::Invalid(message))) if self.has_checks() => Err(Flaw::Unusable(message))?,
                assessment => assessment?,
            };
            (elements, unchecked) = (elements + assessment.elements, unchecked + assessment.unchecked);
        }
        if elements == 0 && self.share.is_some() {
            return Err(Ended::Unjudged("its first and last blocks write nothing".into()));
        }
        if self.share.is_some() {
            self.check_ends(after)?;
        }
        Ok((elements, unchecked))
    }

    /// A grid that is too small leaves the end of an output unwritten. So may blocks in an unusual order, and only a run of
    /// all of them can tell.
    fn check_ends(&self, after: &[Filled]) -> Judging<()> {
        let inputs = |number: usize, indices: &[usize]| self.input(number, indices, after);
        for (output, tensor) in self.instance.outputs.iter().enumerate() {
            let (oracle, root) = (self.oracle(output, &inputs), self.instance.expected[output]);
            let last = Sample::from(of_last(&oracle, root)?);
            let result = after[buffers::position(self.instance, tensor.name)].values_of(tensor, &last.indices);
            let judged = last.judge((&oracle, root), &self.rules[output], &result, false).map_err(Ended::Unjudged)?;
            if !judged.0.wrong.is_empty() {
                return Err(Ended::Unjudged(format!("its last block does not write the end of `{}`", tensor.name)));
            }
        }
        Ok(())
    }

    /// Reading an input from its buffer, which has been found unchanged, is far quicker than making it again.
    fn input(&self, number: usize, indices: &[usize], after: &[Filled]) -> Values {
        if let Some(output) = number.checked_sub(self.large.len()).map(|output| &self.instance.outputs[output]) {
            return match after.get(buffers::position(self.instance, output.name)) {
                Some(filled) => filled.values_of(output, indices),
                None => Values::from_bits(indices.iter().map(|_| 0), output.dtype),
            };
        }
        match (&self.large[number], after.get(number).filter(|filled| filled.is_whole_input())) {
            (None, _) => self.held.values[number].at(indices),
            (Some(_), Some(filled)) => filled.values(indices),
            (Some(input), None) => input.at(indices),
        }
    }

    fn oracle<'o>(&'o self, output: usize, inputs: &'o (dyn Fn(usize, &[usize]) -> Values + Sync)) -> SlicedOracle<'o> {
        SlicedOracle { graph: &self.instance.scope.graph, inputs, model: self.rules[output].model }
    }

    fn judge_output(&self, output: usize, after: &[Filled], foreseen: Option<Sample>) -> Judging<Assessment> {
        let (tensor, is_whole) = (&self.instance.outputs[output], self.share.is_none());
        let filled = &after[buffers::position(self.instance, tensor.name)];
        let inputs = |number: usize, indices: &[usize]| self.input(number, indices, after);
        let (scan, oracle) = (filled.scan(tensor, !is_whole), self.oracle(output, &inputs));
        if self.instance.plan.spec.outputs[output].is_check() {
            return self.judge_check(output, &oracle, &scan);
        }
        let among = |indices: &[usize], most| Sample::among(&oracle, self.instance.expected[output], indices, most);
        let judge = |sample: Sample, is_random| {
            self.judge_sample((output, &oracle), &sample, &filled.values_of(tensor, &sample.indices), &scan, is_random)
        };
        // Poison may be the right value, and so may a NaN. The blocks that did not run have left theirs.
        for suspects in [if is_whole { &scan.unwritten[..] } else { &[] }, &scan.nonfinite] {
            if !suspects.is_empty() {
                judge(among(suspects, MOST_SUSPECTS)?, false)?;
            }
        }
        let sample = match foreseen {
            Some(sample) => sample,
            None if is_whole => self.on_lattice(output, &oracle)?,
            None => among(&scan.changed, usize::MAX)?,
        };
        judge(sample, self.held.is_random)
    }

    fn judge_sample(
        &self,
        (output, oracle): (usize, &SlicedOracle),
        sample: &Sample,
        result: &Values,
        scan: &Scan,
        is_random: bool,
    ) -> Judging<Assessment> {
        let (rule, root) = (self.rules[output], self.instance.expected[output]);
        let (assessment, reference) =
            sample.judge((oracle, root), &rule, result, is_random).map_err(Ended::Unjudged)?;
        let is_imprecise = is_random && assessment.is_imprecise(rule.tolerance);
        let least_typical = || is_imprecise.then(|| least_typical(&rule, &reference, result)).flatten();
        let Some(at) = assessment.worst.map(|mistake| mistake.index).or_else(least_typical) else {
            return Ok(assessment);
        };
        let (index, wrong, judged) = (sample.indices[at], assessment.wrong.len(), sample.indices.len());
        if self.share.is_none() && scan.unwritten.contains(&index) {
            return Err(Flaw::Unwritten { output, index, count: scan.unwritten_count }.into());
        }
        let (result, reference) = (result.get(at), reference.part(at..at + 1));
        Err(Flaw::Inexact { output, rule, index, result, reference, wrong, judged }.into())
    }
}
