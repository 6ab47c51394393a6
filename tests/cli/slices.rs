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

const LAUNCHER_SPEC: &str = r#"dims = { rows = { min = 1, max = 1048576 }, cols = { min = 1, max = 8192 } }
    inputs.x.shape = ["rows", "cols"]
    outputs.y = "2 * x"
    kernel = [{ source = "k.cu", launcher = "twice", args = ["x"], returns = "y" }]"#;

const EXTENSION: &str = "#include <torch/extension.h>
    __global__ void kernel(const float* x, float* y, int cols) {
        size_t row = blockIdx.x;
        for (int i = threadIdx.x; i < cols; i += 64) y[size_t(row) * cols + i] = 2 * x[row * cols + i]; }
    torch::Tensor twice(torch::Tensor x) {
        auto y = torch::empty_like(x);
        kernel<<<x.size(0), 64>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
        return y; }";

#[test]
#[ignore = "needs nvcc"]
fn a_launcher_gets_its_corner_unless_its_other_steps_need_every_block() {
    let case = "test --backend cuda-sim --case rows=1048576,cols=8192,normal.1000";
    let run = |old, new| {
        Project::new(&[("specs/op.toml", LAUNCHER_SPEC), ("specs/k.cu", &EXTENSION.replace(old, new))]).kernspec(case)
    };
    run("", "").gives(&["passed"]);
    run("size_t row", "unsigned row").gives(&["accuracy"]).says(&["--case rows=1048576,cols=8192"]);
    // With the only case too large, a trial has nothing to judge.
    let fill = "cudaMemset(y.data_ptr(), 0, y.nbytes()); kernel<<<";
    run("kernel<<<", fill).gives(&["vacuous"]).says(&["its host code fills or copies a whole tensor"]);
    run("kernel<<<", "for (int pass : {1, 2}) kernel<<<").gives(&["vacuous"]).says(&["needs every block"]);
    run("empty_like", "zeros_like").gives(&["vacuous"]).says(&["it is too large to judge: ", "memory"]);
}

#[test]
#[ignore = "takes a minute"]
fn slices_catch_a_tile_an_element_and_tf32_at_20_seeds() {
    let spec = r#"dims = { n = 4096, k = 16 }
        inputs = { a.shape = ["n", "k"], b.shape = ["k", "n"] }
        outputs.y = "a @ b"
        kernel = [{ source = "kernel.c", args = ["a", "b", "y"], options = ["-O3"] }]"#;
    let product = |load: &str, fault: &str| {
        let kernel = format!(
            "static float load(float x) {{ union {{ float x; uint32_t bits; }} u = {{ x }}; {load}; return u.x; }}
            void f(const float *a, const float *b, float *y) {{ for (int i = 0; i < 4096; i++) {{ float row[4096] = {{0}};
                for (int k = 0; k < 16; k++) for (int j = 0; j < 4096; j++) row[j] += load(a[i * 16 + k]) * load(b[k * 4096 + j]);
                for (int j = 0; j < 4096; j++) {{ {fault}; y[i * 4096 + j] = row[j]; }} }} }}"
        );
        Project::of(spec, &kernel)
    };
    for seed in 1..=20 {
        let (line, at) = (format!("test --no-sanitize --seed {seed} --case normal.1000"), seed * 197);
        let tile = format!("if (i / 16 == {} && j >= 4080) row[j] *= 1.001f", at / 16);
        product("", "").kernspec(&line).gives(&["passed"]).says(&["judged on slices"]);
        product("", &tile).kernspec(&line).gives(&["accuracy"]);
        product("", &format!("if (i == {at} && j == 4096 - {at}) continue")).kernspec(&line).gives(&["unwritten"]);
        product("u.bits = (u.bits + 0x1000) & ~0x1fff", "").kernspec(&line).gives(&["accuracy"]);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_simulator_runs_a_few_blocks_of_a_case_with_too_many_threads() {
    let spec = "dims.n = [3, 70000]\ninputs.x.shape = 'n'\noutputs.y = '2 * x'
        kernel = [{ source = 'k.cu', groups = ['n'], block = [256], args = ['x', 'y'] }]";
    let kernel =
        "__global__ void f(const float* x, float* y) { if (threadIdx.x == 0) y[blockIdx.x] = 2 * x[blockIdx.x]; }";
    let project = Project::new(&[("specs/op.toml", spec), ("specs/k.cu", kernel)]);
    let run = project.kernspec("test --backend cuda-sim");
    assert_eq!(run.gives(&["passed"]).says(&["judged on slices"]).report["trials"][0]["largest"]["n"], 70_000);
    project.edit("specs/k.cu", "x[blockIdx.x]", "x[blockIdx.x & 0xffff]");
    project.kernspec("test --backend cuda-sim").gives(&["accuracy"]).says(&["large case: n=70000,"]);

    // All blocks run after all, if the last does not reach the end.
    project.write("specs/k.cu", kernel);
    project.edit("specs/op.toml", "['n']", "['min(n, 66000)']");
    project.kernspec("test --backend cuda-sim --case n=70000,normal").gives(&["unwritten"]);

    // So they do where no smaller case has the later steps.
    project.write("specs/op.toml", spec.replace("[3, 70000]", "65537\nsteps = { count = 2, carry = { x = 'y' } }"));
    let run = project.kernspec("test --backend cuda-sim --depth quick");
    let trial = &run.gives(&["passed"]).report["trials"][0];
    assert!(trial["sliced"].is_null() && trial["elements"].as_u64() >= Some(2 * 65537), "{trial}");
}

#[test]
fn a_check_is_judged_at_the_corner_and_decides_what_may_stay_unwritten() {
    let spec = r#"dims = { rows = { min = 1, max = 3000 }, cols = { min = 1, max = 2000 } }
        inputs.x.shape = ["rows", "cols"]
        outputs.at = { shape = ["rows", 1], dtype = "i32", check = "take_along_axis(x, at) == max(x, -1, True)" }
        kernel = [{ source = "kernel.c", args = ["x", "at", "i32(rows)", "i32(cols)"] }]"#;
    let with = |fault: &str| {
        let head = "void f(float *x, int *at, int rows, int cols) { for (int row = 0; row < rows; row++, x += cols) {
            int best = 0; for (int i = 0; i < cols; i++) if (x[i] > x[best]) best = i;";
        let kernel = format!("{head} if (rows * cols == 6000000 && row == 2999) {{ {fault}; }} at[row] = best; }} }}");
        Project::of(spec, &kernel).kernspec("test --no-sanitize")
    };
    let right = with("");
    assert_eq!(
        right.gives(&["passed"]).report["trials"][0]["largest"],
        serde_json::json!({ "rows": 3000, "cols": 2000 })
    );
    with("best ^= 1").gives(&["accuracy"]).says(&["large case: ", "is false at [2999, 0]", "at 1 of 3000 sampled"]);
    for fault in ["best = cols", "break"] {
        with(fault).gives(&["accuracy"]).says(&["large case: ", "cannot be evaluated on the kernel's results"]);
    }
}

#[test]
fn a_check_of_another_shape_clears_an_unwritten_result_only_whole() {
    // The check has an element for each column, and the lattice meets few of those.
    let spec = r#"dtypes = ["u8"]
        dims = { rows = { min = 1, max = 300 }, cols = { min = 1, max = 900000 } }
        inputs.x = { shape = ["rows", "cols"], range = [0, 1] }
        outputs.y = { shape = ["rows", "cols"], check = "min(i32(y == x), 0) == 1" }
        kernel = [{ source = "kernel.c", args = ["x", "y", "i32(rows * cols)"] }]"#;
    let kernel = "void f(uint8_t *x, uint8_t *y, int n) { while (n--) if (n != 123457) y[n] = x[n]; }";
    let run = |case| Project::of(spec, kernel).kernspec(&format!("test --no-sanitize --case {case},uniform.1000"));
    run("rows=2,cols=900000").gives(&["accuracy"]).says(&["is false at [123457]"]);
    run("rows=80,cols=900000").gives(&["vacuous"]).says(&["too costly to evaluate whole"]);
}

#[test]
fn a_spec_with_steps_gets_its_first_step_at_the_corner() {
    let spec = r#"dims = { m = { min = 1, max = 2500 }, n = { min = 1, max = 2000 } }
        inputs.w.shape = ["m", "n"]
        outputs.next = "0.75 * w"
        steps = { count = 3, carry = { w = "next" } }
        kernel = [{ source = "kernel.c", args = ["w", "next", "i32(m * n)"] }]"#;
    let kernel = "void f(float *w, float *next, int n) { for (int i = 0; i < n; i++) next[i] = 0.75f * w[i]; }";
    let right = Project::of(spec, kernel).kernspec("test --no-sanitize");
    assert_eq!(right.gives(&["passed"]).report["trials"][0]["largest"], serde_json::json!({ "m": 2500, "n": 2000 }));
    right.says(&["1 judged on slices of the first step"]);
    let wrong = Project::of(spec, &kernel.replace("w[i]", "w[i & 0x3fffff]"));
    wrong.kernspec("test --no-sanitize").gives(&["accuracy"]).says(&["large case: m=2500,n=2000"]);

    let of_bytes = |sizes: &str| {
        let spec = format!(
            "dtypes = ['u8']\ndims.n = {sizes}\ninputs.w.shape = 'n'\noutputs.next = 'w ^ 5'
            steps = {{ count = 2, carry = {{ w = 'next' }} }}
            kernel = [{{ source = 'kernel.c', args = ['w', 'next', 'i32(n)'] }}]"
        );
        let kernel = "void f(uint8_t *w, uint8_t *next, int n) { while (n--) next[n] = w[n] ^ 5; }";
        Project::of(&spec, kernel).kernspec("test --depth quick --no-sanitize")
    };
    assert_eq!(of_bytes("[300, 70000000]").gives(&["passed"]).report["trials"][0]["largest"]["n"], 70_000_000);
    of_bytes("70000000").gives(&["vacuous"]).says(&["slices judge only its first step"]);
}

#[test]
#[cfg(feature = "wgpu")]
fn a_shader_runs_a_few_workgroups_of_a_corner_past_the_integers_of_f32() {
    let spec = r#"dims = { rows = { min = 1, max = 65535 }, cols = { min = 1, max = 500 } }
        inputs.x.shape = ["rows", "cols"]
        outputs.y = "2 * x"
        kernel = [{ source = "k.wgsl", groups = ["rows"] }]"#;
    let shader = "@group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<uniform> cols: u32;
        @compute @workgroup_size(32) fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) lane: u32) {
            for (var i = row.x * cols + lane; i < (row.x + 1) * cols; i += 32) { y[i] = 2 * x[i]; } }";
    let run = |index: &str| {
        Project::new(&[("specs/op.toml", spec), ("specs/k.wgsl", &shader.replace("x[i]", index))])
            .kernspec("test --backend spirv-sim")
    };
    assert_eq!(run("x[i]").gives(&["passed"]).report["trials"][0]["largest"]["rows"], 65535);
    run("x[min(i, u32(f32(i)))]").gives(&["accuracy"]).says(&["large case: rows=65535,cols=500"]);
}

#[test]
fn a_long_axis_gets_signs_that_cancel_without_a_table_of_them() {
    let spec = "dims.n = { min = 1, max = 70000000 }\ninputs.x.shape = 'n'\noutputs.y = '2 * x'
        kernel = [{ source = 'kernel.c', args = ['x', 'y', 'i32(n)'] }]";
    let kernel = "void f(float *x, float *y, int n) {
        float sum = 0; for (int i = 0; i < n; i++) sum += x[i];
        for (int i = 0; i < n; i++) y[i] = 2 * x[i] * x[i] * x[i] + sum; }";
    Project::of(spec, kernel).kernspec("test --case n=70000000,cancelling.1000").gives(&["passed"]);
}
