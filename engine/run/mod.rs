//! Drives trials: picks devices, launches each case, has it judged, and explains a failure.

mod bench;
pub mod checks;
pub mod compile;
pub mod golden;
mod huge;
mod known;
pub mod listing;
pub mod load;
pub mod mutate;
pub mod options;
mod replay;
mod soak;
pub mod sources;
mod sweep;
mod tally;
mod trial;

pub use bench::Untimed;
pub use listing::Listing;
pub use mutate::Fate;
pub use options::{Front, Options};
pub use soak::Soaker;
pub use sweep::Sweeper;
pub use trial::{Outcome, Trial};
