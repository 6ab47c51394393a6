//! Fills in what a report says of its run, and sees that a run which stops early leaves reports that say so.

use std::path::PathBuf;

use super::options::Options;
use super::provenance::name_from_here;
use crate::refusal::Refusal;
use crate::report::{Report, Selection, is_stream};
use crate::spec;

const UNFINISHED: &str = "it was interrupted, or is still running";

impl Options {
    /// The selection of a run of the specs under `paths`, with no filter.
    pub fn selection(&self, paths: &[PathBuf]) -> Selection {
        Selection {
            paths: paths.iter().map(|path| name_from_here(path)).collect(),
            spec_folders: paths.iter().map(|path| name_from_here(&spec::whole_folder(path))).collect(),
            backends: self.backends.clone(),
            sanitize: self.sanitize,
            no_sanitize: self.no_sanitize,
            huge: self.huge,
            golden: self.golden.as_deref().map(name_from_here),
            require_golden: self.require_golden,
            ..Selection::default()
        }
    }

    /// Marks the reports as unfinished, since a killed process cannot, and then runs the `first_steps` of a run.
    pub fn begin<T>(&self, first_steps: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
        // A stream holds no earlier report, and must get only one.
        let file = |path: &Option<PathBuf>| path.clone().filter(|path| !is_stream(path));
        let files = Options { report: file(&self.report), junit: file(&self.junit), ..self.clone() };
        files.write_stop(UNFINISHED, None)?;
        first_steps().inspect_err(|refusal| _ = self.write_stop(&refusal.message, None))
    }

    /// Writes reports with no results. `run` is as in [`Report`].
    pub fn write_stop(&self, reason: &str, run: Option<String>) -> Result<(), Refusal> {
        let report = Report { stopped: Some(reason.into()), run, ..Report::new(self.seed, self.depth) };
        // If one file cannot be written, the other must still not stay green.
        let json = Options { junit: None, ..self.clone() }.write(&report);
        json.and(Options { report: None, ..self.clone() }.write(&report))
    }

    /// Writes the reports of a run that has ended, with the `refusal` that keeps it from counting.
    pub fn end(&self, report: &mut Report, refusal: Option<Refusal>) -> Result<(), Refusal> {
        report.stopped = refusal.as_ref().map(|refusal| refusal.message.clone()).or(report.stopped.take());
        self.write(report)?;
        refusal.map_or(Ok(()), Err)
    }
}
