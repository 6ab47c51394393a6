//! Tests that the kernels in `examples/inference` pass, and fail when typical bugs are put in.

use crate::Project;

/// Each fault is the text to replace, what replaces it, and the kind of failure.
fn check(source: &str, options: &str, faults: &[(&str, &str, &str)]) {
    let (project, path) = (Project::copy_of("examples/inference"), format!("specs/{source}"));
    let line = format!("test specs/{}.toml {options}", source.split('.').next().unwrap());
    project.kernspec(&line).gives(&["passed"]);
    let right = project.read(&path);
    for (old, new, kind) in faults {
        project.edit(&path, old, new);
        project.kernspec(&line).gives(&[kind]);
        project.write(&path, &right);
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn attention_over_a_cache() {
    let faults = [
        ("h / (heads / kv_heads)", "h % kv_heads", "accuracy"),
        ("acc[j] * rescale + p", "acc[j] + p", "accuracy"),
        ("    __syncthreads();\n", "", "nondeterministic"),
    ];
    check("attention.cu", "--backend cuda-host --depth quick", &faults);
}

#[test]
#[ignore = "needs a C++ compiler and a software adapter"]
fn a_quantised_matrix_vector_product() {
    let faults = [("s[j - 4] >> 6", "s[j] >> 6", "accuracy"), ("j < 4 ? s[j] & 63", "j < 4 ? s[j] & 31", "accuracy")];
    check("qmatvec.cu", "--backend cuda-host --depth quick", &faults);
    check("qmatvec.wgsl", "--backend wgpu-cpu --depth quick", &[]);
}

#[test]
#[ignore = "needs a software adapter"]
fn a_compaction() {
    let faults =
        [("logits[i] > params", "logits[i] >= params", "accuracy"), ("= logits[i];", "= logits[slot];", "accuracy")];
    check("compact.wgsl", "--backend wgpu-cpu", &faults);
}

#[test]
#[ignore = "needs PoCL, Oclgrind and the `opencl` feature"]
fn a_histogram() {
    check("histogram.cl", "--backend opencl-cpu", &[("v <= hi", "v < hi", "accuracy")]);
    check("histogram.cl", "--backend opencl-cpu", &[("atomic_inc(&", "++(", "nondeterministic")]);
}
