//! The policy file: what a backend must show to be certified.

use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::plan::Depth;
use crate::report::merge::Refused;
use crate::spec::read_text;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Backends that get a status even if no report mentions them.
    pub backends: Vec<String>,
    /// The ids of the operations that must pass. If empty, each backend is held to the specs that are for it.
    pub operations: Vec<String>,
    pub depth: Depth,
    #[serde(rename(deserialize = "soak"), deserialize_with = "seconds")]
    pub soak_seconds: f64,
    pub checks: bool,
    pub speedups: bool,
}

impl Default for Policy {
    fn default() -> Policy {
        let (backends, operations) = Default::default();
        Policy {
            backends,
            operations,
            depth: Depth::Standard,
            soak_seconds: 72.0 * 3600.0,
            checks: true,
            speedups: true,
        }
    }
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let duration = humantime::parse_duration(&String::deserialize(deserializer)?);
    duration
        .map(|duration| duration.as_secs_f64())
        .map_err(|_| de::Error::custom(r#"expected a time, as in "72h" or "0s""#))
}

impl Policy {
    pub fn read(path: &Path) -> Refused<Policy> {
        let help = "a policy may have the keys backends, operations, depth, soak, checks and speedups";
        let refuse = |error: String| (format!("cannot read the policy {}: {}", path.display(), error.trim_end()), help);
        toml::from_str(&read_text(path).map_err(|error| refuse(error.to_string()))?)
            .map_err(|error| refuse(error.to_string()))
    }
}
