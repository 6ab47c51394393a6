//! Drives trials: picks devices, launches each case, has it judged, and explains a failure.

mod bench;
pub mod bind;
mod buffers;
pub mod checks;
mod composite;
mod decoy;
mod examination;
mod examiner;
mod explain;
mod framework;
pub mod golden;
mod habits;
mod huge;
mod inspect;
mod known;
mod launcher;
pub mod listing;
pub mod load;
mod metrics;
pub mod mutate;
pub mod options;
mod poison;
mod soak;
pub mod source;
pub mod sources;
mod standard;
mod steps;
mod sweep;
mod tally;
pub mod targets;
mod trial;
mod undecided;
pub mod wiring;

use std::io;
use std::path::Path;

pub use bench::Untimed;
pub use listing::Listing;
pub use mutate::Fate;
pub use options::{Front, Options};
pub use soak::Soaker;
pub use sweep::Sweeper;
pub use targets::{Target, Wanted};
pub use trial::{Outcome, Trial};

/// Why a run did not start, or did not count.
#[derive(Debug)]
pub struct Refusal {
    pub exit_code: u8,
    /// Ready to print.
    pub message: String,
}

impl Refusal {
    /// A bad spec, or bad usage.
    pub fn bad_input(message: impl Into<String>) -> Refusal {
        Refusal { exit_code: 2, message: message.into() }
    }

    /// Bad input, as what is wrong and then the fix.
    pub fn with_help((problem, help): (String, &str)) -> Refusal {
        Refusal::bad_input(format!("error: {problem}\n  = help: {help}"))
    }

    pub fn unwritable(path: &Path, error: io::Error) -> Refusal {
        let help = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space; what the file held is kept",
            _ => "give a path in a folder that you can write to",
        };
        Refusal::with_help((format!("cannot write {}: {error}", path.display()), help))
    }

    /// A required backend is missing, or nothing ran.
    pub fn unmet(message: impl Into<String>) -> Refusal {
        Refusal { exit_code: 3, message: message.into() }
    }
}

/// Maps `items` on up to `threads` threads, which take them in order. Not rayon's: these block on workers.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = std::sync::atomic::AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, std::sync::atomic::Ordering::Relaxed)).filter(|&index| index < items.len());
    let drain = || std::iter::from_fn(take).map(|index| (index, work(&items[index]))).collect::<Vec<_>>();
    let mut results: Vec<(usize, R)> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads.min(items.len())).map(|_| scope.spawn(drain)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
