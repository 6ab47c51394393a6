//! Tests of spec errors, and of valid specs as editors save them.

use crate::{Project, SCALE_SPEC, snapshot};

#[test]
fn an_error_shows_the_file_the_line_the_span_and_the_fix() {
    let project = Project::right_scale();
    project.edit("specs/op.toml", "2.5 * x", "2.5 * sofmax(x)");
    project.test().exits(2).record(&snapshot!());
}

#[test]
fn each_mistake_is_named() {
    let snapshot = snapshot!();
    let mistakes = [
        ("shape =", "shpe ="),
        ("[dims]", "[dim]"),
        ("max = 300", "maximum = 300"),
        ("max = 300", "max = 0"),
        ("shape = [\"n\"]", "shape = [\"n\", 300000000]"),
        ("[[kernel]]", "[kernel]"),
        ("2.5 * x", "2.5 * xx"),
        ("2.5 * x", "x + ones([2, n + 1])"),
        ("2.5 * x", "x + y"),
        ("2.5 * x", "(x"),
        ("y = ", "x = "),
        ("[dims]", "dtypes = [\"float32\"]\n[dims]"),
        ("[dims]", "dtypes = [\"F32\"]\n[dims]"),
        ("2.5 * x", "np.exp(x)"),
        ("\"2.5 * x\"", "“2.5 * x”"),
        ("[dims]", "dtypes = []\n[dims]"),
        ("[dims]", "backends = [\"cpuu\"]\n[dims]"),
        ("[dims]", "op = \"softmax\"\n[dims]"),
        ("[dims]", "require = [\"n > 300\"]\n[dims]"),
        ("[dims]", "[tolerance]\nulp = 2\nabs = 0.1\n[dims]"),
        ("[dims]", "[tolerance]\nslack = inf\n[dims]"),
        ("[\"n\"] }", "[\"n\"], range = [2, 1] }"),
        ("[\"n\"] }", "[\"n\"], fills = [\"norml\"] }"),
        ("[\"n\"] }", "[\"n\"], allow = [\"NaN\"] }"),
        ("kernel.c", "kernal.c"),
        ("kernel.c", "kernel.f90"),
        ("i32(n)", "m"),
        ("args =", "groups = [1]\nargs ="),
        ("args =", "entry = \"f(); g\"\nargs ="),
        ("args =", "defines = { A = \"1\\n#include <x>\" }\nargs ="),
    ];
    let project = Project::right_scale();
    for (old, new) in mistakes {
        project.write("specs/op.toml", SCALE_SPEC.replacen(old, new, 1));
        project.test().exits(2).record(&snapshot);
    }
}

#[test]
fn one_run_reports_every_bad_spec_and_runs_nothing() {
    let project = Project::right_scale();
    project.write("specs/a.toml", "");
    project.write("specs/deeper/b.toml", "[dims");
    project.write("specs/c.toml", b"about = \"\xff\"");
    let run = project.test();
    run.exits(2).record(&snapshot!());
    assert!(run.gives(&[]).report["stopped"].is_string());
}

#[test]
fn a_mistake_that_only_some_sizes_have_is_still_a_bad_spec() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.edit("specs/op.toml", "2.5 * x", "2.5 * x + 0 * x[2]");
    project.test().exits(2).record(&snapshot);
    project.kernspec("check").exits(2).record(&snapshot);
}

#[test]
fn a_bom_crlf_tabs_and_hidden_files_change_nothing() {
    let project = Project::right_scale();
    project.kernspec("test --bless").exits(0);
    for path in ["specs/op.toml", "specs/kernel.c", "golden/op.toml"] {
        project.write(path, format!("\u{feff}{}", project.read(path).replace('\n', "\r\n").replace(" = ", "\t=\t")));
    }
    project.write("specs/._op.toml", [0, 5, 0xff]);
    project.kernspec("test --require-golden").exits(0).gives(&["passed"]);
}

#[test]
fn an_operation_is_inherited_and_its_entries_can_be_replaced() {
    let spec = "op = \"reduction.sum\"\n[dims]\ncols = [3, 40]\n[[kernel]]\nsource = \"kernel.c\"\nargs = [\"x\", \"y\", \"i32(rows)\", \"i32(cols)\"]\n";
    let c = "void sum(float *x, float *y, int rows, int cols) {
        for (int r = 0; r < rows; r++) { y[r] = 0; for (int c = 0; c < cols && c < 40; c++) y[r] += x[r * cols + c]; } }";
    let project = Project::of(spec, c);
    project.test().gives(&["passed"]);
    project.edit("specs/op.toml", "[dims]\ncols = [3, 40]\n", "");
    project.test().gives(&["accuracy"]).record(&snapshot!());
}
