//! What goes wrong in a kernel stays in its own trial, on every backend.

use std::time::{Duration, Instant};

use crate::{KERNSPEC, Project, SCALE_SPEC};

/// A backend's way of writing `SCALE_SPEC`'s kernel.
struct Dialect {
    backend: &'static str,
    extension: &'static str,
    /// `BEFORE` stands on line 2, where `i` is the element.
    source: &'static str,
    keys: &'static str,
    /// The text whose removal leaves the kernel without `n`, and what the failure then says.
    too_few: (&'static str, &'static str),
    spin: &'static str,
    /// `None` where the language has no such thing.
    fault: Option<&'static str>,
    print: Option<&'static str>,
}

const C: Dialect = Dialect {
    backend: "cpu",
    extension: "c",
    source: "int printf(const char *, ...); void scale(float *x, float *y, int n) { for (int i = 0; i < n; i++) {\nBEFORE\ny[i] = 2.5f * x[i]; } }",
    keys: "args = [\"x\", \"y\", \"i32(n)\"]",
    too_few: (", \"i32(n)\"", "but `args` gives 2"),
    spin: "while (*(volatile float *)x == *(volatile float *)x);",
    fault: Some("y[-(1L << 44)] = 0;"),
    print: Some("if (i == 0) printf(\"hello %d\\n\", n);"),
};

const CUDA: Dialect = Dialect {
    backend: "cuda-host",
    extension: "cu",
    source: "__global__ void scale(float *x, float *y, int n) { int i = blockIdx.x * 64 + threadIdx.x; if (i >= n) return;\nBEFORE\ny[i] = 2.5f * x[i]; }",
    keys: "groups = [\"cdiv(n, 64)\"]\nblock = [64]\nargs = [\"x\", \"y\", \"i32(n)\"]",
    ..C
};

const OPENCL: Dialect = Dialect {
    backend: "opencl-cpu",
    extension: "cl",
    source: "kernel void scale(global float *x, global float *y, int n) { int i = get_global_id(0); if (i >= n) return;\nBEFORE\ny[i] = 2.5f * x[i]; }",
    spin: "while (*(volatile global float *)x == *(volatile global float *)x);",
    ..CUDA
};

const WGSL: Dialect = Dialect {
    backend: "wgpu-cpu",
    extension: "wgsl",
    source: "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { let i = id.x; if i >= count { return; }\nBEFORE\ny[i] = 2.5 * x[i]; }
        @group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<uniform> count: u32;",
    keys: "groups = [\"cdiv(n, 64)\"]\nbind = { count = \"n\" }",
    too_few: ("bind = { count = \"n\" }", "takes a scalar u32 `count`"),
    spin: "while count > 0u { y[i] += x[i]; }",
    fault: None,
    print: None,
};

impl Dialect {
    fn add(&self, project: &Project, name: &str, before: &str) {
        let (tables, _) = SCALE_SPEC.split_once("source =").unwrap();
        project.write(
            &format!("specs/{name}.toml"),
            format!("{tables}source = \"{name}.{}\"\n{}\n", self.extension, self.keys),
        );
        project.write(&format!("specs/{name}.{}", self.extension), self.source.replace("BEFORE", before));
    }

    fn contains_every_fault(&self) {
        let (project, mut verdicts) = (Project::new(&[]), vec!["build", "build", "timeout"]);
        self.add(&project, "a", "oops();");
        self.add(&project, "b", "");
        project.edit("specs/b.toml", self.too_few.0, "");
        self.add(&project, "c", self.spin);
        for (name, before, verdict) in
            [("d", self.fault, "crash"), ("e", self.print, "passed"), ("f", Some(""), "passed")]
        {
            if let Some(before) = before {
                self.add(&project, name, before);
                verdicts.push(verdict);
            }
        }
        let run = project.kernspec(&format!("test --backend {} --timeout 4 --depth quick --jobs 1", self.backend));
        run.exits(1).gives(&verdicts).says(&[
            &format!("specs/a.{}:2:", self.extension),
            "oops",
            self.too_few.1,
            "the kernel was stopped",
        ]);
        assert!(!run.text.contains("hello") && !run.text.contains("panicked"), "{}", run.text);
    }

    fn reports_a_limit(&self, old: &str, new: &str) {
        let project = Project::new(&[]);
        self.add(&project, "a", "");
        project.edit("specs/a.toml", old, new);
        project
            .kernspec(&format!("test --backend {} --depth quick", self.backend))
            .gives(&["build"])
            .says(&["past a limit of the device"]);
    }
}

#[test]
fn c() {
    C.contains_every_fault();
}

#[test]
#[ignore = "needs a C++ compiler"]
fn cuda_host() {
    CUDA.contains_every_fault();
    CUDA.reports_a_limit("[64]", "[2048]");
}

#[test]
#[cfg_attr(feature = "opencl", ignore = "needs PoCL")]
fn opencl() {
    if cfg!(feature = "opencl") {
        OPENCL.contains_every_fault();
        OPENCL.reports_a_limit("[64]", "[1000000]");
    } else {
        Project::right_scale().kernspec("test --backend opencl").exits(3).says(&["--features opencl"]);
    }
}

#[test]
#[ignore = "needs Oclgrind and the `opencl` feature"]
fn the_sanitizer_finds_a_race_that_changes_no_result() {
    let project = Project::new(&[]);
    OPENCL.add(&project, "a", "if (i == 1) y[0] = 2.5f * x[0] + 0 * y[0];");
    OPENCL.add(&project, "b", "");
    project.kernspec("test --sanitize").gives(&["nondeterministic", "passed"]).says(&["specs/a.cl:2"]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn the_sanitizer_finds_stray_reads_that_change_no_result() {
    let project = Project::new(&[]);
    CUDA.add(&project, "a", "if (x[i + 1] == 1234.5f) return;");
    CUDA.add(&project, "b", "__shared__ float rows[2][8]; if (rows[0][i % 9] == 1234.5f) return;");
    CUDA.add(&project, "c", "");
    project.kernspec("test --backend cuda-host --depth quick").gives(&["passed"; 3]);
    let run = project.kernspec("test --sanitize --depth quick");
    run.gives(&["overrun", "overrun", "passed"])
        .says(&["reads x[1], which is outside", "specs/b.cu:2: an index is outside"]);
}

#[test]
#[ignore = "needs lavapipe"]
fn wgsl() {
    WGSL.contains_every_fault();
    WGSL.reports_a_limit("cdiv(n, 64)", "100000000");
}

#[test]
#[ignore = "needs lavapipe"]
fn a_software_adapter_never_stands_in_for_a_gpu() {
    let project = Project::new(&[]);
    WGSL.add(&project, "a", "");
    let drivers = glob::glob("/usr/share/vulkan/icd.d/lvp_icd*.json").unwrap().flatten().next().unwrap();
    project
        .kernspec(&format!("VK_ICD_FILENAMES={} test --backend wgpu", drivers.display()))
        .exits(3)
        .says(&["only the software adapter", "wgpu-cpu"]);
    project.kernspec("VK_ICD_FILENAMES=none test").exits(3).says(&[
        "a::f32::wgpu-cpu",
        "mesa-vulkan-drivers",
        "nothing ran",
    ]);
}

#[test]
#[cfg(unix)]
fn a_dtype_that_the_device_lacks_is_reported_as_that() {
    let device = r#"{"name": "Toy", "driver": "1", "class": "hardware", "count": 1, "dtypes": ["f16"], "limits": {}}"#;
    let project = Project::right_scale();
    project.write(
        "worker.sh",
        format!(r#"read request; echo '{{"opened": {{"device": {device}, "instruction_sets": []}}}}' >&0"#),
    );
    let run = project.kernspec("'KERNSPEC_RUNNER=sh worker.sh' test");
    run.exits(3).gives(&["ignored"]).says(&["ignored: Toy has no f32"]);
}

#[test]
#[cfg(target_os = "linux")]
fn no_worker_outlives_the_engine() {
    let wait_for = |what: &str, holds: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    // Only the engine gets the signal, so the worker must notice by itself.
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let project = Project::scale(
            r#"FILE *file = fopen("pid", "w"); fprintf(file, "%d\n", getpid()); fclose(file); for (;;);"#,
        );
        project.edit("specs/kernel.c", "<math.h>", "<stdio.h>\n#include <unistd.h>");
        let mut command = project.command(KERNSPEC.as_ref(), "test");
        // SAFETY: `signal` may be called after a fork. A shell's background job would pass on an ignored SIGINT.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut command, || {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut engine = command.spawn().unwrap();
        wait_for("the kernel spins", &|| {
            std::fs::read_to_string(project.folder.join("pid")).is_ok_and(|pid| pid.ends_with('\n'))
        });
        // SAFETY: it signals the child that this test started.
        unsafe { libc::kill(engine.id() as i32, signal) };
        assert_eq!(engine.wait().unwrap().code(), None);
        let status = format!("/proc/{}/status", project.read("pid").trim());
        wait_for("the worker is gone", &|| {
            !std::fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie"))
        });
    }
}
