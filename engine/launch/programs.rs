//! The builds of a trial's kernel, one for each choice of defines, and the job that runs a case on one of them.

use kernspec_kernels::primitives::Schedule;

use super::build_request::defines;
use super::launcher::{LaunchVariant, Stop};
use super::match_parameters::MatchedParameters;
use super::target::Target;
use super::{buffers, encode_arguments};
use crate::backend::{self, Formula, Launch, Pass, TensorView, Value};
use crate::language::{FastMath, Source};
use crate::lower::{composite, framework};
use crate::plan::{Axis, Instance, Plan, Role, Setting};
use crate::spec::Implementation;
use crate::worker::Task;

/// What each launch of one case runs.
#[derive(Clone)]
pub enum Job {
    Direct {
        program: usize,
        passes: Vec<Pass>,
        tensors: Vec<TensorView>,
        fast_math: FastMath,
        config: Option<usize>,
        subgroups: Option<backend::Subgroups>,
        /// An example has no slices to fall back on, so it is never refused for its threads.
        is_example: bool,
    },
    Composite(Schedule),
    Framework {
        formula: Formula,
        tensors: Vec<TensorView>,
    },
}

impl Job {
    pub fn fast_math(&self) -> FastMath {
        if let Job::Direct { fast_math, .. } = self { *fast_math } else { FastMath::NONE }
    }

    /// Whether a kernel is given the buffer at `position`. Composites and frameworks read what their formula does.
    pub fn passes_buffer(&self, position: usize) -> bool {
        let Job::Direct { passes, .. } = self else { return false };
        let mut arguments = passes.iter().flat_map(|pass| &pass.arguments);
        arguments.any(|argument| matches!(argument.value, Value::Buffer(given) if given == position))
    }

    /// `launch` has what neither the job nor the variant decides.
    pub(super) fn task(self, LaunchVariant { variant, poisons, .. }: LaunchVariant, launch: Launch) -> Task {
        match self {
            Job::Direct { program, passes, tensors, config, subgroups, is_example, .. } => {
                let most_threads = launch.most_threads.filter(|_| !is_example);
                let launch = Launch { passes, variant, config, subgroups, most_threads, ..launch };
                Task::Launch { program, launch, tensors, fill: poisons.unwritten.byte() }
            }
            Job::Composite(schedule) => Task::Compose { schedule, variant },
            Job::Framework { formula, tensors } => Task::Evaluate { formula, tensors, variant },
        }
    }
}

#[derive(Default)]
pub struct Programs {
    /// The worker's number for `built[0]`. It is not 0 when several launchers share a worker.
    pub(super) first: usize,
    pub(super) built: Vec<BuiltProgram>,
}

pub(super) struct BuiltProgram {
    pub source: Source,
    pub matched: MatchedParameters,
    pub fast_math: FastMath,
}

impl Programs {
    /// The position of the program for a case with these settings, if it has been built.
    pub(super) fn position(&self, plan: &Plan, settings: &[Setting]) -> Option<usize> {
        let defines = defines(plan, settings).ok()?;
        self.built.iter().position(|built| built.source.defines == defines)
    }

    /// The worker's numbers for them.
    pub(super) fn numbers(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.built.len()
    }

    /// A handwritten kernel must have been built for the case.
    pub fn job(&self, target: &Target, instance: &mut Instance) -> Result<Job, Stop> {
        let (plan, case) = (instance.plan, &instance.case);
        match (&plan.kernel.implementation, &target.framework) {
            (Implementation::Framework, Some(framework)) => {
                let formula = framework::formula(instance, framework)?;
                Ok(Job::Framework { formula, tensors: buffers::places(instance, false) })
            }
            (Implementation::Composite(language), _) => Ok(Job::Composite(composite::schedule(*language, instance))),
            _ => {
                let position = self.position(plan, &case.settings).expect("a case is built before it runs");
                let BuiltProgram { matched, fast_math, .. } = &self.built[position];
                Ok(Job::Direct {
                    program: self.first + position,
                    tensors: plan.kernel.arrays().map_or(Vec::new(), |_| buffers::places(instance, true)),
                    fast_math: *fast_math,
                    config: (plan.facts.configs > 1).then(|| plan.choice(&case.settings, Role::Config, Axis::CONFIG)),
                    subgroups: super::subgroups::of_case(plan, case),
                    is_example: case.is_example(),
                    passes: encode_arguments::passes(instance, matched)?,
                })
            }
        }
    }
}
