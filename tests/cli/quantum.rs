//! Tests of the quantum suite: its closed forms, its training workloads, and `compare` on its reports.

use std::fs;

use serde_json::Value;

use crate::{Project, snapshot};

const SUITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/specs/quantum");

/// Each workload's name, and the metric that training must bring into range.
const WORKLOADS: [(&str, &str); 7] = [
    ("ground_state", "energy"),
    ("maxcut_qaoa", "cut"),
    ("variational_classifier", "accuracy"),
    ("reuploading_classifier", "accuracy"),
    ("kernel_classifier", "accuracy"),
    ("born_machine", "distance"),
    ("hybrid_regressor", "held_out_mse"),
];

fn spec(name: &str) -> String {
    fs::read_to_string(format!("{SUITE}/{name}.toml")).unwrap()
}

/// Runs the whole suite in both dtypes, and keeps the report as `file`.
fn suite(project: &Project, backends: &str, file: &str) {
    let run = project.kernspec(&format!("test '{SUITE}' --backend {backends} --golden golden"));
    let trials = run.exits(0).report["trials"].as_array().unwrap();
    assert_eq!(trials.len(), 2 * fs::read_dir(SUITE).unwrap().count() * backends.split(',').count(), "{}", run.text);
    assert!(trials.iter().all(|trial| trial["status"] == "passed"), "{}", run.text);
    project.write(file, project.read("report.json"));
}

#[test]
fn in_f64_the_suite_is_within_1e_12_of_its_closed_forms() {
    let run =
        Project::new(&[]).kernspec(&format!("test '{SUITE}' --backend cpu-scalar --filter ::f64 --golden golden"));
    let mut checked = 0;
    for trial in run.exits(0).report["trials"].as_array().unwrap() {
        let metrics = trial["metrics"].as_object().unwrap();
        let errors = metrics.iter().filter(|(name, _)| name.ends_with("error")).map(|(_, error)| error);
        for error in errors.chain(trial.get("trajectory_error")) {
            assert!(error.as_f64().unwrap() <= 1e-12, "{trial}");
            checked += 1;
        }
    }
    assert!(checked >= 40, "only {checked} errors were measured");
}

#[test]
fn no_workload_reaches_its_range_with_a_learning_rate_of_zero() {
    let snapshot = snapshot!();
    for (name, metric) in WORKLOADS {
        let project = Project::new(&[("specs/op.toml", &spec(name))]);
        project.edit("specs/op.toml", "\nlr = ", "\nlr = 0.0 # in place of ");
        let run = project.kernspec("test --backend cpu-scalar");
        snapshot.label(metric);
        run.exits(1).gives(&["accuracy", "accuracy"]).record(&snapshot);
    }
}

#[test]
fn compare_rejects_an_altered_energy_a_missing_metric_and_a_nan() {
    let snapshot = snapshot!();
    let project = Project::new(&[
        ("specs/expectation.toml", &spec("expectation")),
        ("specs/ground_state.toml", &spec("ground_state")),
    ]);
    let report = project.kernspec("test --backend cpu-scalar").exits(0).report.clone();
    project.write("baseline.json", report.to_string());
    let compare = |report: String| {
        project.write("other.json", report);
        project.kernspec("compare baseline.json other.json")
    };
    let with = |pointer: &str, value: Value| {
        let mut edited = report.clone();
        *edited.pointer_mut(pointer).unwrap() = value;
        edited.to_string()
    };
    compare(report.to_string()).exits(0).record(&snapshot);

    let energy = report["trials"][3]["metrics"]["energy"].as_f64().unwrap();
    compare(with("/trials/3/metrics/energy", (energy + 1e-3).into())).exits(1).record(&snapshot);

    let mut fewer = report["trials"][0]["metrics"].clone();
    fewer.as_object_mut().unwrap().remove("derivative").unwrap();
    compare(with("/trials/0/metrics", fewer)).exits(2).record(&snapshot);

    // JSON has no NaN, so writers give a string, null or the bare word.
    let quoted = with("/trials/3/metrics/energy", "NaN".into());
    for nan in ["\"NaN\"", "null", "NaN"] {
        compare(quoted.replace("\"NaN\"", nan)).exits(2).record(&snapshot);
    }
}

#[test]
#[ignore = "needs lavapipe and a C++ compiler"]
fn the_software_devices_agree_with_the_cpu() {
    let project = Project::new(&[]);
    suite(&project, "cpu-scalar", "cpu.json");
    let devices = if cfg!(feature = "opencl") { "wgpu-cpu,cuda-host,opencl-cpu" } else { "wgpu-cpu,cuda-host" };
    suite(&project, devices, "devices.json");
    project.kernspec("compare cpu.json devices.json").exits(0);
}
