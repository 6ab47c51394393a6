//! What runs trials for another purpose than a verdict: benchmarks, soaks, sweeps, mutation and the self-checks.

mod bench;
pub mod mutate;
pub mod self_checks;
mod soak;
mod sweep;

pub use bench::Untimed;
pub use mutate::Fate;
pub use soak::Soaker;
pub use sweep::Sweeper;
