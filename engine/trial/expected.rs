//! Lists the trials that a full run of some reports' specs would have, so that what they left out shows.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::options::Front;
use super::{listing, load};
use crate::launch::selection;
use crate::refusal::Refusal;
use crate::report::{Report, TrialReport};
use crate::spec::{self, Spec, catalogue};

pub struct Expected {
    /// Relative to the folder that the runs began in.
    pub spec_folders: BTreeSet<String>,
    pub specs: Vec<Arc<Spec>>,
    /// A placeholder for each trial of `specs`, on the backends that the reports have.
    pub trials: Vec<TrialReport>,
}

impl Expected {
    /// `root` is the folder that the runs began in.
    pub fn of(reports: &[&Report], root: &Path) -> Result<Expected, Refusal> {
        let selections = || reports.iter().flat_map(|report| &report.selections);
        let spec_folders = BTreeSet::from_iter(selections().flat_map(|selection| selection.spec_folders.clone()));
        // Separate runs may each have a spec of the same name, so each folder is loaded alone.
        let mut specs = Vec::new();
        for folder in &spec_folders {
            let locations = spec::discover(&root.join(folder)).map_err(Refusal::bad_input)?;
            specs.extend(load::load(locations, &Front::CommandLine)?);
        }
        if selections().any(|selection| selection.builtin) {
            specs.extend(load::load(catalogue::locations(), &Front::CommandLine)?);
        }
        let backends = BTreeSet::from_iter(reports.iter().flat_map(|report| report.devices.keys().cloned()));
        let mut wanted = selection::wanted(&Vec::from_iter(backends.iter().cloned()))?;
        wanted.retain(|wanted| backends.contains(&wanted.name));
        Ok(Expected { trials: listing::unrun_trials(&specs, &wanted), spec_folders, specs })
    }
}
