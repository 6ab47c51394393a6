//! `kernspec test --watch`: reruns the trials that each saved file affects.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use super::{Specs, complain, say, test};
use crate::refusal::Refusal;
use crate::report::{Report, Status, file_sha256};
use crate::spec::Location;
use crate::trial::{Front, Listing, Options, Trial, load, provenance};

/// The polling interval. File events are not used, since a GPU machine often has its files on a network mount.
const INTERVAL: Duration = Duration::from_millis(200);

/// A file's modification time and size, or `None` if it does not exist.
type Stamp = Option<(SystemTime, u64)>;

fn stamp(path: &Path) -> Stamp {
    let file = fs::metadata(path).ok()?;
    // A folder's own time changes whenever a report is written in it.
    Some(if file.is_dir() { (SystemTime::UNIX_EPOCH, 0) } else { (file.modified().ok()?, file.len()) })
}

/// The state of one spec as of its last run.
#[derive(Default)]
struct Watched {
    files: BTreeMap<PathBuf, Stamp>,
    /// The trials that have run, and whether each failed. Empty while the spec is invalid.
    failed: BTreeMap<String, bool>,
    /// The headers and modules that each trial has read, in any of its runs.
    files_read: BTreeMap<String, BTreeSet<PathBuf>>,
    is_bad: bool,
}

struct Watcher<'a> {
    specs: &'a Specs,
    options: &'a Options,
    jobs: usize,
    /// Each spec's state, by its path.
    watched: BTreeMap<String, Watched>,
}

pub fn run(specs: &Specs, options: &Options, jobs: usize) -> Result<ExitCode, Refusal> {
    // Fail now on a wrong path or a missing backend, which no edit could fix.
    options.begin(|| specs.locations().and_then(|_| Listing::new(&[], options, |_| true)))?;
    let (mut watcher, mut is_first) = (Watcher { specs, options, jobs, watched: BTreeMap::new() }, true);
    loop {
        // An editor may remove a file for a moment while it saves.
        if specs.locations().is_ok_and(|locations| watcher.rerun_affected(&locations)) | std::mem::take(&mut is_first) {
            watcher.summarise();
        }
        thread::sleep(INTERVAL);
    }
}

impl Watcher<'_> {
    /// Reruns the trials whose files changed, and returns whether anything had.
    fn rerun_affected(&mut self, locations: &[Location]) -> bool {
        let (start, before) = (Instant::now(), self.watched.len());
        let paths = BTreeSet::from_iter(locations.iter().map(Location::to_string));
        self.watched.retain(|path, _| paths.contains(path));
        let (mut has_changed, mut loaded, mut changed) = (self.watched.len() < before, Vec::new(), BTreeSet::new());
        for location in locations {
            let watched = self.watched.entry(location.to_string()).or_default();
            if watched.restamp(location, &mut changed) {
                has_changed = true;
                match load::load(vec![location.clone()], &Front::CommandLine) {
                    Ok(specs) => loaded.extend(specs),
                    Err(refusal) => watched.mark_invalid(location, &refusal),
                }
            }
        }
        if loaded.is_empty() {
            return has_changed;
        }
        match Listing::new(&loaded, self.options, |name| self.specs.keeps(name)) {
            Ok(mut listing) => {
                for spec in &loaded {
                    let is_listed = |name: &String| listing.trials.iter().any(|trial| trial.name == *name);
                    let watched = self.of(&spec.location);
                    watched.is_bad = false;
                    watched.failed.retain(|name, _| is_listed(name));
                }
                listing.trials.retain(|trial| self.is_due(trial, &changed));
                self.run(&listing, start);
            }
            // One of the specs caused the error. Try each alone, so that the others still run.
            Err(_) if loaded.len() > 1 => {
                for spec in &loaded {
                    self.rerun_alone(&spec.location);
                }
            }
            Err(refusal) => self.of(&loaded[0].location).mark_invalid(&loaded[0].location, &refusal),
        }
        true
    }

    fn rerun_alone(&mut self, location: &Location) {
        let mut others = std::mem::take(&mut self.watched);
        self.rerun_affected(std::slice::from_ref(location));
        others.append(&mut self.watched);
        self.watched = others;
    }

    fn of(&mut self, location: &Location) -> &mut Watched {
        self.watched.entry(location.to_string()).or_default()
    }

    /// Whether `trial` must run. Also stamps its files, before the run so that a save during the run is not missed.
    fn is_due(&mut self, trial: &Trial, changed: &BTreeSet<PathBuf>) -> bool {
        let files = provenance::files(trial, (!self.options.bless).then_some(self.options));
        let watched = self.of(&trial.spec.location);
        let mut is_due = !watched.failed.contains_key(&trial.name);
        for path in files.into_iter().chain(watched.files_read.get(&trial.name).cloned().unwrap_or_default()) {
            is_due |= changed.contains(&path) || !watched.files.contains_key(&path);
            watched.files.entry(path).or_insert_with_key(|path| stamp(path));
        }
        is_due
    }

    fn run(&mut self, listing: &Listing, start: Instant) {
        if listing.trials.is_empty() {
            return;
        }
        let selections = vec![self.specs.selection(self.options)];
        let mut report = Report { selections, ..listing.blank_report(self.options) };
        let outcomes = test::run_trials(&listing.trials, self.options, self.jobs);
        for (trial, outcome) in listing.trials.iter().zip(&outcomes) {
            let watched = self.of(&trial.spec.location);
            watched.failed.insert(trial.name.clone(), outcome.report.status == Status::Failed);
            for (path, digest) in provenance::files_read(trial) {
                // A file that was saved during the run gets no stamp, so that it counts as changed.
                watched
                    .files
                    .entry(path.clone())
                    .or_insert_with_key(|path| stamp(path).filter(|_| file_sha256(path) == digest));
                watched.files_read.entry(trial.name.clone()).or_default().insert(path);
            }
        }
        let is_rerun = |name: &String| listing.trials.iter().any(|trial| trial.name == *name);
        let mut results = self.watched.values().flat_map(|watched| &watched.failed);
        let earlier_failure = results.find(|(name, failed)| **failed && !is_rerun(name));
        report.stopped = earlier_failure.map(|(name, _)| format!("{name} failed earlier, and was not run again"));
        if let Err(refusal) = test::conclude(listing, report, outcomes, self.options, start) {
            complain!("{}", refusal.message);
        }
    }

    /// Repeats the outstanding failures, since a rerun covers only the affected trials.
    fn summarise(&self) {
        for (path, watched) in &self.watched {
            if watched.is_bad {
                say!("still bad: {path}");
                let stopped = self.options.write_stop(&format!("the spec {path} is bad"), None);
                stopped.unwrap_or_else(|refusal| complain!("{}", refusal.message));
            }
            watched.failed.iter().filter(|(_, failed)| **failed).for_each(|(name, _)| say!("still failing: {name}"));
        }
        say!("watching for changes; Ctrl-C stops\n");
    }
}

impl Watched {
    /// Whether the spec is new, or one of its files changed since the last call. Adds those files to `changed`.
    fn restamp(&mut self, location: &Location, changed: &mut BTreeSet<PathBuf>) -> bool {
        let mut is_affected = self.files.is_empty();
        location.path.iter().for_each(|path| _ = self.files.entry(path.clone()).or_default());
        for (path, known) in &mut self.files {
            let now = stamp(path);
            if std::mem::replace(known, now) != now {
                is_affected = true;
                changed.insert(path.clone());
            }
        }
        is_affected
    }

    /// Reports an invalid spec, and watches every file that it names, since the fix may be in any, even a new one.
    fn mark_invalid(&mut self, location: &Location, refusal: &Refusal) {
        complain!("{}\n", refusal.message);
        self.is_bad = true;
        self.failed.clear();
        for path in location.named_files() {
            self.files.entry(path).or_insert_with_key(|path| stamp(path));
        }
    }
}
