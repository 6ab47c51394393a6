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
