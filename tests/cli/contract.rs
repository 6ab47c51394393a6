//! End-to-end tests of the backend names and spec keys that no other test covers.

use serde_json::Value;

use crate::{EACH, Project, snapshot};

#[test]
fn each_backend_name_runs_that_backend_or_reports_it_absent() {
    let names = "cpu-scalar cpu-sse2 cpu-avx2 cpu-avx512 cpu-neon wgpu wgpu-discrete wgpu-integrated opencl cuda metal";
    for backend in names.split(' ') {
        let line = format!("test --builtin --filter math/add::f32 --depth quick --backend {backend}");
        let run = Project::new(&[]).kernspec(&line);
        if run.code == Some(3) {
            run.says(&[&format!("`{backend}` is required, but ")]);
        } else {
            let trials = run.exits(0).report["trials"].as_array().unwrap();
            assert!(!trials.is_empty() && trials.iter().all(|trial| trial["backend"] == backend), "{}", run.text);
        }
    }
}

#[test]
fn only_exact_bits_distinguishes_negative_zero() {
    for (rule, body, verdict) in [
        ("true", "-x[i]", "passed"),
        ("true", "0 - x[i]", "passed"),
        ("'bits'", "-x[i]", "passed"),
        ("'bits'", "0 - x[i]", "accuracy"),
    ] {
        let project = Project::scale(&format!("{EACH} y[i] = {body};"));
        project.edit("specs/op.toml", "2.5 * x", "-x");
        project.append("specs/op.toml", &format!("[tolerance]\nexact = {rule}\n"));
        project.test().gives(&[verdict]);
    }
}

#[test]
fn the_compute_key_sets_the_required_precision() {
    let project = Project::scale(&format!(
        "{EACH} {{ union {{ float f; uint32_t u; }} v = {{ 2.5f * x[i] }}; v.u = (v.u + 0x8000) & ~0xffffu; y[i] = v.f; }}"
    ));
    project.test().gives(&["precision"]).record(&snapshot!());
    project.append("specs/op.toml", "[tolerance]\ncompute = 'bf16'\n");
    project.test().gives(&["passed"]);
    project.edit("specs/op.toml", "bf16", "f16");
    project.test().exits(1);
}

#[test]
fn the_multiple_of_key_excludes_other_sizes() {
    let project = Project::scale("for (int i = 0; i < n / 12 * 12; i++) y[i] = 2.5f * x[i];");
    project.test().gives(&["unwritten"]);
    project.edit("specs/op.toml", "min = 1,", "min = 12, multiple_of = 12,");
    project.test().gives(&["passed"]);
    project.edit("specs/kernel.c", "n / 12 * 12", "n / 24 * 24");
    assert_eq!(project.test().report["trials"][0]["failure"]["dims"]["n"], Value::from(12));
}

const REVERSAL: &str = "dims.n = { min = 1, max = 64 }\ninputs.x.shape = ['n']\noutputs.y = 'flip(x, 0)'
[[kernel]]\ngroups = [1]\nblock = ['n']\n";

#[test]
#[ignore = "needs a C++ compiler"]
fn the_shared_key_sizes_dynamic_shared_memory() {
    let spec = format!("{REVERSAL}source = 'k.cu'\nargs = ['x', 'y', 'i32(n)']\nshared = '4 * n'\n");
    let source = "extern __shared__ float tile[]; __global__ void k(float *x, float *y, int n) {
        tile[threadIdx.x] = x[threadIdx.x]; __syncthreads(); y[threadIdx.x] = tile[n - 1 - threadIdx.x]; }";
    let project = Project::new(&[("specs/op.toml", &spec), ("specs/k.cu", source)]);
    project.kernspec("test --backend cuda-host").gives(&["passed"]);
    project.edit("specs/op.toml", "4 * n", "2 * n");
    project.kernspec("test --backend cuda-host").exits(1);
}

#[test]
#[ignore = "needs PoCL and the `opencl` feature"]
fn a_local_argument_sizes_opencl_local_memory() {
    let spec = format!("{REVERSAL}source = 'k.cl'\nargs = ['x', 'y', 'local(4 * n)', 'i32(n)']\n");
    let source = "kernel void k(global float *x, global float *y, local float *tile, int n) { int i = get_local_id(0);
        tile[i] = x[i]; barrier(CLK_LOCAL_MEM_FENCE); y[i] = tile[n - 1 - i]; }";
    let project = Project::new(&[("specs/op.toml", &spec), ("specs/k.cl", source)]);
    project.kernspec("test --backend opencl-cpu --depth quick").gives(&["passed"]);
}
