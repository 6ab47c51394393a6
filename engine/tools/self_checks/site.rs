//! Where a check runs: one device, and a folder that its specs and kernels are unpacked into.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Finding, Unmet};
use crate::backend::Class;
use crate::launch::Target;
use crate::plan::Depth;
use crate::report::{Failure, Status, TrialReport, make_scratch};
use crate::spec::{FailureKind, catalogue, discover};
use crate::trial::load::load;
use crate::trial::{Front, Options, Trial, listing};

/// Texts to replace, in each of a check's files.
pub type Edits<'a> = &'a [(&'a str, &'a str)];

pub struct Site<'a> {
    pub target: &'a Arc<Target>,
    pub options: Options,
    /// It stays, so that a failure's replay finds its spec.
    pub folder: PathBuf,
    pub report: TrialReport,
}

pub fn failed(kind: FailureKind, message: impl Into<String>) -> Unmet {
    Unmet::Failed(Failure::new(kind, message.into()).into())
}

impl<'a> Site<'a> {
    pub fn new(check: &str, target: &'a Arc<Target>, options: &Options, report: TrialReport) -> Site<'a> {
        let folder = options.failures.join("checks").join(target.name().replace(':', "-")).join(check);
        // These test the device, and some of their kernels rely on its own ordering of memory.
        let unsanitized = Options { sanitize: false, no_sanitize: true, ..options.clone() };
        let options = Options { depth: Depth::Quick, golden: Some(folder.join("golden")), ..unsanitized };
        Site { target, options, folder, report }
    }

    pub fn write(&self, name: &str, text: &str) -> Finding {
        let path = self.folder.join(name);
        let written = make_scratch(&self.options.failures)
            .and_then(|()| std::fs::create_dir_all(&self.folder))
            .and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| failed(FailureKind::Build, format!("cannot write {}: {error}", path.display())))
    }

    /// The spec's trial on this device, or the engine's reason to refuse the spec.
    pub fn load(&self, spec: &str, edits: Edits) -> Result<Result<Trial, String>, Unmet> {
        for (name, text) in
            catalogue::SELF_CHECKS.iter().filter(|(name, _)| name.starts_with(spec) || name.ends_with(".h"))
        {
            self.write(name, &edits.iter().fold((*text).to_owned(), |text, (old, new)| text.replace(old, new)))?;
        }
        let locations = discover(&self.folder.join(format!("{spec}.toml")))
            .map_err(|message| failed(FailureKind::Build, message))?;
        let spec = match load(locations, &Front::CommandLine) {
            Ok(mut specs) => specs.remove(0),
            Err(refusal) => return Ok(Err(refusal.message)),
        };
        // A framework would compute the formula, and so show nothing of the kernel.
        let is_own = |trial: &Trial| trial.kernel().language().is_some() || !spec.is_for_own_kernels();
        let trial = listing::trials_on(&spec, self.target, &self.options).into_iter().find(is_own);
        let trial = trial.ok_or_else(|| Unmet::Ignored("it runs no kernel that could use this".into()))?;
        trial.target.as_ref().map_err(|reason| Unmet::Ignored(reason.clone()))?;
        Ok(Ok(trial))
    }

    pub fn must_pass(&mut self, spec: &str, edits: Edits) -> Result<Trial, Unmet> {
        let trial = self.load(spec, edits)?.map_err(|message| failed(FailureKind::Oracle, message))?;
        let done = trial.run(&self.options).report;
        self.report.cases += done.cases;
        self.report.elements += done.elements;
        self.report.unchecked += done.unchecked;
        done.failure.map_or(Ok(trial), |failure| Err(Unmet::Failed(failure.into())))
    }

    /// The kind of failure that a spec ends in. One that is refused counts as `oracle`.
    pub fn failure_of(&self, spec: &str, edits: Edits) -> Result<Option<FailureKind>, Unmet> {
        let Ok(trial) = self.load(spec, edits)? else { return Ok(Some(FailureKind::Oracle)) };
        let done = trial.run(&Options { stops_at_first_failure: true, ..self.options.clone() }).report;
        Ok(done.failure.map(|failure| failure.kind).filter(|_| done.status == Status::Failed))
    }

    /// `what` is the fault that the edits make.
    pub fn must_fail(&mut self, what: &str, spec: &str, edits: Edits, kinds: &[FailureKind]) -> Finding {
        match self.failure_of(spec, edits)? {
            Some(kind) if kinds.contains(&kind) => {
                self.report.caught.push(what.into());
                Ok(())
            }
            Some(kind) => {
                Err(failed(FailureKind::Vacuous, format!("{what} failed with `{kind}`, which is not its fault")))
            }
            None => Err(failed(FailureKind::Vacuous, format!("{what} was not caught"))),
        }
    }

    /// The same for one of the faults that a kernel has a number for.
    pub fn must_catch(&mut self, what: &str, spec: &str, fault: u8, kinds: &[FailureKind]) -> Finding {
        self.must_fail(what, spec, &[("FAULT = 0", &format!("FAULT = {fault}"))], kinds)
    }

    /// A GPU may happen to run a racing kernel in the right order.
    pub fn shows_races(&self) -> bool {
        self.target.device.class == Class::Diagnostic
    }
}
