//! The front for `cargo test` and `cargo nextest run`.

use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::sync::{Arc, Mutex};
use std::{env, fmt, panic};

use clap::Parser;
use indexmap::IndexMap;
use libtest_mimic::{Arguments, Completion};

use crate::backend::{Call, FUNCTIONS, Function};
use crate::refusal::Refusal;
use crate::report::{Report, Selection, Status};
use crate::spec;
use crate::trial::provenance;
use crate::trial::{Front, Listing, Options, Trial, load, running};
use crate::worker;

/// A folder of specs, and the Rust kernels that they name.
pub struct Suite {
    folder: PathBuf,
    kernels: Vec<(String, Function)>,
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Suite").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl Suite {
    /// Every `.toml` file under `folder` is a spec. Cargo runs tests in the package's folder.
    pub fn new(folder: impl AsRef<Path>) -> Suite {
        Suite { folder: folder.as_ref().into(), kernels: Vec::new() }
    }

    /// Registers the function that a spec asks for with `rust = "name"`.
    #[must_use]
    pub fn kernel(mut self, name: impl Into<String>, function: impl Fn(&Call) + Send + Sync + 'static) -> Suite {
        self.kernels.push((name.into(), Arc::new(function)));
        self
    }

    /// Runs the trials that the command line and the `KERNSPEC_` variables pick. Return its result from `main`.
    ///
    /// Kernels run in copies of this program, so whatever `main` does before this call, it does in each of them.
    #[must_use = "return this from `main`, or a failure will pass"]
    pub fn run(self) -> ExitCode {
        self.try_run().unwrap_or_else(|refusal| {
            eprintln!("{}", refusal.message);
            refusal.exit.into()
        })
    }

    fn try_run(self) -> Result<ExitCode, Refusal> {
        let mut functions = IndexMap::new();
        for (name, function) in self.kernels {
            if functions.insert(name.clone(), function).is_some() {
                return Err(Refusal::bad_input(format!(
                    "error: two kernels are registered as `{name}`\n  = help: rename one"
                )));
            }
        }
        if FUNCTIONS.set(functions).is_err() {
            return Err(Refusal::bad_input("error: a program can run one suite\n  = help: give each its own [[test]]"));
        }
        worker::tune_allocator();
        if let Some(exit_code) = worker::serve_if_asked() {
            return Ok(exit_code);
        }

        end_quietly_on_closed_pipe();
        let (arguments, options) = (Arguments::from_args(), Arc::new(options()?));
        let run = env::var("NEXTEST_RUN_ID").ok();
        let list = || list(&self.folder, &arguments, &options);
        let listing = match &run {
            // nextest's processes share one report, in which a trial that never ends shows as missing.
            Some(_) => list().inspect_err(|refusal| _ = options.write_stop(&refusal.message, run.clone()))?,
            None if arguments.list => list()?,
            None => options.begin(list)?,
        };

        let report = Report {
            run,
            selections: vec![selection(&self.folder, &arguments, &options)],
            ..listing.blank_report(&options)
        };
        let report = Arc::new(Mutex::new(report));
        let tests = listing.trials.iter().map(|trial| test(trial.clone(), &options, &report)).collect();
        let ended = Arc::downgrade(&report);
        running::log_progress(move || {
            Some(format!("{} trials have ended", ended.upgrade()?.lock().ok()?.trials.len()))
        });
        let conclusion = libtest_mimic::run(&arguments, tests);
        let mut report = report.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // nextest never starts an ignored trial, so those go into its report while it lists them.
        let is_nextest_listing = arguments.list && report.run.is_some();
        if arguments.list && !is_nextest_listing {
            return Ok(conclusion.exit_code());
        }
        // Its partitions are its own, so the report can tell only that a listed trial has no result.
        if is_nextest_listing && options.shard.is_none() {
            report.listed = listing.trials.iter().map(|trial| trial.name.clone()).collect();
        }
        report.trials.extend(
            listing.trials.iter().filter(|trial| trial.target.is_err()).map(|trial| trial.run(&options).report),
        );
        report.trials.sort_by_cached_key(|done| listing.trials.iter().position(|trial| trial.name == done.name));
        provenance::add_files_read(&mut report, &listing.trials);
        options.write(&report)?;
        let set_aside = report.trials.iter().filter(|trial| matches!(trial.status, Status::Ignored | Status::Known));
        let set_aside = set_aside.map(|trial| format!("{}: {}", trial.name, trial.outcome()));
        set_aside.chain(listing.notes()).chain(report.caveats()).for_each(|line| eprintln!("{line}"));
        Ok(conclusion.exit_code())
    }
}

fn list(folder: &Path, arguments: &Arguments, options: &Options) -> Result<Listing, Refusal> {
    let mut locations = spec::discover(folder).map_err(Refusal::bad_input)?;
    // nextest starts a process for each trial, which need read no other spec.
    if let Some(name) = arguments.filter.as_ref().filter(|_| arguments.exact) {
        locations.retain(|location| name.starts_with(&format!("{}::", location.name)));
    }
    // Being ignored is not yet known, so it cannot count against a name.
    let by_name = Arguments { ignored: false, ..arguments.clone() };
    let keeps = |name: &str| !by_name.is_filtered_out(&libtest_mimic::Trial::test(name, || Ok(())));
    let listing = Listing::new(&load::load(locations, &options.front)?, options, keeps)?;
    let is_filtered = arguments.filter.is_some() || arguments.ignored || !arguments.skip.is_empty();
    if !is_filtered && options.shard.is_none() && listing.trials.iter().all(|trial| trial.target.is_err()) {
        return Err(listing.nothing_ran());
    }
    Ok(listing)
}

fn selection(folder: &Path, arguments: &Arguments, options: &Options) -> Selection {
    let (trials, filter) = arguments.filter.iter().cloned().partition(|_| arguments.exact);
    Selection { filter, trials, skip: arguments.skip.clone(), ..options.selection(&[folder.into()]) }
}

/// libtest-mimic unwraps each write, so a reader that has gone, as `head` does, would show as a panic. The run is cut
/// short, and so must not pass.
fn end_quietly_on_closed_pipe() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.payload_as_str() {
        Some(message) if message.contains("BrokenPipe") || message.contains("Broken pipe") => process::exit(101),
        _ => usual(panic),
    }));
}

fn options() -> Result<Options, Refusal> {
    let options = Options::try_parse_from(["cargo test"]).map_err(|error| {
        let message = error.to_string();
        let variables = "the flag stands for its variable, as --seed does for KERNSPEC_SEED";
        Refusal::bad_input(format!("{}\n  = help: {variables}", message.split("\n\n").next().unwrap_or(&message)))
    })?;
    // Cargo names a test's program `NAME-HASH`, with underscores for any hyphens. It takes a glob for the name.
    let program =
        env::current_exe().ok().and_then(|path| Some(path.file_stem()?.to_str()?.to_owned())).unwrap_or_default();
    let test = program.rsplit_once('-').map_or(program.as_str(), |(name, _)| name);
    Ok(Options { front: Front::Harness(test.replace('_', "?")), ..options })
}

fn test(trial: Trial, options: &Arc<Options>, report: &Arc<Mutex<Report>>) -> libtest_mimic::Trial {
    let (options, report, is_ignored) = (options.clone(), report.clone(), trial.target.is_err());
    let test = libtest_mimic::Trial::ignorable_test(trial.name.clone(), move || {
        if let Err(reason) = &trial.target {
            // nextest shows a skip that is decided this late as a pass.
            return if env::var_os("NEXTEST").is_some() {
                Err(reason.into())
            } else {
                Ok(Completion::ignored_with(reason))
            };
        }
        let done = trial.run(&options).report;
        let mut report = report.lock()?;
        let (failure, ignored) =
            (report.explain(&done), done.reason.clone().filter(|_| done.status == Status::Ignored));
        report.trials.push(done);
        failure
            .map_or(Ok(ignored.map_or(Completion::Completed, Completion::ignored_with)), |failure| Err(failure.into()))
    });
    test.with_ignored_flag(is_ignored)
}
