//! Tests of the `[[kernel]]` keys and of tensor layouts.

use crate::{EACH, Project, snapshot};

const STRIDED: &str = r#"
    [dims]
    rows = { min = 0, max = 9 }
    cols = { min = 1, max = 20 }
    [inputs]
    x = { shape = ["rows", "cols"], layouts = ["packed", "padded", "transposed", "offset", { strides = [0, 1] }, { strides = [1, 1], offset = 2 }] }
    [outputs]
    y = { value = "-x", layouts = ["packed", "padded"] }
    [[kernel]]
    source = "kernel.c"
    args = ["x", "y", "i32(rows)", "i32(cols)", "i32(stride(x, 0))", "i32(stride(x, 1))", "i32(stride(y, 0))"]"#;

const NEGATE: &str = "void negate(float *x, float *y, int rows, int cols, int row, int col, int pitch) {
    for (int r = 0; r < rows; r++) for (int c = 0; c < cols; c++) y[r * pitch + c] = -x[r * row + c * col]; }";

#[test]
fn every_layout_reaches_the_kernel() {
    Project::of(STRIDED, NEGATE).test().gives(&["passed"]);
    Project::of(STRIDED, &NEGATE.replace("c * col]", "c]")).test().gives(&["accuracy"]).record(&snapshot!());
}

#[test]
fn the_gaps_between_strides_are_guarded() {
    let run =
        Project::of(STRIDED, &NEGATE.replace("for (int r", "if (rows > 1 && pitch > cols) y[cols] = 0; for (int r"))
            .test();
    run.gives(&["overrun"]).record(&snapshot!());
}

#[test]
fn passes_share_scratch_buffers_and_an_output_can_be_in_place() {
    let project = Project::scale("");
    project.write("specs/kernel.c", format!("void half(float *x, float *t, int n) {{ {EACH} t[i] = x[i] / 2; }}\nvoid rest(float *t, float *y, int n) {{ {EACH} y[i] = 2 * y[i] + t[i]; }}"));
    let passes = r#"inplace = { y = "x" }
        scratch = { t = { shape = ["n"] } }
        passes = [{ entry = "half", args = ["x", "t", "i32(n)"] }, { entry = "rest", args = ["t", "y", "i32(n)"] }]"#;
    project.edit("specs/op.toml", r#"args = ["x", "y", "i32(n)"]"#, passes);
    project.test().gives(&["passed"]);
    project.edit("specs/kernel.c", "t[i] = x", "t[i] += x");
    project.test().gives(&["unwritten"]);
}

#[test]
fn every_define_value_is_tried_and_t_expands_to_the_dtype() {
    let project = Project::scale("");
    project.write("specs/headers/scale.h", "#define SCALE (2 + HALF)\n");
    let function = |name| {
        format!(
            "void {name}(T *x, T *y, int n) {{ {EACH} y[i] = STEP == 3 && n > 9 && sizeof(T) == 8 ? 0 : SCALE * x[i]; }}\n"
        )
    };
    project
        .write("specs/kernel.c", format!("#include \"scale.h\"\n{}{}", function("scale_f32"), function("scale_f64")));
    project.edit("specs/op.toml", "[dims]", "dtypes = [\"f32\", \"f64\"]\n[dims]");
    project.append("specs/op.toml", "entry = \"scale_{T}\"\nname = \"v2\"\ndefines = { T = \"T\", STEP = [1, 2, 3] }\ninclude = [\"headers\"]\noptions = [\"-DHALF=0.5f\"]\n");
    let run = project.test();
    run.gives(&["passed", "accuracy"]).record(&snapshot!());
    project.kernspec(&run.suggested("replay: ", "kernspec ")).exits(1).gives(&["accuracy"]);
}

#[test]
fn two_kernels_for_one_backend_need_names() {
    let project = Project::right_scale();
    project.append("specs/op.toml", "[[kernel]]\nsource = \"kernel.c\"\nargs = [\"x\", \"y\", \"i32(n)\"]\n");
    project.test().exits(2).record(&snapshot!());
    project.append("specs/op.toml", "name = \"again\"\n");
    project.kernspec("test --depth quick").gives(&["passed", "passed"]);
}

#[test]
fn a_param_reaches_the_oracle_as_the_kernel_receives_it() {
    let project = Project::of(
        "[dims]\nn = 40\n[params]\nlimit = 0.1\n[inputs]\nx = { shape = [\"n\"] }\n[outputs]\ny = \"x <= limit\"\n\
         [[kernel]]\nsource = \"kernel.c\"\nargs = [\"x\", \"y\", \"f32(limit)\", \"i32(n)\"]\n",
        &format!("void at_most(float *x, int *y, float limit, int n) {{ {EACH} y[i] = x[i] <= limit; }}"),
    );
    project.test().gives(&["passed"]);
    project.edit("specs/kernel.c", "<= limit", "< limit");
    project.test().gives(&["accuracy"]).record(&snapshot!());
}

#[test]
fn prepare_makes_inputs_valid_and_fills_restricts_them() {
    let project =
        Project::scale(&format!("{EACH} y[i] = i && x[i] < x[i - 1] || x[i] != floorf(x[i]) ? 0 : 2.5f * x[i];"));
    project.edit("specs/op.toml", "[\"n\"] }", "[\"n\"], prepare = \"sort(x)\" }");
    project.test().gives(&["accuracy"]);
    project.edit("specs/op.toml", "\"sort(x)\"", "\"sort(x)\", fills = [\"integers\", \"sparse\"]");
    project.test().gives(&["passed"]);
}
