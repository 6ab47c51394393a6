//! Tests of verdicts: tolerances, diagnoses, `check` outputs, known failures and vacuous trials.

use crate::{EACH, Project, SCALE_SPEC, snapshot};

fn with_formula(formula: &str, body: &str) -> Project {
    let project = Project::scale(body);
    project.edit("specs/op.toml", "2.5 * x", formula);
    project
}

#[test]
fn a_failure_names_the_case_the_element_both_values_and_a_command_that_replays_it() {
    let project = Project::scale(&format!("{EACH} y[i] = i == 37 ? 0 : 2.5f * x[i];"));
    let run = project.kernspec("test --seed 5");
    run.exits(1).gives(&["accuracy"]).record(&snapshot!());
    let failure = &run.report["trials"][0]["failure"];
    assert_eq!(failure["dims"], serde_json::json!({ "n": 38 }));

    let again = project.kernspec(&run.suggested("replay: ", "kernspec "));
    let element = |text: &str| text.lines().find(|line| line.contains("y[37] = ")).unwrap().to_owned();
    assert_eq!((&again.exits(1).report["trials"][0]["cases"], element(&again.text)), (&1.into(), element(&run.text)));
}

#[test]
fn a_case_has_the_same_bits_at_any_thread_count() {
    let project = with_formula("cumsum(x) * sum(x)", "");
    project.edit("specs/op.toml", "max = 300", "max = 100000");
    let saved = [1, 2, 7].map(|threads| {
        project.kernspec(&format!("RAYON_NUM_THREADS={threads} test --case n=99999,ladder.3")).exits(1);
        std::fs::read(project.folder.join(".kernspec/op-f32-cpu.safetensors")).unwrap()
    });
    assert!(saved[0].len() > 16 * 99_999 && saved[0] == saved[1] && saved[0] == saved[2]);
}

#[test]
fn the_cause_is_described_with_the_spec_s_own_names() {
    // The kernels call libm in double precision, so that the f32 results are the same with every libm.
    let snapshot = snapshot!();
    with_formula("x / n", &format!("{EACH} y[i] = x[i];")).test().record(&snapshot);
    with_formula("tanh(x)", &format!("{EACH} y[i] = x[i] > 50 ? NAN : tanh(x[i]);"))
        .test()
        .gives(&["nonfinite"])
        .record(&snapshot);
    with_formula("x", &format!("{EACH} y[i] = x[i] + sin(9 * x[i] + i);")).test().record(&snapshot);
}

#[test]
fn a_fixed_tolerance_replaces_the_derived_one() {
    let project = Project::scale(&format!("{EACH} y[i] = 2.50001f * x[i];"));
    let spec = project.read("specs/op.toml");
    let rules = [
        ("", false),
        ("rel = 1e-5", true),
        ("rel = 1e-6", false),
        ("ulp = 80", true),
        ("ulp = 20", false),
        ("slack = 100", true),
        ("exact = true", false),
    ];
    for (rule, passes) in rules {
        project.write("specs/op.toml", format!("{spec}[tolerance]\n{rule}\n"));
        project.kernspec("test --depth quick").exits(if passes { 0 } else { 1 });
    }
}

#[test]
fn nan_inputs_are_generated_only_where_the_spec_allows_them() {
    let project = with_formula("relu(x)", &format!("{EACH} y[i] = fmaxf(x[i], 0);"));
    project.test().gives(&["passed"]);
    project.edit("specs/op.toml", "[\"n\"] }", "[\"n\"], allow = [\"nan\"] }");
    project.test().gives(&["nonfinite"]).record(&snapshot!());
}

#[test]
fn a_conversion_must_keep_every_nan() {
    let project = Project::scale("");
    project.edit("specs/op.toml", "\"2.5 * x\"", "{ value = \"x\", dtype = \"bf16\" }");
    project.edit("specs/op.toml", "[\"n\"] }", "[\"n\"], allow = [\"nan\"] }");
    let bits = "uint32_t u; __builtin_memcpy(&u, x + i, 4); y[i] = x[i] != x[i] ? 0x7fc0 : (u + 0x7fff + (u >> 16 & 1)) >> 16;";
    project.write(
        "specs/kernel.c",
        format!("#include <stdint.h>\nvoid narrow(float *x, uint16_t *y, int n) {{ {EACH} {{ {bits} }} }}"),
    );
    project.test().gives(&["passed"]);
    project.edit("specs/kernel.c", "x[i] != x[i] ? 0x7fc0 :", "");
    project.test().gives(&["nonfinite"]);
}

#[test]
fn a_trial_that_could_not_fail_is_vacuous() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.append("specs/op.toml", "[tolerance]\nabs = 1e9\n");
    project.test().exits(1).gives(&["vacuous"]).record(&snapshot);
    with_formula("log(exp(x * x + 1000))", &format!("{EACH} y[i] = 0;")).test().gives(&["vacuous"]).record(&snapshot);
    with_formula("x[:0]", "").test().gives(&["vacuous"]).record(&snapshot);
}

#[test]
fn zeros_do_not_pass_for_being_within_the_tolerance_unless_they_are_the_answer() {
    let zeros = |formula: &str| with_formula(formula, &format!("{EACH} y[i] = 0;"));
    let loose = zeros("2.5 * x");
    loose.append("specs/op.toml", "[tolerance]\nabs = 1e9\n");
    loose.test().gives(&["vacuous"]).says(&["a kernel that put all zeros in `y` would pass"]);
    zeros("exp(-90 - abs(x))").test().gives(&["vacuous"]);
    zeros("0 * x").test().gives(&["passed"]);
    zeros("(x + 0.1) - x - 0.1").test().gives(&["passed"]);
}

#[test]
fn unchecked_elements_are_counted() {
    let project = with_formula("1 / (x - 0.3)", &format!("{EACH} y[i] = 1 / (x[i] - 0.3f);"));
    project.append("specs/op.toml", "[[example]]\ndims.n = 2\ninputs.x = [0.3, 1]\n");
    let run = project.test();
    run.gives(&["passed"]).record(&snapshot!());
    assert!(run.report["trials"][0]["unchecked"].as_u64() > Some(0));
}

#[test]
fn an_i8_product_that_is_wrong_only_at_minus_128_is_caught() {
    let spec = "dtypes = [\"i8\"]\n[dims]\nn = { min = 1, max = 300 }\n[inputs]\na = { shape = [\"n\"] }\nb = { shape = [\"n\"] }\n\
        [outputs]\ny = { value = \"a * b\", dtype = \"i32\" }\n[[kernel]]\nsource = \"kernel.c\"\nargs = [\"a\", \"b\", \"y\", \"i32(n)\"]\n";
    // The kernel moves the sign of `a` to `b`, as SIMD code does to use an unsigned multiply.
    let c = format!(
        "void mul(int8_t *a, int8_t *b, int *y, int n) {{ {EACH} y[i] = (uint8_t)(a[i] < 0 ? -a[i] : a[i]) * (int)(a[i] < 0 ? -b[i] : b[i]); }}"
    );
    Project::of(spec, &c).test().gives(&["passed"]);
    Project::of(spec, &c.replace("(int)(", "(int8_t)(")).test().gives(&["accuracy"]).record(&snapshot!());
}

#[test]
fn a_check_passes_any_right_answer_and_no_wrong_one() {
    let snapshot = snapshot!();
    let check = r#"order = { shape = ["n"], dtype = "i32", check = "(take(x, order) == sort(x)) & (sort(order) == arange(n))" }"#;
    let project = Project::scale("");
    project.edit("specs/op.toml", "y = \"2.5 * x\"", check);
    project.edit("specs/op.toml", "\"y\"", "\"order\"");
    let argsort = |ties: &str| {
        format!(
            "void argsort(float *x, int *y, int n) {{ {EACH} {{ int rank = 0; for (int j = 0; j < n; j++) rank += x[j] < x[i] || x[j] == x[i] && j > i; y[rank] = i; }} {ties} }}"
        )
    };
    project.write("specs/kernel.c", argsort(""));
    project.test().gives(&["passed"]);
    project
        .write("specs/kernel.c", argsort("for (int i = 1; i < n; i++) if (x[y[i]] == x[y[i - 1]]) y[i] = y[i - 1];"));
    project.test().gives(&["accuracy"]).record(&snapshot);
    project.write("specs/kernel.c", argsort("y[0] = n;"));
    project.test().gives(&["accuracy"]).record(&snapshot);
    project.edit("specs/op.toml", "(take(x, order) == sort(x)) & (sort(order) == arange(n))", "order == order");
    project.test().gives(&["vacuous"]).record(&snapshot);
}

#[test]
fn a_known_failure_covers_only_what_it_names_and_must_occur() {
    let snapshot = snapshot!();
    let project = Project::scale(&format!("{EACH} y[i] = n > 100 ? x[i] : 2.5f * x[i];"));
    project.append("specs/op.toml", "[[known]]\nreason = \"long rows\"\nkind = \"accuracy\"\nbackend = \"cpu\"\ndevice = \"*\"\nwhen = \"n > 100\"\n");
    project.test().exits(0).gives(&["known"]).record(&snapshot);
    let spec = project.read("specs/op.toml");
    for (old, new) in
        [("n > 100", "n > 200"), ("\"accuracy\"", "\"overrun\""), ("\"*\"", "\"*H100*\""), ("\"cpu\"", "\"cuda\"")]
    {
        project.write("specs/op.toml", spec.replace(old, new));
        project.test().exits(1).gives(&["accuracy"]);
    }
    project.write("specs/op.toml", spec);
    project.edit("specs/kernel.c", "n > 100", "0");
    project.test().exits(1).record(&snapshot);
    project.kernspec("test --seed 1").gives(&["passed"]);
}

#[test]
fn a_known_loss_of_accuracy_covers_the_cases_that_show_it_as_precision() {
    let spec = r#"dims.n = { min = 1, max = 4000 }
        inputs.x.shape = [64, "n"]
        outputs.y = "sum(x, -1)"
        kernel = [{ source = "kernel.c", args = ["x", "y", "i32(n)"] }]"#;
    let kernel = "void f(float *x, float *y, int n) { for (int row = 0; row < 64; row++) { y[row] = 0;
        for (int i = 0; i < n; i++) { union { float value; uint32_t bits; } term = { *x++ };
            term.bits = (term.bits + 4096) & ~8191u; y[row] += term.value; } } }";
    let project = Project::of(spec, kernel);
    project.kernspec("test --case n=4000,normal").gives(&["precision"]);
    project.append("specs/op.toml", "\n[[known]]\nreason = \"TF32\"\nkind = \"accuracy\"\n");
    project.test().gives(&["known"]);
    project.append("specs/op.toml", "when = \"n < 4000\"\n");
    project.test().exits(1);
}

#[test]
fn a_known_crash_does_not_hide_the_cases_after_it() {
    let project = Project::scale(&format!("if (n == 2) __builtin_trap(); {EACH} y[i] = 2.5f * x[i];"));
    project.append("specs/op.toml", "[[known]]\nreason = \"pairs\"\nkind = \"crash\"\nwhen = \"n == 2\"\n");
    project.test().gives(&["known"]);
    project.edit("specs/kernel.c", "2.5f * x[i]", "n > 200 ? 0 : 2.5f * x[i]");
    project.test().gives(&["accuracy"]);
}

#[test]
fn a_constant_factor_is_not_blamed_on_lower_precision() {
    let run = Project::scale(&format!("{EACH} y[i] = 2.5025f * x[i];")).test();
    run.gives(&["accuracy"]).record(&snapshot!());
    assert!(!run.text.contains("f16"), "{}", run.text);
}

#[test]
fn results_that_make_their_own_check_overflow_do_not_pass() {
    let output = r#"{ shape = ["n"], check = "abs(y * y * y - x) <= 1e-4 * abs(x)" }"#;
    let spec = SCALE_SPEC.replace("\"2.5 * x\"", output).replace("[\"n\"] }", "[\"n\"], range = [1, 9] }");
    let roots = |result: &str| format!("void f(float *x, float *y, int n) {{ {EACH} y[i] = {result}; }}");
    Project::of(&spec, &roots("cbrtf(x[i])")).test().gives(&["passed"]);
    Project::of(&spec, &roots("i == 40 ? 1e30f : cbrtf(x[i])")).test().gives(&["accuracy"]);
}

#[test]
fn an_uninitialised_maximum_or_minimum_is_caught() {
    for (formula, function) in [("max(x)", "fmaxf"), ("min(x)", "fminf")] {
        let body = |start: &str| format!("float m{start}; {EACH} m = {function}(m, x[i]); *y = m;");
        with_formula(formula, &body(" = x[0]")).test().gives(&["passed"]);
        with_formula(formula, &body("")).test().exits(1);
    }
}

#[test]
fn a_size_that_the_source_writes_in_hex_is_tried() {
    let snapshot = snapshot!();
    for limit in ["0xc7", "0xC7u"] {
        let project = Project::scale(&format!("{EACH} y[i] = n == {limit} ? 0 : 2.5f * x[i];"));
        snapshot.label(limit);
        project.test().gives(&["accuracy"]).record(&snapshot);
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_fast_intrinsic_loosens_the_bound_only_for_the_build_that_calls_it() {
    let spec = SCALE_SPEC.replace("2.5 * x", "sin(x)").replace("kernel.c", "kernel.cu")
        + "groups = [\"n\"]\nblock = [1]\ndefines = { FAST = 1 }\n";
    // The error is within the absolute one that `__sinf` may have, but large for a small sine.
    let kernel = "#include \"sine.cuh\"
        __global__ void k(const float* x, float* y, int n) { y[blockIdx.x] = sine(x[blockIdx.x]) + 2e-7f; }";
    let header = "__device__ float sine(float x) { return FAST ? __sinf(x) : sinf(x); }";
    let project = Project::new(&[("specs/op.toml", &spec), ("specs/kernel.cu", kernel), ("specs/sine.cuh", header)]);
    project.kernspec("test --backend cuda-host").exits(0);
    project.edit("specs/op.toml", "FAST = 1", "FAST = 0");
    project.kernspec("test --backend cuda-host").exits(1).gives(&["accuracy"]);
}
