//! Tests of shaders as a user meets them: preprocessed WGSL, GLSL, `.spv` files and the keys for subgroups.

use crate::{Project, Run, snapshot};

const DOUBLE: &str =
    "dims.n = { min = 1, max = 40 }\ninputs.x.shape = 'n'\noutputs.y = '2 * x'\n[[kernel]]\ngroups = ['n']\n";
const FOLDER: &str = "specs/my kérnels";

const WGSL: &str = "#include \"parts.wgsl\"
@group(0) @binding(0) var<storage, read> x: array<SCALAR>;
@group(0) @binding(1) var<storage, read_write> y: array<SCALAR>;
@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3u) {
#ifdef NEGATES
    y[id.x] = -x[id.x];
#else
    store(id.x, TWICE(x[id.x]));
#endif
}
";
const WGSL_HEADER: &str = "#pragma once
#include \"parts.wgsl\"
#define TWICE(value) \\
    ((value) + (value)) /* a /* nested */ comment */
fn store(at: u32, value: SCALAR) { y[at] = value; }
";

const GLSL: &str = "#version 450
#include \"parts.glsl\"
layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 7;
layout(constant_id = 1) const float FACTOR = 0;
void main() {
#ifndef SKIPS
    if (gl_LocalInvocationID.x == THREADS - 1) store(gl_WorkGroupID.x, FACTOR * source[gl_WorkGroupID.x]);
#endif
}
";
const GLSL_HEADER: &str = "layout(binding = 2) readonly buffer Source { SCALAR source[]; };
layout(binding = 2) readonly buffer Words { uint words[]; };
layout(set = 1, binding = 5) buffer Target { SCALAR data[]; } y;
void store(uint at, SCALAR value) { y.data[at] = value; }
";
const GLSL_KEYS: &str = "defines = { SCALAR = 'T', SKIPS = false, THREADS = [1, 16], FACTOR = 2 }\nbind.words = 'x'\n";

/// The files have a byte order mark and CRLF line ends, in a folder with a space and an accent.
fn project(source: (&str, &str), header: (&str, &str), keys: &str) -> Project {
    let project =
        Project::new(&[("specs/double.toml", &format!("{DOUBLE}source = 'my kérnels/{}'\n{keys}", source.0))]);
    project.write(&format!("{FOLDER}/{}", source.0), format!("\u{feff}{}", source.1.replace('\n', "\r\n")));
    project.write(&format!("{FOLDER}/{}", header.0), header.1.replace('\n', "\r\n"));
    project
}

fn simulate(project: &Project) -> Run {
    project.kernspec("test --backend spirv-sim --depth quick")
}

/// Runs with one edit to a file, and undoes it.
fn simulate_with(project: &Project, file: &str, old: &str, new: &str) -> Run {
    let before = project.read(file);
    project.edit(file, old, new);
    let run = simulate(project);
    project.write(file, before);
    run
}

#[test]
fn preprocessed_wgsl_needs_no_driver_and_its_mistakes_are_at_their_own_lines() {
    let keys = "defines = { SCALAR = 'T', NEGATES = false }\n";
    let (project, snapshot) = (project(("k.wgsl", WGSL), ("parts.wgsl", WGSL_HEADER), keys), snapshot!());
    project.kernspec("VK_ICD_FILENAMES=none VK_DRIVER_FILES=none test --depth quick").exits(0).gives(&["passed"]);
    let [source, header] = ["k.wgsl", "parts.wgsl"].map(|name| format!("{FOLDER}/{name}"));
    for (file, old, new, kind) in [
        (&header, "y[at]", "y[at + 1u]", "overrun"),
        (&header, "= value", "= valve", "build"),
        (&header, "#pragma once", "", "build"),
        (&source, "parts.wgsl", "lost.wgsl", "build"),
        (&source, "#endif", "", "build"),
        (&source, "#else", "#else\n#error no such variant", "build"),
        (&source, "#ifdef", "#ifdf X\n#ifdef", "build"),
    ] {
        simulate_with(&project, file, old, new).gives(&[kind]).record(&snapshot);
    }
}

#[test]
fn cases_vary_the_subgroups_unless_the_spec_states_them() {
    let source = "@group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(64)
        fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) i: u32) {
            let last = subgroupMax(i);
            if i == 0u { y[id.x] = f32(last - 29u) * x[id.x]; }
        }";
    let with = |keys: &str| simulate(&project(("k.wgsl", source), ("unused.wgsl", ""), keys));
    with("subgroup_size = 32\nsubgroup_layout = 'linear'").exits(0).gives(&["passed"]);
    with("subgroup_size = 32").exits(1).says(&["subgroups of 32 threads that are not consecutive"]);
    with("subgroup_layout = 'linear'").exits(1).says(&["consecutive threads: if the kernel's host rules that out"]);
    with("subgroup_size = 48").exits(2).says(&["this is no subgroup size", "use 4, 8, 16, 32 or 64"]);
}

#[test]
fn a_composite_runs_on_the_simulator_only_if_it_is_asked_for() {
    let spec = format!("composite = true\n{}", DOUBLE.split("[[kernel]]").next().unwrap());
    let project = Project::new(&[("specs/double.toml", &spec)]);
    assert!(!project.kernspec("list").exits(0).text.contains("spirv-sim"));
    simulate(&project).gives(&["passed"]).says(&["composite"]);
    project.write("specs/double.toml", format!("backends = ['spirv-sim']\n{spec}"));
    project.kernspec("list").says(&["double::f32::spirv-sim"]);
}

#[test]
fn an_infinity_that_the_formula_writes_out_is_checked() {
    let spec = "dims.n = { min = 1, max = 60 }\ninputs.x.shape = 'n'\noutputs.y = 'where(arange(n) % 2 == 0, x, -inf)'
        kernel = [{ source = 'k.wgsl', groups = ['n'] }]";
    let shader = "@group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3<u32>) {
            var bits = 0xff800000u;
            y[id.x] = select(bitcast<f32>(bits), x[id.x], id.x % 2u == 0u);
        }";
    let project = Project::new(&[("specs/op.toml", spec), ("specs/k.wgsl", shader)]);
    simulate(&project).gives(&["passed"]);
    project.edit("specs/k.wgsl", "0xff800000u", "0u");
    simulate(&project).gives(&["nonfinite"]);
}

#[test]
fn a_file_that_is_not_spirv_is_refused() {
    simulate(&project(("k.spv", GLSL), ("parts.glsl", ""), ""))
        .gives(&["build"])
        .says(&["k.spv is not a SPIR-V binary"]);
}

#[test]
fn glsl_with_no_compiler_is_not_a_pass() {
    let project = project(("k.comp", GLSL), ("parts.glsl", GLSL_HEADER), GLSL_KEYS);
    project.kernspec("PATH= test --backend spirv-sim").exits(3).says(&["no GLSL compiler: install `glslc`"]);
}

#[test]
#[ignore = "needs glslc and lavapipe"]
fn glsl_is_bound_by_reflection_and_its_mistakes_are_at_their_own_lines() {
    let (project, snapshot) = (project(("k.comp", GLSL), ("parts.glsl", GLSL_HEADER), GLSL_KEYS), snapshot!());
    project.kernspec("test --backend spirv-sim,wgpu-cpu --depth quick").exits(0).gives(&["passed", "passed"]);
    let [source, header] = ["k.comp", "parts.glsl"].map(|name| format!("{FOLDER}/{name}"));
    for (file, old, new, kind) in [
        (header.as_str(), "data[at]", "data[at + 1]", "overrun"),
        (&source, "FACTOR * source", "FACTOR * sauce", "build"),
        ("specs/double.toml", "[1, 16]", "-1", "build"),
        ("specs/double.toml", "bind.words = 'x'", "bind = { words = 'x', source = 'y' }", "build"),
    ] {
        simulate_with(&project, file, old, new).gives(&[kind]).record(&snapshot);
    }
}

#[test]
#[ignore = "needs glslc and lavapipe"]
fn a_software_adapter_leaves_a_clustered_reduction_to_the_simulator() {
    let source = "#version 450
        #extension GL_KHR_shader_subgroup_clustered : require
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer X { float x[]; };
        layout(binding = 1) buffer Y { float y[]; };
        void main() { y[gl_WorkGroupID.x] = subgroupClusteredAdd(x[gl_WorkGroupID.x], 2); }";
    let project = project(("k.comp", source), ("unused.glsl", ""), "backends = ['spirv-sim', 'wgpu-cpu']");
    project.kernspec("test --depth quick").exits(0).says(&["1 passed", "needs `GroupNonUniformClustered`"]);
}

#[test]
#[ignore = "needs glslc and lavapipe"]
fn a_software_adapter_does_not_time_out_compiling_a_long_unrolled_loop() {
    let source = "#version 450
        #extension GL_EXT_control_flow_attributes : require
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer X { float x[]; };
        layout(binding = 1) buffer Y { float y[]; };
        layout(push_constant) uniform Sizes { uint n; };
        void main() {
            [[unroll]] for (uint row = 0; row < 256; row++) {
                if (row * 16 >= n) return;
                [[unroll]] for (uint i = row * 16; i < row * 16 + 16; i++) if (i < n) y[i] = 2 * x[i];
            } }";
    let spec =
        "dims.n = [1, 100]\ninputs.x.shape = 'n'\noutputs.y = '2 * x'\nkernel = [{ source = 'k.comp', groups = [1] }]";
    let project = Project::new(&[("specs/op.toml", spec), ("specs/k.comp", source)]);
    project.kernspec("test --backend wgpu-cpu --depth quick --timeout 10").gives(&["passed"]);
}

#[test]
#[cfg(unix)]
#[ignore = "needs glslc and lavapipe"]
fn a_module_with_no_names_is_bound_by_number() {
    let keys = "defines = { constant_0 = 4, constant_1 = 2 }\nbind = { binding_2 = 'x', set_1_binding_5 = 'y' }\n";
    let project = project(("k.spv", ""), ("parts.glsl", GLSL_HEADER), keys);
    project.write(&format!("{FOLDER}/k.comp"), GLSL);
    project.shell(&format!("cd '{FOLDER}' && glslc -O -DSCALAR=float k.comp -o k.spv")).exits(0);
    project.kernspec("test --backend spirv-sim,wgpu-cpu --depth quick").exits(0).gives(&["passed", "passed"]);
}
