use std::fs;
use std::hint::black_box;

use kernspec_oracles::dtype::Dtype::{Bf16, F32, F64, I32};

use super::*;
use crate::backend::host::Compiler;
use crate::backend::host::testing::{buffer, launch, source, values};
use crate::language::ArgumentType::{self, Buffer as Tensor, Scalar};
use crate::language::{self, Define};

const ARGUMENTS: &[ArgumentType] = &[Tensor(F32), Scalar(I32)];

fn run(source: &Source, variant: u32) -> Vec<f32> {
    let mut buffers = [buffer("x", F32, &[1.0f32, 2.0, 3.0])];
    build(source).unwrap().launch(&launch(variant, 1, 1, 1, &[3]), &mut buffers).unwrap();
    values(&buffers[0])
}

fn refusal(text: &str, entry: Option<&str>, arguments: &[ArgumentType]) -> String {
    let fault = build(&source(language::C, text, entry, Some(arguments))).err().unwrap();
    assert_eq!(fault.kind, FaultKind::Build);
    fault.message
}

#[test]
fn calls_a_static_function_with_defines_and_converted_scalars() {
    let text = "#include <math.h>\r\n#include <stddef.h>\r\n\
        static void f(T* x, size_t n) { for (size_t i = 0; i < n; i++) x[i] = powf(x[i], POWER); } // \\";
    let mut source = source(language::C, text, Some("f"), Some(ARGUMENTS));
    source.defines = vec![("T".into(), Define::Type(F32)), ("POWER".into(), Define::Float(3.0))];
    source.options = ["-Wall", "-Wextra", "-Wno-comment", "-Werror"].map(String::from).to_vec();
    assert_eq!(run(&source, 0), [1.0, 8.0, 27.0]);
}

#[test]
fn arguments_that_do_not_fit_are_named() {
    let text = "#include <stdint.h>\nvoid f(const float* x, int32_t n) {}";
    for (arguments, expected) in [
        (&[Tensor(F32)][..], "takes 2 arguments (x, n), but `args` gives 1"),
        (&[Tensor(F64), Scalar(I32)], "a pointer to f32 as argument 1 (`x`), but `args` gives a tensor of f64"),
        (&[Scalar(I32), Scalar(I32)], "a pointer as argument 1 (`x`), but `args` gives a scalar"),
        (&[Tensor(F32), Tensor(I32)], "a scalar as argument 2 (`n`), but `args` gives a tensor"),
    ] {
        let message = refusal(text, None, arguments);
        assert!(message.ends_with(expected), "{message}");
    }
    let bits = source(language::C, "#include <stdint.h>\nvoid f(uint16_t* x) {}", None, Some(&[Tensor(Bf16)]));
    assert!(build(&bits).is_ok());
}

#[test]
fn a_type_that_only_the_compiler_can_resolve_is_checked() {
    let text = "typedef float real __attribute__((mode(DF)));\nvoid f(real* x, __typeof__(1.0) *y) {}";
    let message = refusal(text, None, &[Tensor(F32), Tensor(F64)]);
    assert!(message.contains("a pointer to f64 as argument 1"), "{message}");
    let message = refusal(text, None, &[Tensor(F64), Tensor(F32)]);
    assert!(message.contains("a pointer to f64 as argument 2"), "{message}");
}

#[test]
fn options_may_add_a_source_and_change_the_debugging_information() {
    let folder = tempfile::tempdir().unwrap();
    let helper = folder.path().join("helper.c");
    fs::write(&helper, "float seven(void) { return 7; }").unwrap();
    let text = "float seven(void); inline void f(float* x, int n) { x[0] = seven(); }";
    let mut source = source(language::C, text, Some("f"), Some(ARGUMENTS));
    source.options = vec![helper.display().to_string(), "-g0".into()];
    assert_eq!(run(&source, 0)[0], 7.0);
}

#[test]
fn faults_in_the_source_name_its_path_and_line() {
    for (text, entry, expected) in [
        ("void f(void) {\n  oops;\n}", None, "my \"kérnels\"/k:2:"),
        ("\nvoid f(void {}", Some("f"), "/k:2:"),
        ("void g(void);\nvoid f(void) { g(); }", None, "ndefined"),
        ("void f(void) {} void g(void) {}", None, "several entry points (`f`, `g`)"),
        ("void f(void) {}", Some("h"), "no entry point `h`; it has `f`"),
    ] {
        let message = refusal(text, entry, &[]);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_uninitialised_accumulator_spoils_the_result() {
    let text = "void f(float* x, int n) { float total; for (int i = 0; i < n; i++) total += x[i]; x[0] = total; }";
    assert_ne!(run(&source(language::C, text, None, Some(ARGUMENTS)), 0)[0], 6.0);
}

#[test]
fn an_uninitialised_maximum_differs_between_variants_however_it_is_declared() {
    let text = "void f(float* x, int n) { float m[8] __attribute__((aligned(32)));
        for (int i = 0; i < n; i++) m[0] = __builtin_fmaxf(m[0], -x[i]);
        x[0] = m[0]; }";
    let source = source(language::C, text, None, Some(ARGUMENTS));
    let second = if Compiler::find(Compiler::C).unwrap().can_initialise(InitialValue::Zero) { 0.0 } else { -1.0 };
    assert_eq!([0, 1].map(|variant| run(&source, variant)[0]), [-1.0, second]);
}

#[test]
fn state_that_is_kept_between_calls_differs_between_variants() {
    let text = "void f(float* x, int n) { static int odd; x[0] = odd ^= 1; }";
    let mut program = build(&source(language::C, text, None, Some(ARGUMENTS))).unwrap();
    let mut run = |variant| {
        let mut buffers = [buffer("x", F32, &[7.0f32])];
        program.launch(&launch(variant, 1, 1, 1, &[1]), &mut buffers).unwrap();
        values::<f32>(&buffers[0])[0]
    };
    for unpaired_launches in [0, 0, 1, 2] {
        (0..unpaired_launches).for_each(|_| _ = run(0));
        assert_ne!(run(0), run(1));
    }
}

#[test]
fn the_stack_differs_between_variants() {
    let text = "void f(float* x, int n) { x[0] = ((volatile float*)__builtin_frame_address(0))[-1024 * n]; }";
    let source = source(language::C, text, None, Some(ARGUMENTS));
    assert!(run(&source, 0)[0].is_nan() && run(&source, 1)[0] > 1e30);
}

#[test]
fn fast_math_leaves_the_process_its_subnormals() {
    let mut source = source(language::C, "void f(float* x, int n) { x[0] = n; }", None, Some(ARGUMENTS));
    source.options = vec!["-ffast-math".into()];
    assert_eq!(run(&source, 0)[0], 3.0);
    assert_ne!((black_box(f32::MIN_POSITIVE) / black_box(2.0)).to_bits(), 0);
}
