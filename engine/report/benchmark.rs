//! The timing of a kernel that has passed, and the table that shows timings.

use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::backend::Clock;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Benchmark {
    pub case: String,
    /// The median time of one launch, without transfers.
    pub seconds: f64,
    /// The interquartile range, as a fraction of the median.
    pub spread: f64,
    pub samples: usize,
    pub clock: Clock,
    pub build_seconds: f64,
    /// The rest of a launch's time: mostly copies to and from the device.
    pub transfer_seconds: f64,
    /// The bytes that one launch reads and writes.
    pub bytes: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flops: Option<f64>,
    /// The trial against which the speedup is measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speedup: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_speedup: Option<f64>,
}

impl Benchmark {
    /// Whether a required speedup was missed, or could not be measured.
    pub fn falls_short(&self) -> bool {
        self.least_speedup.is_some_and(|least| self.speedup.is_none_or(|speedup| speedup < least))
    }

    fn speedup_text(&self) -> String {
        let measured = self.speedup.map_or(String::new(), |speedup| format!("{}×", three_digits(speedup)));
        match self.least_speedup {
            Some(least) if self.speedup.is_none() => format!("NO BASELINE for its {least}×"),
            Some(least) if self.falls_short() => format!("{measured}, BELOW its {least}×"),
            Some(least) => format!("{measured}, of at least {least}×"),
            None => measured,
        }
    }
}

/// Tabulates (trial name, benchmark) pairs. `None` if there are none.
pub fn benchmark_table<'a>(benchmarks: impl Iterator<Item = (&'a String, &'a Benchmark)>) -> Option<Table> {
    let heading = ["trial", "case", "median", "spread", "clock", "rate", "speedup", "transfers", "build"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (trial, timed) in benchmarks {
        let (amount, unit) = timed.flops.map_or((timed.bytes, "GB/s"), |flops| (flops, "GFLOP/s"));
        rows.push(vec![
            trial.clone(),
            timed.case.rsplit_once(',').map_or("", |(settings, _)| settings).into(),
            duration(timed.seconds),
            format!("{:.0}%", 100.0 * timed.spread),
            if timed.clock == Clock::Host { "host" } else { "device" }.into(),
            format!("{} {unit}", three_digits(amount / timed.seconds / 1e9)),
            timed.speedup_text(),
            duration(timed.transfer_seconds),
            duration(timed.build_seconds),
        ]);
    }
    (rows.len() > 1).then_some(Table { title: "Benchmarks", rows })
}

fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (unit, name) = units.into_iter().find(|(unit, _)| seconds >= *unit).unwrap_or((1e-9, "ns"));
    format!("{} {name}", three_digits(seconds / unit))
}

fn three_digits(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 5.0) as usize)
}
