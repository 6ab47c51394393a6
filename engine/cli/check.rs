//! `kernspec check`: validates specs and goldens, and compiles kernels, without launching anything.

use std::path::PathBuf;
use std::process::ExitCode;

use indexmap::{IndexMap, IndexSet};

use super::{Specs, say};
use crate::backend::FaultKind;
use crate::launch::selection;
use crate::parallel::in_parallel;
use crate::plan::{Depth, Plan};
use crate::refusal::{Exit, Refusal};
use crate::spec::Spec;
use crate::trial::{Listing, Options, compile, golden};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    specs: Specs,
    /// Compile for these backends only, and fail if a compiler is missing
    #[arg(long = "backend", value_delimiter = ',', value_name = "NAMES")]
    backends: Vec<String>,
    /// The folder of goldens [default: `golden`, beside the spec folder]
    #[arg(long, env = "KERNSPEC_GOLDEN", value_name = "DIR")]
    golden: Option<PathBuf>,
}

pub fn run(Arguments { specs, backends, golden }: &Arguments) -> Result<ExitCode, Refusal> {
    let (loaded, options) = (specs.load()?, Options { golden: golden.clone(), ..Options::default() });
    if loaded.is_empty() {
        return Err(Refusal::unmet("error: no spec was found"));
    }
    let mut errors: IndexSet<String> =
        in_parallel(&loaded, super::threads(), |spec| plan_all(spec).err().map(|error| spec.render(&error)))
            .into_iter()
            .flatten()
            .collect();

    // Each kernel is compiled by every installed compiler, whether or not the device is present.
    let listing = Listing::on(&selection::wanted(backends)?, &loaded, &options, |name| specs.keeps(name))?;
    let sources = listing
        .trials
        .iter()
        .filter(|trial| trial.kernel().language().is_some_and(|language| !language.extensions.is_empty()));
    let trials = Vec::from_iter(
        IndexMap::<_, _>::from_iter(sources.map(|trial| (compile::cache_key(trial), trial))).into_values(),
    );
    let mut kernels: IndexMap<(&str, String), Option<String>> = IndexMap::new();
    for (trial, outcome) in trials.iter().zip(in_parallel(&trials, super::threads(), |trial| compile::compile(trial))) {
        let uncompiled = kernels
            .entry((if trial.kernel().is_handwritten() { trial.spec.name() } else { "" }, trial.kernel().label()))
            .or_insert(Some(String::new()));
        match outcome {
            Err(fault) if trial.builds_elsewhere(&fault, &options) => {}
            Err(fault) if fault.kind == FaultKind::Absent => *uncompiled = uncompiled.as_ref().map(|_| fault.message),
            Err(fault) => (*uncompiled, _) = (None, errors.insert(fault.message.trim_end().into())),
            Ok(()) => *uncompiled = None,
        }
    }
    for ((_, path), reason) in &kernels {
        reason.iter().for_each(|reason| say!("not compiled: {path}: {reason}"));
    }

    // Orphan goldens can be detected only where a whole spec folder was read.
    let is_whole = |spec: &&std::sync::Arc<Spec>| {
        specs.builtin || specs.paths().iter().any(|path| spec.location.is_named_from(path))
    };
    let folders =
        loaded.iter().filter(is_whole).map(|spec| golden.clone().unwrap_or(spec.location.golden_folder.clone()));
    let (orphans, damaged) =
        golden::check_goldens(&loaded, &options, &Vec::from_iter(folders.collect::<IndexSet<_>>()));
    orphans.iter().for_each(|orphan| say!("orphan golden: {orphan}"));
    errors.extend(damaged.into_iter().map(|message| format!("error: {message}")));
    if !errors.is_empty() {
        return Err(Refusal::bad_input(Vec::from_iter(errors).join("\n\n")));
    }
    let compiled = kernels.values().filter(|reason| reason.is_none()).count();
    let has_sources = listing.trials.iter().any(|trial| trial.kernel().source().is_some());
    if backends.is_empty() && has_sources && compiled == 0 {
        return Err(Refusal::unmet(format!(
            "error: the specs are valid, but 0 of {} kernel sources compiled",
            kernels.len()
        )));
    }
    if !backends.is_empty() && (compiled < kernels.len() || compiled == 0) {
        return Err(Refusal::unmet(format!(
            "error: {compiled} of {} kernel sources compiled for {}",
            kernels.len(),
            backends.join(", ")
        )));
    }
    say!("ok: {} specs read, {compiled} of {} kernel sources compiled", loaded.len(), kernels.len());
    Ok(Exit::Passed.into())
}

/// Validates the shapes and launch sizes of every case. Loading a spec checks only one case.
fn plan_all(spec: &Spec) -> kernspec_oracles::error::Result<()> {
    // Composites have no launch keys, so checking the first covers them all.
    let direct = spec.kernels.iter().filter(|kernel| kernel.is_handwritten());
    for kernel in direct.chain(spec.checked_kernels().iter().find(|kernel| !kernel.is_handwritten())) {
        let plan = Plan::new(spec, kernel, kernel.dtypes[0])?;
        let cases = plan.cases(0, Depth::Standard)?;
        for case in cases.core.iter().chain(&cases.extra) {
            let mut instance = plan.instance(case)?;
            instance.validate()?;
            instance.given_arrays()?;
        }
    }
    Ok(())
}
