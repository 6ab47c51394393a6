//! The results of a soak on one device: iterations, errors and resource samples.

mod stored;
mod trend;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use stored::{keep_soaks, stored_soaks};
pub use trend::Growth;

use super::Failure;
use crate::worker::Usage;

const MAX_SAMPLES: usize = 256;
const KEPT_ERRORS: usize = 20;
const MIN_INTERVAL: f64 = 0.05;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Soak {
    pub backend: String,
    /// The array library, for the worker that runs Python kernels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrays: Option<String>,
    pub planned_seconds: f64,
    /// The trials being soaked. Each round runs all their cases, except known failures.
    pub trials: BTreeSet<String>,
    /// The seed for the next round's data.
    pub next_seed: u64,
    /// The first few failing cases. `further_errors` counts the rest.
    pub errors: Vec<SoakError>,
    pub further_errors: u64,
    /// One entry for each worker process: the first, and another each time the soak was resumed.
    pub sittings: Vec<SoakSegment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SoakError {
    pub trial: String,
    pub seed: u64,
    #[serde(flatten)]
    pub failure: Failure,
}

/// An uninterrupted part of a soak, in one worker process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SoakSegment {
    pub seconds: f64,
    /// The number of cases judged.
    pub iterations: u64,
    /// The end of the warm-up: the time by which every case had run once, building every kernel and filling every pool.
    pub warm_at: Option<f64>,
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub at: f64,
    pub usage: Usage,
}

impl SoakSegment {
    pub fn wants_sample(&self) -> bool {
        self.samples.last().is_none_or(|last| self.seconds - last.at >= MIN_INTERVAL)
    }

    /// Adds a sample. The newest is always kept, and older ones are thinned out so that they stay evenly spaced.
    pub fn add_sample(&mut self, usage: Usage) {
        if let [.., earlier, last] = &self.samples[..]
            && last.at - earlier.at < last.at / MAX_SAMPLES as f64
        {
            self.samples.pop();
        }
        if self.samples.len() == MAX_SAMPLES {
            let gap = |&at: &usize| ((self.samples[at + 1].at - self.samples[at - 1].at) * 1e3) as u64;
            self.samples.remove((1..MAX_SAMPLES - 1).min_by_key(gap).unwrap_or(1));
        }
        self.samples.push(Sample { at: (self.seconds * 1e3).round() / 1e3, usage });
    }
}

impl Soak {
    pub fn label(&self) -> String {
        self.arrays.as_ref().map_or(self.backend.clone(), |arrays| format!("{} with {arrays}", self.backend))
    }

    pub fn seconds(&self) -> f64 {
        self.sittings.iter().map(|sitting| sitting.seconds).sum()
    }

    pub fn iterations(&self) -> u64 {
        self.sittings.iter().fold(0, |sum, sitting| sum.saturating_add(sitting.iterations))
    }

    pub fn error_count(&self) -> u64 {
        self.further_errors.saturating_add(self.errors.len() as u64)
    }

    pub fn add_error(&mut self, error: SoakError) {
        if self.errors.len() < KEPT_ERRORS { self.errors.push(error) } else { self.further_errors += 1 }
    }

    pub fn leaks(&self) -> Vec<Growth> {
        self.sittings.iter().flat_map(SoakSegment::leaks).collect()
    }

    /// Whether a leak could have been seen: some worker ran long enough after warm-up, and its memory was measurable.
    pub fn has_trend(&self) -> bool {
        self.sittings.iter().any(SoakSegment::has_trend)
    }

    pub fn has_failed(&self) -> bool {
        self.error_count() > 0 || !self.leaks().is_empty()
    }

    pub fn was_cut_short(&self) -> bool {
        self.seconds() < self.planned_seconds && !self.has_failed()
    }

    pub fn growth(&self) -> String {
        match Vec::from_iter(self.leaks().iter().map(Growth::to_string)) {
            leaks if !leaks.is_empty() => format!("LEAKS: {}", leaks.join("; ")),
            _ if self.has_trend() => "no growth".into(),
            _ if self.sittings.iter().flat_map(|sitting| &sitting.samples).all(|sample| sample.usage.is_empty()) => {
                "growth not measured".into()
            }
            _ => "growth unknown: too little ran after the warm-up".into(),
        }
    }

    pub fn outcome(&self) -> String {
        let (iterations, errors) = (self.iterations(), self.error_count());
        format!("{iterations} iterations in {}, {errors} errors, {}", format_duration(self.seconds()), self.growth())
    }
}

/// Formats a duration, as in `1h 30m`.
pub fn format_duration(seconds: f64) -> String {
    let whole = seconds as u64;
    let rest = humantime::format_duration(Duration::from_secs(whole % 3600));
    match (whole / 3600, whole % 3600) {
        (0, _) => rest.to_string(),
        (hours, 0) => format!("{hours}h"),
        (hours, _) => format!("{hours}h {rest}"),
    }
}
