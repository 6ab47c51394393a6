//! Reads specs, and finds the mistakes in them that take a plan or the list of backends to see.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::{Error, Result};
use rayon::prelude::*;

use super::listing::{runs, trial_name};
use super::options::Front;
use crate::backend;
use crate::launch::selection::{self, is_listed};
use crate::plan::Plan;
use crate::refusal::Refusal;
use crate::spec::{Bench, Implementation, Kernel, Layout, Location, Spec, Word};

/// Reads and validates specs. The refusal shows every bad one.
pub fn load(locations: Vec<Location>, front: &Front) -> std::result::Result<Vec<Arc<Spec>>, Refusal> {
    let mut seen: HashMap<String, Location> = HashMap::new();
    let (mut unique, mut errors) = (Vec::new(), Vec::new());
    for location in locations {
        let file = |location: &Location| location.path.as_ref().and_then(|path| path.canonicalize().ok());
        match seen.insert(location.name.clone(), location.clone()) {
            None => unique.push(location),
            Some(other) if file(&other) == file(&location) => {}
            Some(other) => errors.push(format!(
                "error: {other} and {location} are both called `{}`\n  = help: give a folder that holds both, or rename one",
                location.name
            )),
        }
    }
    let is_one_of_many = unique.len() > 1;
    let checked = |spec: Spec| {
        validate(&spec, front).map_err(|error| spec.render(&error))?;
        if is_one_of_many {
            spec.functions.rest();
        }
        Ok(Arc::new(spec))
    };
    let loaded: Vec<_> = unique.into_par_iter().map(|location| Spec::load(location).and_then(checked)).collect();
    let specs = loaded.into_iter().filter_map(|spec| spec.map_err(|error| errors.push(error)).ok()).collect();
    match errors.len() {
        0 => Ok(specs),
        1 => Err(Refusal::bad_input(errors.remove(0))),
        count => Err(Refusal::bad_input(format!("{}\n\nerror: {count} specs are bad", errors.join("\n\n")))),
    }
}

fn validate(spec: &Spec, front: &Front) -> Result<()> {
    let lists =
        spec.kernels.iter().map(|kernel| &kernel.backends).chain(spec.known.iter().map(|known| &known.backends));
    let lists = lists.chain(spec.benches.iter().map(|bench| &bench.backends));
    lists.chain([&spec.backends]).try_for_each(selection::validate_list)?;
    let (mut names, mut composed) = (BTreeSet::new(), BTreeSet::new());
    for kernel in spec.checked_kernels() {
        if let Some(language) = kernel.language()
            && !backend::all().any(|known| known.runs(Some(language)) && is_listed(known, &kernel.backends))
        {
            let error = kernel.span.error(format!("none of its `backends` runs {}", language.name));
            return Err(error.help("remove the list"));
        }
        for &dtype in &kernel.dtypes {
            // Composites have the same cases in every language.
            if kernel.is_handwritten() || composed.insert(dtype) {
                Plan::new(spec, kernel, dtype)?.validate()?;
            }
            for registered in backend::all().filter(|registered| runs(spec, kernel, registered)) {
                if !names.insert(trial_name(spec, kernel, dtype, registered.name)) {
                    let error =
                        kernel.span.error(format!("another kernel already runs {dtype} on {}", registered.name));
                    return Err(error.help("tell them apart with `name = \"…\"`"));
                }
            }
            validate_function(kernel, dtype, front)?;
        }
        validate_offsets(spec, kernel)?;
    }
    spec.benches.iter().try_for_each(|bench| validate_bench(spec, bench))?;
    // Were only a framework to run, its pass would be taken for the kernel's.
    let is_placed = |kernel: &Kernel| {
        (kernel.is_handwritten() || !spec.is_for_own_kernels())
            && backend::all().any(|registered| runs(spec, kernel, registered))
    };
    match &spec.backends {
        Some(list) if !spec.kernels.iter().any(is_placed) => {
            let help = "remove the list, or add a backend for the kernel's language; Python runs on `cpu` and `cuda`";
            Err(list[0].span.error("no kernel runs on these backends").help(help))
        }
        _ => Ok(()),
    }
}

/// A Rust function must exist, unless it is the user's and the command line cannot see it.
fn validate_function(kernel: &Kernel, dtype: Dtype, front: &Front) -> Result<()> {
    let Implementation::Rust(rust) = &kernel.implementation else { return Ok(()) };
    let (function, known) = (rust.function_at(dtype), backend::function_names(rust.language));
    let is_users = rust.language.is_registered_by_user;
    if known.contains(&function.as_str()) || is_users && *front == Front::CommandLine {
        return Ok(());
    }
    let error = Error::unknown(kernel.span, "Rust function", &function, known);
    let nearest = error.help.clone().unwrap_or_default();
    let help = format!("{nearest}\nregister it in the test, with Suite::kernel({function:?}, …)");
    Err(if is_users { error.help(help) } else { error })
}

fn validate_bench(spec: &Spec, bench: &Bench) -> Result<()> {
    let backend = |word: &Word| word.choose("backend", backend::all().map(|known| (known.name, known)));
    bench.speedups.iter().flat_map(|speedup| &speedup.backend).try_for_each(|name| backend(name).map(drop))?;
    let Some(baseline) = &bench.baseline else { return Ok(()) };
    let registered = backend(&baseline.backend)?;
    let is_baseline = |kernel: &&Kernel| {
        let is_named = baseline.kernel.is_none() || baseline.kernel == kernel.name;
        is_named && runs(spec, kernel, registered) && (kernel.is_handwritten() || registered.is_framework())
    };
    match bench
        .dtypes
        .iter()
        .find(|dtype| spec.kernels.iter().filter(is_baseline).all(|kernel| !kernel.dtypes.contains(dtype)))
    {
        Some(dtype) => {
            let error = baseline.backend.span.error(format!("no kernel of this spec runs {dtype} there"));
            Err(error.help("name a backend that has one or a framework such as `torch-cpu`, or narrow `dtypes`"))
        }
        None => Ok(()),
    }
}

/// A binding cannot start at any element, as a pointer can, so the kernel has to be told.
fn validate_offsets(spec: &Spec, kernel: &Kernel) -> Result<()> {
    let inputs = spec.inputs.iter().map(|(name, input)| (name, &input.layouts));
    for (name, layouts) in inputs.chain(spec.outputs.iter().map(|(name, output)| (name, &output.layouts))) {
        if layouts.iter().any(|layout| matches!(layout, Layout::Offset))
            && !kernel.takes_pointers()
            && !kernel.is_told_offset(name)
        {
            let error = kernel.span.error(format!("`{name}` may lie at an offset, but this kernel is never told it"));
            return Err(error.help(format!("pass \"offset({name})\" in `bind` or `args`")));
        }
    }
    Ok(())
}
