//! Checks of a backend's runtime, and of the engine's guards on it. Each also shows that it catches a faulty kernel.

mod hardware;
mod safety;
mod site;

use std::sync::Arc;
use std::time::Instant;

use kernspec_oracles::dtype::Dtype;

use crate::launch::Target;
use crate::report::{Category, Failure, Status, TrialReport};
use crate::trial::Options;
use site::Site;

pub struct Check {
    category: Category,
    name: &'static str,
    about: &'static str,
    run: fn(&mut Site) -> Finding,
}

/// Why a check did not pass.
enum Unmet {
    Failed(Box<Failure>),
    Ignored(String),
}

type Finding = Result<(), Unmet>;

pub fn all() -> impl Iterator<Item = &'static Check> {
    hardware::CHECKS.iter().chain(safety::CHECKS)
}

/// As the `spec` of their trials.
pub fn names() -> Vec<String> {
    all().map(Check::spec).collect()
}

impl Check {
    fn spec(&self) -> String {
        format!("{}/{}", self.category, self.name)
    }

    pub fn trial_name(&self, backend: &str) -> String {
        format!("{}::{}::{backend}", self.spec(), Dtype::U32)
    }

    pub fn run(&self, target: &Arc<Target>, options: &Options) -> TrialReport {
        let (start, name) = (Instant::now(), self.trial_name(target.name()));
        let report = TrialReport::blank(&name, &self.spec(), Dtype::U32, target.name());
        let mut site = Site::new(
            self.name,
            target,
            options,
            TrialReport { about: self.about.into(), category: self.category, ..report },
        );
        let finding = (self.run)(&mut site);
        let report = TrialReport { seconds: start.elapsed().as_millis() as f64 / 1000.0, ..site.report };
        match finding {
            Ok(()) => TrialReport { status: Status::Passed, ..report },
            Err(Unmet::Failed(failure)) => TrialReport { status: Status::Failed, failure: Some(*failure), ..report },
            Err(Unmet::Ignored(reason)) => TrialReport { reason: Some(reason), ..report },
        }
    }
}
