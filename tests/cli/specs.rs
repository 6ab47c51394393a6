//! Bad specs, and good ones as people save them.

use crate::{Project, SCALE_SPEC};

#[test]
fn an_error_shows_the_file_the_line_the_span_and_the_fix() {
    let project = Project::right_scale();
    project.edit("specs/op.toml", "2.5 * x", "2.5 * sofmax(x)");
    let expected = "error: unknown function `sofmax`
 --> specs/op.toml:8:12
  |
8 | y = \"2.5 * sofmax(x)\"
  |            ^^^^^^
  |
  = help: did you mean `softmax`?
";
    assert_eq!(project.test().exits(2).text, expected);
}

#[test]
fn each_mistake_is_named() {
    let mistakes: &[(&str, &str, &[&str])] = &[
        ("shape =", "shpe =", &["unknown key `shpe`", "did you mean `shape`?", "op.toml:5:"]),
        ("[dims]", "[dim]", &["unknown key `dim`", "did you mean `dims`?"]),
        ("max = 300", "maximum = 300", &["unknown key `maximum`", "op.toml:2:"]),
        ("max = 300", "max = 0", &["no size lies from 1 to 0"]),
        ("max = 300", "max = 3000000000", &["a tensor may have 67108864 elements"]),
        ("[[kernel]]", "[kernel]", &["double brackets"]),
        ("2.5 * x", "2.5 * xx", &["unknown name `xx`", "did you mean `x`?"]),
        ("2.5 * x", "x + ones([2, n + 1])", &["[3]", "[2, 4]", "this happens at n=3"]),
        ("2.5 * x", "x + y", &["`y` is defined in terms of itself"]),
        ("2.5 * x", "(x", &["op.toml:8:"]),
        ("y = ", "x = ", &["`x` is already under [inputs]", "inplace"]),
        ("[dims]", "dtypes = [\"float32\"]\n[dims]", &["unknown dtype `float32`", "did you mean `f32`?"]),
        ("[dims]", "dtypes = [\"F32\"]\n[dims]", &["unknown dtype `F32`", "did you mean `f32`?"]),
        ("2.5 * x", "np.exp(x)", &["exp("]),
        ("\"2.5 * x\"", "“2.5 * x”", &["quote"]),
        ("[dims]", "dtypes = []\n[dims]", &["this list is empty"]),
        ("[dims]", "backends = [\"cpuu\"]\n[dims]", &["unknown backend `cpuu`", "did you mean `cpu`?"]),
        ("[dims]", "op = \"softmax\"\n[dims]", &["did you mean `math.softmax`?"]),
        ("[dims]", "require = [\"n > 300\"]\n[dims]", &["no dims and params were found that meet every condition"]),
        ("[dims]", "[tolerance]\nulp = 2\nabs = 0.1\n[dims]", &["more than one rule"]),
        ("[dims]", "[tolerance]\nslack = inf\n[dims]", &["finite and not negative"]),
        ("[\"n\"] }", "[\"n\"], range = [2, 1] }", &["no f32 lies from 2 to 1"]),
        ("[\"n\"] }", "[\"n\"], fills = [\"norml\"] }", &["did you mean `normal`?"]),
        ("[\"n\"] }", "[\"n\"], allow = [\"NaN\"] }", &["did you mean `nan`?"]),
        ("kernel.c", "kernal.c", &["cannot read specs/kernal.c", "relative to the spec"]),
        ("kernel.c", "kernel.f90", &["the extension names no language"]),
        ("i32(n)", "n", &["a scalar carries its type, as in \"i32(n)\""]),
        ("args =", "groups = [1]\nargs =", &["`groups` means nothing to a C kernel"]),
        ("args =", "entry = \"f(); g\"\nargs =", &["no entry point's name"]),
        ("args =", "defines = { A = \"1\\n#include <x>\" }\nargs =", &["a define is a number"]),
    ];
    let project = Project::right_scale();
    for (old, new, phrases) in mistakes {
        project.write("specs/op.toml", SCALE_SPEC.replacen(old, new, 1));
        project.test().exits(2).says(phrases).says(&["--> specs/op.toml:"]);
    }
}

#[test]
fn one_run_reports_every_bad_spec_and_runs_nothing() {
    let project = Project::right_scale();
    project.write("specs/a.toml", "");
    project.write("specs/deeper/b.toml", "[dims");
    project.write("specs/c.toml", b"about = \"\xff\"");
    let run = project.test();
    run.exits(2).says(&[
        "specs/a.toml:1:1",
        "specs/deeper/b.toml:1:",
        "cannot read specs/c.toml as UTF-8",
        "3 specs are bad",
    ]);
    assert!(run.report.is_null());
}

#[test]
fn a_mistake_that_only_some_sizes_have_is_still_a_bad_spec() {
    let project = Project::right_scale();
    project.edit("specs/op.toml", "2.5 * x", "2.5 * x + 0 * x[2]");
    project.test().exits(2).says(&["this happens at n=1", "require"]);
    project.kernspec("check").exits(2).says(&["this happens at n=1"]);
}

#[test]
fn a_byte_order_mark_crlf_tabs_and_hidden_copies_change_nothing() {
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
    project.test().gives(&["accuracy"]).says(&["smallest case: rows=1,cols=41,"]);
}
