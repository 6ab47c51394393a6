//! Entries, options, and sources that do not build.

use super::*;
use crate::backend::FaultKind;
use crate::backend::cuda_host::headers;
use crate::backend::host::{Compiler, Workspace};
use crate::language::{ArgumentType, ParameterType};

#[test]
#[ignore = "needs a C++ compiler"]
fn a_template_instance_has_the_types_of_its_parameters() {
    let text = "namespace ops { struct Shape { int a[3]; };\r\n template <class E, int N>\r\n\
        __global__ void f(const E* x, float4* y, void* z, size_t n, int2 p, Shape s) {} }\r\n\
        static_assert(__CUDA_ARCH__ == 900 && size == 3, \"\");";
    let mut source = source(language::CUDA, text, Some("ops::f<{T}, 2>"), None);
    source.entries[0].dtype = Dtype::Bf16;
    source.options = ["--use_fast_math", "-arch", "sm_90a", "-Dsize=3", "--std=c++14"].map(String::from).to_vec();
    let signature = build(&source).unwrap().signatures().remove(0);
    let parameters: Vec<_> = signature.parameters.iter().flatten().map(|found| (&*found.name, found.takes)).collect();
    let expected = [
        ("x", ParameterType::Buffer { element: Some(Dtype::Bf16), writable: false }),
        ("y", ParameterType::Buffer { element: Some(Dtype::F32), writable: true }),
        ("z", ParameterType::Buffer { element: None, writable: true }),
        ("n", ParameterType::Scalar { dtype: Dtype::U64, lanes: 1 }),
        ("p", ParameterType::Scalar { dtype: Dtype::I32, lanes: 2 }),
        ("s", ParameterType::Opaque { size: 12 }),
    ];
    assert_eq!(parameters, expected);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_pointer_to_words_may_carry_narrower_numbers() {
    let text = "__global__ void f(float4* a, int* b, unsigned short* c, float* d, long long* e) {}";
    let given = [Dtype::F16, Dtype::I8, Dtype::Bf16, Dtype::F16, Dtype::I32].map(ArgumentType::Buffer);
    let signature = build(&source(language::CUDA, text, None, Some(&given))).unwrap().signatures().remove(0);
    let expected = [Dtype::F16, Dtype::I8, Dtype::Bf16, Dtype::F32, Dtype::I64];
    let expected = expected.map(|dtype| ParameterType::Buffer { element: Some(dtype), writable: true });
    assert_eq!(Vec::from_iter(signature.parameters.iter().flatten().map(|found| found.takes)), expected);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_kernel_may_share_its_name_with_the_c_library() {
    let mut program = program("extern \"C\" __global__ void select(int* x) { x[threadIdx.x] = 7; }", "select");
    assert_eq!(run(&mut *program, &launch(0, 1, 2, 1, &[])).unwrap()[..3], [7, 7, 2]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn build_faults_give_the_cause_and_the_line() {
    for (text, entry, expected) in [
        ("__global__ void k() {\n oops; }", None, "/k:2:"),
        ("__global__ void k() {\n asm(\"exit;\"); }", None, "my \"kérnels\"/k:2: cuda-host cannot emulate inline PTX"),
        ("cublasHandle_t handle;\n__global__ void k() { oops; }", None, "the first error is:\nmy \"kérnels\"/k:1:"),
        ("#include <mine.h>", None, "mine.h"),
        ("__global__ void k(\ncudaTextureObject_t t) {}", None, "/k:2: cuda-host cannot emulate textures"),
        ("template <int N> __global__ void k() {}", None, "`k` is a template"),
        ("__global__ void k() {}", Some("j"), "no entry point `j`; it has `k`"),
    ] {
        let fault = build(&source(language::CUDA, text, entry, None)).err().expect(text);
        let kind = if expected.contains("cannot emulate") { FaultKind::Unsupported } else { FaultKind::Build };
        assert!(fault.kind == kind && fault.message.contains(expected), "{text}: {}", fault.message);
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_kernel_s_neighbours_do_not_break_its_build() {
    let mut program = program(include_str!("neighbours.cu"), "plain<int>");
    assert_eq!(run(&mut *program, &launch(0, 1, 2, 1, &[])).unwrap()[..3], [100, 103, 2]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn what_a_kernel_reaches_and_the_emulator_lacks_points_to_the_simulator() {
    for (entry, expected) in [
        ("with_cub", "/k:46: cuda-host cannot emulate CUB"),
        // Were the overload for `short` just removed, this would run the one for `int`.
        ("with_overload", "/k:19:"),
    ] {
        let fault =
            build(&source(language::CUDA, include_str!("neighbours.cu"), Some(entry), None)).err().expect(entry);
        assert!([expected, "--backend cuda-sim"].iter().all(|part| fault.message.contains(part)), "{}", fault.message);
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn fast_math_counts_only_where_the_entry_point_reaches_it() {
    crate::backend::host::testing::check_cuda_fast_math(|source| Ok(build(source)?.signatures()));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_layout_that_differs_from_the_schedulers_does_not_compile() {
    let compiler = Compiler::find(Compiler::CPP).unwrap();
    let workspace = Workspace::new(&compiler).unwrap();
    let text = headers::install(&workspace, &source(language::CUDA, "", None, None), 80).unwrap();
    let prelude = workspace.write("prelude.cpp", &text).unwrap();
    let include = format!("-I{}", workspace.path("include").display());
    let check = |flag| workspace.run(["-std=c++17", "-w", "-fsyntax-only", flag, &include, prelude.to_str().unwrap()]);
    assert_eq!(check("-O0"), Ok(String::new()));
    assert!(check("-fpack-struct=4").unwrap_err().message.contains("runtime.h differs from abi.rs"));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_pytorch_extension_builds_as_it_does_for_a_gpu() {
    let signature = program(crate::backend::host::testing::FOR_NVCC, "ops::scale").signatures().remove(0);
    assert_eq!(Vec::from_iter(signature.parameters.iter().flatten().map(|found| &found.name)), ["x", "n"]);
}
