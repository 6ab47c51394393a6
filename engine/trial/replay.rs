//! Writes the command that runs a trial again: `kernspec test`, `cargo test` or `kernspec.check`, whichever the user ran.

use std::env;
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::definition::Trial;
use super::listing::unrun_trials;
use super::options::{Front, Options};
use crate::launch::selection;
use crate::plan::Depth;
use crate::report::SCRATCH;

/// With `case`, the command runs only that case.
pub fn command(trial: &Trial, options: &Options, case: Option<&str>, blesses: bool) -> String {
    let settings = settings(trial, options, case, blesses);
    let words: Vec<String> = match &options.front {
        Front::Harness(test) => {
            let variables = settings.into_iter().map(|(name, value)| {
                format!("{}={}", variable(name), quote(if value.is_empty() { "1" } else { &value }))
            });
            let cargo = format!("cargo test {}--test {} -- --exact {}", package(), quote(test), quote(&trial.name));
            variables.chain([cargo]).collect()
        }
        Front::Python => {
            let quoted = |text: &str| toml::Value::from(text).to_string();
            let case = case.map_or(format!("depth=\"{}\"", options.depth), |id| format!("case={}", quoted(id)));
            vec![format!("kernspec.check(..., backend={}, seed={}, {case})", quoted(&trial.backend), options.seed)]
        }
        Front::CommandLine => {
            let path = trial.spec.location.path_to_give();
            let is_alone = path.is_some() && path == trial.spec.location.path && has_no_siblings(trial);
            let name = (!is_alone).then(|| ("trial", trial.name.clone()));
            let flags = name.into_iter().chain(settings).map(|(name, value)| match value.chars().next() {
                None => format!("--{name}"),
                Some('-') => format!("--{name}={}", quote(&value)),
                Some(_) => format!("--{name} {}", quote(&value)),
            });
            let specs = path.map_or("--builtin".into(), |path| operand(&path));
            [format!("{} test {specs}", program())].into_iter().chain(flags).collect()
        }
    };
    words.join(" ")
}

/// The command that runs the spec at `path`.
pub fn of_spec(path: &Path) -> String {
    format!(
        "{} test{}",
        program(),
        if path.starts_with("specs") { String::new() } else { format!(" {}", operand(path)) }
    )
}

/// The flags that the command needs, by name. An empty value is a switch.
fn settings(trial: &Trial, options: &Options, case: Option<&str>, blesses: bool) -> Vec<(&'static str, String)> {
    // A flag may have overridden a variable with the default, and must do so again.
    let needs = |name: &str, is_default: bool| !is_default || env::var_os(variable(name)).is_some();
    let depth = options.depth.to_possible_value().filter(|_| case.is_none());
    let depth = depth.filter(|_| needs("depth", options.depth == Depth::Standard));
    let names_backend = options.front == Front::CommandLine || !options.backends.is_empty();
    let has_usual_timeout = options.timeout == Options::default().timeout;
    let settings = [
        ("backend", names_backend.then(|| trial.backend.clone())),
        ("seed", needs("seed", options.seed == 0).then(|| options.seed.to_string())),
        ("depth", depth.map(|depth| depth.get_name().into())),
        ("timeout", needs("timeout", has_usual_timeout).then(|| options.timeout.as_secs_f64().to_string())),
        ("sanitize", options.sanitize.then(String::new)),
        ("no-sanitize", options.no_sanitize.then(String::new)),
        ("huge", (options.huge && case.is_none() && !blesses).then(String::new)),
        ("golden", options.golden.as_ref().filter(|_| case.is_none()).map(|folder| folder.display().to_string())),
        ("failures", (options.failures != Path::new(SCRATCH)).then(|| options.failures.display().to_string())),
        ("bless", blesses.then(String::new)),
        ("case", case.map(Into::into)),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn variable(flag: &str) -> String {
    format!("KERNSPEC_{}", flag.to_uppercase().replace('-', "_"))
}

/// Whether the trial's spec and backend select no other trial. `cpu` selects each instruction set too.
fn has_no_siblings(trial: &Trial) -> bool {
    let wanted = selection::wanted(std::slice::from_ref(&trial.backend));
    wanted.is_ok_and(|wanted| unrun_trials(std::slice::from_ref(&trial.spec), &wanted).len() == 1)
}

/// `kernspec` if the PATH leads to this program, and otherwise the path that it was started by.
fn program() -> String {
    let name = format!("kernspec{}", env::consts::EXE_SUFFIX);
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&folders).map(|folder| folder.join(&name)).find(|path| path.is_file());
    let resolved = |path: Option<PathBuf>| path?.canonicalize().ok();
    match env::args_os().next() {
        Some(started) if resolved(found) != resolved(env::current_exe().ok()) => quote(&started.to_string_lossy()),
        _ => "kernspec".into(),
    }
}

/// Cargo runs a test in its package's folder, but leaves the shell's `PWD`. From any other folder, it needs `-p`.
fn package() -> String {
    let folder = |variable: &str| PathBuf::from(env::var_os(variable)?).canonicalize().ok();
    match (folder("PWD"), folder("CARGO_MANIFEST_DIR"), env::var("CARGO_PKG_NAME")) {
        (Some(shell), Some(package), Ok(name)) if !shell.starts_with(&package) => format!("-p {} ", quote(&name)),
        _ => String::new(),
    }
}

/// A path as a word that cannot be taken for a flag.
fn operand(path: &Path) -> String {
    let path = path.to_string_lossy();
    quote(&if path.starts_with('-') { format!("./{path}") } else { path.into() })
}

fn quote(word: &str) -> String {
    // shlex would also quote the commas and equals signs of a case id, which no shell minds.
    if word.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-+=,.:/".contains(letter)) {
        return word.into();
    }
    shlex::try_quote(word).map_or(word.into(), Into::into)
}
