//! Tests of trial selection, exit codes, reports, and the commands other than `test`.

use crate::{EACH, KERNSPEC, Project, snapshot};

#[test]
fn a_passing_run_reports_what_ran_and_that_it_could_have_failed() {
    let run = Project::right_scale().test();
    run.exits(0).record(&snapshot!());
    let (report, trial) = (&run.report, &run.report["trials"][0]);
    assert_eq!([&report["format"], &report["seed"], &trial["unchecked"]], [1, 0, 0]);
    assert_eq!(
        [&report["depth"], &trial["spec"], &trial["dtype"], &trial["backend"], &trial["execution"]],
        ["standard", "op", "f32", "cpu", "direct"]
    );
    assert!(report["devices"]["cpu"]["class"].is_string() && trial["cases"].as_u64() > Some(150));
    assert_eq!(
        trial["controls"],
        serde_json::json!({ "zeros": true, "shift": true, "one-element": true, "lower-precision": true })
    );
    assert!(trial["smallest_error_caught"].as_f64().unwrap() < 3e-7);
}

#[test]
fn bad_usage_exits_2() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.kernspec("test --backend wgpo").exits(2).record(&snapshot);
    project.kernspec("test --backend cuda:x").exits(2).record(&snapshot);
    project.kernspec("test nowhere").exits(2).record(&snapshot);
    project.kernspec("test --timeout 0").exits(2).record(&snapshot);
    project.kernspec("test --bless --seed 1").exits(2).record(&snapshot);
    project.kernspec("test --sanitize --no-sanitize").exits(2).record(&snapshot);
    project.kernspec("test --report specs/op.toml/report.json").exits(2).record(&snapshot);
}

#[test]
fn a_missing_backend_and_an_empty_run_exit_3() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    // Why a backend is absent depends on the machine.
    for backend in ["cuda:99", "opencl:99", "wgpu:99", "metal:99"] {
        project
            .kernspec(&format!("test --backend cpu,{backend}"))
            .exits(3)
            .says(&[&format!("`{backend}` is required, but absent: ")]);
    }
    let foreign = if cfg!(target_arch = "aarch64") { "cpu-avx2" } else { "cpu-neon" };
    project.kernspec(&format!("KERNSPEC_BACKEND={foreign} test")).exits(3).says(&["it needs a processor with"]);
    project.kernspec("test --filter nothing").exits(3).record(&snapshot);
    project.kernspec("test --backend cpu-scalar").exits(3).record(&snapshot);
    project.kernspec("test --case n=301,normal").exits(3).record(&snapshot);
}

#[test]
fn a_spec_that_can_run_nowhere_is_reported_by_name() {
    let project = Project::right_scale();
    project.write("specs/rusty.toml", "op = \"math.add\"\n[[kernel]]\nrust = \"mine\"\n");
    project.test().exits(0).gives(&["passed", "ignored"]).record(&snapshot!());
}

#[test]
fn the_catalogue_runs_from_any_folder() {
    let project = Project::new(&[]);
    let run = project.kernspec("test --builtin --filter math.softmax::f32 --backend cpu-scalar --depth quick");
    assert_eq!(run.exits(0).gives(&["passed"]).report["trials"][0]["name"], "math/softmax::f32::cpu-scalar");
    project.kernspec("list --builtin --filter layernorm --backend cpu-scalar").exits(0).record(&snapshot!());
}

#[test]
fn junit_escapes_markup() {
    let project = Project::scale("");
    project.write("specs/<a&b>.toml", project.read("specs/op.toml"));
    project.kernspec("test --junit out/junit.xml --depth quick").exits(1);
    let xml = project.read("out/junit.xml");
    assert!(xml.contains("name=\"&lt;a&amp;b&gt;::f32::cpu\"") && xml.contains("type=\"unwritten\""), "{xml}");
}

#[test]
fn check_compiles_kernels_and_launches_none() {
    let snapshot = snapshot!();
    Project::scale("for (;;);").kernspec("check").exits(0).record(&snapshot);
    Project::scale("y[0] = z;").kernspec("check").exits(2).says(&["specs/kernel.c:3:"]);
    let wgsl = "@compute @workgroup_size(1)\nfn main() {\n    let a = b;\n}\n";
    let project = Project::new(&[
        ("specs/a.toml", "op = \"math.add\"\n[[kernel]]\nsource = \"a.wgsl\"\ngroups = [1]\n"),
        ("specs/a.wgsl", wgsl),
    ]);
    project.kernspec("VK_ICD_FILENAMES=none check").exits(2).says(&["specs/a.wgsl:3:13", "let a = b;"]);
}

#[test]
fn devices_lists_present_and_absent_backends() {
    Project::new(&[]).kernspec("devices").exits(0).says(&[
        "cpu-scalar           scalar",
        "dtypes: f64 f32",
        "seen: keeps f32 subnormals",
        " absent: it needs a processor with",
    ]);
}

#[test]
fn new_leaves_only_the_formula_to_fill() {
    let snapshot = snapshot!();
    let c = format!("void scale(const float *x, float *y, float alpha, int n) {{ {EACH} y[i] = alpha * x[i]; }}");
    let project = Project::new(&[("src/scale.c", &c)]);
    project.kernspec("new src/scale.c").exits(0).record(&snapshot);
    project.test().exits(2).record(&snapshot);
    project.edit("specs/scale.toml", "FORMULA", "alpha * x");
    project.kernspec("test --depth quick").gives(&["passed"]);
    project.kernspec("new src/scale.c").exits(2).record(&snapshot);
    assert!(project.read("specs/scale.toml").contains("alpha * x"));
}

#[test]
fn new_inside_the_spec_folder_writes_there_and_mentions_atomics() {
    let project =
        Project::new(&[("specs/total.cu", "__global__ void f(const float* x, float* y) { atomicAdd(y, *x); }")]);
    let mut command = project.command(KERNSPEC.as_ref(), "new total.cu");
    assert!(command.current_dir(project.folder.join("specs")).output().unwrap().status.success());
    assert!(project.read("specs/total.toml").contains("# zeroed = [\"y\"]"));
}

#[test]
fn new_with_an_operation_leaves_nothing_to_fill() {
    let snapshot = snapshot!();
    let c = format!(
        "void plus(const double *p, const double *q, double *out, unsigned n) {{ {EACH} out[i] = p[i] + q[i]; }}"
    );
    let project = Project::new(&[("plus.c", &c)]);
    project.kernspec("new plus.c --op math.plus").exits(2).record(&snapshot);
    project.kernspec("new plus.c --op math.add").exits(0);
    project.kernspec("test --depth quick").exits(0).record(&snapshot);
}

#[test]
fn mutate_lists_the_mutants_that_survive() {
    let snapshot = snapshot!();
    let project = Project::scale(&format!("{EACH} y[i] = 2.5f * x[i];\nif (n > 1000) y[0] = 0;"));
    project.kernspec("mutate --depth quick").exits(1).record(&snapshot);
    Project::right_scale().kernspec("mutate --depth quick").exits(0).record(&snapshot);
    Project::scale("").kernspec("mutate").exits(1).record(&snapshot);
}

#[test]
#[ignore = "takes a minute"]
fn a_slow_mutant_fails_though_each_launch_is_in_time() {
    let project = Project::scale(&format!("{EACH} y[i] = 2.5f * x[i];\nint usleep(unsigned); usleep(2000 / 1000);"));
    let run = project.kernspec("mutate");
    run.exits(1).says(&["5 of 7 mutants killed, 2 survived"]);
    assert!(!run.text.contains("`/` → `*`"), "{}", run.text);
}
