//! The command line: a file for each subcommand.

mod bench;
mod certify;
mod check;
mod checks;
mod compare;
mod completions;
mod coverage;
mod devices;
mod list;
mod merge;
mod mutate;
mod new;
mod output;
mod schema;
mod soak;
mod sweep;
mod test;
mod usage;
mod verify;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;

use self::output::{complain, progress_bar, say};
use crate::refusal::Refusal;
use crate::report::Selection;
use crate::spec::{self, Location, Spec, catalogue};
use crate::trial::{Front, Options, load};
use crate::worker;

/// Tells you whether a compute kernel is right, from a short TOML spec
#[derive(Parser)]
#[command(name = "kernspec", version, after_help = EXIT_STATUS)]
enum Command {
    /// Run specs on every device that is here
    #[command(after_help = "Example: kernspec test specs/softmax.toml --backend wgpu")]
    Test(test::Arguments),
    /// List the trials that `test` would run, or the built-in operations
    #[command(after_help = "Example: kernspec list --builtin --filter softmax")]
    List(list::Arguments),
    /// Find mistakes in specs, kernels and goldens, with no launch
    #[command(after_help = "Example: kernspec check specs")]
    Check(check::Arguments),
    /// Show which operations passed on which backends, from reports
    #[command(
        after_help = "Example: kernspec test --builtin --report run.json && kernspec coverage run.json --require"
    )]
    Coverage(coverage::Arguments),
    /// Hold the metrics of other backends against a baseline's
    #[command(after_help = "Example: kernspec compare cpu.json cuda.json wgpu.json")]
    Compare(compare::Arguments),
    /// Write a spec for a kernel's source file
    #[command(after_help = "Example: kernspec new softmax.cu --op math.softmax")]
    New(new::Arguments),
    /// Make small faults in a spec's kernels, and list those that the spec lets through
    #[command(after_help = "Example: kernspec mutate specs/softmax.toml")]
    Mutate(mutate::Arguments),
    /// Try an elementwise kernel on every value in its range, and plot its errors
    #[command(after_help = "Example: kernspec sweep specs/exp.toml --backend cuda")]
    Sweep(sweep::Arguments),
    /// Time the kernels that pass, at the sizes in their specs' [bench] tables
    #[command(after_help = "Example: kernspec bench specs/matmul.toml --backend cuda")]
    Bench(bench::Arguments),
    /// Run fresh seeds for a long time on one worker for each device, and watch for errors and leaks
    #[command(after_help = "Example: kernspec soak specs --backend cuda --duration 72h --report soak.json")]
    Soak(soak::Arguments),
    /// Join the reports of shards, or of several machines
    #[command(after_help = "Example: kernspec merge shard-*.json --out run.json --junit run.xml")]
    Merge(merge::Arguments),
    /// Write a certificate from reports, bound to the specs and kernels that they ran
    #[command(after_help = "Example: kernspec certify run.json checks.json soak.json --out certificate")]
    Certify(certify::Arguments),
    /// Say whether a certificate still holds, and if not, what has changed
    #[command(after_help = "Example: kernspec verify certificate/certificate.json")]
    Verify(verify::Arguments),
    /// Show each device that is here, and what to install for the rest
    #[command(after_help = "Example: kernspec devices")]
    Devices,
    /// Print a JSON Schema of specs, for an editor's completion
    #[command(after_help = "Example: kernspec schema > kernspec.schema.json")]
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Example: kernspec completions bash > ~/.local/share/bash-completion/completions/kernspec")]
    Completions(completions::Arguments),
}

const EXIT_STATUS: &str = "Exit status: 0 all passed; 1 a trial failed; 2 a bad spec or bad usage; 3 a required backend is missing, or nothing ran";

pub fn main() -> ExitCode {
    worker::tune_allocator();
    if let Some(exit_code) = worker::serve_if_asked() {
        return exit_code;
    }
    let outcome = Command::try_parse().map_or_else(|error| Ok(usage::explain(&error)), run);
    outcome.and_then(|exit_code| output::all_was_written().map(|()| exit_code)).unwrap_or_else(|refusal| {
        complain!("{}", refusal.message);
        refusal.exit.into()
    })
}

fn run(command: Command) -> Result<ExitCode, Refusal> {
    match command {
        Command::Test(arguments) => test::run(&arguments),
        Command::List(arguments) => list::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Coverage(arguments) => coverage::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::New(arguments) => new::run(&arguments),
        Command::Mutate(arguments) => mutate::run(&arguments),
        Command::Sweep(arguments) => sweep::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Soak(arguments) => soak::run(&arguments),
        Command::Merge(arguments) => merge::run(&arguments),
        Command::Certify(arguments) => certify::run(&arguments),
        Command::Verify(arguments) => verify::run(&arguments),
        Command::Devices => devices::run(),
        Command::Schema => Ok(schema::run()),
        Command::Completions(arguments) => Ok(completions::run(&arguments)),
    }
}

#[derive(clap::Args)]
struct Backends {
    /// Take these backends only, and fail if one is missing
    #[arg(long = "backend", env = "KERNSPEC_BACKEND", value_delimiter = ',', value_name = "NAMES")]
    names: Vec<String>,
}

/// Which specs a command is about.
#[derive(clap::Args, Default)]
struct Specs {
    /// Spec files, or folders of them [default: specs]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Take the built-in catalogue
    #[arg(long, conflicts_with = "paths")]
    builtin: bool,
    /// Keep only the trials whose names contain this
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Keep only the trial that has exactly this name
    #[arg(long, value_name = "NAME", conflicts_with = "filter")]
    trial: Vec<String>,
}

impl Specs {
    fn paths(&self) -> Vec<PathBuf> {
        if self.paths.is_empty() && !self.builtin { vec!["specs".into()] } else { self.paths.clone() }
    }

    fn locations(&self) -> Result<Vec<Location>, Refusal> {
        let mut locations = if self.builtin { catalogue::locations() } else { Vec::new() };
        for path in self.paths() {
            locations.extend(spec::discover(&path).map_err(Refusal::bad_input)?);
        }
        Ok(locations)
    }

    fn load(&self) -> Result<Vec<Arc<Spec>>, Refusal> {
        load::load(self.locations()?, &Front::CommandLine)
    }

    fn selection(&self, options: &Options) -> Selection {
        let (filter, trials) = (self.filter.clone(), self.trial.clone());
        Selection { builtin: self.builtin, filter, trials, ..options.selection(&self.paths()) }
    }

    /// Whether `--filter` and `--trial` keep the trial `name`. A filter also matches an operation's dotted id, or an alias of it.
    fn keeps(&self, name: &str) -> bool {
        if !self.trial.is_empty() {
            return self.trial.iter().any(|trial| trial == name);
        }
        let (id, spec) = (catalogue::id(name), name.split("::").next().unwrap_or(name));
        let is_alias = |text: &str| {
            let (alias, rest) = text.split_at(text.find("::").unwrap_or(text.len()));
            catalogue::canonical(alias) == catalogue::id(spec) && name[spec.len()..].starts_with(rest)
        };
        self.filter.is_empty()
            || self.filter.iter().any(|text| name.contains(text) || id.contains(text) || is_alias(text))
    }
}

fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
