//! `kernspec soak`: runs trials on fresh data for a long time, saving checkpoints that a later run can resume.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::{Backends, Specs, say};
use crate::parallel::joined;
use crate::plan::Depth;
use crate::refusal::{Exit, Refusal};
use crate::report::merge::shared_devices_and_sources;
use crate::report::{Category, Lock, Report, Soak, TrialReport, format_duration, is_stream};
use crate::tools::Soaker;
use crate::trial::options::seconds;
use crate::trial::{Listing, Options, provenance};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3);
/// How often to log each device's progress when there is no terminal for a progress bar.
const LOG_INTERVAL: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    backends: Backends,
    /// How long each device runs in all, as in `90s`, `30m` or `72h`
    #[arg(long, value_parser = duration, value_name = "TIME")]
    duration: Duration,
    /// How many cases a round has
    #[arg(long, env = "KERNSPEC_DEPTH", value_enum, default_value_t)]
    depth: Depth,
    /// Picks the sizes. Each round draws its data from a later seed
    #[arg(long, env = "KERNSPEC_SEED", default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The time that one launch may take
    #[arg(long, env = "KERNSPEC_TIMEOUT", default_value = "60", value_parser = seconds, value_name = "SECONDS")]
    timeout: Duration,
    /// The JSON report, which is also the checkpoint
    #[arg(long, env = "KERNSPEC_REPORT", default_value = ".kernspec/soak.json", value_name = "FILE.json")]
    report: PathBuf,
    /// Fail unless the report has a soak of the same trials and files to go on with
    #[arg(long)]
    resume: bool,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text).ok().or(seconds(text).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a time above 0, as in 90s, 30m or 72h")
}

pub fn run(
    Arguments { specs, backends, duration, depth, seed, timeout, report: path, resume }: &Arguments,
) -> Result<ExitCode, Refusal> {
    let (backends, report) = (backends.names.clone(), Some(path.clone()));
    let options = Options { backends, depth: *depth, seed: *seed, timeout: *timeout, report, ..Options::default() };
    let listing = Listing::new(&specs.load()?, &options, |name| specs.keeps(name))?;
    let soakers = Soaker::all(&listing.trials, duration.as_secs_f64(), seed.wrapping_add(1));
    if soakers.is_empty() {
        return Err(listing.nothing_ran());
    }
    let (provenance, selections) =
        (Some(provenance::of_trials(&listing.trials, None)), vec![specs.selection(&options)]);
    let blank = listing.blank_report(&Options { report: None, ..options.clone() });
    let mut report = Report { provenance, selections, ..blank };
    let ignored = listing.trials.iter().filter(|trial| trial.target.is_err());
    report.trials.extend(ignored.map(|trial| TrialReport { category: Category::Stress, ..trial.run(&options).report }));
    let _lock = (!is_stream(path)).then(|| lock(path)).transpose()?;
    take_up_earlier(path, *resume, &mut report, &soakers)?;

    run_with_checkpoints(&soakers, &listing, &options, &mut report, *duration)?;
    for soak in &report.soaks {
        for error in soak.errors.iter().take(3) {
            let (kind, message) = (error.failure.kind, error.failure.message.replace('\n', "\n  "));
            say!("{} failed: {kind}\n  {message}\n", error.trial);
        }
    }
    report.trials.iter().for_each(|trial| say!("{}  {}", trial.name, trial.outcome()));
    listing.notes().iter().for_each(|note| say!("{note}"));
    report.soaks.iter().for_each(|soak| say!("{}: {}", soak.label(), soak.outcome()));
    say!("saved: {}", path.display());
    listing.missed().map_or(Ok(()), Err)?;
    match report.soaks.iter().find(|soak| soak.iterations() == 0) {
        _ if report.soaks.iter().any(Soak::has_failed) => Ok(Exit::Failed.into()),
        Some(idle) => {
            Err(Refusal::unmet(format!("error: nothing ran on {}: every case is known to fail", idle.label())))
        }
        None => Ok(Exit::Passed.into()),
    }
}

/// Soaks all devices in parallel, saving the report periodically.
fn run_with_checkpoints(
    soakers: &[Soaker],
    listing: &Listing,
    options: &Options,
    report: &mut Report,
    duration: Duration,
) -> Result<(), Refusal> {
    let mut save = || {
        report.soaks = soakers.iter().map(|soaker| soaker.record().clone()).collect();
        provenance::add_files_read(report, &listing.trials);
        options.write(report)
    };
    save()?;
    let bar = super::progress_bar(duration.as_secs() as usize, "seconds");
    let outcomes = thread::scope(|scope| {
        let unfinished = soakers.iter().filter(|soaker| soaker.record().seconds() < soaker.seconds);
        let threads = Vec::from_iter(unfinished.map(|soaker| scope.spawn(|| soaker.run(options))));
        let (mut saved, mut logged) = (Instant::now(), Instant::now());
        while threads.iter().any(|thread| !thread.is_finished()) {
            thread::sleep(Duration::from_millis(50));
            if saved.elapsed() < CHECKPOINT_INTERVAL {
                continue;
            }
            saved = Instant::now();
            // A failed save does not stop the soak: the disk may have space again by the next checkpoint.
            save().unwrap_or_else(|refusal| bar.suspend(|| super::complain!("{}", refusal.message)));
            let lines = soakers.iter().map(Soaker::record).map(|soak| format!("{}: {}", soak.label(), soak.outcome()));
            let lines = Vec::from_iter(lines);
            bar.set_position(soakers.iter().map(|soaker| soaker.record().seconds() as u64).max().unwrap_or(0));
            bar.set_message(lines.join("; "));
            if bar.is_hidden() && logged.elapsed() >= LOG_INTERVAL {
                logged = Instant::now();
                super::complain!("{}", lines.join("\n"));
            }
        }
        Vec::from_iter(threads.into_iter().map(joined))
    });
    bar.finish_and_clear();
    save()?;
    outcomes.into_iter().collect()
}

fn lock(path: &Path) -> Result<Lock, Refusal> {
    Lock::at_once(path).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => {
            let problem = format!("another soak is writing {}", path.display());
            Refusal::with_help((problem, "wait for it, or choose another --report"))
        }
        _ => Refusal::unwritable(path, error),
    })
}

/// Goes on with the soak in `path` if it is of the same work. Any other that has ended gets a new name.
fn take_up_earlier(path: &Path, must_resume: bool, report: &mut Report, soakers: &[Soaker]) -> Result<(), Refusal> {
    if !must_resume && (is_stream(path) || !path.metadata().is_ok_and(|file| file.len() > 0)) {
        return Ok(());
    }
    let (earlier, mut resumed) = (Report::read(path).map_err(Refusal::bad_input)?, report.clone());
    provenance::add_files_of(&mut resumed, &earlier);
    match difference(&earlier, &resumed, soakers) {
        None => {
            *report = resumed;
            soakers.iter().zip(earlier.soaks).for_each(|(soaker, soak)| resume(soaker, soak));
            Ok(())
        }
        Some(problem) if must_resume || earlier.soaks.iter().any(Soak::was_cut_short) => {
            let help = "repeat its command on the same files, or remove it, or choose another --report";
            Err(Refusal::with_help((format!("cannot resume the soak in {}: {problem}", path.display()), help)))
        }
        Some(_) if earlier.soaks.is_empty() => Ok(()),
        Some(_) => set_aside(path).map_err(|error| Refusal::unwritable(path, error)),
    }
}

/// How the `earlier` soak differs from the one that is about to run.
fn difference(earlier: &Report, now: &Report, soakers: &[Soaker]) -> Option<String> {
    let trials = soakers.iter().map(|soaker| soaker.record().trials.clone());
    let is_same_work = earlier.soaks.iter().map(|soak| soak.trials.clone()).eq(trials);
    if !is_same_work || (earlier.seed, earlier.depth) != (now.seed, now.depth) {
        return Some("it is of other trials, or another seed or depth".into());
    }
    let both = [("the checkpoint".to_owned(), earlier.clone()), ("this run".to_owned(), now.clone())];
    shared_devices_and_sources(&both).err().map(|(problem, _)| problem)
}

fn resume(soaker: &Soaker, soak: Soak) {
    let (label, done) = (soak.label(), format_duration(soak.seconds()));
    match soak.seconds() < soaker.seconds {
        true => say!("{label}: resuming after {done}"),
        false => say!("{label}: already soaked for {done}, so nothing more runs"),
    }
    *soaker.record() = Soak { planned_seconds: soak.planned_seconds.max(soaker.seconds), ..soak };
}

/// Renames a record to the first free name of `soak.json.1`, `soak.json.2` and so on, which `*.json` does not match.
fn set_aside(path: &Path) -> io::Result<()> {
    let path = if path.is_symlink() { path.canonicalize()? } else { path.into() };
    let mut names = (1u64..).map(|number| path.with_added_extension(number.to_string()));
    let kept = names.find(|name| !name.exists()).expect("the numbers do not end");
    fs::rename(&path, &kept)?;
    say!("the earlier soak, of other trials or files, is now {}", kept.display());
    Ok(())
}
