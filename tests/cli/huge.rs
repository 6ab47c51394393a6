//! Tests of `--huge`, which adds a case with more than 2^31 elements.

use crate::{Project, snapshot};

const SPEC: &str = r#"dtypes = ["u8"]
    dims = { rows = { min = 1, max = 9 }, cols = { min = 1, max = 5000 } }
    inputs = { x = { shape = ["rows", "cols"] }, key = { shape = ["cols"] } }
    outputs.y = "x ^ key"
    kernel = [{ source = "kernel.c", args = ["x", "key", "y", "i32(rows)", "i32(cols)"] }]"#;

const KERNEL: &str = "void f(const uint8_t *x, const uint8_t *key, uint8_t *y, int rows, int cols) {
    for (int row = 0; row < rows; row++) {
        int64_t start = (int64_t)row * cols;
        for (int col = 0; col < cols; col++) y[start + col] = x[start + col] ^ key[col];
    }
}";

#[test]
#[ignore = "needs 5 GiB of memory"]
fn only_the_huge_case_catches_a_32_bit_offset() {
    let run = Project::of(SPEC, KERNEL).kernspec("test --depth quick --huge");
    let id = run.gives(&["passed"]).report["trials"][0]["huge"]["passed"].as_str().expect(&run.text);
    let sizes = id.split([',', '=']).filter_map(|word| word.parse::<u64>().ok());
    assert!(sizes.product::<u64>() > 1 << 31, "{id}");

    // The first wrong offset goes out of bounds, and the second stays in bounds.
    for wrong in ["(int)((unsigned)row * cols)", "(int64_t)row * cols & 0x7fffffff"] {
        let project = Project::of(SPEC, &KERNEL.replace("(int64_t)row * cols", wrong));
        project.kernspec("test --depth quick").exits(0);
        project.kernspec("test --depth quick --huge").exits(1).says(&["huge case: rows=", "in 32 bits", "--huge"]);
    }
}

#[test]
fn a_trial_that_can_have_no_huge_case_says_why() {
    let scale = Project::scale("for (int i = 0; i < n; i++) y[i] = x[i] * i;");
    scale.edit("specs/op.toml", "2.5 * x", "x * arange(n)");
    scale.kernspec("test --depth quick --huge").exits(0).record(&snapshot!());
    let sum = Project::scale("*y = 0; while (n--) *y += x[n];");
    sum.edit("specs/op.toml", "2.5 * x", "sum(x)");
    let run = sum.kernspec("test --depth quick --huge");
    assert!(run.exits(0).report["trials"][0]["huge"]["not_run"].as_str().unwrap().contains("first axis"));
}
