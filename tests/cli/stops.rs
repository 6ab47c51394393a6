//! Tests that a run which stops early, or cannot write, never looks as if it had passed.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use crate::{KERNSPEC, Project, snapshot};

const TEST: &str = "test --depth quick --junit report.xml";

fn after_a_green_run() -> Project {
    let project = Project::right_scale();
    project.kernspec(TEST).exits(0);
    assert!(!says_it_stopped(&project, ""));
    project
}

fn says_it_stopped(project: &Project, reason: &str) -> bool {
    let (json, xml) = (project.read("report.json"), project.read("report.xml"));
    json.contains("\"stopped\"") && xml.contains("errors=\"1\"") && json.contains(reason) && xml.contains(reason)
}

#[test]
fn a_refusal_replaces_the_last_green_reports() {
    let stops = [
        (format!("{TEST} nowhere"), 2, "cannot read nowhere"),
        (format!("{TEST} --filter none"), 3, "nothing ran"),
        (format!("{TEST} --backend cuda:99"), 3, "is required"),
        (format!("{TEST} --checks --backend cuda:99"), 3, "is required"),
        ("test --oops --junit=report.xml".into(), 2, "--oops"),
        ("merge none.json --out report.json --junit report.xml".into(), 2, "none.json"),
    ];
    for (line, code, reason) in stops {
        let project = after_a_green_run();
        project.kernspec(&line).exits(code);
        assert!(says_it_stopped(&project, reason), "{line}");
    }
}

#[test]
fn the_report_of_a_bad_spec_is_no_evidence() {
    let snapshot = snapshot!();
    let project = after_a_green_run();
    project.append("specs/op.toml", "oops = 1\n");
    project.kernspec(TEST).exits(2);
    assert!(says_it_stopped(&project, "oops"));
    for line in ["merge report.json --out all.json", "certify report.json --out out", "coverage report.json"] {
        project.kernspec(line).exits(2).record(&snapshot);
    }
}

#[test]
fn a_killed_run_leaves_reports_that_say_so() {
    let project = after_a_green_run();
    let hangs = "#include <stdio.h>\nvoid f(float *x, float *y, int n) { fopen(\"started\", \"w\"); for (;;); }";
    project.write("specs/kernel.c", hangs);
    let mut child = project.command(KERNSPEC.as_ref(), TEST).stdout(Stdio::null()).spawn().unwrap();
    while !project.folder.join("started").exists() && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(20));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(says_it_stopped(&project, "interrupted"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_standard_output_is_a_failure() {
    let project = after_a_green_run();
    for line in ["coverage report.json --format json", TEST, "schema", "--help"] {
        let full = std::fs::File::create("/dev/full").unwrap();
        let output = project.command(KERNSPEC.as_ref(), line).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{line}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output"), "{line}");
    }
}

#[test]
fn junit_has_only_characters_that_xml_allows() {
    let body = r#"fputs("\xef\xbf\xbf \xef\xbf\xbe \x01 printed\n", stderr); abort();"#;
    let project = Project::right_scale();
    let source = format!("#include <stdio.h>\n#include <stdlib.h>\nvoid f(float *x, float *y, int n) {{ {body} }}");
    project.write("specs/kernel.c", source);
    project.kernspec(TEST).exits(1);
    let xml = project.read("report.xml");
    assert!(xml.contains(" printed") && !xml.contains(['\u{ffff}', '\u{fffe}', '\x01']), "{xml}");
}
