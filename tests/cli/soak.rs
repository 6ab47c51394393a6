//! Tests of `kernspec soak`: errors, leaks and checkpoints.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::{EACH, Project, SCALE_SPEC, snapshot};

/// A right kernel that also runs the statements in `also` at each launch.
fn doing(also: &str) -> Project {
    let head = "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\nstatic void *volatile kept;\nstatic int launches;";
    let body = format!("launches++; {also} {EACH} y[i] = 2.5f * x[i];");
    Project::of(SCALE_SPEC, &format!("{head}\nvoid scale(float *x, float *y, int n) {{ {body} }}"))
}

fn soak(report: &Value) -> &Value {
    &report["soaks"][0]
}

#[test]
fn a_cache_that_fills_is_not_a_leak_and_each_round_has_a_new_seed() {
    let run = doing("if (launches < 400) kept = malloc(8192);").kernspec("soak --depth quick --duration 3s");
    run.exits(0).record(&snapshot!());
    assert!(soak(&run.report)["next_seed"].as_u64().unwrap() > 3, "{}", run.text);
    assert_eq!(soak(&run.report)["sittings"].as_array().unwrap().len(), 1);
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_leak_of_a_kibibyte_a_thread_or_a_handle_is_caught() {
    let snapshot = snapshot!();
    let leaks = [
        ("kept = malloc(1024);", "heap grew"),
        ("pthread_t thread; pthread_create(&thread, 0, (void *(*)(void *))pause, 0);", "threads grew"),
        ("kept = (void *)(long)dup(1);", "handles grew"),
    ];
    for (leak, symptom) in leaks {
        snapshot.label(symptom);
        // The wait gives every launch about the same time, however busy the machine is.
        doing(&format!("usleep(1000); {leak}")).kernspec("soak --depth quick --duration 6s").exits(1).record(&snapshot);
    }
}

#[test]
fn a_kernel_that_goes_wrong_or_crashes_only_late_passes_a_test_and_fails_a_soak() {
    let snapshot = snapshot!();
    let project = doing("if (launches > 1000) n--;");
    project.kernspec("test --depth quick").exits(0);
    project.kernspec("soak --depth quick --duration 4s").exits(1).record(&snapshot);
    doing("if (launches > 1000) abort();").kernspec("soak --depth quick --duration 1h").exits(1).record(&snapshot);
}

#[test]
fn a_killed_soak_keeps_its_results_and_resumes_only_on_the_same_kernel() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    let mut child =
        project.command(crate::KERNSPEC.as_ref(), "soak --duration 1h").stdout(Stdio::null()).spawn().unwrap();
    let saved = || {
        let report: Value = serde_json::from_slice(&std::fs::read(project.folder.join("report.json")).ok()?).unwrap();
        Some(soak(&report)["sittings"][0].clone()).filter(|sitting| sitting["iterations"].as_u64() > Some(0))
    };
    while saved().is_none() && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(100));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let first = saved().unwrap();

    let line = format!("soak --duration {}", first["seconds"].as_f64().unwrap() + 0.5);
    project.edit("specs/kernel.c", "2.5f", "2.50f");
    project.kernspec(&line).exits(2).record(&snapshot);
    project.edit("specs/kernel.c", "2.50f", "2.5f");
    let run = project.kernspec(&line);
    run.exits(0).record(&snapshot);
    assert_eq!(soak(&run.report)["sittings"][0], first);
    assert!(soak(&run.report)["sittings"][1]["iterations"].as_u64() > Some(0));
}

#[test]
fn no_command_shortens_or_overwrites_a_record() {
    let snapshot = snapshot!().masking(&[(r"(soak of) \w+", "$1 [time]")]);
    let project = Project::right_scale();
    project.kernspec("test --depth quick --report run.json").exits(0);
    let first = project.kernspec("soak --depth quick --duration 0.3");
    let lines = [
        ("soak --depth quick --duration 0.3", 0),
        ("soak --depth quick --duration 0.1", 0),
        ("soak --duration 0.1 --resume", 2),
        ("test --depth quick", 2),
        ("test --depth quick --report run.json --junit report.json", 2),
        ("test --oops", 2),
        ("merge run.json --out report.json", 2),
    ];
    for (line, code) in lines {
        let run = project.kernspec(line);
        assert_eq!(run.exits(code).report["soaks"], first.exits(0).report["soaks"], "{line}");
    }
    project.kernspec("soak --depth quick --duration 0.3").record(&snapshot);
    project.kernspec("test --depth quick").record(&snapshot);

    let record = project.read("report.json");
    project.edit("specs/kernel.c", "2.5f", "2.50f");
    project.kernspec("soak --depth quick --duration 0.1").exits(0).record(&snapshot);
    assert_eq!(project.read("report.json.1"), record);
}

#[test]
fn a_short_run_or_a_second_process_leaves_a_long_soak_to_go_on() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.kernspec("soak --depth quick --duration 0.2").exits(0);
    let mut long = project.command(crate::KERNSPEC.as_ref(), "soak --depth quick --duration 72h");
    let mut child = long.stdout(Stdio::null()).spawn().unwrap();
    while !project.read("report.json").contains("259200") && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(20));
    }
    let second = project.kernspec("soak --depth quick --duration 0.1");
    child.kill().and_then(|()| child.wait()).unwrap();
    second.exits(2).record(&snapshot);

    let short = project.kernspec("soak --depth quick --duration 0.1");
    assert_eq!(soak(&short.exits(0).report)["planned_seconds"], 259200.0);
    project.kernspec("merge report.json --out all.json --junit all.xml");
    assert!(project.read("all.xml").contains("stopped short of its 72h"));
}
