//! What a backend is asked to build for a case.

use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::error::Error;

use super::launcher::Stop;
use super::trial::Trial;
use super::{bind, wiring};
use crate::backend::{self, FaultKind};
use crate::language::{ArgumentType, Define, Entry, Source};
use crate::plan::{Instance, Plan, Role, Setting};
use crate::spec::{Arg, DefineValue, Implementation, SourceKernel};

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
        Arg::Scalar(element, _) => ArgumentType::Scalar(element.at(dtype).part()),
        Arg::Local(_) => ArgumentType::Local,
    };
    let entries = kernel.passes.iter().map(|pass| {
        // Among a template's arguments `{T}` is a type, which only the backend can name.
        let expand = |entry: &String| {
            let (name, arguments) = entry.split_at(entry.find('<').unwrap_or(entry.len()));
            name.replace("{T}", dtype.name()) + arguments
        };
        Entry {
            name: pass.entry.as_ref().map(expand),
            dtype,
            arguments: pass.args.as_ref().map(|(_, args)| args.iter().map(argument).collect()),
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
    }
}

/// The same for trials that [`compile`] would do the same for, as all composites of one backend and precision are.
pub fn what_is_compiled(trial: &Trial) -> String {
    let is_double = || -> Result<bool, Error> {
        let plan = Plan::new(&trial.spec, trial.kernel(), trial.dtype)?;
        Ok(plan.instance(&plan.sample()?)?.is_double())
    };
    match (!trial.kernel().is_handwritten()).then(is_double) {
        Some(Ok(is_double)) => format!("{} {is_double}", trial.backend),
        _ => trial.name.clone(),
    }
}

/// Builds a trial's kernel and binds its arguments, with no launch. With no device it takes an offline compiler.
/// Fails with [`FaultKind::Absent`] if there is neither.
pub fn compile(trial: &Trial) -> backend::Result<()> {
    let attempt = || -> Result<(), Stop> {
        let plan = Plan::new(&trial.spec, trial.kernel(), trial.dtype)?;
        let mut instance = plan.instance(&plan.sample()?)?;
        let Some(source) = source(&instance, defines(&plan, &instance.case.settings)?) else { return Ok(()) };
        let offline = backend::all().find(|known| known.name == trial.backend).and_then(|known| known.compile_offline);
        let signatures = match (&trial.target, offline) {
            (Ok(target), _) => {
                let mut worker = target.worker()?;
                let signatures = worker.build(0, &source)?;
                target.keep(worker);
                signatures
            }
            (Err(_), Some(offline)) => offline(&source)?,
            (Err(reason), None) => return Err(FaultKind::Absent.because(reason).into()),
        };
        if !plan.kernel.is_handwritten() {
            return Ok(());
        }
        let wiring = wiring::wire(&instance, &signatures)?;
        bind::passes(&mut instance, &wiring).map(drop)
    };
    attempt().map_err(|stop| match stop {
        Stop::Spec(error) => FaultKind::Build.because(trial.spec.render(&error)),
        Stop::Fault(fault) => fault,
    })
}
