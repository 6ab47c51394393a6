//! Tests of fault isolation: on every backend, a kernel that fails to compile, hangs or crashes fails only its own trial.

use crate::{Project, SCALE_SPEC, Snapshot, snapshot};

/// `SCALE_SPEC`'s kernel in one backend's language.
pub struct Dialect {
    backend: &'static str,
    extension: &'static str,
    /// Line 2 is the placeholder `BEFORE`. There, `i` is the element's index.
    source: &'static str,
    keys: &'static str,
    /// The part of `keys` that passes `n` to the kernel.
    passes_n: &'static str,
    spin: &'static str,
    /// A statement that crashes. This and `print` are `None` where the language cannot do it.
    fault: Option<&'static str>,
    print: Option<&'static str>,
}

pub const C: Dialect = Dialect {
    backend: "cpu",
    extension: "c",
    source: "int printf(const char *, ...); void scale(float *x, float *y, int n) { for (int i = 0; i < n; i++) {\nBEFORE\ny[i] = 2.5f * x[i]; } }",
    keys: "args = [\"x\", \"y\", \"i32(n)\"]",
    passes_n: ", \"i32(n)\"",
    spin: "while (*(volatile float *)x == *(volatile float *)x);",
    fault: Some("y[-(1L << 44)] = 0;"),
    print: Some("if (i == 0) printf(\"hello %d\\n\", n);"),
};

pub const CUDA: Dialect = Dialect {
    backend: "cuda-host",
    extension: "cu",
    source: "__global__ void scale(float *x, float *y, int n) { int i = blockIdx.x * 64 + threadIdx.x; if (i >= n) return;\nBEFORE\ny[i] = 2.5f * x[i]; }",
    keys: "groups = [\"cdiv(n, 64)\"]\nblock = [64]\nargs = [\"x\", \"y\", \"i32(n)\"]",
    ..C
};

#[cfg(feature = "opencl")]
pub const OPENCL: Dialect = Dialect {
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
    passes_n: "bind = { count = \"n\" }",
    spin: "while count > 0u { y[i] += x[i]; }",
    fault: None,
    print: None,
};

/// The compiler's message for the spec `a`.
const VARYING: &[(&str, &str)] =
    &[(r"(?m)(^a::\S+ failed: build.*\n)(?: .*\n)*?.*oops.*\n(?: .*\n)*", "$1  [the compiler's message]\n")];

impl Dialect {
    pub fn add(&self, project: &Project, name: &str, before: &str) {
        let (tables, _) = SCALE_SPEC.split_once("source =").unwrap();
        project.write(
            &format!("specs/{name}.toml"),
            format!("{tables}source = \"{name}.{}\"\n{}\n", self.extension, self.keys),
        );
        project.write(&format!("specs/{name}.{}", self.extension), self.source.replace("BEFORE", before));
    }

    fn isolates_every_fault(&self, snapshot: &Snapshot) {
        let (project, mut verdicts) = (Project::new(&[]), vec!["build", "build", "timeout"]);
        self.add(&project, "a", "oops();");
        self.add(&project, "b", "");
        project.edit("specs/b.toml", self.passes_n, "");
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
        // The snapshot masks the compiler's own message.
        run.exits(1).gives(&verdicts).record(snapshot).says(&[&format!("specs/a.{}:2:", self.extension), "oops"]);
        assert!(!run.text.contains("hello") && !run.text.contains("panicked"), "{}", run.text);
    }

    fn reports_a_limit(&self, old: &str, new: &str, snapshot: &Snapshot) {
        let project = Project::new(&[]);
        self.add(&project, "a", "");
        project.edit("specs/a.toml", old, new);
        project.kernspec(&format!("test --backend {} --depth quick", self.backend)).gives(&["build"]).record(snapshot);
    }
}

#[test]
fn c_faults_are_isolated() {
    let snapshot = snapshot!().masking(VARYING);
    C.isolates_every_fault(&snapshot);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn cuda_host_faults_are_isolated() {
    let snapshot = snapshot!().masking(VARYING);
    CUDA.isolates_every_fault(&snapshot);
    CUDA.reports_a_limit("[64]", "[2048]", &snapshot);
}

#[test]
#[cfg(feature = "opencl")]
#[ignore = "needs PoCL"]
fn opencl_faults_are_isolated() {
    let snapshot = snapshot!().masking(VARYING);
    OPENCL.isolates_every_fault(&snapshot);
    OPENCL.reports_a_limit("[64]", "[1000000]", &snapshot);
}

#[test]
#[cfg(not(feature = "opencl"))]
fn a_build_without_opencl_names_the_feature() {
    Project::right_scale().kernspec("test --backend opencl").exits(3).record(&snapshot!());
}

#[test]
#[ignore = "needs lavapipe"]
fn wgsl_faults_are_isolated() {
    let snapshot = snapshot!().masking(VARYING);
    WGSL.isolates_every_fault(&snapshot);
    WGSL.reports_a_limit("cdiv(n, 64)", "100000000", &snapshot);
}

#[test]
#[ignore = "needs lavapipe"]
fn a_software_adapter_is_never_used_as_a_gpu() {
    let snapshot = snapshot!();
    let project = Project::new(&[]);
    WGSL.add(&project, "a", "");
    let drivers = glob::glob("/usr/share/vulkan/icd.d/lvp_icd*.json").unwrap().flatten().next().unwrap();
    project.kernspec(&format!("VK_ICD_FILENAMES={} test --backend wgpu", drivers.display())).exits(3).record(&snapshot);
    project.edit("specs/a.toml", "[[kernel]]", "[[kernel]]\nbackends = [\"wgpu-cpu\", \"metal\"]");
    project.kernspec("VK_ICD_FILENAMES=none test").exits(3).record(&snapshot);
}

#[test]
#[cfg(unix)]
fn a_dtype_that_the_device_lacks_is_ignored_with_the_reason() {
    let device = r#"{"name": "Toy", "driver": "1", "class": "hardware", "count": 1, "dtypes": ["f16"], "limits": {}}"#;
    let project = Project::right_scale();
    project.write(
        "worker.sh",
        format!(r#"read request; echo '{{"opened": {{"device": {device}, "instruction_sets": []}}}}' >&0"#),
    );
    let run = project.kernspec("'KERNSPEC_RUNNER=sh worker.sh' test");
    run.exits(3).gives(&["ignored"]).record(&snapshot!());
}

#[test]
#[cfg(feature = "opencl")]
#[ignore = "needs Intel's OpenCL driver"]
fn intels_driver_runs_fp16_and_sub_groups() {
    let spec =
        "dtypes = 'f16'\ndims.rows = { min = 1, max = 40 }\ninputs.x.shape = ['rows', 16]\noutputs.y = 'max(x, axis=1)'
        kernel = [{ source = 'k.cl', groups = ['rows'], block = [16] }]";
    let kernel = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        __attribute__((intel_reqd_sub_group_size(16))) __kernel void largest(__global const half* x, __global half* y) {
            const float top = sub_group_reduce_max((float)x[get_global_id(0)]);
            if (get_sub_group_local_id() == 0) y[get_group_id(0)] = top;
        }";
    let project = Project::new(&[("specs/op.toml", spec), ("specs/k.cl", kernel)]);
    project.kernspec("test --backend opencl-cpu --depth quick").gives(&["passed"]).says(&["no check of bounds"]);
    project.edit("specs/k.cl", "reduce_max", "reduce_min");
    project.kernspec("test --backend opencl-cpu --depth quick").gives(&["accuracy"]);
}
