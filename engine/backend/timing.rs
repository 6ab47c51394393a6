//! The time that a launch's passes take, without transfers.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Result;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing {
    /// The total for all repeats.
    pub seconds: f64,
    pub clock: Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    Host,
    Device,
}

impl Timing {
    /// Times `work` by the host's clock, so `work` must wait for the device to finish.
    pub fn on_host(work: impl FnOnce() -> Result<()>) -> Result<Timing> {
        let start = Instant::now();
        work().map(|()| Timing { seconds: start.elapsed().as_secs_f64(), clock: Clock::Host })
    }

    pub fn on_device(seconds: f64) -> Timing {
        Timing { seconds, clock: Clock::Device }
    }
}
