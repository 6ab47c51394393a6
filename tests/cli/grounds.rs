//! Tests that `certify` and `coverage --require` count only what full, current runs showed.

use crate::certificates::LENIENT;
use crate::{EACH, Project, SCALE_SPEC, snapshot};

const REQUIRE: &str = "coverage --ids ids --require";

/// A project in f32 and f64, whose kernel multiplies by `factor`.
fn in_two_dtypes(factor: &str) -> Project {
    let spec = format!("dtypes = [\"f32\", \"f64\"]\n{SCALE_SPEC}defines = {{ T = \"T\" }}\n");
    let project = Project::of(&spec, &format!("void scale(T *x, T *y, int n) {{ {EACH} y[i] = {factor} * x[i]; }}"));
    project.write("ids", "op");
    project
}

#[test]
fn a_filtered_run_counts_only_with_the_trials_that_it_left_out() {
    let snapshot = snapshot!();
    let project = in_two_dtypes("(T)2.5");
    let run = project.kernspec("test --filter f32");
    assert_eq!(run.exits(0).report["selections"][0]["filter"][0], "f32");
    project.certify("report.json", LENIENT).record(&snapshot);
    project.kernspec(&format!("{REQUIRE} report.json")).exits(1).says(&["not run at depth standard: op::f64::cpu"]);

    project.kernspec("test --filter f64 --depth quick --report rest.json").exits(0);
    project.kernspec(&format!("{REQUIRE} report.json rest.json")).exits(1);
    project.kernspec("test --filter f64 --report rest.json").exits(0);
    project.certify("report.json rest.json", LENIENT).record(&snapshot);
    project.kernspec(&format!("{REQUIRE} report.json rest.json")).exits(0);
}

#[test]
fn a_run_of_one_spec_does_not_stand_for_its_folder() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.write("specs/wrong.toml", SCALE_SPEC.replace("2.5", "2.6"));
    project.kernspec("test specs/op.toml").exits(0);
    project.certify("report.json", LENIENT).record(&snapshot);
    project.certify("report.json", &format!("{LENIENT}operations = [\"op\"]")).record(&snapshot);
}

#[test]
fn a_backend_is_held_to_the_specs_that_are_for_it() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    let add = "op = \"math.add\"\nbackends = [\"cpu-scalar\"]\n[[kernel]]\nrust = \"builtin::add\"\n";
    project.write("specs/math/add.toml", add);
    project.test().exits(0);
    project.certify("report.json", LENIENT).record(&snapshot);
    project.certify("report.json", &format!("{LENIENT}operations = [\"op\", \"Add\"]")).record(&snapshot);
    project.kernspec("test --checks --backend cpu --filter overflow").exits(0);
    project.certify("report.json", LENIENT).record(&snapshot);
}

#[test]
fn a_spec_covers_an_operation_only_with_its_formula() {
    let kernel = "[[kernel]]\nsource = \"kernel.c\"\nargs = [\"x\", \"y\", \"i32(numel(x))\"]\n";
    let specs = [
        ("mine", format!("op = \"elementwise.abs\"\n[outputs]\ny = \"abs( x )\"\n{kernel}"), "fabsf", 0),
        ("mine", format!("op = \"elementwise.abs\"\n[outputs]\ny = \"x\"\n{kernel}"), "", 1),
        ("elementwise.abs", SCALE_SPEC.replace("2.5 * x", "x"), "", 1),
    ];
    for (name, spec, function, code) in specs {
        let source =
            format!("#include <math.h>\nvoid f(float *x, float *y, int n) {{ {EACH} y[i] = {function}(x[i]); }}");
        let project = Project::new(&[
            (&format!("specs/{name}.toml"), &spec),
            ("specs/kernel.c", &source),
            ("ids", "elementwise.abs"),
        ]);
        project.test().exits(0);
        project.kernspec(&format!("{REQUIRE} report.json")).exits(code);
        let status = if code == 0 { "cpu: certified" } else { "cpu: experimental" };
        project.certify("report.json", &format!("{LENIENT}operations = [\"elementwise.abs\"]")).says(&[status]);
    }
}

#[test]
fn a_report_of_other_files_or_of_an_unknown_selection_does_not_count() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.write("ids", "op");
    project.test().exits(0);
    project.write("old.json", project.read("report.json"));
    project.edit_json("old.json", |report| _ = report.as_object_mut().unwrap().remove("selections"));
    project.kernspec(&format!("{REQUIRE} old.json")).exits(2).record(&snapshot);
    project.certify("old.json", LENIENT).record(&snapshot);
    project.kernspec("merge report.json old.json --out both.json").exits(2).record(&snapshot);

    project.edit("specs/kernel.c", "2.5f", "2.6f");
    project.kernspec(&format!("{REQUIRE} report.json --specs specs")).exits(2).record(&snapshot);
}

#[test]
fn a_run_with_no_checks_of_memory_is_not_a_full_run() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.write("ids", "op");
    project.kernspec("test --no-sanitize --report values.json").exits(0);
    project.certify("values.json", LENIENT).record(&snapshot);
    project.kernspec(&format!("{REQUIRE} values.json")).exits(2).record(&snapshot);
    project.test().exits(0);
    project.kernspec("merge report.json values.json --out both.json").exits(2).record(&snapshot);
    project.certify("values.json report.json", LENIENT).record(&snapshot);
}
