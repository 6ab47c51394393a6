//! Tests of what every trial's cases are sure to contain, and of specs that would spoil their own data.

use crate::{EACH, Project, read, snapshot};

/// A project with an entry of the zoo, and its wrong kernel.
fn wrong(entry: &str) -> Project {
    let [spec, kernel] = ["spec.toml", "wrong.c"].map(|file| read(&format!("tests/zoo/{entry}/{file}")));
    Project::new(&[("specs/op.toml", &spec), ("specs/kernel.c", &kernel)])
}

#[track_caller]
fn fails_quickly_at_each_seed(project: &Project, seeds: u64) {
    for seed in 0..seeds {
        let run = project.kernspec(&format!("test --depth quick --seed {seed}"));
        assert!(run.exits(1).report["trials"][0]["failure"]["case"].is_string(), "{}", run.text);
    }
}

#[test]
fn a_whole_row_of_a_special_value_is_tried_at_every_seed() {
    let spec = r#"
        dims = { rows = [1, 3], cols = { min = 1, max = 600 } }
        inputs.x = { shape = ["rows", "cols"], allow = ["-inf"] }
        outputs.y = "argmax(x, axis=-1)"
        kernel = [{ source = "kernel.c", args = ["x", "y", "i32(rows)", "i32(cols)"] }]"#;
    let kernel = "void pick(const float *x, int *y, int rows, int cols) {
        for (int r = 0; r < rows; r++) {
            float best = -INFINITY;
            y[r] = cols > 8 ? -1 : 0;
            for (int c = 0; c < cols; c++) if (x[r * cols + c] > best) best = x[r * cols + c], y[r] = c;
        }
    }";
    let project = Project::of(spec, kernel);
    fails_quickly_at_each_seed(&project, 8);
    project.edit("specs/kernel.c", "cols > 8 ? -1 : 0", "0");
    project.kernspec("test --depth quick").gives(&["passed"]);
}

#[test]
fn the_aimed_fills_need_no_luck() {
    let entries = [
        "c-attention-decode",
        "c-copy-view",
        "c-dequant-halfscale",
        "c-exp-clamped",
        "c-logsumexp-masked",
        "c-maxsim-rows",
        "c-midpoint-i32",
        "c-nanmax-blocks",
        "c-narrow-twice",
        "c-round-half",
    ];
    for entry in entries {
        fails_quickly_at_each_seed(&wrong(entry), 3);
    }
}

#[test]
fn with_more_cases_than_sizes_every_size_is_tried() {
    for (max, depth) in [(24, "quick"), (100, "standard")] {
        // The kernel keeps a list of its sizes, since one wrong kernel for each size would take a build for each.
        let log = r#"FILE *log = fopen(LOG, "a"); fprintf(log, "%d\n", n); fclose(log);"#;
        let project = Project::scale(&format!("{log} {EACH} y[i] = 2.5f * x[i];"));
        let path = format!("{:?}", project.folder.join("sizes.txt"));
        project.edit("specs/kernel.c", "#include <math.h>", &format!("#include <stdio.h>\n#define LOG {path}"));
        project.edit("specs/op.toml", "max = 300", &format!("max = {max}"));
        project.kernspec(&format!("test --depth {depth}")).gives(&["passed"]);
        let tried = Vec::from_iter(project.read("sizes.txt").lines().map(|size| size.parse::<usize>().unwrap()));
        assert_eq!(Vec::from_iter((1..=max).filter(|size| !tried.contains(size))), [0; 0], "at depth {depth}");
    }
}

#[test]
fn integers_stop_where_the_result_would_not_fit() {
    let spec = r#"
        dtypes = ["i32"]
        dims.n = { min = 1, max = 300 }
        inputs = { a.shape = ["n"], b.shape = ["n"] }
        outputs.y = "a * b"
        kernel = [{ source = "kernel.c", args = ["a", "b", "y", "i32(n)"] }]"#;
    let saturating = "fmax(fmin((double)a[i] * b[i], INT32_MAX), INT32_MIN)";
    let project =
        Project::of(spec, &format!("void f(int *a, int *b, int *y, int n) {{ {EACH} y[i] = {saturating}; }}"));
    project.test().gives(&["passed"]);
    project.edit("specs/kernel.c", "(double)", "(float)");
    project.test().exits(1).says(&["`limits`"]);
    project.edit("specs/op.toml", r#".shape = ["n"]"#, r#" = { shape = ["n"], range = [-100, 100] }"#);
    project.test().gives(&["passed"]);
}

#[test]
fn fills_keep_a_formula_inside_its_domain() {
    let spec = r#"
        dims = { rows = { min = 1, max = 8 }, n = { min = 2, max = 300 } }
        inputs.x.shape = ["rows", "n"]
        outputs.y = "(x - min(x, -1, True)) / (max(x, -1, True) - min(x, -1, True))"
        kernel = [{ source = "kernel.c", args = ["x", "y", "i32(rows)", "i32(n)"] }]"#;
    let kernel = format!(
        "void rescale(float *x, float *y, int rows, int n) {{ for (; rows--; x += n, y += n) {{
            float low = x[0], high = x[0];
            {EACH} low = fminf(low, x[i]), high = fmaxf(high, x[i]);
            {EACH} y[i] = (x[i] - low) / (high - low);
        }} }}"
    );
    let run = Project::of(spec, &kernel).test();
    let [unchecked, elements] =
        ["unchecked", "elements"].map(|key| run.gives(&["passed"]).report["trials"][0][key].as_u64().unwrap());
    assert!(200 * unchecked < elements, "{unchecked} of {elements}");
}

#[test]
fn a_prepare_that_breaks_its_allow_is_a_mistake_in_the_spec() {
    let project = Project::right_scale();
    project.edit("specs/op.toml", r#"["n"] }"#, r#"["n"], allow = ["-inf"], prepare = "x * 0 - inf" }"#);
    project.test().exits(2).gives(&["oracle"]).record(&snapshot!());
    project.edit("specs/op.toml", r#"["-inf"]"#, r#"["-inf", "nan"]"#);
    project.edit("specs/op.toml", "x * 0 - inf", "x * 0 + x");
    project.test().gives(&["passed"]);
}

#[test]
fn an_example_file_that_supplies_nothing_is_a_mistake_in_the_spec() {
    let project = Project::right_scale();
    project.append("specs/op.toml", "\n[[example]]\ndims = { n = 1 }\nfile = \"e.safetensors\"\n");
    let save = |name: &str| {
        let header = format!(r#"{{"{name}":{{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}}}"#);
        let length = (header.len() as u64).to_le_bytes();
        project.write("specs/e.safetensors", [&length[..], header.as_bytes(), &1f32.to_le_bytes()].concat());
    };
    save("mlp.x");
    project.test().exits(2).record(&snapshot!());
    save("x");
    project.test().gives(&["passed"]);
}

#[test]
fn a_golden_of_an_earlier_generator_still_guards_accuracy_and_the_spec() {
    // As release 0.1.0 blessed it, but for the name of this CPU.
    let golden = r#"format = 1
        reference.f32 = { generator = 2, spec = "68a39016", sum = -2.07597160339, norm = 2.07597160339 }
        metrics.KEY = { generator = 2, cases = "51f31097", worst_ulp = 0.5, rms = 0.141, bound_used = 0.212 }"#;
    let project = Project::scale(&format!("double total = 0; {EACH} total += x[i]; *y = total;"));
    project.edit("specs/op.toml", "2.5 * x", "sum(x)");
    project.kernspec("test --bless").exits(0);
    let blessed = project.read("golden/op.toml");
    let (key, _) = blessed.lines().last().unwrap().split_once(" = ").unwrap();
    project.write("golden/op.toml", golden.replace("KEY", key));
    assert_eq!(project.kernspec("test --require-golden").exits(0).report["trials"][0]["golden"], "older");

    project.edit("specs/kernel.c", "double", "float");
    project.test().gives(&["golden"]).says(&["less accurate than its golden"]);
    project.edit("specs/kernel.c", "float total", "double total");
    project.edit("specs/op.toml", "max = 300", "max = 200");
    project.test().gives(&["golden"]).says(&["the spec has changed"]);
    project.edit("specs/op.toml", "max = 200", "max = 300");
    project.kernspec("test --bless").exits(0);
    assert_eq!(project.read("golden/op.toml"), blessed);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_loss_meets_its_earlier_golden_though_its_few_errors_scatter() {
    // As release 0.1.0 blessed it. On today's data the same kernel has an RMS of 0.315.
    let golden = r#"format = 1
        reference.f32 = { generator = 2, spec = "cafa60ab", sum = 0.334015762548, norm = 0.334015762548 }
        [metrics."f32::cuda-host on CUDA emulator"]
        generator = 2
        cases = "45367c26"
        worst_ulp = 4.97
        rms = 0.166
        bound_used = 0.0469"#;
    let project = Project::of(include_str!("../../specs/losses/kl_divergence.toml"), "");
    project.write("golden/op.toml", golden);
    let run = project.kernspec("test --backend cuda-host --filter ::f32::");
    assert_eq!(run.exits(0).report["trials"][0]["golden"], "older");
}
