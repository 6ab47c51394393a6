//! A report as JUnit XML: a suite for each spec, and a test case for each trial.

use std::io;
use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, Status, replace};

impl Report {
    pub fn write_junit(&self, path: &Path) -> io::Result<()> {
        let mut suites: IndexMap<&str, TestSuite> = IndexMap::new();
        for trial in &self.trials {
            // JUnit has no status for an expected failure. Skipped is closest, since it must not show as a pass.
            let mut status = match trial.status {
                Status::Passed => TestCaseStatus::success(),
                Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Status::Known | Status::Ignored => TestCaseStatus::skipped(),
            };
            status.set_message(trial.outcome());
            if let Some(failure) = &trial.failure {
                status.set_type(failure.kind.to_string()).set_description(&failure.message);
            }
            let mut case = TestCase::new(&trial.name, status);
            case.set_classname(&trial.spec).set_time(Duration::try_from_secs_f64(trial.seconds).unwrap_or_default());
            suites.entry(&trial.spec).or_insert_with(|| TestSuite::new(&trial.spec)).add_test_case(case);
        }
        let mut junit = quick_junit::Report::new("kernspec");
        junit.add_test_suites(suites.into_values());
        replace(path, junit.to_string().map_err(io::Error::other)?.as_bytes())
    }
}
