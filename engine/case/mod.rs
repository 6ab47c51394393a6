//! Runs one case, has it judged, and returns an owned result.

mod batches;
mod gpu_launches;
mod ignored_inputs;
mod large_case;
mod large_check;
mod reach;
mod record;
mod relaunches;
mod result;
mod runner;
pub mod sanitize;
pub mod sliced;
mod stale_cache_probe;
mod steps;
mod thresholds;

pub use batches::Begun;
pub use record::CaseRecord;
pub use result::CaseResult;
pub use runner::{CaseRunner, Drawn, Launched, PreparedCase};
