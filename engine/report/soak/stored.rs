//! Keeps every command from overwriting the record of a soak, which may have taken days.

use std::path::Path;
use std::{fs, io};

use serde::Deserialize;

use super::{Soak, format_duration};
use crate::report::is_stream;

/// The soaks in the file at `path`. A file that is not a report has none.
pub fn stored_soaks(path: &Path) -> Vec<Soak> {
    #[derive(Deserialize)]
    struct Stored {
        soaks: Vec<Soak>,
    }
    let bytes = if is_stream(path) { Vec::new() } else { fs::read(path).unwrap_or_default() };
    serde_json::from_slice::<Stored>(&bytes).map_or(Vec::new(), |stored| stored.soaks)
}

/// Fails if `path` holds a soak that none of `new` contains.
pub fn keep_soaks(path: &Path, new: &[Soak]) -> io::Result<()> {
    let Some(lost) = stored_soaks(path).into_iter().find(|old| !new.iter().any(|new| new.contains(old))) else {
        return Ok(());
    };
    let problem = format!("it holds a soak of {} on {}", format_duration(lost.seconds()), lost.label());
    Err(io::Error::new(io::ErrorKind::ResourceBusy, problem))
}

impl Soak {
    /// Whether this is `earlier`, or that soak at a later time.
    fn contains(&self, earlier: &Soak) -> bool {
        let mut sittings = self.sittings.iter().zip(&earlier.sittings);
        (self.label(), &self.trials) == (earlier.label(), &earlier.trials)
            && self.sittings.len() >= earlier.sittings.len()
            && self.error_count() >= earlier.error_count()
            && sittings.all(|(now, then)| now.seconds >= then.seconds && now.iterations >= then.iterations)
    }
}
