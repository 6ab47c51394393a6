//! A report as JUnit XML: a suite for each spec, and a test case for each trial and soak.

use std::io;
use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::xml::without_forbidden;
use super::{Report, Soak, Status, format_duration, keep_soaks, replace};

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
        let whole_run = Vec::from_iter(self.soaks.iter().map(soak_case).chain(self.stopped.as_deref().map(stop_case)));
        if !whole_run.is_empty() {
            let mut suite = TestSuite::new("kernspec");
            suite.add_test_cases(whole_run);
            junit.add_test_suite(suite);
        }
        keep_soaks(path, &[])?;
        replace(path, without_forbidden(&junit.to_string().map_err(io::Error::other)?).as_bytes())
    }
}

fn soak_case(soak: &Soak) -> TestCase {
    let (mut status, mut message) = (TestCaseStatus::success(), soak.outcome());
    if soak.has_failed() {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    } else if soak.was_cut_short() {
        status = TestCaseStatus::non_success(NonSuccessKind::Error);
        message += &format!("; stopped short of its {}", format_duration(soak.planned_seconds));
    }
    status.set_message(message);
    TestCase::new(format!("soak on {}", soak.label()), status)
}

fn stop_case(reason: &str) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message("the run stopped early").set_description(reason);
    TestCase::new("the run finishes", status)
}
