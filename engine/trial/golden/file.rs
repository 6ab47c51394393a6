//! A golden file: one line for each dtype's reference, and one for each kernel, dtype and device.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, io};

use approx::abs_diff_eq;
use serde::{Deserialize, Serialize};

use crate::judge::Metrics;
use crate::report::replace;
use crate::spec::read_text;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GoldenFile {
    format: u32,
    /// By dtype.
    pub reference: BTreeMap<String, Summary>,
    pub metrics: BTreeMap<String, Entry>,
}

/// The reference on one small case, so that a change in the formula or in the oracle shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Summary {
    pub generator: u32,
    /// A digest of all in the spec that bears on cases and verdicts.
    pub spec: String,
    /// Of the finite values of all outputs.
    pub sum: f64,
    pub norm: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub generator: u32,
    /// A digest of the spec and of the ids of the cases that were measured.
    pub cases: String,
    pub worst_ulp: f64,
    pub rms: f64,
    pub bound_used: f64,
    /// The kernel's rounding sites.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<String>,
    /// The spec's own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
}

impl Summary {
    pub fn agrees_with(&self, other: &Summary) -> bool {
        let epsilon = 1e-7 * self.norm;
        (self.generator, &self.spec) == (other.generator, &other.spec)
            && abs_diff_eq!(self.sum, other.sum, epsilon = epsilon)
            && abs_diff_eq!(self.norm, other.norm, epsilon = epsilon)
    }
}

impl Entry {
    pub fn accuracy(&self) -> Metrics {
        Metrics { worst_ulp: self.worst_ulp, rms: self.rms, bound_used: self.bound_used }
    }
}

impl GoldenFile {
    /// A file that does not exist has no entries.
    pub fn read(path: &Path) -> Result<GoldenFile, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let shown = path.display();
        let damaged = |cause: &dyn fmt::Display| {
            format!(
                "the golden {shown} is damaged: {}\nit was left as it is: restore it from version control, or delete it and bless again",
                cause.to_string().trim_end()
            )
        };
        let text = match read_text(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(GoldenFile { format: FORMAT, reference: BTreeMap::new(), metrics: BTreeMap::new() });
            }
            text => text.map_err(|error| damaged(&error))?,
        };
        let Versioned { format } = toml::from_str(&text).map_err(|error| damaged(&error))?;
        if format != FORMAT {
            return Err(format!(
                "the golden {shown} has the format {format}, and this kernspec reads {FORMAT}: upgrade kernspec"
            ));
        }
        let file: GoldenFile = toml::from_str(&text).map_err(|error| damaged(&error))?;
        // No measurement is worse than a NaN or an infinity, so such an entry could never fail.
        let is_sound = |entry: &Entry| {
            [entry.worst_ulp, entry.rms, entry.bound_used].iter().all(|value| (0.0..f64::INFINITY).contains(value))
        };
        match file.metrics.iter().find(|(_, entry)| !is_sound(entry)) {
            Some((key, _)) => Err(damaged(&format!("the metrics of `{key}` must be finite and not negative"))),
            None => Ok(file),
        }
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        replace(path, self.to_string().as_bytes())
    }
}

fn section(f: &mut fmt::Formatter, name: &str, lines: &BTreeMap<String, impl Serialize>) -> fmt::Result {
    writeln!(f, "\n[{name}]")?;
    lines.iter().try_for_each(|(key, line)| {
        writeln!(f, "{} = {}", toml::Value::from(key.as_str()), toml::Value::try_from(line).map_err(|_| fmt::Error)?)
    })
}

impl fmt::Display for GoldenFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "# Measured by kernspec. Blessing rewrites this file.\nformat = {}", self.format)?;
        section(f, "reference", &self.reference)?;
        section(f, "metrics", &self.metrics)
    }
}
