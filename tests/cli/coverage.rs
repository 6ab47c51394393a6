//! Tests `kernspec coverage`. `tests/coverage_page` checks the manual's page against real runs.

use serde_json::{Value, json};

use crate::Project;

fn trial(spec: &str, dtype: &str, backend: &str, execution: &Value, status: &str) -> Value {
    json!({ "name": format!("{spec}::{dtype}::{backend}"), "spec": spec, "dtype": dtype, "backend": backend,
            "execution": execution, "status": status, "cases": 1, "elements": 1, "unchecked": 0 })
}

fn report(devices: Value, trials: Vec<Value>) -> String {
    json!({ "format": 1, "version": "0.1.0", "seed": 0, "depth": "standard", "devices": devices, "trials": trials })
        .to_string()
}

impl Project {
    fn matrix(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.kernspec(&format!("coverage --format json {arguments}")).exits(0).text).unwrap()
    }
}

fn cell<'a>(matrix: &'a Value, id: &str, backend: &str) -> &'a Value {
    &matrix["operations"].as_array().unwrap().iter().find(|row| row["id"] == id).unwrap()["cells"][backend]
}

#[test]
fn with_no_report_nothing_has_passed() {
    let project = Project::new(&[]);
    let matrix = project.matrix("");
    assert_eq!(matrix["backends"]["cuda"]["required_ids"], json!({ "passed": 0, "of": 119 }));
    assert_eq!(matrix["backends"]["cuda"]["required_operations"]["of"], 103);
    assert_eq!(matrix["backends"]["cpu-neon"]["domains"], json!({ "passed": 0, "of": 30 }));
    assert_eq!(cell(&matrix, "Matmul", "metal")["status"], "never-ran");
    project.kernspec("coverage --require").exits(1).says(&["nothing has run"]);
}

#[test]
fn a_run_changes_only_its_own_cells() {
    let project = Project::new(&[]);
    project.kernspec("test --builtin --backend cpu-scalar --depth quick --filter Add::f32 --filter Mul").exits(0);
    let matrix = project.matrix("report.json");
    let status = |id, backend| ["status", "execution"].map(|key| cell(&matrix, id, backend)[key].as_str().unwrap());
    assert_eq!(status("Add", "cpu-scalar"), ["passed", "direct"]);
    assert_eq!(status("math.mul", "cpu-scalar"), ["passed", "composite"]);
    assert_eq!(status("math.mul", "cpu-sse2"), ["never-ran", "composite"]);
    assert_eq!(cell(&matrix, "Add", "cpu-scalar")["dtypes"]["f16"]["status"], "never-ran");
    assert_eq!(matrix["backends"]["cpu-scalar"]["required_ids"]["passed"], 4);
    assert_eq!(matrix["backends"]["cpu-scalar"]["domains"]["passed"], 1);
    let run = project.kernspec("coverage report.json --require --backend cpu-scalar");
    run.exits(1).says(&["direct 1/7", "not passed on cpu-scalar: activation.relu (never ran)", "and 107 more"]);
}

#[test]
fn the_worst_result_decides_a_cell() {
    let project = Project::new(&[]);
    let on_gpu = |spec, dtype, status| trial(spec, dtype, "wgpu", &json!("composite"), status);
    let lacking = |dtype| {
        let mut ignored = on_gpu("math/sin", dtype, "ignored");
        ignored["reason"] = format!("Tiny GPU has no {dtype}").into();
        ignored
    };
    let passes = ["math/exp", "math/log"].map(|spec| on_gpu(spec, "f32", "passed"));
    project.write("a.json", report(json!({}), [&passes[..], &["f32", "f16", "bf16", "f64"].map(lacking)].concat()));
    project.write(
        "b.json",
        report(json!({}), vec![on_gpu("math/exp", "f32", "failed"), on_gpu("math/log", "f16", "known")]),
    );
    for order in ["a.json b.json", "b.json a.json"] {
        let matrix = project.matrix(order);
        let found = ["math.exp", "math.log", "math.sin", "math.cos"].map(|id| &cell(&matrix, id, "wgpu")["status"]);
        assert_eq!(found, ["failed", "known", "unsupported", "never-ran"]);
        assert_eq!(matrix["domains"]["math"]["wgpu"]["status"], "failed");
    }
}

#[test]
fn a_list_of_ids_is_checked_against_the_users_own_kernels() {
    let project = Project::right_scale();
    project.write("specs/mine/sum.toml", "op = \"math.add\"\n[[kernel]]\nrust = \"sum\"\n");
    project.test().gives(&["ignored", "passed"]);
    project.write("ids.txt", "\u{feff}op  # ours\r\n\r\n");
    project.kernspec("coverage report.json --ids ids.txt --require").exits(0).says(&["1/1"]);
    project
        .kernspec("coverage report.json --ids ids.txt --require --backend cuda")
        .exits(1)
        .says(&["op (unsupported)"]);
    project.append("ids.txt", "Add\n<b>|x\n");
    let run = project.kernspec("coverage report.json --ids ids.txt --specs specs --require --format markdown");
    run.exits(1).says(&["| Add = math.add | never ran |", r"| \<b\>\|x | unsupported |"]);
}

#[test]
fn a_bad_report_or_list_is_refused_with_its_file_and_line() {
    let project = Project::right_scale();
    project.kernspec("test --case n=3,normal").exits(0);
    project.kernspec("coverage report.json").exits(2).says(&["the one case `n=3,normal`"]);
    project.write("cut.json", &project.read("report.json")[..60]);
    project.kernspec("coverage cut.json").exits(2).says(&["cannot read the report cut.json", "at line 5"]);
    project.write("later.json", "{ \"format\": 2 }");
    project.kernspec("coverage later.json").exits(2).says(&["upgrade kernspec"]);
    project.write("ids.txt", "# none\n");
    project.kernspec("coverage --ids ids.txt").exits(2).says(&["nothing would be required"]);
    project.append("ids.txt", "math.add, math.mul\n");
    project.kernspec("coverage --ids ids.txt").exits(2).says(&["ids.txt:2:", "one id to a line"]);
}
