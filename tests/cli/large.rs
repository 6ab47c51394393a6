//! Tests of large cases, which are judged in blocks and reuse memory between launches.

use crate::{EACH, Project, SCALE_SPEC, snapshot};

fn sigmoid(fault: &str) -> Project {
    let spec = SCALE_SPEC.replace("300", "300001").replace("2.5 * x", "sigmoid(x)");
    Project::of(&spec, &format!("void f(float *x, float *y, int n) {{ {EACH} y[i] = 1 / (1 + expf(-x[i])); {fault} }}"))
}

#[test]
fn one_wrong_element_is_caught_in_any_block() {
    let case = "test --case n=300001,normal";
    sigmoid("").kernspec(case).exits(0);
    for at in ["0", "2047", "2048", "n / 2", "n - 1"] {
        for (fault, kind) in [
            ("y[AT] *= 1.0001f;", "accuracy"),
            ("y[AT] = NAN;", "nonfinite"),
            ("x[AT] = 7;", "input-modified"),
            ("static int runs; if (runs++ % 2) y[AT] = nextafterf(y[AT], 2);", "nondeterministic"),
        ] {
            let project = sigmoid(&format!("if (n == 300001) {{ {} }}", fault.replace("AT", at)));
            assert_eq!(project.kernspec(case).report["trials"][0]["failure"]["kind"], kind, "{fault} at {at}");
        }
    }
}

#[test]
fn an_out_of_bounds_read_still_crashes_after_a_larger_case() {
    // The large example runs first, so the memory just past each small case's tensors has been mapped before.
    let project = sigmoid("if (n < 100) y[0] += 0 * ((volatile float *)x)[20000];");
    project.append("specs/op.toml", "[[example]]\ndims.n = 200000\n");
    project.kernspec("test --depth quick").exits(1).record(&snapshot!());
}
