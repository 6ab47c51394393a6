//! Tests of `kernspec sweep`, which tries every input value.

use crate::{EACH, Project, snapshot};

fn scale(body: &str) -> Project {
    let project = Project::scale(&format!("{EACH} y[i] = {body};"));
    project.edit("specs/op.toml", "max = 300", "max = 50000");
    project.edit("specs/op.toml", "[\"n\"] }", "[\"n\"], range = [1.5, 2.25] }");
    project
}

#[test]
fn a_kernel_that_is_wrong_at_one_f32_input_passes_its_cases_and_fails_its_sweep() {
    let snapshot = snapshot!();
    let project = scale("x[i] == 1.7654321f ? 4.4136f : 2.5f * x[i]");
    project.kernspec("test --depth quick").exits(0);
    let run = project.kernspec("sweep specs/op.toml");
    run.exits(1).record(&snapshot);
    assert_eq!(project.read(".kernspec/sweep.svg").matches("#d22").count(), 1);
    assert_eq!(project.read(".kernspec/.gitignore"), "*\n");
}

#[test]
fn a_right_kernel_gets_its_worst_error_and_a_plot_with_its_name_escaped() {
    let project = scale("2.5f * x[i]");
    project.write("specs/a<b&c.toml", project.read("specs/op.toml"));
    project.kernspec("sweep 'specs/a<b&c.toml' --plot out/p.svg").exits(0).record(&snapshot!());
    let plot = project.read("out/p.svg");
    assert!(plot.contains("a&lt;b&amp;c::f32::cpu") && plot.contains("1.50e0") && !plot.contains("#d22"), "{plot}");
}

#[test]
fn two_inputs_get_every_pair() {
    let snapshot = snapshot!();
    let spec = r#"dtypes = ["bf16", "f32"]
        dims.n = { min = 1, max = 1000 }
        inputs = { a = { shape = ["n"], range = [1, 8] }, b = { shape = ["n"], range = [-4, -1], allow = ["nan"] } }
        outputs.y = { value = "a * b", dtype = "f32" }
        kernel = [{ source = "kernel.c", args = ["a", "b", "y", "i32(n)"], entry = "{T}" }]"#;
    let kernel = "static float wide(uint16_t x) { return (union { uint32_t bits; float value; }){x << 16}.value; }
        void bf16(uint16_t *a, uint16_t *b, float *y, int n) { while (n--) y[n] = wide(a[n]) * wide(b[n]); }";
    let project = Project::of(spec, kernel);
    project.kernspec("sweep").exits(0).record(&snapshot);
    project.edit("specs/kernel.c", "y[n] = ", "y[n] = wide(a[n]) == 8 && wide(b[n]) == -1.5f ? 0 : ");
    project.kernspec("sweep").exits(1).record(&snapshot);
}

#[test]
fn a_crash_or_an_out_of_bounds_write_fails_and_a_spec_that_is_not_elementwise_is_not_swept() {
    let snapshot = snapshot!();
    scale("x[i] == 2 ? *(volatile float *)0 : 2.5f * x[i]").kernspec("sweep").exits(1).record(&snapshot);
    scale("2.5f * x[i], y[n] = 0").kernspec("sweep").exits(1).record(&snapshot);
    let project = scale("0");
    project.edit("specs/op.toml", "2.5 * x", "cumsum(x)");
    project.kernspec("sweep").exits(3).record(&snapshot);
}

#[test]
fn one_wrong_value_shows_where_the_function_is_flat_and_so_does_a_flat_result_where_it_is_not() {
    let sweep = |range: &str, result: &str| {
        let project = scale(result);
        project.edit("specs/op.toml", "2.5 * x", "exp(x)");
        project.edit("specs/op.toml", "[1.5, 2.25]", range);
        project.kernspec("sweep specs/op.toml")
    };
    sweep("[1e-20, 1.2e-20]", "1").exits(0);
    sweep("[1e-20, 1.2e-20]", "x[i] == 1.1e-20f ? 1.001f : 1").exits(1).says(&["x = 1.1e-20"]);
    sweep("[1e-20, 1.2e-20]", "1.001f").exits(1).says(&["2475880 values", "2475880 wrong"]);
    // It is right at the start of each tile of 2,048 values, and nowhere near the end.
    let stepped =
        "expf((union { float value; int bits; }){.bits = (union { float value; int bits; }){x[i]}.bits & ~2047}.value)";
    sweep("[2, 2.25]", stepped).exits(1);
}
