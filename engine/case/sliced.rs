//! Runs one case that is too large to judge whole. It is launched once, every element is scanned, and some are judged.

use std::time::Duration;

use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{Elements, NoSlices, SlicedOracle};

use super::{CaseRunner, PreparedCase};
use crate::backend::{Fault, FaultKind};
use crate::judge::slices::{Sample, lattice, runs_among};
use crate::judge::{AcceptanceRule, index_mistake, least_typical};
use crate::launch::large::{Coverage, Filled};
use crate::launch::{Job, Poison, Poisons, Stop, buffers};
use crate::plan::{Case, Instance};

/// Offsets overflow here, or stop being exact in an f32.
const OFFSETS: [usize; 4] = [1 << 16, 1 << 24, 1 << 31, 1 << 32];
/// Of the elements that a scan finds.
const MOST_SUSPECTS: usize = 16;
const MOST_SAMPLED_BLOCKS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    /// Only the pages of the inputs that the kernel reads are made.
    SparseInputs,
    /// Only as many blocks run as this much work pays for.
    SomeBlocks {
        work: usize,
    },
}

pub enum Sliced<'a> {
    Right { elements: usize, unchecked: usize },
    Wrong(Box<Instance<'a>>, Flaw),
    NotRun(String),
}

pub enum Flaw {
    Fault(Fault, String),
    /// `place` counts elements from the first of a buffer.
    StrayWrite {
        buffer: usize,
        place: isize,
        is_outside: bool,
    },
    Unwritten {
        output: usize,
        index: usize,
        count: usize,
    },
    /// It has `wrong` of `judged` elements outside their bounds. With none, its errors are larger than typical ones.
    Inexact {
        output: usize,
        rule: AcceptanceRule,
        index: usize,
        result: Scalar,
        reference: Elements,
        wrong: usize,
        judged: usize,
    },
}

/// Why judging ended early.
enum Ended {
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

impl<'a> CaseRunner<'a> {
    pub fn run_sliced(&mut self, case: &Case, extent: Extent, timeout: Duration) -> Result<Sliced<'a>> {
        let mut instance = self.plan.instance(case)?;
        let judged = match self.prepare(&mut instance) {
            Ok(prepared) => self.launch_sliced(&mut instance, &prepared, extent, timeout)?,
            // An argument's type may be too narrow for the size.
            Err(Stop::Spec(error)) => Err(Ended::Unjudged(error.message)),
            Err(Stop::Fault(fault)) => Err(self.ended_by(fault)),
        };
        Ok(match judged {
            Ok((elements, unchecked)) => Sliced::Right { elements, unchecked },
            Err(Ended::Flaw(flaw)) => Sliced::Wrong(instance.into(), *flaw),
            Err(Ended::Unjudged(reason)) => Sliced::NotRun(reason),
            Err(Ended::NoSlices(NoSlices::TooCostly)) => {
                Sliced::NotRun("one result depends on too many elements".into())
            }
            Err(Ended::NoSlices(NoSlices::Invalid(message))) => return Err(index_mistake(&instance, message)),
        })
    }

    fn ended_by(&mut self, fault: Fault) -> Ended {
        let printed = self.launcher.discard_if_fatal(&fault);
        if fault.kind == FaultKind::Limit { Ended::Unjudged(fault.message) } else { Flaw::Fault(fault, printed).into() }
    }

    fn launch_sliced(
        &mut self,
        instance: &mut Instance,
        PreparedCase { job, key, rules }: &PreparedCase,
        extent: Extent,
        timeout: Duration,
    ) -> Result<std::result::Result<(usize, usize), Ended>> {
        let draft = match instance.generate_large(self.seed)? {
            Ok(draft) => draft,
            Err(reason) => return Ok(Err(Ended::Unjudged(reason))),
        };
        let (instance, work) = (&*instance, self.plan.size(&instance.case.settings)?.work);
        let (large, held) = (draft.large(instance), &draft.held);
        let inputs = |number: usize, indices: &[usize]| match &large[number] {
            Some(input) => input.at(indices),
            None => held.values[number].at(indices),
        };
        let oracle =
            |output: usize| SlicedOracle { graph: &instance.scope.graph, inputs: &inputs, model: rules[output].model };
        let sample = |output: usize, choose: &dyn Fn(usize) -> Vec<usize>| {
            Sample::within_budget(&oracle(output), instance.expected[output], choose)
        };
        let judge = |after: &[Filled], blocks: Option<u64>| {
            for (buffer, filled) in after.iter().enumerate() {
                if let Some((place, is_outside)) = filled.stray_write() {
                    return Err(Flaw::StrayWrite { buffer, place, is_outside }.into());
                }
            }
            let (mut elements, mut unchecked) = (0, 0);
            for (output, tensor) in instance.outputs.iter().enumerate() {
                let (filled, rule) = (&after[buffers::position(instance, tensor.name)], rules[output]);
                let (scan, is_whole) = (filled.scan(tensor, blocks.is_some()), blocks.is_none());
                let judged = |sample: Sample, is_random: bool| {
                    let result = filled.values(tensor, &sample.indices);
                    let (assessment, reference) = sample.judge(&rule, &result, is_random).map_err(Ended::Unjudged)?;
                    let is_imprecise = is_random && assessment.is_imprecise(rule.tolerance);
                    let least_typical = || is_imprecise.then(|| least_typical(&rule, &reference, &result)).flatten();
                    let Some(at) = assessment.worst.map(|mistake| mistake.index).or_else(least_typical) else {
                        return Ok::<_, Ended>(assessment);
                    };
                    let (index, count, wrong) = (sample.indices[at], scan.unwritten_count, assessment.wrong.len());
                    if is_whole && scan.unwritten.contains(&index) {
                        return Err(Flaw::Unwritten { output, index, count }.into());
                    }
                    let (result, reference, judged) =
                        (result.get(at), reference.part(at..at + 1), sample.indices.len());
                    Err(Flaw::Inexact { output, rule, index, result, reference, wrong, judged }.into())
                };
                // Poison may be the right value, and so may a NaN. The blocks that did not run have left theirs.
                for suspects in [if is_whole { &scan.unwritten[..] } else { &[] }, &scan.nonfinite] {
                    if !suspects.is_empty() {
                        judged(sample(output, &|wanted| runs_among(suspects, wanted.min(MOST_SUSPECTS)))?, false)?;
                    }
                }
                let choose = |wanted: usize| match is_whole {
                    true => lattice(tensor.shape(), wanted, &OFFSETS, key.with_text(tensor.name)),
                    false => runs_among(&scan.changed, wanted),
                };
                let assessment = judged(sample(output, &choose)?, held.is_random)?;
                (elements, unchecked) = (elements + assessment.elements, unchecked + assessment.unchecked);
            }
            if elements == 0 && blocks.is_some() {
                return Err(Ended::Unjudged("its first and last blocks write nothing".into()));
            }
            Ok((elements, unchecked))
        };
        let mut launch = || {
            // This is cheap, and a launch is not.
            for (output, tensor) in instance.outputs.iter().enumerate() {
                Sample::of_last(&oracle(output), instance.expected[output], tensor.layout.count())?;
            }
            let blocks = sampled_blocks(job, extent, work).map_err(|reason| Ended::Unjudged(reason.into()))?;
            let mut contents = buffers::contents(instance, held, Poisons::all(Poison::Nan), *key);
            contents
                .iter_mut()
                .zip(&large)
                .for_each(|(contents, input)| input.iter().for_each(|input| contents.generate_from(input)));
            let is_sparse = |buffer: usize| match buffer < large.len() {
                true => extent != Extent::Whole && large[buffer].is_some(),
                false => blocks.is_some() && contents[buffer].is_plain,
            };
            if let Some(input) = (0..large.len()).find(|&input| is_sparse(input) && !draft.allows_zeros(input)) {
                return Err(Ended::Unjudged(format!(
                    "`{}` may not be zero, so all of it must be made",
                    instance.inputs[input].name
                )));
            }
            let coverage = Coverage { sparse: (0..contents.len()).map(is_sparse).collect(), blocks, timeout };
            let launched = self.launcher.launch_large(job, &contents, coverage, |after| judge(after, blocks));
            launched.unwrap_or_else(|fault| Err(self.ended_by(fault)))
        };
        Ok(launch())
    }
}

/// How many blocks run, unless all do. `total` is the work of all of them.
fn sampled_blocks(job: &Job, extent: Extent, total: usize) -> std::result::Result<Option<u64>, &'static str> {
    let Extent::SomeBlocks { work } = extent else { return Ok(None) };
    let Job::Direct { passes, .. } = job else { unreachable!("only a handwritten kernel has large cases") };
    let [pass] = &passes[..] else { return Err("a later pass needs every block of an earlier one") };
    let blocks = pass.groups.iter().fold(1, |blocks: usize, &size| blocks.saturating_mul(size as usize));
    match (work / total.div_ceil(blocks.max(1)).max(1)).min(MOST_SAMPLED_BLOCKS) {
        ..2 => Err("each of its blocks has too much work"),
        sampled => Ok((sampled < blocks).then_some(sampled as u64)),
    }
}
