//! Tests of CUDA sources on `cuda-sim`: finding nvcc, its cache, and when `cuda-host` runs too.

#![cfg(unix)]

use std::env;
use std::path::Path;

use serde_json::json;

use crate::{ONE_CASE, Project, Run, SCALE_SPEC};

const KERNEL: &str = "#include \"factor.cuh\"
__global__ void scale(const float* x, float* y, int n) {
    for (int i = threadIdx.x; i < n; i += 32) y[i] = scaled(x[i]);
}
";
const HEADER: &str = "__device__ float scaled(float x) {
    if (x > 1000)
        printf(\"large\\n\");
    return 2.5f * x;
}
";

fn project() -> Project {
    let spec = format!("{ONE_CASE}{}groups = [1]\nblock = [32]\n", SCALE_SPEC.replace("kernel.c", "kernel.cu"));
    let header = format!("#include <cstdio>\n{HEADER}");
    Project::new(&[("specs/op.toml", &spec), ("specs/kernel.cu", KERNEL), ("specs/factor.cuh", &header)])
}

fn toolkit() -> String {
    env::var("KERNSPEC_CUDA").unwrap_or("/usr/local/cuda".into())
}

fn backends(run: &Run) -> Vec<&str> {
    run.report["trials"].as_array().unwrap().iter().map(|trial| trial["backend"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_runs_once_and_again_only_when_a_file_that_it_read_has_changed() {
    let project = project();
    let script =
        format!("#!/bin/sh\ncase \" $* \" in *' -ptx '*) echo >>builds;; esac\nexec '{}/bin/nvcc' \"$@\"\n", toolkit());
    project.write("counted/bin/nvcc", script);
    project.shell("chmod +x counted/bin/nvcc").exits(0);
    let test = || {
        let run = project.kernspec("KERNSPEC_CACHE=cache KERNSPEC_CUDA=counted test --backend cuda-sim");
        (run.code, project.read("builds").len())
    };
    assert_eq!([test(), test()], [(Some(0), 1); 2]);
    let report = project.read("report.json");
    assert!(report.contains("factor.cuh") && !report.contains("include/cuda_runtime.h"), "{report}");
    project.edit("specs/factor.cuh", "2.5f", "2.6f");
    assert_eq!(test(), (Some(1), 2));
}

#[test]
#[ignore = "needs nvcc"]
fn a_header_s_lines_are_reported_and_what_it_prints_is_shown() {
    let project = project();
    let run = project.kernspec("test --backend cuda-sim");
    assert_eq!(run.exits(0).report["trials"][0]["unreached"], json!([{ "file": "specs/factor.cuh", "line": 4 }]));
    project.edit("specs/factor.cuh", "x > 1000", "x = 1000");
    project.kernspec("test --backend cuda-sim").gives(&["accuracy"]).says(&["it last printed:", "large"]);
}

#[test]
#[ignore = "needs NVIDIA's wheels"]
fn the_wheels_of_the_chosen_python_are_found() {
    let project = project();
    let packages = Path::new(&toolkit()).ancestors().nth(2).unwrap().to_owned();
    project.write("python", format!("#!/bin/sh\necho\necho '{}'\n", packages.display()));
    project.shell("chmod +x python").exits(0);
    project.kernspec("KERNSPEC_CUDA= KERNSPEC_PYTHON=./python test --backend cuda-sim").exits(0);
}

#[test]
#[ignore = "needs nvcc"]
fn the_emulator_runs_only_where_it_is_named_or_the_simulator_is_absent() {
    let project = project();
    project.append("specs/op.toml", "backends = ['cuda']\n");
    let on_software = |line: &str| {
        let run = project.kernspec(line);
        backends(run.exits(0)).into_iter().filter(|&backend| backend != "cuda").collect::<Vec<_>>().join(" ")
    };
    assert_eq!(on_software("test"), "cuda-sim");
    assert_eq!(on_software("KERNSPEC_CUDA=nowhere test"), "cuda-host");
    assert_eq!(on_software("test --backend cuda-host --bless --golden blessed"), "cuda-host");
    assert_eq!(on_software("test --golden blessed"), "cuda-sim cuda-host");
    project.append("specs/op.toml", "[[known]]\nbackend = 'cuda-host'\nkind = 'crash'\nreason = 'why'\n");
    assert_eq!(on_software("test --depth quick"), "cuda-sim cuda-host");
}

#[test]
#[ignore = "needs nvcc"]
fn a_kernel_that_one_software_device_cannot_run_is_ignored_there_if_another_can() {
    let project = project();
    project.edit("specs/factor.cuh", "return 2.5f * x;", r#"asm("mul.f32 %0, %0, 2.5;" : "+f"(x)); return x;"#);
    project.append("specs/op.toml", "backends = ['cuda-sim', 'cuda-host']\n");
    project
        .kernspec("test")
        .exits(0)
        .gives(&["passed", "ignored"])
        .says(&["it runs on cuda-sim, but not here", "inline PTX"]);
    project.kernspec("check").exits(0);
    project.kernspec("test --backend cuda-sim,cuda-host").gives(&["passed", "build"]);
    project.edit("specs/factor.cuh", "mul.f32 %0, %0, 2.5;", "wgmma.fence.sync.aligned;");
    project.kernspec("test").gives(&["build", "build"]);
}

#[test]
#[ignore = "needs nvcc"]
fn a_launch_past_one_device_s_limit_is_ignored_there_unless_it_is_past_every_one() {
    let project = project();
    project.append("specs/op.toml", "backends = ['cuda-sim', 'cuda-host']\nshared = '200 * 1024'\n");
    project.kernspec("test").exits(0).gives(&["ignored", "passed"]).says(&["the device allows 166912"]);
    project.edit("specs/op.toml", "200 * 1024", "300 * 1024");
    project.kernspec("test").gives(&["build", "build"]);
}

#[test]
#[ignore = "needs nvcc"]
fn a_header_that_a_macro_names_is_found_beside_the_source_first() {
    let spec = "dims.n = 5\ninputs.x.shape = 'n'\noutputs.y = '2.5 * x'
        kernel = [{ source = 'k.cu', groups = [1], block = [5], args = ['x', 'y'], include = ['../far'] }]";
    let source = "#define NAME \"factor.h\"\n#include NAME
        __global__ void f(float* x, float* y) { y[threadIdx.x] = FACTOR * x[threadIdx.x]; }";
    let files = [("specs/op.toml", spec), ("specs/k.cu", source), ("far/factor.h", "#define FACTOR 2.5f\n")];
    let project = Project::new(&files);
    project.kernspec("test --backend cuda-sim --depth quick").gives(&["passed"]);
    project.write("specs/factor.h", "#define FACTOR 3.5f\n");
    project.kernspec("test --backend cuda-sim --depth quick").gives(&["accuracy"]);
}
