//! With no selection, decides which of several devices run a kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::definition::Trial;
use super::golden;
use super::options::Options;
use crate::backend::{self, Fault, FaultKind};
use crate::case::CaseRunner;
use crate::judge;
use crate::language::Arrays;
use crate::launch::{Launcher, Stop, Target, Wanted};
use crate::plan::Case;
use crate::spec::{FailureKind, Known, Word};

/// Drops the trials that give way to another backend's, and tells the others of their stand-ins. Returns the backends
/// that are left with no trial.
pub fn assign(trials: &mut Vec<Trial>, wanted: &[Wanted], options: &Options) -> BTreeSet<String> {
    let unselected = |trial: &Trial| wanted.iter().find(|it| it.name == trial.backend && !it.is_required);
    let all = targets_by_kernel(trials);
    let gives_way = |trial: &mut Trial| {
        let preferred = unselected(trial).and_then(|backend| backend.registered.gives_way_to);
        let is_here = |name| all[&kernel_of(trial)].iter().any(|target| target.name() == name);
        preferred.is_some_and(is_here) && !is_named(trial, options)
    };
    let mut replaced = BTreeSet::from_iter(trials.extract_if(.., gives_way).map(|trial| trial.backend));

    let running = targets_by_kernel(trials);
    for trial in trials {
        replaced.remove(&trial.backend);
        let may_need_gpu = |backend: &Wanted| {
            let shows_launches = trial.kernel().arrays().is_some_and(Arrays::shows_gpu_launches);
            backend.registered.is_cpu && shows_launches && !is_named(trial, options)
        };
        if unselected(trial).is_some_and(|backend| backend.registered.is_software || may_need_gpu(backend)) {
            let others = running[&kernel_of(trial)].iter().filter(|target| target.name() != trial.backend);
            trial.stand_ins = others.cloned().collect();
        }
    }
    replaced
}

type KernelKey = (String, usize, &'static str);

fn kernel_of(trial: &Trial) -> KernelKey {
    (trial.spec.name().into(), trial.kernel, trial.dtype.name())
}

fn targets_by_kernel(trials: &[Trial]) -> BTreeMap<KernelKey, Vec<Arc<Target>>> {
    let mut targets = BTreeMap::<_, Vec<_>>::new();
    trials.iter().for_each(|trial| targets.entry(kernel_of(trial)).or_default().extend(trial.target.clone()));
    targets
}

/// Whether a `backends` list, a `[[known]]` entry or a golden names the trial's own backend, and not just its family.
fn is_named(trial: &Trial, options: &Options) -> bool {
    let has = |list: &Option<Vec<Word>>| list.iter().flatten().any(|word| word.text == trial.backend);
    let names_device = |known: &Known| {
        let pattern = known.device.as_ref().zip(trial.target.as_ref().ok());
        pattern.is_some_and(|(pattern, target)| pattern.matches(&target.device.name))
    };
    has(&trial.spec.backends)
        || has(&trial.kernel().backends)
        || trial.spec.known.iter().any(|known| has(&known.backends) || names_device(known))
        || golden::has_entry(trial, options)
}

impl Trial {
    /// Why the trial is ignored, if `fault` may be a lack of its device, and another device of the run takes `case`.
    pub(super) fn reason_to_ignore(&self, fault: &Fault, case: &Case, options: &Options) -> Option<String> {
        // A kernel that runs there and is wrong fails that device's own trial.
        // Python refuses a device by an exception.
        let is_refusal =
            |fault: Fault| judge::failure_kind(&fault) == FailureKind::Build || self.kernel().arrays().is_some();
        let takes_case = |runner: &mut CaseRunner| match runner.launch_unjudged(case) {
            Err(Stop::Fault(fault)) => !is_refusal(fault),
            outcome => outcome.is_ok(),
        };
        let other = self.stand_in(fault, options, takes_case)?;
        let mut lines = fault.message.lines();
        let cause = lines.clone().find(|line| line.contains("error")).or(lines.next());
        Some(format!("it runs on {}, but not here: {}", other.name(), cause.unwrap_or_default().trim()))
    }

    /// The same with no launch: whether another device builds the kernel.
    pub fn builds_elsewhere(&self, fault: &Fault, options: &Options) -> bool {
        let builds = |runner: &mut CaseRunner| {
            let sample = runner.plan.sample().and_then(|case| runner.plan.instance(&case));
            sample.is_ok_and(|instance| runner.launcher.start(&instance).is_ok())
        };
        self.stand_in(fault, options, builds).is_some()
    }

    fn stand_in(&self, fault: &Fault, options: &Options, takes: impl Fn(&mut CaseRunner) -> bool) -> Option<&Target> {
        // What an imitation of a compiler refuses and the real one accepts is the imitation's lack.
        let is_imitation = backend::named(&self.backend).is_some_and(|known| known.gives_way_to.is_some());
        let may_be_lack = matches!(fault.kind, FaultKind::Unsupported | FaultKind::Limit)
            || fault.kind == FaultKind::Build && is_imitation;
        self.stand_ins.iter().filter(|_| may_be_lack).map(Arc::as_ref).find(|&target| {
            let (_turn, launcher) = (target.take_turn(), Launcher::new(target, options.timeout));
            let plan = self.draft_plan(target);
            plan.is_ok_and(|plan| takes(&mut CaseRunner { plan: &plan, launcher, seed: options.seed }))
        })
    }
}
