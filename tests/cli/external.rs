//! Tests of behaviour that all frameworks share. They use `examples/worker.js`, a worker written from the manual.

use crate::{Project, snapshot};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn with_worker(project: &Project, line: &str) -> crate::Run {
    project.write("worker.js", std::fs::read(format!("{ROOT}/examples/worker.js")).unwrap());
    project.kernspec(&format!("KERNSPEC_EXTERNAL='node worker.js' {line}"))
}

#[test]
fn a_framework_runs_only_where_it_is_selected_or_named() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    let run = project.kernspec("test --depth quick");
    assert!(!run.gives(&["passed"]).text.contains("external"), "{}", run.text);
    project.kernspec("test --backend external").exits(3).record(&snapshot);
    project.kernspec("PATH= test --backend burn-wgpu-fusion").exits(3).record(&snapshot);

    let spec = project.read("specs/op.toml");
    project.write("specs/op.toml", format!("backends = [\"torch-cpu\"]\n{spec}"));
    project.test().exits(2).record(&snapshot);
    project.write("specs/op.toml", spec);

    project.write("specs/bare.toml", "op = \"math.exp\"\n");
    project.test().exits(2).record(&snapshot);
    project.append("specs/bare.toml", "backends = [\"external\"]\n");
    project.kernspec("test --depth quick").gives(&["ignored", "passed"]).record(&snapshot);
}

#[test]
#[cfg(unix)]
fn a_worker_that_sends_a_malformed_reply_is_absent_with_the_cause() {
    let project = Project::right_scale();
    project.write("worker.sh", "read request; echo '{\"opened\": {}}' >&0; read request");
    let run = project.kernspec("KERNSPEC_EXTERNAL='sh worker.sh' test --backend external");
    run.exits(3).record(&snapshot!());
}

#[test]
#[ignore = "needs Node.js"]
fn every_primitive_and_every_kind_of_view_reaches_a_framework() {
    let spec = r#"dims = { a = [1, 2, 5], b = [1, 3, 4], c = [1, 6, 7] }
        inputs.x = { shape = ["a", "b", "c"], layouts = ["packed", "padded", "transposed"] }
        inputs.q = { shape = ["a", "c"], dtype = "i4", layouts = ["packed", "offset"] }
        [outputs]
        moved = "transpose(x, [2, 0, 1])[:, ::2, -1:] + 1"
        reversed = "x[::-1, None, :, 1::3] + ones([2, 1, 1])"
        repeated = "repeat(x, 3, 1)[..., 0]"
        nothing = "sum(x[:, :0], 1) + concatenate([x[:0], x])[:, 0]"
        whole = "where(q == 0, 0, 100 // q) @ transpose(q)""#;
    let project = Project::new(&[("specs/views.toml", spec)]);
    let run = with_worker(&project, &format!("test specs '{ROOT}/tests/primitives/specs' --backend external"));
    run.exits(0).says(&["views::f32::external", "reals::f32::external", "wholes::i64::external"]);
    for trial in run.report["trials"].as_array().unwrap() {
        let is_supported =
            ["f32", "f64", "i64"].iter().any(|dtype| trial["dtype"] == *dtype) && trial["spec"] != "narrow";
        assert!(trial["status"] == "passed" || !is_supported, "{trial}");
    }
}

#[test]
#[ignore = "needs Node.js"]
fn a_framework_pass_is_not_reported_as_a_pass_of_the_user_s_kernel() {
    let run = with_worker(&Project::scale(""), "test --backend external");
    run.gives(&["passed"]).record(&snapshot!());
}

#[test]
#[ignore = "needs Node.js"]
fn a_missing_operation_is_unsupported_and_a_wrong_one_fails() {
    let project = Project::new(&[]);
    let run =
        with_worker(&project, "test --builtin --backend external --filter activation/relu --filter math/exp::f32");
    run.exits(0).record(&snapshot!());
    let matrix = project.kernspec("coverage report.json --backend external");
    let cell = |id: &str| matrix.text.lines().find_map(|line| line.trim().strip_prefix(id)).unwrap().trim().to_owned();
    assert_eq!(
        ["math.exp ", "math.log ", "activation.relu_backward "].map(cell),
        ["composite 1/4", "never ran", "unsupported"]
    );

    project.write("worker.js", format!("Math.exp = Math.expm1;\n{}", project.read("worker.js")));
    let run =
        project.kernspec("KERNSPEC_EXTERNAL='node worker.js' test --builtin --backend external --filter math/exp::f32");
    run.exits(1).gives(&["accuracy"]);
}
