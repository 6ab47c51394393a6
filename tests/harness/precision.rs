//! Tests that lower precision and dropped terms are caught and named, with no tolerance in the spec.

use crate::{Project, Run, Test, snapshot, spec, tests};

pub const TESTS: &[Test] = tests![
    narrow_operands_and_accumulators_are_named,
    a_promised_precision_passes_and_a_lower_one_still_fails,
    a_pinned_example_tells_tf32_from_f32,
    a_store_that_truncates_is_named,
    one_dropped_term_is_caught,
];

pub const SLOW_TESTS: &[Test] =
    tests![narrow_types_are_named_at_every_length, one_dropped_term_is_caught_among_a_million];

fn run(operation: &str, tables: &str, functions: &[&str]) -> Run {
    Project::new(&[("specs/op.toml", &spec(operation, tables, functions))]).cargo_test("KERNSPEC_DEPTH=quick")
}

fn assert_named(k: usize) -> Run {
    let run = run(
        "math.matmul",
        &format!("[dims]\nm = [1, 3]\nn = [1, 4]\nk = {k}"),
        &["honest", "tf32", "f16", "bf16", "f16-accumulator"],
    );
    run.gives(&["passed", "precision", "precision", "precision", "precision"]);
    let causes = [
        "operands rounded to TF32 (",
        "operands rounded to f16 (",
        "operands rounded to bf16 (",
        "the accumulator is f16",
    ];
    for (trial, cause) in run.report["trials"].as_array().unwrap()[1..].iter().zip(causes) {
        assert!(trial["failure"]["message"].as_str().unwrap().contains(cause), "k = {k}: no {cause:?} in {}", run.text);
    }
    run
}

fn narrow_operands_and_accumulators_are_named() {
    assert_named(16).record(&snapshot!());
    assert_named(2048);
}

fn narrow_types_are_named_at_every_length() {
    for k in (4..=16).map(|exponent| 1 << exponent).chain([17, 1000, 50_001]) {
        assert_named(k);
    }
}

fn a_promised_precision_passes_and_a_lower_one_still_fails() {
    for k in ["16", "4096", "{ min = 1, max = 256 }"] {
        let tables = format!("[dims]\nm = [1, 6]\nn = [1, 7]\nk = {k}\n[tolerance]\nmatmul = \"tf32\"");
        run("math.matmul", &tables, &["honest", "tf32", "bf16"]).gives(&["passed", "passed", "precision"]);
    }
}

fn a_pinned_example_tells_tf32_from_f32() {
    let example = "[[example]]\ninputs = { a = [[\"cos(0.3)\", \"sin(0.3)\"]], b = [[\"cos(0.3)\"], [\"-sin(0.3)\"]] }\noutputs = { c = [[0.8253356149]] }";
    let project = Project::new(&[("specs/op.toml", &spec("math.matmul", example, &["honest", "tf32"]))]);
    project.cargo_test("KERNSPEC_CASE=example.1").gives(&["passed", "precision"]).record(&snapshot!());
}

fn a_store_that_truncates_is_named() {
    let snapshot = snapshot!();
    // At 8192 columns the bound is wider than one bf16 ULP, so only the bias of the errors reveals truncation.
    for cols in [8, 8192] {
        let tables = format!(
            "dtypes = [\"bf16\"]\n[dims]\nrows = 32\ncols = {cols}\n[inputs]\nx = {{ shape = [\"rows\", \"cols\"], fills = [\"normal\"] }}"
        );
        run("reduction.sum", &tables, &["sum", "truncates"]).gives(&["passed", "precision"]).record(&snapshot);
    }
}

fn assert_dropped_term_caught(cols: usize) {
    let tables = format!("dtypes = [\"f32\", \"f16\", \"bf16\"]\n[dims]\nrows = 1\ncols = {cols}");
    run("reduction.sum", &tables, &["sum", "drops"]).gives(&["passed", "accuracy"].repeat(3));
}

fn one_dropped_term_is_caught() {
    [10, 20_000].into_iter().for_each(assert_dropped_term_caught);
}

fn one_dropped_term_is_caught_among_a_million() {
    assert_dropped_term_caught(1_000_000);
}
