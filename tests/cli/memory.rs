//! Tests of the checks of memory that every trial has, and of the line that a failure blames.

use serde_json::{Value, json};

#[cfg(feature = "opencl")]
use crate::backends::OPENCL;
use crate::backends::{C, CUDA};
use crate::{KERNSPEC, Project, Run, snapshot};

/// Reads one element past the end of `x`, and changes no result.
const STRAY_READ: &str = "if (x[i + 1] == 1234.5f) y[i] = 0; else";

fn field(run: &Run, pointer: &str) -> Vec<Value> {
    let trials = run.report["trials"].as_array().unwrap();
    trials.iter().map(|trial| trial.pointer(pointer).cloned().unwrap_or_default()).collect()
}

fn line_2_of(files: &[&str]) -> Vec<Value> {
    files.iter().map(|file| json!({ "file": format!("specs/{file}"), "line": 2 })).collect()
}

#[test]
fn a_stray_read_fails_by_default_and_a_pass_says_what_was_not_checked() {
    let (project, snapshot) = (Project::new(&[]), snapshot!());
    C.add(&project, "a", STRAY_READ);
    let run = project.test();
    run.gives(&["overrun"]).record(&snapshot);
    assert_eq!(field(&run, "/failure/location"), line_2_of(&["a.c"]));
    project.kernspec(&run.suggested("replay:", "kernspec")).gives(&["overrun"]);

    let run = project.kernspec("test --no-sanitize");
    assert_eq!(field(run.exits(0).record(&snapshot), "/checked"), [json!(["values", "uninitialised"])]);
    project.append("specs/a.toml", "reads_past = { x = 3 }\n");
    project.test().gives(&["overrun"]);
    project.edit("specs/a.toml", "x = 3", "x = 4");
    let run = project.kernspec("test --bless");
    assert_eq!(field(run.exits(0), "/checked"), [json!(["values", "bounds", "alignment", "uninitialised"])]);
    assert_eq!(field(&project.kernspec("test --require-golden"), "/golden"), ["holds"]);
}

#[test]
fn reads_past_allows_no_write_and_no_use_of_what_is_read() {
    let (project, snapshot) = (Project::new(&[]), snapshot!());
    C.add(&project, "a", "y[i + 1] = 0;");
    C.add(&project, "b", "if (i == n - 1 && x[n] != x[n]) y[i] = 0; else");
    ["a", "b"]
        .iter()
        .for_each(|name| project.append(&format!("specs/{name}.toml"), "reads_past = { x = 64, y = 64 }\n"));
    project.test().gives(&["overrun", "overrun"]);
    project.edit("specs/a.toml", "x = 64", "x = -1");
    project.edit("specs/b.toml", "x = 64", "z = 64");
    project.test().exits(2).record(&snapshot);
}

#[test]
fn a_crash_names_the_tensor_and_the_line() {
    let project = Project::new(&[]);
    C.add(&project, "a", "y[i + 100000] = 0;");
    C.add(&project, "b", "{ volatile int zero = 0; y[i] = n / zero + *(volatile int *)(8L * zero + 8); }");
    C.add(&project, "c", "__builtin_memset(y, 0, 4 * n + 1000000);");
    C.add(&project, "d", "y[i + 1] = 0;");
    C.add(&project, "e", "oops;");
    C.add(&project, "f", "{ static volatile int few[2]; (void)few[i % 3]; }");
    let run = project.test();
    run.gives(&["crash", "crash", "crash", "overrun", "build", "overrun"]);
    run.says(&["specs/a.c:2: the kernel writes y[100000], but `y` ends at y[0]"]);
    assert_eq!(field(&run, "/failure/location"), line_2_of(&["a.c", "b.c", "c.c", "d.c", "e.c", "f.c"]));
}

#[test]
fn a_line_in_a_header_is_blamed_and_a_wrong_value_has_no_line() {
    let project = Project::new(&[("specs/next.h", "static float next(float *p) {\n return p[1]; }")]);
    C.add(&project, "a", "if (next(x + i) == 1234.5f) y[i] = 0; else");
    project.write("specs/a.c", format!("#include \"next.h\"\n{}", project.read("specs/a.c")));
    C.add(&project, "b", "if (i == 7) y[i] = 0; else");
    let locations = field(project.test().gives(&["overrun", "accuracy"]), "/failure/location");
    assert!(locations[0]["file"].as_str().unwrap().ends_with("next.h") && locations[0]["line"] == 2, "{locations:?}");
    assert_eq!(locations[1], Value::Null);
}

#[test]
fn a_stray_read_that_only_the_plain_build_makes_fails_with_no_line() {
    let project = Project::new(&[]);
    let hooks = "{ extern void *kernspec_watch(void) __attribute__((weak));";
    C.add(&project, "a", &format!("{hooks} if (!kernspec_watch) (void)((volatile float *)x)[n]; }}"));
    let run = project.test();
    run.gives(&["overrun"]).says(&["but `x` ends at"]);
    assert_eq!(field(&run, "/failure/location"), [Value::Null]);
}

/// A kernel that needs an aligned start cannot end at a fence, so only the hooks see these reads.
#[test]
fn a_vector_may_end_with_its_tensor_and_not_a_byte_later() {
    let project = Project::new(&[]);
    let vector =
        "if ((unsigned long)x % 64) __builtin_trap(); typedef char v __attribute__((vector_size(16), aligned(1)));";
    for (name, back) in [("a", 16), ("b", 15)] {
        let read = format!("if (n > 4 && n % 1024) {{ volatile v last = *(v *)((char *)(x + n) - {back}); }}");
        C.add(&project, name, &format!("{{ {vector} {read} }}"));
    }
    project.test().gives(&["passed", "overrun"]).says(&["but `x` ends at"]);
}

#[test]
fn the_sanitizer_loads_no_runtime() {
    let project = Project::new(&[]);
    let loaded = "void *dlopen(const char *, int); if (n == 7 && dlopen(\"libubsan.so.1\", 5)) __builtin_trap();";
    C.add(&project, "a", &format!("{{ {loaded} }}"));
    assert_eq!(field(project.test().gives(&["passed"]), "/unsanitized"), [Value::Null]);
}

#[test]
fn right_idioms_raise_nothing() {
    let project = Project::new(&[]);
    C.add(&project, "aligned", "if ((unsigned long)x % 64) __builtin_trap();");
    C.add(&project, "prefetch", "__builtin_prefetch(x + i + 64);");
    C.add(&project, "scalar", "if (n > 1 && *(volatile int *)((char *)x + 1) == 12345) y[i] = 0;");
    C.add(&project, "spawns", "{ int fork(void), pause(void); if (n == 7 && i == 0 && !fork()) pause(); }");
    assert_eq!(field(project.test().gives(&["passed"; 4]), "/unsanitized"), [const { Value::Null }; 4]);
}

#[test]
fn a_known_entry_covers_what_the_sanitizer_finds() {
    let project = Project::new(&[]);
    C.add(&project, "a", &STRAY_READ.replace("if (", "if (n % 2 && "));
    project.append("specs/a.toml", "[[known]]\nkind = \"overrun\"\nwhen = \"n % 2 == 1\"\nreason = \"odd sizes\"\n");
    project.test().gives(&["known"]);
    project.kernspec("test --no-sanitize").gives(&["passed"]);
    project.edit("specs/a.toml", "n % 2 == 1", "n == 1");
    project.test().gives(&["overrun"]);
}

/// AddressSanitizer's shadow memory would not fit.
fn test_in_2_gib(project: &Project, flags: &str) -> Run {
    project.write(
        "limited.sh",
        format!("ulimit -v 2097152 && exec {} test -j 1 {flags}", shlex::try_quote(KERNSPEC).unwrap()),
    );
    project.run("sh".as_ref(), "limited.sh")
}

#[test]
fn the_checks_work_in_little_address_space() {
    let project = Project::new(&[]);
    C.add(&project, "a", STRAY_READ);
    C.add(&project, "b", "");
    test_in_2_gib(&project, "").gives(&["overrun", "passed"]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn cuda_host_finds_stray_reads_and_names_lines() {
    let project = Project::new(&[]);
    CUDA.add(&project, "a", STRAY_READ);
    CUDA.add(&project, "b", "__shared__ float rows[2][8]; if (rows[0][i % 9] == 1234.5f) return;");
    CUDA.add(&project, "c", "y[i + 100000] = 0;");
    CUDA.add(
        &project,
        "d",
        "__shared__ int count; if (!threadIdx.x) count = 0; __syncthreads(); *(volatile int *)&count += 1;",
    );
    CUDA.add(&project, "e", STRAY_READ);
    project.append("specs/e.toml", "reads_past = { x = 4 }\n");
    let run = test_in_2_gib(&project, "--backend cuda-host");
    run.gives(&["overrun", "overrun", "crash", "nondeterministic", "passed"]).record(&snapshot!());
    assert_eq!(field(&run, "/failure/location")[..4], line_2_of(&["a.cu", "b.cu", "c.cu", "d.cu"]));
    assert_eq!(field(&run, "/checked")[4], json!(["values", "bounds", "alignment", "uninitialised", "races"]));
}

#[test]
#[cfg(feature = "opencl")]
#[ignore = "needs PoCL and Oclgrind"]
fn oclgrind_runs_by_default() {
    let project = Project::new(&[]);
    OPENCL.add(&project, "a", "if (i == 1) y[0] = 2.5f * x[0]; if (i == 2 && y[0] == 1234.5f) return;");
    OPENCL.add(&project, "b", STRAY_READ);
    OPENCL.add(&project, "c", STRAY_READ);
    project.append("specs/c.toml", "reads_past = { x = 4 }\n");
    let run = test_in_2_gib(&project, "");
    run.gives(&["nondeterministic", "overrun", "passed"]);
    assert_eq!(field(&run, "/failure/location")[..2], line_2_of(&["a.cl", "b.cl"]));
    assert_eq!(field(&run, "/checked")[2], json!(["values", "bounds", "alignment", "races"]));
}

#[test]
#[cfg(feature = "opencl")]
#[ignore = "needs PoCL and Oclgrind"]
fn a_race_is_named_though_it_also_changes_results() {
    let project = Project::new(&[]);
    // The result is wrong whichever write comes last.
    OPENCL.add(&project, "a", "if (i == 1) y[0] = 2.5f * x[1]; if (i == 0) y[0] = 7; else");
    project.append("specs/a.toml", "deterministic = false\n");
    OPENCL.add(&project, "b", "if (i == 1) y[1] = 0; else");
    let run = project.kernspec("test --backend opencl-cpu");
    run.gives(&["nondeterministic", "accuracy"]).says(&["data race", "and the results are wrong in"]);
    assert_eq!(field(&run, "/failure/location")[..1], line_2_of(&["a.cl"]));
    project.kernspec("test --backend opencl-cpu --no-sanitize").gives(&["accuracy", "accuracy"]);
}

#[test]
#[cfg(feature = "opencl")]
#[ignore = "needs PoCL and Oclgrind"]
fn opencl_is_never_left_unchecked_in_silence() {
    let project = Project::new(&[]);
    OPENCL.add(&project, "a", "");
    // PoCL needs the linker, so only that is left on the path.
    std::os::unix::fs::symlink("/usr/bin/ld", project.folder.join("ld")).unwrap();
    let without = |flag| project.kernspec(&format!("PATH=. test --backend opencl-cpu {flag}"));
    without("").exits(3).says(&["apt-get install oclgrind", "--no-sanitize"]);
    assert_eq!(field(without("--no-sanitize").exits(0).says(&["no check of bounds"]), "/checked"), [json!(["values"])]);

    OPENCL.add(&project, "a", "#ifndef POCL_DEVICE_ADDRESS_BITS\n#error only for PoCL\n#endif");
    let run = project.kernspec("test --backend opencl-cpu");
    assert_eq!(
        field(run.exits(0).says(&["the sanitizer cannot run it", "only for PoCL"]), "/checked"),
        [json!(["values"])]
    );
}
