//! Tests of the cases that are judged on slices: a spec's corner, a spec with only large sizes, and `--huge`.

use crate::Project;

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
    let sum = Project::scale("*y = 0; while (n--) *y += x[n];");
    sum.edit("specs/op.toml", "2.5 * x", "sum(x)");
    let spec = sum.read("specs/op.toml").replace("i32(n)", "u32(n)");
    sum.write("specs/op.toml", &spec);
    sum.edit("specs/kernel.c", "int n", "unsigned n");
    sum.kernspec("test --depth quick --huge").exits(0).says(&["no huge case: "]);
}

const OUTER: &str = r#"dims = { m = { min = 1, max = 2500 }, n = { min = 1, max = 2000 } }
    inputs = { a.shape = "m", b.shape = "n" }
    outputs.y = "a[:, None] * b"
    kernel = [{ source = "kernel.c", args = ["a", "b", "y", "i32(m)", "i32(n)"] }]"#;

fn outer(fault: &str) -> Project {
    let head = "void f(float *a, float *b, float *y, int m, int n) {
        for (int i = 0; i < m; i++) for (int j = 0; j < n; j++) { float *to = y + i * n + j, v = a[i] * b[j];";
    Project::of(OUTER, &format!("{head} if (m * n == 5000000) {{ {fault}; }} *to = v; }} }}"))
}

#[test]
fn the_declared_corner_runs_and_each_kind_of_fault_in_it_replays() {
    let run = outer("").kernspec("test --no-sanitize");
    run.exits(0).says(&["1 judged on slices"]);
    assert_eq!(run.report["trials"][0]["largest"], serde_json::json!({ "m": 2500, "n": 2000 }));
    outer("").kernspec("test --depth quick").exits(0).says(&["the largest is m=", "a quick run tries no larger"]);
    let replay = "test --no-sanitize --case m=2500,n=2000,normal.1000";
    outer("if (i == 1234 && j == 777) continue")
        .kernspec("test --no-sanitize")
        .gives(&["unwritten"])
        .says(&["y[1234, 777] was never written (1 of 5000000 elements)", "--case m=2500,n=2000,normal.1000"]);
    for (fault, kind) in [
        ("if (i == 99 && j == 1001) v = 1 / 0.0f", "nonfinite"),
        ("if (i >= 2480 && j / 16 == 37) v = -v", "accuracy"),
        ("if (i == 0) y[-1] = 0", "overrun"),
        ("if (i == m - 1 && j == n - 1) a[5] = 0", "input-modified"),
    ] {
        outer(fault).kernspec(replay).gives(&[kind]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn only_the_rows_of_a_table_that_are_read_are_made() {
    let spec = r#"dims = { rows = 1048576, width = 512 }
        inputs = { ids = { shape = [4], dtype = "i32", range = [0, "rows - 1"] }, table.shape = ["rows", "width"] }
        outputs.y = "embedding(ids, table)"
        kernel = [{ source = "kernel.c", args = ["ids", "table", "y"] }]"#;
    let kernel = "void f(const int *ids, const float *table, float *y) {
        for (int i = 0; i < 2048; i++) y[i] = table[(ids[i / 512] & 0xfffff) * 512 + i % 512]; }";
    Project::of(spec, kernel).kernspec("test --depth quick").exits(0).says(&["judged on slices"]);
    Project::of(spec, &kernel.replace("0xfffff", "0x7ffff")).kernspec("test --depth quick").gives(&["accuracy"]);
}

#[test]
fn a_spec_that_no_memory_holds_is_refused() {
    let spec = SPEC.replace("{ min = 1, max = 9 }", "262144").replace("{ min = 1, max = 5000 }", "262144");
    let project = Project::of(&spec.replace("u8", "u64"), &KERNEL.replace("uint8_t", "uint64_t"));
    project.kernspec("test").gives(&["vacuous"]).says(&["it is too large to judge: it needs", "GiB"]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_simulator_runs_a_few_blocks_of_a_corner_past_32_bits() {
    let spec = r#"dims = { rows = { min = 1, max = 1048576 }, cols = { min = 1, max = 8192 } }
        inputs.x.shape = ["rows", "cols"]
        outputs.y = "2 * x"
        kernel = [{ source = "k.cu", groups = ["rows"], block = [64], args = ["x", "y", "i32(cols)"] }]"#;
    let kernel = "__global__ void twice(const float* x, float* y, int cols) {
        size_t row = blockIdx.x;
        for (int i = threadIdx.x; i < cols; i += 64) y[size_t(row) * cols + i] = 2 * x[row * cols + i]; }";
    let case = "test --backend cuda-sim --case rows=1048576,cols=8192,normal.1000";
    for (row, verdict) in [("size_t row", "passed"), ("unsigned row", "accuracy")] {
        let project = Project::new(&[("specs/op.toml", spec), ("specs/k.cu", &kernel.replace("size_t row", row))]);
        project.kernspec(case).gives(&[verdict]);
    }
}
