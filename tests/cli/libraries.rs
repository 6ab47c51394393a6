//! C and C++ as libraries have them: several files, structs, returned values, templates and a project's own flags.

use crate::Project;

const TABLES: &str = "dims.n = { min = 1, max = 40 }\nparams.alpha = [0.5, 3.0]\ninputs.x.shape = 'n'\n";
const SCALED: &str = "outputs.y = 'alpha * x'";

/// The spec is in `specs`, and the `files` are in `lib`.
fn project(outputs: &str, kernel: &str, files: &[(&str, &str)]) -> Project {
    let spec = format!("{TABLES}{outputs}\n[[kernel]]\nsource = '../lib/{}'\n{kernel}\n", files[0].0);
    let project = Project::new(&[("specs/op.toml", &spec)]);
    files.iter().for_each(|(name, text)| project.write(&format!("lib/{name}"), text));
    project
}

#[track_caller]
fn gives(project: &Project, verdict: &str, phrases: &[&str]) {
    project.kernspec("test --depth quick").gives(&[verdict]).says(phrases);
}

const STRUCTS: &str = "typedef struct { char tag; double alpha; short unset; } scale;
    struct job { const float* in[2]; union { float* out; int* other; }; const scale* by; unsigned sizes[2], flag : 1; };
    void run(struct job job, const scale* none, const long* steps) {
        for (unsigned i = 0; i < job.sizes[1] && !none && !job.in[0] && !job.by->unset; i += steps[1])
            job.out[i] = (float)job.by->alpha * job.in[1][i];
    }";
const JOB: &str =
    "args = [{ in = ['None', 'x'], out = 'y', by = { alpha = 'f32(alpha)' }, sizes = '[7, n]' }, 'None', [0, 1]]
    options = ['-std=c11', '-Wall', '-Wextra', '-Wpedantic', '-Wcast-align', '-Werror']";

#[test]
fn structs_nest_and_hold_pointers_arrays_and_zeros() {
    gives(&project(SCALED, JOB, &[("k.c", STRUCTS)]), "passed", &[]);
}

#[test]
fn mistakes_in_arguments() {
    let snapshot = crate::snapshot!();
    for (old, new) in [
        ("alpha = 'f32", "alpah = 'f32"),
        ("['None', 'x']", "['None', 'x', 'x']"),
        ("out = 'y'", "other = 'y'"),
        ("out = 'y'", "out = 'y', flag = 1"),
        ("'[7, n]'", "'[7, n, 1]'"),
        ("'None', [0, 1]", "'n', [0, 1]"),
        (
            "out = 'y', by = { alpha = 'f32(alpha)' }, sizes = '[7, n]' }, 'None', [0, 1]]",
            "sizes = [1] }, {}, {}]\nreturns = 'y'",
        ),
    ] {
        project(SCALED, &JOB.replace(old, new), &[("k.c", STRUCTS)]).kernspec("check").exits(2).record(&snapshot);
    }
}

#[test]
fn a_returned_struct_gives_several_outputs_and_an_integer_must_fit() {
    let text = "struct top { float value; long long unused, index; };
        struct top find(const float* x, int n) {
            struct top best = {x[0], 0, 0};
            for (int i = 1; i < n; i++) if (x[i] > best.value) best.value = x[i], best.index = i;
            return best;
        }";
    let outputs = "outputs = { y = 'max(x)', at = 'argmax(x)' }";
    let project = project(outputs, "args = ['x', 'n']\nreturns = ['y', 'None', 'at']", &[("k.c", text)]);
    gives(&project, "passed", &[]);
    project.edit("lib/k.c", "index = i", "index = i + (1LL << 32)");
    gives(&project, "crash", &["an integer that `at` cannot hold"]);
}

const CALLER: &str = "#include <inner.h>
    void absent(void);
    __attribute__((visibility(\"default\"))) void other(void) { absent(); }
    void scale(const float* x, float* y, int n, float alpha) { for (int i = 0; i < n; i++) y[i] = scaled(x, i, alpha); }";
const INNER: &str = "static float one;\nvoid start(void) { one += ONE; }
    float scaled(const float* x, int i, float alpha) { return one * alpha * x[i]; }";
const HEADER: (&str, &str) = ("api/inner.h", "void start(void); float scaled(const float*, int, float);");
const CALL: &str = "entry = 'scale'\nsetup = 'start'\nargs = ['x', 'y', 'n', 'alpha']\n";

#[test]
fn only_what_the_entry_reaches_must_be_defined_and_options_are_relative_to_the_spec() {
    let kernel = format!("{CALL}options = ['-I../lib/api', '-DONE=1']\n");
    let project = project(SCALED, &kernel, &[("k.c", CALLER), ("inner.c", INNER), HEADER]);
    gives(&project, "build", &["scaled", "list its file in `sources`"]);
    project.append("specs/op.toml", "sources = '../lib/inner.c'");
    gives(&project, "passed", &[]);
    if cfg!(target_os = "linux") {
        project.edit("lib/inner.c", "return one", "(void)((volatile const float*)x)[i + 1]; return one");
        gives(&project, "overrun", &["inner.c:3"]);
    }
}

#[test]
fn each_file_takes_its_own_command_from_the_projects_build() {
    let database = r#"[
        { "directory": ".", "file": "k.c", "command": "cc -Iapi -std=gnu11 -fvisibility=default -MD -o k.o -c k.c" },
        { "directory": ".", "file": "inner.c", "arguments": ["cc", "-DONE=((char)-1 == 255)", "-funsigned-char"] }]"#;
    let kernel = format!("{CALL}sources = '../lib/inner.c'\ncompile_commands = '../lib/compile_commands.json'");
    let files = [("k.c", CALLER), ("inner.c", INNER), HEADER, ("compile_commands.json", database)];
    gives(&project(SCALED, &kernel, &files), "passed", &[]);
}

const CPP: &str = "struct Base { float alpha; };
    struct Params : Base { static const int lanes = 4; long n; };
    enum class Mode { Off, On };
    namespace ops { namespace {
    template <class T, int Step> void scale(const T* x, T* y, const Params& p, Mode mode) noexcept {
        for (long i = 0; i < p.n && mode == Mode::On; i += Step) y[i] = p.alpha * x[i];
    }
    void either(const double*, double*, int, double) { throw 1; }
    void either(const float* x, float* y, int n, float alpha) { scale<float, 1>(x, y, {{alpha}, n}, Mode::On); }
    } }
    void usual(const float* x, float* y, int n, const float& alpha, bool fails = false) {
        if (fails) ops::either((double*)0, 0, 0, 0);
        ops::either(x, y, n, alpha);
    }";

#[test]
#[ignore = "needs a C++ compiler"]
fn cpp_has_templates_references_overloads_and_default_arguments() {
    for (kernel, verdict) in [
        ("entry = 'ops::scale<{T}, 1>'\nargs = ['x', 'y', { alpha = 'alpha', n = 'n' }, 1]", "passed"),
        ("entry = 'ops::scale<{T}, 2>'\nargs = ['x', 'y', { alpha = 'alpha', n = 'n' }, 1]", "unwritten"),
        ("entry = 'ops::either'\nargs = ['x', 'y', 'i32(n)', 'f32(alpha)']", "passed"),
        ("args = ['x', 'y', 'i32(n)', 'f32(alpha)']", "passed"),
        ("args = ['x', 'y', 'n', 'alpha', true]", "crash"),
        ("entry = 'ops::neither'\nargs = ['x', 'y', 'i32(n)']", "build"),
    ] {
        gives(&project(SCALED, &format!("language = 'c++'\n{kernel}"), &[("k.hpp", CPP)]), verdict, &[]);
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn c_links_with_cpp() {
    let inner = "extern \"C\" void start() {}
        extern \"C\" float scaled(const float* x, int i, float a) { float* volatile p = new float(a); a = *p; delete p; return a * x[i]; }";
    let kernel = format!("{CALL}sources = '../lib/inner.cc'\ninclude = '../lib/api'\noptions = ['-std=c99']");
    gives(&project(SCALED, &kernel, &[("k.c", CALLER), ("inner.cc", inner), HEADER]), "passed", &[]);
}

#[test]
fn a_draft_has_the_compilers_types_with_strides_structs_and_a_result() {
    let text = "#include \"types.h\"\n#define NAME(stem) s##stem
        float NAME(dot)(count n, const float* x, count incx, const float* y, count ldy, count offset_x, const struct scale* params) {
            float sum = 0;
            for (count i = 0; i < n; i++) sum += x[offset_x + i * incx] * y[i * ldy];
            return params->alpha * sum;
        }";
    let types = "typedef __typeof__(sizeof 0) count; struct scale { float alpha; };";
    let (project, snapshot) = (Project::new(&[("k.c", text), ("types.h", types)]), crate::snapshot!());
    project.kernspec("new k.c").exits(0);
    snapshot.add("specs/k.toml", &project.read("specs/k.toml"));
    project.edit("specs/k.toml", "FORMULA", "alpha * sum(x * y)");
    project.edit("specs/k.toml", "100000", "100");
    gives(&project, "passed", &[]);
}

#[test]
fn check_does_not_pass_with_nothing_compiled() {
    Project::right_scale()
        .kernspec("CC=absent-compiler check")
        .exits(3)
        .says(&["not compiled", "0 of 1 kernel sources"]);
}

#[test]
#[cfg(feature = "opencl")]
#[ignore = "needs PoCL"]
fn an_opencl_draft_binds_local_memory_keywords_and_offsets() {
    let text = "typedef uchar count;
        kernel void copy(global const float* in, ulong offset_in, global float* out, count n, float not, local float* tile) {
            int i = get_global_id(0);
            if (i < n) { tile[get_local_id(0)] = in[offset_in + i]; out[i] = not * tile[get_local_id(0)]; }
        }";
    let project = Project::new(&[("k.cl", text), ("image.cl", "kernel void f(read_only image2d_t picture) {}")]);
    project.kernspec("new k.cl").exits(0);
    project.edit("specs/k.toml", "FORMULA", "not_ * in");
    project.kernspec("test --depth quick --backend opencl-cpu --no-sanitize").gives(&["passed"]);
    project.kernspec("new image.cl").exits(2).says(&["of type `image2d_t`"]);

    // Debian's PoCL has no sub-groups, and a later one has.
    project.edit("k.cl", "int i = ", "int i = 0 * get_sub_group_size() + ");
    let run = project.kernspec("test --depth quick --backend opencl-cpu");
    match run.code {
        Some(0) => assert_eq!(run.report["trials"][0]["checked"], serde_json::json!(["values"])),
        _ => _ = run.gives(&["build"]).says(&["the device lacks cl_khr_subgroups"]),
    }
}

#[test]
#[cfg(feature = "wgpu")]
fn a_shader_is_drafted_with_its_macros_and_headers() {
    let text = "#include \"buffers.wgsl\"
        @compute @workgroup_size(THREADS) fn main(@builtin(global_invocation_id) id: vec3u) {
            if (id.x < p.n) { y[id.x] = x[p.offset_x + id.x]; }
        }";
    let buffers = "struct Params { n: u32, offset_x: u32 }
        @group(0) @binding(0) var<storage, read> x: array<ELEMENT>;
        @group(0) @binding(1) var<storage, read_write> y: array<ELEMENT>;
        @group(0) @binding(2) var<uniform> p: Params;";
    let project = Project::new(&[("k.wgsl", text), ("common/buffers.wgsl", buffers)]);
    project.kernspec("new k.wgsl").exits(2).says(&["give them with -D and -I"]);
    project.kernspec("new k.wgsl -I common -D THREADS=64 -D ELEMENT=f32").exits(0);
    assert!(project.read("specs/k.toml").contains("offset_x = \"offset(x)\""));
    project.edit("specs/k.toml", "FORMULA", "x");
    project.kernspec("check --backend spirv-sim").exits(0);
}
