//! Reads and writes a report as JSON.

use std::path::Path;
use std::{fmt, fs, io};

use serde::Deserialize;

use super::{FORMAT, Lock, Report, is_stream, keep_soaks, replace};
use crate::spec::read_text_within;

const MAX_BYTES: u64 = 256 << 20;

impl Report {
    /// Reads a report. The error is a complete message for the user.
    pub fn read(path: &Path) -> Result<Report, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let refuse = |problem: &dyn fmt::Display, help: &str| {
            format!("error: cannot read the report {}: {problem}\n  = help: {help}", path.display())
        };
        let unreadable =
            |problem: &dyn fmt::Display| refuse(problem, "write one with `kernspec test --report FILE.json`");
        let text = read_text_within(path, MAX_BYTES).map_err(|error| unreadable(&error))?;
        match serde_json::from_str(&text).map_err(|error| unreadable(&error))? {
            Versioned { format: FORMAT } => serde_json::from_str(&text).map_err(|error| unreadable(&error)),
            Versioned { format } => Err(refuse(&format!("its format is {format}, not {FORMAT}"), "upgrade kernspec")),
        }
    }

    /// Writes the JSON, keeping the trials that other processes of the same run have already written.
    pub fn write_json(&self, path: &Path) -> io::Result<()> {
        let is_shared = self.run.is_some() && !is_stream(path);
        let _lock = is_shared.then(|| Lock::wait_for(path)).transpose()?;
        keep_soaks(path, &self.soaks)?;
        let mut whole = self.clone();
        // A file from any other run is overwritten.
        let earlier = is_shared.then(|| serde_json::from_slice::<Report>(&fs::read(path).ok()?).ok()).flatten();
        if let Some(earlier) = earlier.filter(|earlier| earlier.run == self.run) {
            // The first process lists the whole run. Each later one is told only its own trial.
            (whole.selections, whole.stopped) = (earlier.selections, earlier.stopped.or(whole.stopped));
            whole.devices.extend(earlier.devices);
            whole.absent.extend(earlier.absent);
            if whole.listed.len() < earlier.listed.len() {
                whole.listed = earlier.listed;
            }
            // A file that changed during the run keeps its first digest, and so shows as changed.
            if let (Some(now), Some(mut then)) = (&mut whole.provenance, earlier.provenance) {
                then.sources.absorb(now.sources.clone()).ok();
                *now = then;
            }
            whole
                .trials
                .extend(earlier.trials.into_iter().filter(|old| self.trials.iter().all(|new| new.name != old.name)));
            whole.trials.sort_by(|a, b| a.name.cmp(&b.name));
        }
        replace(path, (serde_json::to_string_pretty(&whole)? + "\n").as_bytes())
    }
}
