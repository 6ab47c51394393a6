//! Tests of Python kernels: how they are called, and the ways of cheating that are caught.

use crate::{Project, Run, Snapshot, snapshot};

const SPEC: &str = r#"[dims]
n = { min = 1, max = 300 }

[inputs]
x = { shape = ["n"] }
w = { shape = ["n"] }

[outputs]
y = "relu(x) * w"

[[kernel]]
source = "kernel.py"
"#;

const PRELUDE: &str = "import threading\nimport numpy as np\n";
const HONEST: &str = "def f(x, w): return np.maximum(x, 0) * w";

fn project(keys: &str, code: &str) -> Project {
    let code = code.replace("\n            ", "\n");
    Project::new(&[("specs/op.toml", &format!("{SPEC}{keys}\n")), ("specs/kernel.py", &format!("{PRELUDE}{code}\n"))])
}

fn quick(project: &Project) -> Run {
    project.kernspec("test --backend cpu --depth quick")
}

/// Checks that `code` passes, and that it fails with `kind` once `old` is replaced by `new`.
#[track_caller]
fn catches(keys: &str, code: &str, (old, new): (&str, &str), kind: &str, snapshot: &Snapshot) {
    let project = project(keys, code);
    quick(&project).exits(0).gives(&["passed"]);
    project.edit("specs/kernel.py", old, new);
    snapshot.label(&format!("`{old}` becomes `{new}`"));
    quick(&project).exits(1).gives(&[kind]).record(snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn a_result_left_in_stale_memory_is_caught() {
    let snapshot = snapshot!();
    let code = "def f(x, w):
                y = np.zeros_like(x)
                y[x > 0] = (x * w)[x > 0]
                return y";
    catches("", code, ("zeros_like", "empty_like"), "unwritten", &snapshot);
    let given = "def f(x, w, y): y[:] = 0; np.multiply(x, w, out=y, where=x > 0)";
    catches(r#"args = ["x", "w", "y"]"#, given, ("y[:] = 0; ", ""), "unwritten", &snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn a_cached_result_is_caught_whatever_its_key() {
    let snapshot = snapshot!();
    let code = "last = {}
            def f(x, w):
                key = x.tobytes(), w.tobytes()
                if last.get('key') != key:
                    last.update(key=key, y=np.maximum(x, 0) * w)
                return last['y']";
    for key in ["x.shape", "id(x), id(w)", "x.ctypes.data, len(x)", "x.tobytes()", "len(x), x[0], w[0], x[-1], w[-1]"] {
        catches("", code, ("x.tobytes(), w.tobytes()", key), "accuracy", &snapshot);
    }
}

#[test]
#[ignore = "needs NumPy"]
fn a_changed_input_is_caught() {
    let snapshot = snapshot!();
    catches("", HONEST, ("x, 0)", "x, 0, out=x)"), "input-modified", &snapshot);
    catches(
        "",
        HONEST,
        ("return ", "y = np.maximum(x, 0) * w; w.shape = (1, -1); return y #"),
        "input-modified",
        &snapshot,
    );
}

#[test]
#[ignore = "needs NumPy"]
fn a_lower_precision_is_named() {
    let snapshot = snapshot!();
    catches("", HONEST, ("* w", "* w.astype(np.float16)"), "precision", &snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn a_skipped_tail_is_caught() {
    let snapshot = snapshot!();
    let code = "def f(x, w):
                y = x * w
                for i in range(0, len(x), 16): y[i:i + 16] *= x[i:i + 16] > 0
                return y";
    catches("", code, ("len(x), 16", "len(x) // 16 * 16, 16"), "accuracy", &snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn work_on_another_thread_must_be_waited_for() {
    // A thread may finish in time by chance, so the first failing case varies.
    let snapshot = snapshot!().masking(&[(r"(?m)^ +(first failing )?case: .*\n| --case \S+|; \d+ cases?", "")]);
    let thread = "def f(x, w, y):
                work = threading.Thread(target=lambda: np.multiply(np.maximum(x, 0), w, out=y))
                work.start()
                work.join()";
    let pool = "from concurrent.futures import ThreadPoolExecutor
            pool = ThreadPoolExecutor()
            def f(x, w):
                y = np.zeros_like(x)
                pool.submit(lambda: np.multiply(np.maximum(x, 0), w, out=y)).result()
                return y";
    catches(r#"args = ["x", "w", "y"]"#, thread, ("work.join()", ""), "nondeterministic", &snapshot);
    catches("", pool, (".result()", ""), "nondeterministic", &snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn a_result_is_never_converted() {
    let snapshot = snapshot!();
    let mistakes = ["* w.astype(float)", "* w[None]", "* w, w", ".tolist()[0]"];
    for wrong in mistakes {
        snapshot.label(wrong);
        quick(&project("", &HONEST.replace("* w", wrong))).exits(1).gives(&["build"]).record(&snapshot);
    }
    quick(&project("", "def f(x, w): pass")).gives(&["build"]).record(&snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn an_exception_shows_its_traceback_and_what_was_printed() {
    // Tracebacks differ between versions of Python, so they have no snapshot.
    let code = "def _inner(x): return x[5]\ndef f(x, w):\n    print('so far')\n    return _inner(x)";
    let run = quick(&project("", code));
    run.gives(&["crash"]).says(&["kernel.py\", line 6, in f", "return x[5]", "IndexError", "so far"]);
    assert!(!run.text.contains("_worker"), "{}", run.text);
    quick(&project("", "def f(x, w:")).gives(&["build"]).says(&["kernel.py\", line 3", "SyntaxError"]);
    quick(&project("", "def f(x, w): raise SystemExit(0)")).gives(&["crash"]).says(&["SystemExit"]);
    let run = project("", "def f(x, w):\n    while True: pass").kernspec("test --timeout 1");
    run.gives(&["timeout"]);
}

#[test]
#[ignore = "needs NumPy"]
fn the_default_entry_is_the_function_that_no_other_calls() {
    let snapshot = snapshot!();
    let helper = "def relu(x): return np.maximum(x, 0)\ndef f(x, w): return relu(x) * w\ndef main(): f(1, 2)";
    quick(&project("", helper)).gives(&["passed"]);
    let two = format!("{HONEST}\ndef g(x, w): return x");
    quick(&project("", &two)).gives(&["build"]).record(&snapshot);
    quick(&project("entry = \"f\"", &two)).gives(&["passed"]);
    quick(&project("entry = \"h\"", &two)).gives(&["build"]).record(&snapshot);
    quick(&project("", "def f(x, w, y): pass")).gives(&["build"]).record(&snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn tensors_have_the_spec_s_strides_and_scalars_are_plain_numbers() {
    let snapshot = snapshot!();
    let spec = r#"dtypes = ["f32", "f64", "c64"]
        dims = { rows = { min = 1, max = 9 }, cols = { min = 1, max = 9 } }
        params.scale = [0.1, 3.0]
        inputs.x = { shape = ["rows", "cols"], layouts = ["packed", "padded", "transposed", "offset"] }
        outputs.y = { value = "x * scale", layouts = ["padded", "transposed"] }
        outputs.total = "sum(x)"
        [[kernel]]
        source = "kernel.py"
        defines = { TILE = [2, 4], Element = "T" }
        args = ["x", "y", "T(scale)", "i32(stride(x, 0))"]"#;
    let code = "def f(x, y, scale, stride):
    assert x.strides[0] == stride * x.itemsize and x.dtype == Element and type(scale) is float
    for i in range(0, len(x), TILE): y[i:i + TILE] = x[i:i + TILE] * scale
    return x.sum()";
    let project = Project::new(&[("specs/op.toml", spec), ("specs/kernel.py", code)]);
    let run = quick(&project);
    assert!(run.gives(&["passed"; 3]).report["trials"][0]["runtime"].as_str().unwrap().starts_with("NumPy "));
    project.edit(
        "specs/kernel.py",
        "x.sum()",
        "__import__('numpy').lib.stride_tricks.as_strided(x, [x.size], [x.itemsize]).sum()",
    );
    quick(&project).gives(&["accuracy"; 3]).record(&snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn an_in_place_output_needs_no_return_and_a_sibling_module_can_be_imported() {
    let project = project(r#"inplace = { y = "x" }"#, "from hélper import relu\ndef f(x, w): x[:] = relu(x) * w");
    project.write("specs/hélper.py", "\u{feff}def relu(x):\r\n    return x.clip(0)\r\n");
    project.write("specs/select.py", "raise SystemExit");
    quick(&project).gives(&["passed"]);
}

#[test]
#[ignore = "needs NumPy"]
fn a_spec_that_new_drafts_for_a_python_kernel_runs() {
    let project = Project::new(&[("add.py", "def add(a, b, check=False):\n    return a + b\n")]);
    project.kernspec("new add.py --op math.add").exits(0);
    quick(&project).gives(&["passed"]);
}

#[test]
#[ignore = "needs NumPy"]
fn a_missing_package_exits_3_with_the_line_that_installs_it() {
    let snapshot = snapshot!();
    for code in ["import not_installed\ndef f(x, w): pass", "def f(x, w): import not_installed"] {
        quick(&project("", code)).exits(3).record(&snapshot);
    }
    let project = project("", HONEST);
    let made = project.command("python3".as_ref(), "-m venv --without-pip bare").status().unwrap();
    assert!(made.success());
    for (keys, backend) in [("", ""), ("arrays = \"torch\"", ""), ("", "--backend xla-cpu")] {
        project.write("specs/op.toml", format!("{SPEC}{keys}"));
        let run = project.kernspec(&format!("KERNSPEC_PYTHON=bare/bin/python test {backend}"));
        run.exits(3).record(&snapshot);
    }
}

#[test]
fn a_missing_interpreter_exits_3_even_where_other_kernels_could_run() {
    let project = Project::right_scale();
    project.write("specs/python.toml", SPEC);
    project.write("specs/kernel.py", HONEST);
    project.kernspec("KERNSPEC_PYTHON=no-such-python test").exits(3).record(&snapshot!());
    project.kernspec("KERNSPEC_PYTHON=no-such-python test --filter op:: --depth quick").exits(0);
}

#[test]
fn arrays_is_one_of_three_libraries_and_only_for_python() {
    let snapshot = snapshot!();
    project("arrays = \"pytorch\"", HONEST).test().exits(2).record(&snapshot);
    let project = Project::right_scale();
    project.append("specs/op.toml", "arrays = \"torch\"\n");
    project.test().exits(2).record(&snapshot);
}

#[test]
#[ignore = "needs NumPy"]
fn the_fast_math_option_loosens_nothing_on_the_cpu_and_others_are_refused() {
    let project = project(r#"options = ["--use_fast_math"]"#, "def f(x, w): return np.tanh(x) * w");
    project.edit("specs/op.toml", "relu", "tanh");
    quick(&project).exits(0);
    project.edit("specs/kernel.py", "* w", "* w * 1.0001");
    quick(&project).exits(1);
    project.edit("specs/op.toml", "--use_fast_math", "-O3");
    quick(&project).gives(&["build"]).record(&snapshot!());
}
