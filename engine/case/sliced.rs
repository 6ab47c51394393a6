//! Runs one case that is too large to judge whole. It is launched once, every element is scanned, and some are judged.

use std::thread;
use std::time::Duration;

use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{Elements, NoSlices};

use super::large_case::{Ended, Judging, LargeCase};
use super::{CaseRunner, PreparedCase};
use crate::backend::{Fault, FaultKind};
use crate::judge::{AcceptanceRule, index_mistake};
use crate::launch::buffers::{self, Contents};
use crate::launch::large::Coverage;
use crate::launch::{LaunchVariant, Stop};
use crate::parallel::joined;
use crate::plan::{Instance, LargeDraft};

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
    /// An output's check is false at `wrong` of `judged` elements, of which `index` is the first.
    Unsatisfied {
        output: usize,
        index: usize,
        wrong: usize,
        judged: usize,
    },
    /// Why a check cannot be evaluated on the kernel's results.
    Unusable(String),
}

impl<'a> CaseRunner<'a> {
    /// `work` is the kernel's, on all of the case.
    pub fn run_sliced(
        &mut self,
        mut instance: Instance<'a>,
        work: usize,
        extent: Extent,
        timeout: Duration,
    ) -> Result<Sliced<'a>> {
        let share = match extent {
            Extent::SomeBlocks { work: affordable } => Some((affordable as f64 / work as f64).min(1.0)),
            _ => None,
        };
        let judged = match self.prepare(&mut instance) {
            Ok(prepared) => match instance.generate_large(self.seed)? {
                Ok(draft) => self.launch_sliced((&instance, &draft), &prepared, share, (extent, timeout)),
                Err(reason) => Err(Ended::Unjudged(reason)),
            },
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
        if matches!(fault.kind, FaultKind::Limit | FaultKind::TooManyThreads) {
            Ended::Unjudged(fault.message)
        } else {
            Flaw::Fault(fault, printed).into()
        }
    }

    /// Returns the elements that were judged, and those of them that have no bound.
    fn launch_sliced(
        &mut self,
        (instance, draft): (&Instance, &LargeDraft),
        PreparedCase { job, key, rules }: &PreparedCase,
        share: Option<f64>,
        (extent, timeout): (Extent, Duration),
    ) -> Judging<(usize, usize)> {
        let case = LargeCase { instance, held: &draft.held, large: &draft.large(instance), rules, key: *key, share };
        // A few blocks cost little, and may fault even where their results cannot be judged.
        if share.is_none() {
            case.check_affordable()?;
        }
        let mut contents = buffers::contents(instance, case.held, LaunchVariant::FIRST.poisons, *key);
        for (contents, input) in contents.iter_mut().zip(case.large) {
            input.iter().for_each(|input| contents.generate_from(input));
        }
        let is_sparse = |(buffer, contents): (usize, &Contents)| match case.large.get(buffer) {
            Some(input) => extent != Extent::Whole && input.is_some(),
            None => share.is_some() && contents.is_plain,
        };
        let sparse = Vec::from_iter(contents.iter().enumerate().map(is_sparse));
        if let Some(input) = (0..case.large.len()).find(|&input| sparse[input] && !draft.allows_zeros(input)) {
            let name = instance.inputs[input].name;
            return Err(Ended::Unjudged(format!("`{name}` may not be zero, so all of it must be made")));
        }
        let coverage = Coverage { sparse, share, timeout };
        let is_cpu = self.launcher.target.wanted.registered.is_cpu;
        let launched = thread::scope(|scope| {
            let oracle = scope.spawn(|| case.foresee(is_cpu));
            self.launcher.launch_large(job, &contents, coverage, |after| case.judge(after, || joined(oracle)))
        });
        launched.unwrap_or_else(|fault| Err(self.ended_by(fault)))
    }
}
