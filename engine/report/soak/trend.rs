//! Tells a leak from warm-up: a cache fills and levels off, while a leak keeps growing at the same rate.

use std::fmt;

use super::{Sample, SoakSegment};
use crate::worker::Resource;

const WINDOWS: usize = 5;
const MIN_SAMPLES: usize = 4 * WINDOWS;
/// Growth that lasts this many seconds is reason to stop the soak.
const CONCLUSIVE: f64 = 40.0;

pub struct Growth {
    pub resource: Resource,
    from: u64,
    to: u64,
    seconds: f64,
    pub is_conclusive: bool,
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Growth { resource, from, to, seconds, .. } = *self;
        write!(f, "{} grew from {} to {} in {seconds:.1} s", resource.name(), resource.show(from), resource.show(to))
    }
}

/// The smallest rise between two windows that is not noise.
fn min_step(resource: Resource) -> u64 {
    match resource {
        Resource::HeapBytes | Resource::DeviceBytes => 32 << 10,
        Resource::ResidentBytes | Resource::MappedBytes => 1 << 20,
        Resource::Threads | Resource::Handles => 1,
    }
}

/// The times and amounts of one resource.
fn series(samples: &[Sample], resource: Resource) -> Vec<(f64, u64)> {
    samples.iter().filter_map(|sample| Some((sample.at, *sample.usage.get(&resource)?))).collect()
}

/// Whether each window's minimum is at least the previous window's median, and the rise has not slowed by half. The
/// first window is skipped as warm-up.
fn is_steady_rise(series: &[(f64, u64)], min_step: u64) -> bool {
    if series.len() < MIN_SAMPLES {
        return false;
    }
    let floor_and_median = |window: &[(f64, u64)]| {
        let mut amounts = Vec::from_iter(window.iter().map(|(_, amount)| *amount));
        amounts.sort_unstable();
        (amounts[0], amounts[amounts.len() / 2])
    };
    let windows =
        Vec::from_iter(series.rchunks_exact(series.len() / WINDOWS).take(WINDOWS - 1).rev().map(floor_and_median));
    let step = |pair: &[(u64, u64)]| if pair[1].0 >= pair[0].1 { pair[1].0 - pair[0].0 } else { 0 };
    let steps = Vec::from_iter(windows.windows(2).map(step));
    steps.iter().all(|&step| step >= min_step) && steps[steps.len() - 1] >= steps[0] / 2
}

impl SoakSegment {
    fn warm_samples(&self) -> &[Sample] {
        &self.samples[self.samples.partition_point(|sample| self.warm_at.is_none_or(|warm_at| sample.at < warm_at))..]
    }

    pub(super) fn has_trend(&self) -> bool {
        series(self.warm_samples(), Resource::ResidentBytes).len() >= MIN_SAMPLES
    }

    pub fn leaks(&self) -> Vec<Growth> {
        let resources = self.samples.first().into_iter().flat_map(|sample| sample.usage.keys());
        resources.filter_map(|&resource| self.runaway(resource).or_else(|| self.trend(resource))).collect()
    }

    /// Detects growth so fast that it would hit a system limit, and level off, before it showed as a trend.
    fn runaway(&self, resource: Resource) -> Option<Growth> {
        let (samples, most) = match resource {
            Resource::Threads | Resource::Handles => (&self.samples[..], 500),
            // Mapped memory costs nothing until it is touched, and leaked threads map gigabytes.
            Resource::MappedBytes => return None,
            _ => (self.warm_samples(), 2 << 30),
        };
        let growth = Growth::over(&series(samples, resource), resource)?;
        (growth.to.saturating_sub(growth.from) > most).then_some(Growth { is_conclusive: true, ..growth })
    }

    /// Detects steady growth over the whole run, or over its last quarter for a leak that starts late.
    fn trend(&self, resource: Resource) -> Option<Growth> {
        let whole = series(self.warm_samples(), resource);
        let rise = |series: &[_]| Growth::over(series, resource).filter(|_| is_steady_rise(series, min_step(resource)));
        rise(&whole).or_else(|| rise(&whole[whole.len() * 3 / 4..]).filter(|growth| growth.is_conclusive))
    }
}

impl Growth {
    fn over(series: &[(f64, u64)], resource: Resource) -> Option<Growth> {
        let (&(start, from), &(end, to)) = (series.first()?, series.last()?);
        Some(Growth { resource, from, to, seconds: end - start, is_conclusive: end - start >= CONCLUSIVE })
    }
}

#[cfg(test)]
mod tests {
    use kernspec_oracles::random::Key;

    use super::*;

    const HOUR: f64 = 3600.0;

    /// Whether a one-hour run counts as leaking, given its heap size in MiB as a function of seconds.
    fn leaks(heap: impl Fn(f64) -> f64) -> bool {
        let mut sitting = SoakSegment { warm_at: Some(10.0), ..SoakSegment::default() };
        while sitting.seconds < HOUR {
            sitting.add_sample([(Resource::HeapBytes, (heap(sitting.seconds) * 1048576.0) as u64)].into());
            sitting.seconds += 0.5;
        }
        assert!((200..=256).contains(&sitting.samples.len()));
        !sitting.leaks().is_empty()
    }

    fn noise(seed: u64, at: f64) -> f64 {
        (Key(seed).with_text(&at.to_string()).0 % 1000) as f64 / 1000.0
    }

    #[test]
    fn steady_late_and_stepped_growth_are_leaks() {
        assert!(leaks(|at| 50.0 + at / HOUR));
        assert!(leaks(|at| 50.0 + (at - 0.7 * HOUR).max(0.0) / 100.0));
        assert!(leaks(|at| 64.0 * (at / 500.0).floor()));
        assert!(leaks(|at| 50.0 + at / 100.0 + 8.0 * noise(0, at)));
    }

    #[test]
    fn a_cache_that_fills_a_single_step_and_noise_are_not() {
        assert!(!leaks(|at| at.min(0.5 * HOUR) / 10.0));
        assert!(!leaks(|at| 100.0 * (1.0 - (-at / 300.0).exp())));
        assert!(!leaks(|at| if at < 0.8 * HOUR { 50.0 } else { 300.0 }));
        assert!((0..40).all(|seed| !leaks(|at| 50.0 + 30.0 * noise(seed, at))));
    }
}
