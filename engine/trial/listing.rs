//! Decides which trials a run has, and which of them cannot run, before any does.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;

use super::definition::Trial;
use super::options::{Front, Options};
use super::{provenance, stand_ins};
use crate::backend::Registered;
use crate::language::Arrays;
use crate::launch::selection::{self, is_listed};
use crate::launch::{Target, Wanted, target};
use crate::lower::framework;
use crate::plan::{Axis, Plan};
use crate::refusal::Refusal;
use crate::report::{Report, TrialReport};
use crate::spec::{Implementation, Kernel, Spec};

#[derive(Default)]
pub struct Listing {
    pub trials: Vec<Trial>,
    /// For a shard, the trials of the whole run.
    listed: Vec<String>,
    /// The backends that a kernel was for and that are not here, with the remedy.
    pub absent: IndexMap<String, String>,
    /// The absent backends that are required.
    unmet: Vec<String>,
    /// The trials that are for an absent backend.
    on_absent_backends: BTreeSet<String>,
    /// The specs that have no kernel for the selected backends.
    unselected: Vec<String>,
    /// The required backends that no trial is for.
    idle: Vec<String>,
}

pub(super) fn runs(spec: &Spec, kernel: &Kernel, registered: &Registered) -> bool {
    let is_fallback =
        |kernel: &Kernel| kernel.language().is_some_and(|language| registered.fallback_languages.contains(&language));
    let is_preferred =
        |other: &Kernel| other.name == kernel.name && registered.runs(other.language()) && !is_fallback(other);
    let gives_way = is_fallback(kernel) && spec.kernels.iter().any(is_preferred);
    registered.runs(kernel.language())
        && is_listed(registered, &spec.backends)
        && is_listed(registered, &kernel.backends)
        && !gives_way
        && (registered.is_cpu || !kernel.arrays().is_some_and(Arrays::is_cpu_only))
        && (!registered.is_software || kernel.arrays().is_none_or(Arrays::shows_gpu_launches))
}

pub(super) fn trial_name(spec: &Spec, kernel: &Kernel, dtype: Dtype, backend: &str) -> String {
    let suffix = kernel.name.as_ref().map_or(String::new(), |name| format!("::{name}"));
    format!("{}::{dtype}::{backend}{suffix}", spec.name())
}

/// Every trial that a spec could have on `wanted`, each with the position of its backend there.
fn candidates(spec: &Arc<Spec>, wanted: &[Wanted]) -> Vec<(usize, Trial)> {
    let mut trials = Vec::new();
    for &dtype in &spec.dtypes {
        // A framework runs only where it is selected, or named by the spec.
        let is_asked =
            |backend: &Wanted| !backend.registered.is_framework() || backend.is_required || spec.backends.is_some();
        for (position, backend) in wanted.iter().enumerate().filter(|(_, backend)| is_asked(backend)) {
            for (number, kernel) in spec.kernels.iter().enumerate() {
                if kernel.dtypes.contains(&dtype) && runs(spec, kernel, backend.registered) {
                    let (name, target) = (trial_name(spec, kernel, dtype, &backend.name), Err(String::new()));
                    trials.push((
                        position,
                        Trial {
                            name,
                            spec: spec.clone(),
                            kernel: number,
                            dtype,
                            backend: backend.name.clone(),
                            target,
                            stand_ins: Vec::new(),
                        },
                    ));
                }
            }
        }
    }
    trials
}

/// The trials of a spec on a device that is here.
pub fn trials_on(spec: &Arc<Spec>, target: &Arc<Target>, options: &Options) -> Vec<Trial> {
    let place = |(_, trial): (usize, Trial)| Trial {
        target: obstacle(&trial, target, options).map_or(Ok(target.clone()), Err),
        ..trial
    };
    candidates(spec, std::slice::from_ref(&target.wanted)).into_iter().map(place).collect()
}

/// Every trial that specs could have, with no device looked for.
pub fn unrun_trials(specs: &[Arc<Spec>], wanted: &[Wanted]) -> Vec<TrialReport> {
    specs.iter().flat_map(|spec| candidates(spec, wanted)).map(|(_, trial)| trial.unrun()).collect()
}

impl Listing {
    /// Only the backends of the trials that `keeps` takes by name are looked for, and the required ones.
    pub fn new(specs: &[Arc<Spec>], options: &Options, keeps: impl Fn(&str) -> bool) -> Result<Listing, Refusal> {
        options.validate()?;
        crate::worker::begin_run();
        let mut wanted = selection::wanted(&options.backends)?;
        wanted.extend(selection::frameworks().filter(|_| options.backends.is_empty()));
        let mut listing = Listing::on(&wanted, specs, options, keeps)?;
        listing.required_are_here()?;
        let is_present = |trial: &Trial| !listing.on_absent_backends.contains(&trial.name);
        // A spec that can run nowhere keeps its trials, to be reported by name.
        let placed: BTreeSet<String> =
            listing.trials.iter().filter(|trial| is_present(trial)).map(|trial| trial.spec.name().into()).collect();
        listing.trials.retain(|trial| is_present(trial) || !placed.contains(trial.spec.name()));
        if let Some(shard) = options.shard {
            if listing.trials.iter().all(|trial| trial.target.is_err()) {
                return Err(listing.nothing_ran());
            }
            listing.listed = listing.trials.iter().map(|trial| trial.name.clone()).collect();
            listing.trials.retain(|trial| shard.has(&trial.name));
        }
        Ok(listing)
    }

    /// Lists the trials on `wanted`, with an ignored trial for every kernel of each absent backend.
    pub fn on(
        wanted: &[Wanted],
        specs: &[Arc<Spec>],
        options: &Options,
        keeps: impl Fn(&str) -> bool,
    ) -> Result<Listing, Refusal> {
        let (mut listing, mut kept) = (Listing::default(), Vec::new());
        for spec in specs {
            let trials = candidates(spec, wanted);
            let is_for_frameworks =
                |backend: Wanted| spec.backends.is_some() && is_listed(backend.registered, &spec.backends);
            if let ([formula], []) = (&spec.kernels[..], &trials[..])
                && !selection::frameworks().any(is_for_frameworks)
            {
                let help = "add a [[kernel]] with its `source` or `rust`, or name a framework in `backends`";
                return Err(Refusal::bad_input(spec.render(&formula.span.error("this spec has no kernel").help(help))));
            }
            let is_lowered =
                |(_, trial): &(usize, Trial)| spec.is_for_own_kernels() && !trial.kernel().is_handwritten();
            if trials.iter().all(is_lowered) && keeps(spec.name()) {
                listing.unselected.push(spec.name().into());
            }
            let is_asked = |(position, trial): &(usize, Trial)| {
                let (backend, is_composite) =
                    (&wanted[*position], matches!(trial.kernel().implementation, Implementation::Composite(_)));
                let is_named = spec.backends.iter().flatten().any(|word| word.text == trial.backend);
                !is_composite || backend.registered.composes_unselected || backend.is_required || is_named
            };
            kept.extend(trials.into_iter().filter(is_asked).filter(|(_, trial)| keeps(&trial.name)));
        }

        let mut needed = IndexMap::new();
        for (position, backend) in wanted.iter().enumerate() {
            let used = Vec::from_iter(
                kept.iter().filter(|(used, _)| *used == position).map(|(_, trial)| backend.for_kernel(trial.kernel())),
            );
            let is_idle = used.is_empty() && backend.is_required;
            listing.idle.extend((is_idle && !backend.registered.selects_family).then(|| backend.name.clone()));
            let ways = used.into_iter().chain(is_idle.then(|| backend.clone()));
            needed.extend(ways.map(|way| ((position, way.setup), way)));
        }
        let probed = target::probe(&Vec::from_iter(needed.values().cloned()));
        for (backend, reason) in
            needed.values().zip(&probed).filter_map(|(backend, found)| Some((backend, found.as_ref().err()?)))
        {
            listing.absent.insert(backend.label(), reason.clone());
            listing.unmet.extend(backend.is_required.then(|| backend.label()));
        }
        for (position, mut trial) in kept {
            let setup = wanted[position].for_kernel(trial.kernel()).setup;
            let found = &probed[needed.get_index_of(&(position, setup)).unwrap_or(0)];
            listing.on_absent_backends.extend(found.is_err().then(|| trial.name.clone()));
            let target = found.clone().map_err(|reason| format!("{} is absent: {reason}", trial.backend));
            trial.target = target.and_then(|target| obstacle(&trial, &target, options).map_or(Ok(target), Err));
            listing.trials.push(trial);
        }
        for replaced in stand_ins::assign(&mut listing.trials, wanted, options) {
            listing.absent.shift_remove(&replaced);
        }
        Ok(listing)
    }

    fn required_are_here(&self) -> Result<(), Refusal> {
        let line =
            |name: &String| format!("error: the backend `{name}` is required, but absent: {}", self.absent[name]);
        let lines = Vec::from_iter(self.unmet.iter().map(line));
        if lines.is_empty() { Ok(()) } else { Err(Refusal::unmet(lines.join("\n"))) }
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.trials.iter().filter_map(|trial| trial.target.as_deref().ok())
    }

    /// After a run: a package that some kernel needed, and that is not installed.
    pub fn missed(&self) -> Option<Refusal> {
        self.targets().find_map(|target| target.missing.get()).map(|remedy| Refusal::unmet(format!("error: {remedy}")))
    }

    /// A report with this run's devices and sources, and no trials yet. Make it before they run, so that an edit during the run shows.
    pub fn blank_report(&self, options: &Options) -> Report {
        let mut report = Report { case: options.case.clone(), ..Report::new(options.seed, options.depth) };
        (report.shard, report.listed) = (options.shard, self.listed.clone());
        report.provenance = options
            .report
            .as_ref()
            .map(|_| provenance::of_trials(&self.trials, options.is_standard().then_some(options)));
        report.absent.extend(self.absent.clone());
        for target in self.targets() {
            // A Python kernel's view of a device is in its trial's `runtime`.
            let setup = target.wanted.setup;
            if setup.arrays.is_none() && !setup.precompiled || !report.devices.contains_key(target.name()) {
                report.devices.insert(target.name().into(), target.described());
            }
        }
        report
    }

    pub fn nothing_ran(&self) -> Refusal {
        let ignored =
            self.trials.iter().filter_map(|trial| Some(format!("{}: {}", trial.name, trial.target.as_ref().err()?)));
        let mut reasons: Vec<String> = ignored.chain(self.unselected_note()).collect();
        if reasons.is_empty() {
            reasons.push("no spec was found, or no trial's name matches the filter".into());
        }
        Refusal::unmet(format!("error: nothing ran\n  {}", reasons.join("\n  ")))
    }

    fn unselected_note(&self) -> Option<String> {
        (!self.unselected.is_empty())
            .then(|| format!("no kernel for the selected backends: {}", self.unselected.join(", ")))
    }

    /// What a run leaves out, a line for each thing.
    pub fn notes(&self) -> Vec<String> {
        let absent = self.absent.iter().map(|(name, reason)| format!("absent: {name}: {reason}"));
        let idle = self.idle.iter().map(|name| format!("{name} is selected and here, but no trial is for it"));
        absent.chain(idle).chain(self.unselected_note()).collect()
    }
}

/// Why a trial cannot run on a device that is here.
fn obstacle(trial: &Trial, target: &Target, options: &Options) -> Option<String> {
    let kernel = trial.kernel();
    if let Implementation::Rust(rust) = &kernel.implementation
        && rust.language.is_registered_by_user
        && options.front == Front::CommandLine
    {
        return Some(format!("the Rust function `{}` is in your crate: run it with `cargo test`", rust.function));
    }
    // A mistake in the spec is the trial's to report.
    let plan = Plan::new(&trial.spec, kernel, trial.dtype).ok()?;
    // The configs are not known until the kernel has run.
    let is_config = |part: &&str| target.sees_gpu_launches() && part.split('=').next() == Some(Axis::CONFIG);
    let without_config = |id: &String| Vec::from_iter(id.split(',').filter(|part| !is_config(part))).join(",");
    if let Some(Err(reason)) = options.case.as_ref().map(|id| plan.parse_id(&without_config(id))) {
        return Some(format!("the case is not one of its own: {reason}"));
    }
    let instance = plan.instance(&plan.sample().ok()?).ok()?;
    if let Some(framework) = &target.framework {
        return framework::obstacle(&instance, framework, &target.device);
    }
    // A Python kernel gets `i4` as bytes.
    let is_packed = |dtype: &Dtype| *dtype == Dtype::I4 && kernel.arrays().is_some();
    let (name, lacks) =
        (&target.device.name, |dtype: &Dtype| !target.device.dtypes.contains(dtype) && !is_packed(dtype));
    if let Some(dtype) = instance.tensors().map(|tensor| tensor.dtype).find(lacks) {
        return Some(TrialReport::lack(name, dtype));
    }
    let working = [Dtype::I64, if instance.is_double() { Dtype::F64 } else { Dtype::F32 }];
    let dtype = working.into_iter().filter(|_| !kernel.is_handwritten()).find(lacks)?;
    Some(TrialReport::lack(name, dtype) + ", which this composite computes in")
}
