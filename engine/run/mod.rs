//! Drives trials: picks devices, launches each case, has it judged, and explains a failure.

mod bench;
pub mod checks;
pub mod mutate;
mod soak;
mod sweep;

pub use bench::Untimed;
pub use mutate::Fate;
pub use soak::Soaker;
pub use sweep::Sweeper;
