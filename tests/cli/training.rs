//! Tests of backward kernels, optimisers, samplers and complex values, mostly on the manual's examples.

use crate::{Project, read, snapshot};

fn example(name: &str) -> Project {
    let [spec, kernel] = ["toml", "c"].map(|extension| read(&format!("examples/training/specs/{name}.{extension}")));
    assert!(read("docs/training.md").contains(&spec), "the manual's copy of {name}.toml differs");
    Project::new(&[("specs/op.toml", &spec.replace(&format!("{name}.c"), "kernel.c")), ("specs/kernel.c", &kernel)])
}

fn edited(name: &str, path: &str, old: &str, new: &str) -> Project {
    let project = example(name);
    project.edit(&format!("specs/{path}"), old, new);
    project
}

#[test]
fn a_backward_kernel_passes_and_fails_when_off_by_a_thousandth() {
    example("rmsnorm_backward").test().gives(&["passed"]);
    for (right, wrong) in [("= rstd *", "= 1.001f * rstd *"), ("* pull)", "* pull * 1.001f)")] {
        edited("rmsnorm_backward", "kernel.c", right, wrong).kernspec("test --depth quick").exits(1);
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn the_zoo_s_backward_kernels_get_the_same_verdicts_from_a_vjp() {
    for (source, verdict) in [("kernel", "passed"), ("wrong", "accuracy")] {
        let [spec, kernel] = ["spec.toml".into(), format!("{source}.cu")]
            .map(|file| read(&format!("tests/zoo/cu-rmsnorm-backward/{file}")));
        let project = Project::new(&[("specs/op.toml", &spec), ("specs/kernel.cu", &kernel)]);
        project.edit("specs/op.toml", "dx = ", "dx = \"vjp(rms_norm(x, w, eps), x, dy)\" # in place of ");
        project.kernspec("test --backend cuda-host").gives(&[verdict]);
    }
}

#[test]
fn tied_maxima_may_share_a_gradient_in_any_way_but_not_multiply_or_drop_it() {
    let snapshot = snapshot!();
    let spec = r#"dims = { rows = { min = 1, max = 4 }, n = { min = 1, max = 200 } }
        inputs = { x = { shape = ["rows", "n"] }, dy = { shape = ["rows"] } }
        outputs.dx = "vjp(max(x, -1), x, dy)"
        kernel = [{ source = "kernel.c", args = ["x", "dy", "dx", "i32(rows)", "i32(n)"] }]"#;
    let kernel = "void f(float *x, float *dy, float *dx, int rows, int n) {
        for (; rows--; x += n, dx += n, dy++) {
            int last = 0, ties = 0;
            for (int i = 0; i < n; i++) if (x[i] >= x[last]) ties = 1 + ties * (x[i] == x[last]), last = i;
            for (int i = 0; i < n; i++) dx[i] = x[i] == x[last] ? SHARE : 0;
        }
    }";
    let run = |share: &str| Project::of(spec, &kernel.replace("SHARE", share)).test();
    for right in ["*dy / ties", "*dy * (i == last)"] {
        run(right).gives(&["passed"]);
    }
    for wrong in ["*dy", "*dy * (ties == 1)", "*dy / (ties > 1 ? 2 : 1)"] {
        snapshot.label(wrong);
        run(wrong).gives(&["accuracy"]).record(&snapshot);
    }
}

#[test]
fn an_optimiser_passes_and_reports_its_metric_and_its_trajectory() {
    let run = example("adam").test();
    let trial = &run.gives(&["passed"]).report["trials"][0];
    assert!((1e-4..0.1).contains(&trial["metrics"]["loss"].as_f64().unwrap()), "{trial}");
    assert!((1e-9..1e-4).contains(&trial["trajectory_error"].as_f64().unwrap()), "{trial}");
}

#[test]
fn a_bias_correction_that_is_off_by_one_step_fails_at_the_step_where_it_starts() {
    let snapshot = snapshot!();
    for wrong in ["0.9f, step + 1", "0.9f, step - (step > 6)"] {
        snapshot.label(wrong);
        let run = edited("adam", "kernel.c", "0.9f, step", wrong).kernspec("test --depth quick");
        run.gives(&["accuracy"]).record(&snapshot);
    }
}

#[test]
fn steps_that_are_each_right_can_still_leave_the_trajectory() {
    let project = edited("adam", "op.toml", "count = 20", "count = 20\ntolerance = { abs = 1e-9 }");
    project.kernspec("test --depth quick").gives(&["accuracy"]).record(&snapshot!());
}

#[test]
fn a_metric_outside_its_range_fails_and_one_that_moves_fails_its_golden() {
    let snapshot = snapshot!();
    let run = edited("adam", "op.toml", "lr = 0.1", "lr = 0.0").kernspec("test --depth quick");
    run.gives(&["accuracy"]).record(&snapshot);

    let project = edited("adam", "op.toml", "{ min = 1, max = 100 }", "3");
    project.kernspec("test --bless").exits(0);
    project.edit("golden/op.toml", "loss = 0.", "loss = 1.");
    project.test().gives(&["golden"]).record(&snapshot);
}

#[test]
fn mistakes_in_steps_and_metrics_name_their_line_and_the_fix() {
    let snapshot = snapshot!();
    let mistakes = [
        ("count = 20", "count = 0"),
        ("counter = \"step\"", "counter = \"lr\""),
        ("w = \"w_next\"", "w = \"w_nxt\""),
        ("mse_loss(w_next, target)", "w_next - target"),
    ];
    for (right, wrong) in mistakes {
        edited("adam", "op.toml", right, wrong).test().exits(2).record(&snapshot);
    }
}

#[test]
fn a_right_sampler_passes_on_100_seeds() {
    let project = example("sampler");
    for seed in 0..100 {
        project.kernspec(&format!("test --seed {seed} --case draws=20000,classes=5,uniform")).gives(&["passed"]);
    }
    project.kernspec("test --depth quick").gives(&["passed"]);
}

#[test]
fn a_sampler_with_one_probability_off_by_a_twentieth_fails() {
    let project = edited("sampler", "kernel.c", "0x1p-24f;", "0x1p-24f - 0.05f;");
    project.kernspec("test --depth quick").gives(&["accuracy"]).record(&snapshot!());
}

#[test]
fn a_complex_kernel_gets_interleaved_parts() {
    let spec = r#"dtypes = ["c64", "c128"]
        dims.n = { min = 1, max = 50 }
        inputs = { a = { shape = ["n"] }, b = { shape = ["n"] } }
        outputs.y = "a * conj(b)"
        kernel = [{ source = "kernel.c", entry = "{T}", args = ["a", "b", "y", "i32(n)"] }]"#;
    let kernel = "#include <complex.h>
        void c64(float complex *a, float complex *b, float complex *y, int n) { while (n--) y[n] = a[n] * conjf(b[n]); }
        void c128(double complex *a, double complex *b, double complex *y, int n) { while (n--) y[n] = a[n] * conj(b[n]); }";
    Project::of(spec, kernel).test().gives(&["passed", "passed"]);
    let wrong = kernel.replace("conjf(", "(").replace("conj(", "conjf(");
    Project::of(spec, &wrong).kernspec("test --depth quick").gives(&["accuracy", "precision"]);
}
