//! Edits, adds or shadows each kind of file that a kernel can depend on. `verify` must fail whenever `test` does.
#![cfg(target_os = "linux")]

mod changes;
mod headers;

use self::changes::{Change, Input, input};
use crate::certificates::LENIENT;
use crate::support::can_observe_opens;
use crate::{ONE_CASE, Project, SCALE_SPEC};

const ADDED_SPECS: [&str; 2] = [
    "sed s/2.5/$WRONG/ specs/op.toml > specs/added.toml",
    "mkdir specs/more && echo 'oops = 1' > specs/more/added.toml",
];

/// Certifies the project, and then makes each change alone, in a copy. `breaks` are shell commands, in which `$WRONG` is
/// a wrong factor.
fn verify_fails_after_each(project: &Project, test: &str, inputs: &[Input], breaks: &[&str]) {
    project.kernspec(&format!("{test} --bless")).exits(0);
    project.kernspec(test).exits(0);
    project.certify("report.json", LENIENT).exits(0);
    let of_any_spec = [
        input("specs/op.toml", "sed s/2.5/$WRONG/ $FILE"),
        input("golden/op.toml", "sed 's/rms = [^,]*/rms = nan/' $FILE"),
        input(project.shell("ls specs/kernel.*").text.trim(), "sed s/2.5/$WRONG/ $FILE"),
    ];
    let all = changes::draw(project, &[&of_any_spec, inputs].concat(), &[&ADDED_SPECS, breaks].concat());
    for Change { command, breaks_kernel } in all {
        let copy = Project::new(&[]);
        project.shell(&format!("cp -a . {}", shlex::try_quote(copy.folder.to_str().unwrap()).unwrap())).exits(0);
        copy.verify().exits(0);
        assert_eq!(copy.shell(&command).code, Some(0), "`{command}` failed");
        let verified = copy.verify();
        assert_eq!(verified.code, Some(1), "after `{command}`: {}", verified.text);
        // These compilers take seconds, and the C kernel's test shows that the same changes do break a kernel.
        let is_slow = ["cuda-host", "cuda-sim", "opencl-cpu"].iter().any(|backend| test.ends_with(backend));
        // As in a project's own build, nvcc looks beside the source first only for that file's quoted names.
        let may_be_unseen = test.ends_with("cuda-sim") && command.contains("mv new specs/");
        if breaks_kernel && !may_be_unseen && (!is_slow || changes::key(&command).below(0, 6) == 0) {
            let tested = copy.kernspec(&format!("{test} --no-sanitize"));
            assert_ne!(tested.code, Some(0), "`{command}` broke nothing");
        }
    }
}

fn project(extension: &str, source: &str, keys: &str) -> Project {
    let head = &SCALE_SPEC[..SCALE_SPEC.find("source =").unwrap()];
    let spec = format!("{ONE_CASE}{head}source = 'kernel.{extension}'\n{keys}");
    Project::new(&[("specs/op.toml", &spec), (&format!("specs/kernel.{extension}"), source)])
}

fn with_headers(extension: &str, code: &str, keys: &str) -> (Project, Vec<Input>) {
    let keys = format!("args = ['x', 'y', 'i32(n)']\n{}{keys}", headers::KEYS);
    let project = project(extension, &format!("{code}\n"), &keys);
    let inputs = headers::add(&project, &format!("specs/kernel.{extension}"));
    (project, inputs)
}

#[test]
fn a_c_kernel_s_headers() {
    let code =
        "#include <math.h>\nvoid f(float *x, float *y, int n) { while (n--) y[n] = F0 * HEADERS * FORCED * x[n]; }";
    let (project, inputs) = with_headers("c", code, "options = ['-include', 'forced.h', '-Iabsent']");
    project.write("far/forced.h", "#define FORCED 1\n");
    let more = [
        "echo \"#define FORCED $WRONG\" > forced.h",
        "echo '#error' > specs/math.h",
        "mkdir absent && echo '#error' > absent/math.h",
        "mkdir specs/absent && echo '#error' > specs/absent/math.h",
    ];
    verify_fails_after_each(&project, "test --backend cpu", &inputs, &[&headers::BREAKS[..], &more].concat());
}

#[test]
fn a_c_kernel_s_other_inputs() {
    let source = r#"#include <dlfcn.h>
        #include "first.h"
        #define F0 2.5f
        __asm__(".data\nembedded: .incbin \"embedded.bin\"\n.text");
        extern const char embedded[];
        float second(void), object(void), archived(void), thin(void), shared(void);
        void f(float *x, float *y, int n) {
            float (*late)(void) = dlsym(dlopen("lib/late.so", RTLD_NOW), "late");
            float others = second() * object() * archived() * thin() * shared() * late() * (*embedded - '0');
            while (n--) y[n] = F0 * FIRST * FLAG * others * x[n];
        }"#;
    let options = "'second.c', 'object.o', '@flags', '-Lnear', '-Llib', '-larchived', '-lthin', '-lshared', '-ldl'";
    let project = project("c", source, &format!("args = ['x', 'y', 'i32(n)']\noptions = [{options}]\n"));
    project.write("build", "echo \"float needed(void); float $1(void) { return $2; }\" | cc -fPIC -x c - -o $3 $4 $5");
    let build = "mkdir lib near; printf 1 > embedded.bin; echo -DFLAG=1 > flags; echo '#define FIRST 1' > specs/first.h
        printf '#include \"second.h\"\nfloat second(void) { return SECOND; }' > second.c; echo '#define SECOND 1' > second.h
        for name in object archived thin; do sh build $name 1 $name.o -c; done
        ar rcs lib/libarchived.a archived.o; ar rcsT lib/libthin.a thin.o; sh build late 1 lib/late.so -shared
        sh build needed 1 lib/libneeded.so -shared; sh build shared 'needed()' lib/libshared.so '-shared -Llib' -lneeded";
    project.shell(build).exits(0);
    let built = |name: &str, flag: &str| format!("sh build {name} $WRONG built {flag} && cat built");
    let archive = "sh build archived $WRONG archived.o -c && ar rcs built archived.o && cat built";
    let inputs = [
        input("specs/first.h", "echo \"#define FIRST $WRONG\""),
        input("second.c", "sed s/SECOND/$WRONG/ $FILE"),
        input("second.h", "echo \"#define SECOND $WRONG\""),
        input("flags", "echo -DFLAG=$WRONG"),
        input("embedded.bin", "printf 2"),
        input("object.o", &built("object", "-c")),
        input("thin.o", &built("thin", "-c")),
        input("lib/libarchived.a", archive).shadowed_by(["near/libarchived.a"]),
        input("lib/libshared.so", &built("shared", "-shared")),
        input("lib/libneeded.so", &built("needed", "-shared")),
        input("lib/late.so", &built("late", "-shared")),
    ];
    let breaks = ["sh build archived $WRONG lib/libarchived.so -shared", "echo oops > near/libm.so"];
    verify_fails_after_each(&project, "LD_LIBRARY_PATH=lib test --backend cpu", &inputs, &breaks);
}

/// A kernel of either C or CUDA, which reads a digit in each way. It also writes a file, which is no input.
fn files_that_a_kernel_opens(extension: &str, qualifier: &str, keys: &str, test: &str) {
    let source = r#"#include <fcntl.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        #define F0 2.5f
        static int digit(int file) { char text = '1'; if (file >= 0) { read(file, &text, 1); close(file); } return text - '0'; }
        static int early;
        __attribute__((constructor)) static void start(void) { early = digit(open("early.txt", O_RDONLY)); }
        QUALIFIER void f(float *x, float *y, int n) {
            struct stat status;
            FILE *first = fopen("near/table.txt", "r"), *table = first ? first : fopen("table.txt", "r");
            FILE *child = popen("cat piped.txt", "r"), *trace = fopen("trace.txt", "w");
            int folder = open("deep", O_RDONLY), factor = early * (fgetc(table) - '0') * (fgetc(child) - '0');
            factor *= digit(openat(folder, "inner.txt", O_RDONLY)) * digit(syscall(SYS_openat, AT_FDCWD, ".raw", O_RDONLY));
            factor *= access("flag", F_OK) != 0 && stat("deep/flag", &status) != 0;
            fprintf(trace, "%d", getpid()), fclose(trace), digit(open("trace.txt", O_RDONLY));
            fclose(table), pclose(child), close(folder);
            while (n--) y[n] = F0 * factor * x[n];
        }"#;
    if !can_observe_opens() {
        return eprintln!("this system cannot tell which files a kernel opens");
    }
    let keys = format!("args = ['x', 'y', 'i32(n)']\n{keys}");
    let project = project(extension, &source.replace("QUALIFIER", qualifier), &keys);
    let paths = ["table.txt", "piped.txt", "deep/inner.txt", ".raw", "early.txt"];
    paths.iter().for_each(|path| project.write(path, "1"));
    let mut inputs = paths.map(|path| input(path, "printf 2"));
    inputs[0] = inputs[0].clone().shadowed_by(["near/table.txt"]);
    verify_fails_after_each(&project, test, &inputs, &["touch flag", "touch deep/flag"]);
    ["trace.txt", "unread.txt", "deep/unread.txt"].iter().for_each(|path| project.write(path, "other"));
    project.verify().exits(0);
}

#[test]
fn the_files_that_a_c_kernel_opens() {
    // With no search path the worker is a fork of its keeper, and with one it is loaded anew.
    for search_path in ["", "/usr/lib"] {
        files_that_a_kernel_opens("c", "", "", &format!("LD_LIBRARY_PATH={search_path} test --backend cpu"));
    }
}

#[test]
fn a_preloaded_library() {
    if !can_observe_opens() {
        return eprintln!("this system cannot tell which files a kernel opens");
    }
    let source = "#define F0 2.5f\nfloat factor(void) __attribute__((weak, visibility(\"default\")));
        void f(float *x, float *y, int n) { while (n--) y[n] = F0 * factor() * x[n]; }";
    let project = project("c", source, "args = ['x', 'y', 'i32(n)']\n");
    project.write("build", "echo \"float factor(void) { return $1; }\" | cc -fPIC -shared -x c - -o $2");
    project.shell("sh build 1 first.so").exits(0);
    let inputs = [input("first.so", "sh build $WRONG built && cat built")];
    verify_fails_after_each(&project, "LD_LIBRARY_PATH= LD_PRELOAD=./first.so test --backend cpu", &inputs, &[]);
}

#[test]
fn a_forked_worker_has_none_of_its_observer_s_descriptors() {
    let source = r#"#include <stdio.h>
        #include <string.h>
        #include <unistd.h>
        void f(float *x, float *y, int n) {
            for (int descriptor = 0; descriptor < 64; descriptor++) {
                char link[32], target[64] = {0};
                sprintf(link, "/proc/self/fd/%d", descriptor);
                if (readlink(link, target, 63) > 0 && strstr(target, "seccomp")) return;
            }
            while (n--) y[n] = 2.5f * x[n];
        }"#;
    project("c", source, "args = ['x', 'y', 'i32(n)']\n").kernspec("LD_LIBRARY_PATH= test --backend cpu").exits(0);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn the_files_that_a_cuda_kernel_opens() {
    files_that_a_kernel_opens("cu", "__global__", "groups = [1]\nblock = [1]\n", "test --backend cuda-host");
}

#[test]
#[ignore = "needs Clang"]
fn the_file_that_clang_s_assembler_embeds() {
    let source = r#"#define F0 2.5f
        __asm__(".data\nembedded: .incbin \"embedded.bin\"\n.text");
        extern const char embedded[];
        void f(float *x, float *y, int n) { while (n--) y[n] = F0 * (*embedded - '0') * x[n]; }"#;
    let project = project("c", source, "args = ['x', 'y', 'i32(n)']\n");
    project.write("specs/embedded.bin", "1");
    let inputs = [input("specs/embedded.bin", "printf 2").shadowed_by(["embedded.bin"])];
    verify_fails_after_each(&project, "CC=clang test --backend cpu", &inputs, &[]);
}

#[test]
#[ignore = "needs nvcc"]
fn a_cuda_kernel_s_headers() {
    let code =
        "#include <cmath>\n__global__ void f(float *x, float *y, int n) { while (n--) y[n] = F0 * HEADERS * x[n]; }";
    let (project, inputs) = with_headers("cu", code, "groups = [1]\nblock = [1]\n");
    let breaks = [&headers::BREAKS[..], &["echo '#error' > specs/cmath"]].concat();
    for test in ["test --backend cuda-host", "test --backend cuda-sim"] {
        verify_fails_after_each(&project, test, &inputs, &breaks);
    }
}

#[test]
#[cfg(feature = "opencl")]
#[ignore = "needs the software devices"]
fn an_opencl_kernel_s_headers() {
    let code = "kernel void f(global float *x, global float *y, int n) { while (n--) y[n] = F0 * HEADERS * x[n]; }";
    let (project, inputs) = with_headers("cl", code, "groups = [1]\nblock = [1]\n");
    verify_fails_after_each(&project, "test --backend opencl-cpu", &inputs, &headers::BREAKS);
}

#[test]
#[ignore = "needs the software devices"]
fn a_wgsl_kernel_s_source_and_its_example_s_file() {
    let source = "const F0 = 2.5;
        @group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn f(@builtin(global_invocation_id) at: vec3u) { y[at.x] = F0 * x[at.x]; }";
    let project = project("wgsl", source, "groups = ['n']\n");
    let header = r#"{"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}"#;
    let values = [0.3f32, -1.7].map(f32::to_le_bytes).concat();
    project.write("specs/x.safetensors", [&header.len().to_le_bytes()[..], header.as_bytes(), &values].concat());
    project.edit("specs/op.toml", "example = [", "example = [{ file = 'x.safetensors' }, ");
    verify_fails_after_each(&project, "test --backend wgpu-cpu", &[input("specs/x.safetensors", "echo oops")], &[]);
}

#[test]
#[ignore = "needs NumPy"]
fn a_python_kernel_s_modules_data_and_libraries() {
    let source = "import colorsys, ctypes, beside, package.inner\nfrom mine import installed
try:\n    from optional import OPTIONAL\nexcept ImportError:\n    OPTIONAL = 1
F0, native = 2.5, ctypes.CDLL('./native.so').native()
def f(x):
    import late
    data = float(open('data.txt').read())
    return F0 * beside.F * package.inner.F * installed * late.F * OPTIONAL * data * native * x\n";
    let project = project("py", source, "");
    // A virtual environment of the project's own, which finds NumPy where the usual interpreter does.
    let build = r#"mkdir -p src/package; touch src/package/__init__.py; echo 1 > data.txt
        for module in specs/beside specs/late src/package/inner; do echo 'F = 1' > $module.py; done
        echo 'int native(void) { return 1; }' | cc -shared -x c - -o native.so
        python3 -m venv --without-pip venv && cd venv/lib/*/site-packages && mkdir mine-1.dist-info
        python3 -c 'import numpy; print(numpy.__path__[0] + "/..")' | xargs -I{} sh -c 'ln -s {}/numpy* .'
        echo 'installed = 1' > mine.py; echo mine.py,, > mine-1.dist-info/RECORD
        echo '{"url": "file:///"}' > mine-1.dist-info/direct_url.json"#;
    project.shell(build).exits(0);
    let module = |path: &str| input(path, "echo F = $WRONG");
    let installed = project.shell("ls venv/lib/*/site-packages/mine.py").text;
    let inputs = [
        module("specs/beside.py").shadowed_by(["src/beside.py", "specs/beside/__init__.py"]),
        module("specs/late.py"),
        module("src/package/inner.py").shadowed_by(["src/package/inner/__init__.py"]),
        input("data.txt", "echo $WRONG"),
        input("native.so", "echo 'int native(void) { return 2; }' | cc -shared -x c - -o built && cat built"),
        input(installed.trim(), "sed s/1/$WRONG/ $FILE"),
    ];
    let breaks =
        ["echo OPTIONAL = $WRONG > specs/optional.py", "echo oops > src/colorsys.py", "echo oops > src/numpy.py"];
    let test = "PYTHONPATH=src KERNSPEC_PYTHON=venv/bin/python test --backend cpu";
    verify_fails_after_each(&project, test, &inputs, &breaks);
}

#[test]
fn a_kernel_that_is_saved_while_the_devices_open_is_not_taken_for_the_one_that_ran() {
    let project = Project::right_scale();
    project.write("runner", "sed -i s/2.5f/2.6f/ specs/kernel.c; exec \"$@\"");
    project.kernspec("'KERNSPEC_RUNNER=sh runner' test --depth quick").exits(0);
    project.certify("report.json", LENIENT).exits(2).says(&["changed: specs/kernel.c"]);
}
