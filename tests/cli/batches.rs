//! A trial's small cases run on several threads, and reach the worker in batches. Neither may show in a verdict.

use serde_json::Value;

use crate::{EACH, Project};

/// The trial's report, less its time.
fn on_threads(project: &Project, threads: usize, flags: &str) -> Value {
    let mut trial = project.kernspec(&format!("RAYON_NUM_THREADS={threads} test {flags}")).report["trials"][0].take();
    assert!(trial["seconds"].take().is_number(), "{trial}");
    trial
}

fn same_on_any_threads(project: &Project, flags: &str) -> Value {
    let alone = on_threads(project, 1, flags);
    for threads in [2, 7] {
        assert_eq!(on_threads(project, threads, flags), alone, "on {threads} threads");
    }
    alone
}

#[test]
fn the_report_does_not_depend_on_the_number_of_threads() {
    for (fault, kind) in [
        ("", None),
        ("if (n == 33) y[32] = 0;", Some("accuracy")),
        ("if (n == 33) y[33] = 0;", Some("overrun")),
        ("if (n == 33) *(volatile float*)x = x[33] - x[33] != 7 ? *x : 0;", Some("overrun")),
        ("if (n == 33) __builtin_trap();", Some("crash")),
    ] {
        let trial = same_on_any_threads(&Project::scale(&format!("{EACH} y[i] = 2.5f * x[i]; {fault}")), "");
        assert_eq!(trial["failure"]["kind"].as_str(), kind, "{fault}");
        assert!(kind.is_none() || trial["failure"]["case"].as_str().unwrap().starts_with("n=33,"), "{trial}");
    }
}

#[test]
fn a_kernel_that_is_wrong_in_one_call_alone_fails() {
    let project =
        Project::scale(&format!("static int calls; {EACH} y[i] = 2.5f * x[i]; if (++calls == 150) *y = 1e30;"));
    for threads in [1, 7] {
        assert_eq!(on_threads(&project, threads, "--no-sanitize")["status"], "failed");
    }
}

#[test]
#[cfg(unix)]
fn the_timeout_is_for_each_launch_of_a_batch() {
    let sleeper = |wait: &str| {
        Project::scale(&format!("int usleep(unsigned); {wait}; {EACH} y[i] = 2.5f * x[i];"))
            .kernspec("test --depth quick --no-sanitize --timeout 1")
    };
    // The longest batch has over thirty launches.
    sleeper("usleep(40000)").gives(&["passed"]);
    sleeper("while (n > 100) usleep(1000)").gives(&["timeout"]);
}

#[test]
#[cfg(feature = "wgpu")]
fn copies_of_a_shader_reach_its_lines_together() {
    let spec = "dims.n = { min = 1, max = 60000 }\ninputs.x.shape = 'n'\noutputs.y = '2 * x'
        kernel = [{ source = 'k.wgsl', groups = ['cdiv(n, 64)'] }]";
    let shader = "@group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<uniform> n: u32;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
            if (n == 60000u && id.x < n) {
                y[id.x] = x[id.x] + x[id.x];
            } else if (n == 70000u) {
                y[id.x] = 0.0;
            } else if (id.x < n) {
                y[id.x] = 2.0 * x[id.x];
            }
        }";
    let project = Project::new(&[("specs/op.toml", spec), ("specs/k.wgsl", shader)]);
    let trial = same_on_any_threads(&project, "--backend spirv-sim");
    assert_eq!(trial["unreached"], serde_json::json!([{ "file": "specs/k.wgsl", "line": 8 }]), "{trial}");
    project.edit("specs/k.wgsl", "x[id.x] + x[id.x]", "x[id.x + 1u]");
    assert_eq!(same_on_any_threads(&project, "--backend spirv-sim")["status"], "failed");
}
