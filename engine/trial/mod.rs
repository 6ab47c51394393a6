//! Trials: lists them, runs and totals their cases, and applies known failures and goldens.

mod benchmarks;
mod budget;
mod cases;
pub mod compile;
mod definition;
mod expected;
pub mod golden;
mod gpu_launches;
pub mod known;
mod large;
pub mod listing;
pub mod load;
mod memory;
pub mod options;
pub mod provenance;
mod recording;
pub mod replay;
pub mod running;
mod rust_files;
mod sanitizer_launches;
mod stand_ins;
mod tally;
mod verdict;

pub use definition::Trial;
pub use expected::Expected;
pub use listing::Listing;
pub use options::{Front, Options};
pub use verdict::Outcome;
