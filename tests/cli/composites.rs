//! Tests composites: kernels that kernspec builds from a spec's formula and a backend's primitives.

use crate::{Project, SCALE_SPEC};

const PRIMITIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/primitives/specs");

fn composite(formula: &str) -> Project {
    let spec = SCALE_SPEC.split("[[kernel]]").next().unwrap().replace("\"2.5 * x\"", formula);
    Project::new(&[("specs/op.toml", &format!("composite = true\n{spec}"))])
}

fn every_primitive_is_right_on(backend: &str) {
    // Mesa has round.toml's known fault only on CPUs without AVX-512. Capping Mesa at AVX makes every host show it.
    let line = format!("GALLIUM_OVERRIDE_CPU_CAPS=avx test '{PRIMITIVES}' --backend {backend}");
    let run = Project::new(&[]).kernspec(&line);
    let trials = run.exits(0).report["trials"].as_array().unwrap();
    assert!(trials.len() >= 13, "{}", run.text);
    assert!(
        trials.iter().all(|trial| {
            trial["status"] == "passed" && trial["execution"] == "composite" || trial["name"] == "round::f64::wgpu-cpu"
        }),
        "{}",
        run.text
    );
}

#[test]
fn every_primitive_is_right_on_the_cpu() {
    every_primitive_is_right_on("cpu");
}

#[test]
#[ignore = "needs lavapipe and a C++ compiler"]
fn every_primitive_is_right_on_the_software_devices() {
    every_primitive_is_right_on("wgpu-cpu,cuda-host");
}

#[test]
#[ignore = "needs PoCL and the `opencl` feature"]
fn every_primitive_is_right_on_opencl() {
    every_primitive_is_right_on("opencl-cpu");
}

#[test]
fn a_composite_is_judged_as_any_kernel_is() {
    composite("\"exp(x / 1000)\"").kernspec("test --backend cpu-scalar").gives(&["passed"]).says(&["composite"]);
    let correctly_rounded = composite("{ value = \"exp(x / 1000)\", tolerance = { ulp = 0.5 } }");
    correctly_rounded.kernspec("test --backend cpu-scalar").gives(&["accuracy"]).exits(1);
}

#[test]
fn a_kernel_takes_the_place_of_the_composite_at_its_own_dtypes() {
    let spec = "op = \"Add\"\ndtypes = [\"f32\", \"u8\"]\ncomposite = true\n[dims]\nn = 9\n";
    let kernel = "[[kernel]]\nrust = \"builtin::add\"\ndtypes = [\"f32\"]\n";
    let run = Project::new(&[("specs/op.toml", &format!("{spec}{kernel}"))]).kernspec("test --backend cpu-scalar");
    run.gives(&["passed", "passed"]);
    assert_eq!([0, 1].map(|trial| &run.report["trials"][trial]["execution"]), ["direct", "composite"]);
}

#[test]
fn a_spec_never_gets_a_composite_unasked() {
    let project = Project::of(
        "op = \"math.mul\"\n",
        "void mul(float *a, float *b, float *y, int n) { while (n--) y[n] = a[n]; }",
    );
    project.test().exits(2).says(&["this spec has no kernel"]);
    project.append("specs/op.toml", "[[kernel]]\nsource = \"kernel.c\"\nargs = [\"a\", \"b\", \"y\", \"i32(n)\"]\n");
    project.kernspec("test --depth quick").gives(&["accuracy"]);
}

#[test]
fn an_output_with_only_a_check_cannot_be_composed() {
    let project = composite("{ shape = [\"n\"], check = \"sort(y) == sort(x)\" }");
    project.test().exits(2).says(&["specs/op.toml:9:", "no formula to compute `y`", "as `answer`"]);
}

#[test]
fn a_check_beside_an_answer_admits_every_right_answer() {
    let output = r#"{ answer = "argmax(x, keepdims=True)", check = "x[y] == max(x)" }"#;
    let spec = SCALE_SPEC.replace("\"2.5 * x\"", output);
    let last_largest =
        "void f(float *x, int *y, int n) { *y = 0; for (int i = 0; i < n; i++) if (x[i] >= x[*y]) *y = i; }";
    Project::of(&spec, last_largest).test().gives(&["passed"]);
    Project::of(&spec, &last_largest.replace("i < n", "i < n - 1")).test().gives(&["accuracy"]);
    Project::of(&spec.replace("answer", "value"), last_largest).test().exits(2).says(&["`value` would go unused"]);
}

#[test]
#[ignore = "needs lavapipe"]
fn wgsls_series_for_a_sine_stays_finite_for_a_huge_argument() {
    let project = composite("\"sin(x)\"");
    project.edit("specs/op.toml", "shape = [\"n\"]", "shape = [\"n\"], range = [-1e30, 1e30]");
    project.kernspec("test --backend wgpu-cpu").exits(0).gives(&["passed"]);
}
