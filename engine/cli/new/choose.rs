//! Chooses the function that a draft is for, and asks a compiler what it takes where there is one.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::suggest;

use crate::backend::{self, Fault, FaultKind};
use crate::cli::say;
use crate::language::candidate::{Candidate, is_named};
use crate::language::{self, ArgumentType, Entry, Language, Parameter, ParameterType, Signature, Source, SourceError};
use crate::refusal::Refusal;

/// The function that `wanted` names, or else the file's one outermost launcher, or its one kernel. Its `entry` has
/// template arguments.
pub fn function(mut source: Source, wanted: Option<&str>) -> Result<Candidate, Refusal> {
    let (language, name) = (source.language, wanted.and_then(|instance| instance.split('<').next()));
    let listed = match language.candidates {
        Some(candidates) => candidates(&source, name),
        None => entry_points(&source, wanted).map(|all| all.into_iter().map(Candidate::of).collect()),
    };
    let advice =
        if language.accepts("include") { "\nif it needs macros or headers, give them with -D and -I" } else { "" };
    let mut chosen = listed
        .map_err(|error| Refusal::bad_input(format!("{}{advice}", error.0.trim_end())))
        .and_then(|all| pick(&all, name, &source).cloned());
    if let Ok(chosen) = &mut chosen {
        match wanted.filter(|name| name.contains('<')) {
            Some(instance) => (chosen.signature.entry, chosen.template) = (instance.into(), Vec::new()),
            None if chosen.template.is_empty() => {}
            None => {
                chosen.signature.entry +=
                    &format!("<{}>", Vec::from_iter(chosen.template.iter().map(|it| &it.1[..])).join(", "))
            }
        }
    }
    source.entries = vec![Entry::new(chosen.as_ref().map_or(wanted, |it| Some(&it.signature.entry)), Dtype::F32)];
    match chosen {
        _ if language.is_host_code => from_debug_info(&source, chosen),
        Ok(chosen) if language.has_typed_arguments => Ok(with_compiled_types(source, chosen)),
        other => other,
    }
}

fn offline_compiler(language: Language) -> Option<impl Fn(&Source) -> backend::Result<Vec<Signature>>> {
    backend::all()
        .filter(|known| known.is_software && known.runs(Some(language)))
        .find_map(|known| known.compile_offline)
}

/// A language reads a source by itself. One that is given macros or headers is built as a trial would build it.
fn entry_points(source: &Source, wanted: Option<&str>) -> language::Result<Vec<Signature>> {
    let is_plain = source.defines.is_empty() && source.options.is_empty() && source.include.len() == 1;
    let Some(compile) = offline_compiler(source.language).filter(|_| !is_plain) else {
        return (source.language.entry_points)(&source.path, &source.text);
    };
    let named = Source { entries: vec![Entry::new(wanted, Dtype::F32)], ..source.clone() };
    let mut signatures = compile(&named).map_err(|fault| SourceError(fault.message))?;
    // A buffer's other names need no value.
    let needs_value = |it: &Parameter| matches!(it.takes, ParameterType::Buffer { .. } | ParameterType::Scalar { .. });
    signatures.iter_mut().flat_map(|signature| &mut signature.parameters).for_each(|all| all.retain(needs_value));
    Ok(signatures)
}

/// The compiler sees through macros and typedefs that the text hides, and may find a function that it does not show.
fn from_debug_info(source: &Source, guessed: Result<Candidate, Refusal>) -> Result<Candidate, Refusal> {
    match (backend::c::candidates(source), guessed) {
        (Ok(mut compiled), Ok(guessed)) => {
            let mut chosen = Candidate { template: guessed.template, ..compiled.remove(0) };
            chosen.signature.entry = guessed.signature.entry;
            Ok(chosen)
        }
        (Ok(compiled), Err(refusal)) if compiled.is_empty() => Err(refusal),
        (Ok(compiled), Err(_)) => pick(&compiled, None, source).cloned(),
        (Err(fault), guessed) => guessed.inspect(|_| admit_guess(&fault)),
    }
}

fn with_compiled_types(mut source: Source, mut chosen: Candidate) -> Candidate {
    // `None` fits any parameter, so the build shows every type.
    source.entries[0].arguments = Some(vec![ArgumentType::None; chosen.places.len()]);
    source.entries[0].places = chosen.places.clone();
    source.launcher = chosen.is_launcher.then(Default::default);
    let Some(compile) = offline_compiler(source.language) else { return chosen };
    match compile(&source) {
        Ok(mut signatures) => {
            let compiled = signatures.remove(0).parameters.unwrap_or_default();
            let is_complete = compiled.len() == chosen.places.len();
            for (guessed, compiled) in
                chosen.signature.parameters.iter_mut().flatten().zip(compiled).filter(|_| is_complete)
            {
                // A stream is a pointer to the compiler.
                if !guessed.optional || !matches!(compiled.takes, ParameterType::Buffer { .. }) {
                    (guessed.takes, guessed.optional) = (compiled.takes, compiled.optional);
                }
            }
        }
        Err(fault) => admit_guess(&fault),
    }
    chosen
}

fn admit_guess(fault: &Fault) {
    let cause = fault.message.lines().find(|line| line.contains("error")).or(fault.message.lines().next());
    let fix = if fault.kind == FaultKind::Build {
        "\n  give header folders with --include, or an instance with --entry"
    } else {
        ""
    };
    say!("the types are guessed from the text, since it was not compiled: {}{fix}", cause.unwrap_or_default().trim());
}

fn pick<'a>(all: &'a [Candidate], wanted: Option<&str>, source: &Source) -> Result<&'a Candidate, Refusal> {
    let (path, has_launchers) = (&source.path, source.language.accepts("launcher"));
    let refuse = |problem: String, help: &str| Refusal::with_help((problem, help));
    let names = |is_launcher| {
        let of_kind = all.iter().filter(move |it| it.is_launcher == is_launcher);
        indexmap::IndexSet::<&str>::from_iter(of_kind.map(|it| it.signature.entry.as_str()))
    };
    if let Some(name) = wanted {
        let is_exact = |it: &&Candidate| it.signature.entry == name;
        let is_unqualified = |it: &&Candidate| is_named(&it.signature.entry, name);
        let unknown = || {
            refuse(
                format!("{path} has no {} `{name}`", if has_launchers { "launcher or kernel" } else { "entry point" }),
                &suggest(name, names(true).into_iter().chain(names(false))),
            )
        };
        return all.iter().find(is_exact).or_else(|| all.iter().find(is_unqualified)).ok_or_else(unknown);
    }
    let outermost = Vec::from_iter(all.iter().filter(|it| it.is_launcher && !it.is_called));
    match (&outermost[..], all) {
        (_, []) => {
            let lacks = if has_launchers { "kernel and no launcher" } else { "entry point" };
            Err(refuse(format!("{path} has no {lacks}"), "give the file that defines the kernel"))
        }
        (&[only], _) | ([], [only]) => Ok(only),
        _ if !has_launchers => {
            let help = format!("pick one with --entry: {}", Vec::from_iter(names(false)).join(", "));
            Err(refuse(format!("{path} has several entry points"), &help))
        }
        _ => {
            let list = |(title, is_launcher)| {
                let names = Vec::from_iter(names(is_launcher));
                (!names.is_empty()).then(|| format!("\n{title}: {}", names.join(", ")))
            };
            let lists =
                [("launchers, which test the host code too", true), ("kernels", false)].into_iter().filter_map(list);
            Err(refuse(
                format!("{path} has several entry points"),
                &format!("pick one with --entry{}", String::from_iter(lists)),
            ))
        }
    }
}
