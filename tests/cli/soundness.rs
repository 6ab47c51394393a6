//! Tests that a pass means right: of advice, unchecked elements, supplied data, known failures and state.

use serde_json::{Value, json};

use crate::{EACH, Project, snapshot};

/// A project of one C kernel. `spec` has no `[[kernel]]`.
fn project(spec: &str, args: &str, kernel: &str) -> Project {
    let args = Value::from_iter(args.split(' '));
    let spec = format!("{spec}\n[[kernel]]\nsource = \"kernel.c\"\nargs = {args}\n");
    Project::new(&[("specs/op.toml", &spec), ("specs/kernel.c", &format!("#include <math.h>\n{kernel}\n"))])
}

fn trial(project: &Project, options: &str) -> Value {
    project.kernspec(&format!("test --backend cpu --report run.json {options}"));
    serde_json::from_str::<Value>(&project.read("run.json")).unwrap()["trials"][0].take()
}

fn verdict(project: &Project) -> String {
    let trial = trial(project, "");
    trial["failure"]["kind"].as_str().or(trial["status"].as_str()).unwrap().into()
}

fn prepend(project: &Project, line: &str) {
    project.write("specs/op.toml", format!("{line}\n{}", project.read("specs/op.toml")));
}

const NORM: &str = r#"dtypes = ["f16"]
dims.n = { min = 1, max = 512 }
inputs.x = { shape = ["n"], range = [-2000, 2000] }
inputs.w = { shape = ["n"], range = [0.5, 2] }
outputs.y = "rms_norm(x, w, 1e-6)""#;

fn norm() -> Project {
    let kernel = "void norm(const _Float16* x, const _Float16* w, _Float16* y, int n) {
        float sum = 0;
        for (int i = 0; i < n; i++) sum += (float)x[i] * x[i];
        for (int i = 0; i < n; i++) y[i] = (float)(_Float16)(x[i] / sqrtf(sum / n + 1e-6f)) * w[i];
    }";
    project(NORM, "x w y i32(n)", kernel)
}

#[test]
fn a_rounding_site_is_reported_and_held_by_the_golden() {
    let (project, snapshot) = (norm(), snapshot!());
    let sites = json!(["x * rsqrt(mean(x * x, axis, true) + eps) in rms_norm"]);
    assert_eq!(trial(&project, "")["rounding_sites"], sites);
    assert_eq!(trial(&project, "--case n=3,normal")["status"], "passed");

    project.edit("specs/kernel.c", "(float)(_Float16)(x[i] /", "(float)(x[i] /");
    assert_eq!(trial(&project, "--bless")["rounding_sites"], Value::Null);
    project.edit("specs/kernel.c", "(float)(x[i] /", "(float)(_Float16)(x[i] /");
    project.kernspec("test --backend cpu").exits(1).record(&snapshot);
}

#[test]
fn leave_to_round_is_no_leave_to_overflow() {
    let project = norm();
    project.edit("specs/kernel.c", "sum += (float)x[i] * x[i]", "sum += (_Float16)((float)x[i] * x[i])");
    assert_eq!(trial(&project, "")["status"], "failed");
    prepend(&project, "tolerance.compute = \"f16\"");
    assert_eq!(verdict(&project), "accuracy");
}

#[test]
fn an_integer_bug_gets_no_advice_and_no_tolerance_hides_it() {
    let spec = r#"dims.blocks = { min = 1, max = 40 }
inputs.a = { shape = ["blocks", 32], dtype = "i8" }
inputs.b = { shape = ["blocks", 32], dtype = "i8" }
inputs.s = { shape = ["blocks"], range = [0, 2] }
outputs.y = "sum(s[:, None] * (a * b))""#;
    // Negating the byte -128 leaves it as it is.
    let kernel = "void dot(const signed char* a, const signed char* b, const float* s, float* y, int blocks) {
        *y = 0;
        for (int i = 0; i < 32 * blocks; i++) *y += s[i / 32] * (a[i] < 0 ? -a[i] * (signed char)-b[i] : a[i] * b[i]);
    }";
    let project = project(spec, "a b s y i32(blocks)", kernel);
    for seed in 0..3 {
        let failure = &trial(&project, &format!("--seed {seed}"))["failure"];
        assert_eq!((&failure["kind"], &failure["tolerance"]), (&json!("accuracy"), &Value::Null));
    }
    prepend(&project, "tolerance.compute = \"f16\"");
    assert_eq!(trial(&project, "")["status"], "failed");
}

const PRODUCT: &str = "void product(const float* x, const float* w, float* y, int k) {
    for (int i = 0; i < 32; i++) {
        y[i] = 0;
        for (int j = 0; j < k; j++) y[i] += (float)(OPERAND)x[j] * (OPERAND)w[32 * j + i];
    }
}";

fn product(keys: &str, k: &str, operand: &str) -> Project {
    let spec = format!(
        "dims.k = {k}\ninputs.x = {{ shape = [\"k\"] }}\ninputs.w = {{ shape = [\"k\", 32] }}\noutputs.y = \"x @ w\"\n{keys}"
    );
    project(&spec, "x w y i32(k)", &PRODUCT.replace("OPERAND", operand))
}

#[test]
fn advice_is_the_key_that_the_trial_passed_with() {
    let project = product("", "{ min = 1, max = 200 }", "_Float16");
    let failure = &trial(&project, "")["failure"];
    assert_eq!((&failure["kind"], &failure["tolerance"]), (&json!("precision"), &json!({ "matmul": "f16" })));

    // The same method, but with a bug that it does not explain.
    project.edit("specs/kernel.c", "j < k;", "j < k - (k == 33);");
    assert_eq!(trial(&project, "")["failure"]["tolerance"], Value::Null);
}

#[test]
#[cfg(feature = "wgpu")]
fn a_narrow_accumulator_is_named_though_cases_of_a_few_results_pass() {
    let [spec, kernel] =
        ["spec.toml", "wrong.wgsl"].map(|file| crate::read(&format!("tests/zoo/wgsl-mean-f16/{file}")));
    let project = Project::new(&[("specs/op.toml", &spec), ("specs/kernel.wgsl", &kernel)]);
    for seed in [3, 11] {
        let run = project.kernspec(&format!("test --backend spirv-sim --seed {seed}"));
        run.gives(&["precision"]).says(&["an accumulator, or other steps, in f16"]);
    }
}

#[test]
fn supplied_arrays_get_the_test_of_typical_errors() {
    let numbers = |count: u32, step: f32| Vec::from_iter((0..count).map(|i| (step * (i * i % 10007) as f32).sin()));
    let (x, w) = (numbers(2048, 0.37), numbers(2048 * 32, 0.91));
    let example =
        format!("only_examples = true\n[[example]]\ninputs.x = {x:?}\ninputs.w = {:?}", Vec::from_iter(w.chunks(32)));
    assert_eq!(verdict(&product(&example, "2048", "float")), "passed");
    assert_eq!(verdict(&product(&example, "2048", "_Float16")), "precision");
}

#[test]
fn a_small_error_shows_after_four_layers() {
    let numbers =
        |count: u32, step: f32| Vec::from_iter((0..count).map(|i| (step * (i * i % 10007) as f32).sin() / 8.0));
    let (x, w) = (numbers(128, 0.37), numbers(128 * 128, 0.91));
    let layers = (0..4).fold("x".to_owned(), |x, _| format!("layer_norm(tanh({x} @ w))"));
    let spec = format!(
        "only_examples = true\ninputs.x.shape = [128]\ninputs.w.shape = [128, 128]\noutputs.y = \"{layers}\"\n\
         [[example]]\ninputs.x = {x:?}\ninputs.w = {:?}",
        Vec::from_iter(w.chunks(128))
    );
    let kernel = "void layers(const float* x, const float* w, float* y) {
        for (int layer = 0; layer < 4; layer++, x = y) {
            float z[128] = {0}, mean = 0, squares = 0;
            for (int i = 0; i < 128 * 128; i++) z[i % 128] += x[i / 128] * w[i];
            for (int i = 0; i < 128; i++) mean += (z[i] = tanhf(z[i])) / 128;
            for (int i = 0; i < 128; i++) squares += (z[i] - mean) * (z[i] - mean);
            for (int i = 0; i < 128; i++) y[i] = 1.00f * (z[i] - mean) / sqrtf(squares / 128 + 1e-5f);
        }
    }";
    let project = project(&spec, "x w y", kernel);
    assert_eq!(verdict(&project), "passed");
    project.edit("specs/kernel.c", "1.00f", "(layer == 3 ? 1.02f : 1)");
    assert!(["accuracy", "precision"].contains(&verdict(&project).as_str()));
}

fn softplus(range: u32, result: &str) -> Project {
    let spec = format!(
        "dims.n = {{ min = 1, max = 200 }}\ninputs.x = {{ shape = [\"n\"], range = [0, {range}] }}\noutputs.y = \"log(1 + exp(x))\""
    );
    project(&spec, "x y i32(n)", &format!("void f(const float* x, float* y, int n) {{ {EACH} y[i] = {result}; }}"))
}

#[test]
fn the_reference_stands_where_f32_would_overflow() {
    assert_eq!(verdict(&softplus(300, "x[i] + log1pf(expf(-x[i]))")), "passed");
    assert_eq!(verdict(&softplus(300, "x[i] > 89 ? 0 : x[i] + log1pf(expf(-x[i]))")), "accuracy");
}

#[test]
fn a_mostly_unchecked_trial_names_the_step_and_the_remedy() {
    softplus(10_000, "x[i] + log1pf(expf(-x[i]))").kernspec("test --backend cpu").exits(1).record(&snapshot!());
}

#[test]
fn an_example_pins_an_integer_that_rounding_leaves_open() {
    let spec = "only_examples = true\ninputs.x.shape = [3]\noutputs.y = { value = \"floor(x * 0.1)\", dtype = \"i32\" }\n\
                [[example]]\ninputs.x = [30, 55, 75]\noutputs.y = [3, 5, 7]";
    let kernel = "void f(const float* x, int* y) { for (int i = 0; i < 3; i++) y[i] = x[i] / 10; }";
    let project = project(spec, "x y", kernel);
    assert_eq!(verdict(&project), "passed");
    project.edit("specs/kernel.c", "/ 10", "* 0.099999994f");
    let element = json!({ "output": "y", "index": [0], "result": 2, "expected": 3, "bound": 0.0 });
    assert_eq!(trial(&project, "")["failure"]["element"], element);
}

#[test]
fn a_known_failure_covers_only_its_own_kind() {
    let known = |kind: &str, body: &str| {
        let project = Project::scale(body);
        project.append("specs/op.toml", &format!("[[known]]\nreason = \"a bug\"\nkind = \"{kind}\"\n"));
        verdict(&project)
    };
    assert_eq!(known("accuracy", &format!("{EACH} y[i] = 2.52f * x[i];")), "known");
    assert_eq!(known("accuracy", &format!("{EACH} y[i] = n > 256 ? 0.0 / 0.0 : 2.52f * x[i];")), "nonfinite");
    let rounded = "2.5f * (_Float16)x[i]";
    assert_eq!(known("precision", &format!("{EACH} y[i] = n == 7 ? 1 : {rounded};")), "accuracy");
    let crash = "if (n == 1) *(volatile int*)0 = 1;";
    assert_eq!(known("crash", &format!("{crash} {EACH} y[i] = 2.5f * x[i];")), "known");
    assert_eq!(known("crash", &format!("{crash} {EACH} y[i] = 3 * x[i];")), "accuracy");
}

#[test]
fn a_failure_that_needs_earlier_cases_says_so_and_replays_them() {
    let project =
        Project::scale(&format!("static int first; if (!first) first = n; {EACH} y[i] = i < first ? 2.5f * x[i] : 0;"));
    let run = project.kernspec("test --backend cpu");
    run.exits(1).record(&snapshot!());
    project.kernspec(&run.suggested("replay: ", "kernspec")).exits(1);
}
