//! Assembles what a backend is asked to build for a case: the source, its entries and its defines.

use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::error::Error;

use crate::backend;
use crate::language::{ArgumentType, Define, Entry, Place, Source, entry_define};
use crate::plan::{Instance, Plan, Role, Setting};
use crate::spec::{Arg, DefineValue, Implementation, SourceKernel, Word};

pub fn defines(plan: &Plan, settings: &[Setting]) -> Result<Vec<(String, Define)>, Error> {
    let mut defines = Vec::new();
    for (name, values) in plan.kernel.defines() {
        let number = |number| match number {
            Scalar::Bool(value) => Some(Define::Bool(value)),
            Scalar::Int(value) => Some(Define::Int(value)),
            Scalar::Float(value) => value.is_finite().then_some(Define::Float(value)),
        };
        let define = match &values[plan.choice(settings, Role::Define, name)] {
            DefineValue::Number(value) => number(*value),
            DefineValue::Formula(formula) => number(plan.scalars(settings, true).scalar(formula)?),
            DefineValue::Type(dtype) => Some(Define::Type(dtype.at(plan.dtype))),
            DefineValue::Word(word) => Some(Define::Word(word.clone())),
        };
        let not_finite =
            || plan.kernel.span.error(format!("the define `{name}` is not finite")).help("pass it as a param");
        defines.push((name.clone(), define.ok_or_else(not_finite)?));
    }
    Ok(defines)
}

/// `None` for a framework, which builds nothing.
pub fn source(instance: &Instance, defines: Vec<(String, Define)>) -> Option<Source> {
    Some(match &instance.plan.kernel.implementation {
        Implementation::Source(kernel) => of_file(kernel, instance, defines),
        Implementation::Rust(rust) => {
            Source::of_function(rust.language, rust.function_at(instance.plan.dtype), instance.plan.dtype)
        }
        Implementation::Composite(language) => backend::primitives::source(*language, instance.is_double()),
        Implementation::Framework => return None,
    })
}

fn of_file(kernel: &SourceKernel, instance: &Instance, defines: Vec<(String, Define)>) -> Source {
    let dtype = instance.plan.dtype;
    let argument = |arg: &Arg| match arg {
        Arg::Tensor(name) => ArgumentType::Buffer(
            instance.tensors().find(|tensor| tensor.name == name.text).map_or(dtype, |tensor| tensor.dtype),
        ),
        Arg::Scalar(Some(element), _) => ArgumentType::Scalar(element.at(dtype).part()),
        Arg::Scalar(None, _) => ArgumentType::Untyped,
        Arg::Text(_) => ArgumentType::Text,
        Arg::None(_) => ArgumentType::None,
        Arg::Local(_) => ArgumentType::Local,
    };
    let entries = kernel.passes.iter().map(|pass| {
        // Among a template's arguments `{T}` is a type, which only the backend can name.
        let expand = |entry: &String| {
            let entry = pass.entry_values.iter().fold(entry.clone(), |entry, Word { text, .. }| {
                let defined = defines.iter().find(|(name, _)| name == text || *name == entry_define(text));
                let written = match defined.map(|(_, define)| define) {
                    Some(Define::Bool(value)) => value.to_string(),
                    Some(Define::Int(value)) => value.to_string(),
                    Some(Define::Word(word)) => word.clone(),
                    // The preprocessor names a type. A float is no template argument, and the compiler says so.
                    _ => defined.map_or(text, |(name, _)| name).clone(),
                };
                entry.replace(&format!("{{{text}}}"), &written)
            });
            let (name, arguments) = entry.split_at(entry.find('<').unwrap_or(entry.len()));
            name.replace("{T}", dtype.name()) + arguments
        };
        let places = Vec::from_iter(pass.args.iter().flat_map(|args| &args.values).map(|(place, _)| place.clone()));
        Entry {
            name: pass.entry.as_ref().map(expand),
            dtype,
            arguments: pass.args.as_ref().map(|args| args.values.iter().map(|(_, arg)| argument(arg)).collect()),
            places: if places.iter().all(Place::is_whole_parameter) { Vec::new() } else { places },
        }
    });
    Source {
        language: kernel.language,
        path: kernel.path.clone(),
        text: kernel.text.clone(),
        entries: entries.collect(),
        defines,
        options: kernel.options.clone(),
        include: kernel.include.clone(),
        launcher: kernel.launcher.clone(),
        is_tiled: false,
    }
}
