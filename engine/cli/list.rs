//! `kernspec list`: prints the trials that `test` would run, or describes the catalogue's operations.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::{Backends, Specs, say};
use crate::refusal::{Exit, Refusal};
use crate::spec::{Dim, Reference, Spec, catalogue};
use crate::trial::{Listing, Options, Trial};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    backends: Backends,
    /// Print a JSON array: each trial's `name`, its `spec`, and why it is `ignored` or else null
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { specs, backends, json }: &Arguments) -> Result<ExitCode, Refusal> {
    let (loaded, options) = (specs.load()?, Options { backends: backends.names.clone(), ..Options::default() });
    let listing = Listing::new(&loaded, &options, |name| specs.keeps(name))?;
    if *json {
        let entry =
            |it: &Trial| json!({ "name": it.name, "spec": it.spec.name(), "ignored": it.target.as_ref().err() });
        say!("{}", Value::from_iter(listing.trials.iter().map(entry)));
        return Ok(Exit::Passed.into());
    }
    let mut described = "";
    for trial in &listing.trials {
        if specs.builtin && std::mem::replace(&mut described, trial.spec.name()) != trial.spec.name() {
            describe(&trial.spec);
        }
        let indent = if specs.builtin { "  trial    " } else { "" };
        match &trial.target {
            Ok(_) => say!("{indent}{}", trial.name),
            Err(reason) => say!("{indent}{}  (ignored: {reason})", trial.name),
        }
    }
    listing.notes().iter().for_each(|note| super::complain!("{note}"));
    Ok(Exit::Passed.into())
}

/// Prints everything that a spec inherits by naming this operation as its `op`.
fn describe(spec: &Spec) {
    let line = |label: &str, items: Vec<String>| items.iter().for_each(|item| say!("  {label:8} {item}"));
    let quoted = |formulas: &[_]| formulas.iter().map(|formula| spec.source_of(formula)).collect::<Vec<_>>();
    let listed = |values: Vec<String>| values.join(", ");
    say!("{}: {}", catalogue::id(spec.name()), spec.about);
    line("alias", catalogue::aliases_of(&catalogue::id(spec.name())).cloned().collect());
    let dim = |(name, dim): (&String, &Dim)| match dim {
        Dim::Listed(sizes) => format!("{name}: {}", listed(sizes.iter().map(ToString::to_string).collect())),
        Dim::Range { min, max, step: 1 } => format!("{name}: {min} to {max}"),
        Dim::Range { min, max, step } => format!("{name}: {min} to {max}, in steps of {step}"),
        Dim::Derived(formula) => format!("{name} = {}", spec.source_of(formula)),
    };
    line("dim", spec.dims.iter().map(dim).collect());
    line(
        "param",
        spec.params
            .iter()
            .map(|(name, values)| format!("{name}: {}", listed(values.iter().map(ToString::to_string).collect())))
            .collect(),
    );
    line("require", quoted(&spec.require));
    line(
        "input",
        spec.inputs
            .iter()
            .map(|(name, input)| format!("{name}: {} [{}]", input.dtype, listed(quoted(&input.shape))))
            .collect(),
    );
    line("let", spec.lets.iter().map(|(name, formula)| format!("{name} = {}", spec.source_of(formula))).collect());
    for (name, output) in &spec.outputs {
        line("output", output.value().map(|value| format!("{name} = {}", spec.source_of(value))).into_iter().collect());
        if let Reference::Check { condition, .. } = &output.reference {
            line("check", vec![format!("{name}: {}", spec.source_of(condition))]);
        }
    }
}
