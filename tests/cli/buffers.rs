//! Tests of memory faults that the results may not show: out-of-bounds access, changed inputs, unwritten outputs.

use crate::{EACH, Project, snapshot};

fn after_right_results(fault: &str) -> Project {
    Project::scale(&format!("{EACH} y[i] = 2.5f * x[i]; {fault}"))
}

#[test]
fn an_out_of_bounds_write_is_an_overrun() {
    let snapshot = snapshot!();
    after_right_results("y[n] = 0;").test().gives(&["overrun"]).record(&snapshot);
    after_right_results("y[-3] = 0;").test().gives(&["overrun"]).record(&snapshot);
    after_right_results("x[n] = y[n];").test().gives(&["overrun"]).record(&snapshot);
}

#[test]
fn an_out_of_bounds_read_that_relies_on_zeros_is_an_overrun() {
    let snapshot = snapshot!();
    after_right_results("y[0] += x[n];").test().gives(&["overrun"]).record(&snapshot);
    after_right_results("y[0] += x[n] * x[n] - x[n + 1] * x[n + 1];").test().gives(&["overrun"]);
    Project::scale(&format!("{EACH} y[i] = 2.5f * x[i + 1];")).test().gives(&["accuracy"]).record(&snapshot);
}

#[test]
fn a_changed_input_is_caught() {
    after_right_results("if (n > 40) x[7] = 1;").test().gives(&["input-modified"]).record(&snapshot!());
}

#[test]
fn an_unwritten_tail_is_named() {
    let run = Project::scale("for (int i = 0; i < n / 8 * 8; i++) y[i] = 2.5f * x[i];").test();
    run.gives(&["unwritten"]).record(&snapshot!());
}

#[test]
fn a_kernel_may_rely_on_a_zeroed_output_only_if_the_spec_says_so() {
    let project = Project::scale(&format!("{EACH} y[i] += 2.5f * x[i];"));
    project.test().gives(&["unwritten"]).record(&snapshot!());
    project.append("specs/op.toml", "zeroed = [\"y\"]\n");
    project.test().gives(&["passed"]);
}

#[test]
fn a_repeated_launch_must_give_the_same_bits_unless_the_spec_says_so() {
    let project =
        Project::scale(&format!("static int odd; odd ^= 1; {EACH} y[i] = odd ? 2.5f * x[i] : x[i] + 1.5f * x[i];"));
    project.test().gives(&["nondeterministic"]).record(&snapshot!());
    project.append("specs/op.toml", "deterministic = false\n");
    project.test().gives(&["passed"]);
    project.edit("specs/kernel.c", "1.5f *", "1.6f *");
    project.test().gives(&["accuracy"]);
}

#[test]
fn the_unused_part_of_a_cache_must_be_skipped_and_not_multiplied_by_zero() {
    let spec = r#"
        [dims]
        slots = { min = 1, max = 40 }
        d = { min = 1, max = 9 }
        [inputs]
        length = { shape = [], dtype = "i32", range = [1, "slots"] }
        q = { shape = ["d"] }
        k = { shape = ["slots", "d"], unused = "arange(slots)[:, None] >= length" }
        v = { shape = ["slots", "d"], unused = "arange(slots)[:, None] >= length" }
        [outputs]
        y = "softmax(where(arange(slots) < length, k @ q, -inf)) @ v"
        [[kernel]]
        source = "kernel.c"
        args = ["length", "q", "k", "v", "y", "i32(slots)", "i32(d)"]"#;
    let c = "void attend(int *length, float *q, float *k, float *v, float *y, int slots, int d) {
        float p[40] = {0}, top = -INFINITY, total = 0;
        for (int s = 0; s < *length; s++) { for (int j = 0; j < d; j++) p[s] += k[s * d + j] * q[j]; top = fmaxf(top, p[s]); }
        for (int s = 0; s < *length; s++) total += p[s] = exp(p[s] - top);
        for (int j = 0; j < d; j++) { y[j] = 0; for (int t = 0; t < *length; t++) y[j] += p[t] / total * v[t * d + j]; } }";
    let project = Project::of(spec, c);
    project.test().gives(&["passed"]);
    project.edit("specs/kernel.c", "t < *length", "t < slots");
    project.test().gives(&["nonfinite"]).record(&snapshot!());
}
