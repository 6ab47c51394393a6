//! Tests of the OpenCL backend. Those that need a device run on PoCL or Oclgrind.

use std::fs;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use half::f16;
use kernspec_oracles::dtype::Dtype;

use super::api::{self, Queue};
use super::compile::cache_breaker;
use super::program::OpenclProgram;
use super::{DeviceKind, Limits, Session, open, pocl_name, probes, suits};
use crate::backend::driver_testing::{assert_fault, is_in_own_process};
use crate::backend::host::testing::{self, buffer, launch, values};
use crate::backend::{Argument, FaultKind, Probe, Program, Result, Setup, Value};
use crate::language::{self, Define, ParameterType, Source};

/// Serialises the tests: the ICD loader's start-up is not thread-safe, and a real worker has one thread.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn source(text: &str) -> Source {
    testing::source(language::OPENCL, text, None, None)
}

fn build(source: &Source) -> Result<Box<dyn Program>> {
    open(DeviceKind::Cpu, &Setup::default()).unwrap().build(source)
}

fn argument(value: Value) -> Argument {
    Argument { name: "given".into(), value }
}

#[test]
fn pocl_is_named_by_its_target_and_not_by_the_processor() {
    assert_eq!(pocl_name("pthread-haswell-AMD EPYC 7B13 64-Core Processor"), "PoCL haswell");
    assert_eq!(pocl_name("cpu-skylake-avx512-Intel(R) Xeon(R) W-2145"), "PoCL skylake-avx512");
}

#[test]
#[ignore = "needs the ocl-icd loader"]
fn with_no_platform_it_is_absent_at_once() {
    let empty = tempfile::tempdir().unwrap();
    if is_in_own_process(&[("OCL_ICD_VENDORS", empty.path().to_str().unwrap())]) {
        let start = Instant::now();
        assert_fault(open(DeviceKind::Gpu, &Setup::default()), FaultKind::Absent, &["install"]);
        assert_fault(open(DeviceKind::Cpu, &Setup::default()), FaultKind::Absent, &["pocl-opencl-icd"]);
        assert!(start.elapsed() < Duration::from_secs(2));
    }
}

#[test]
#[ignore = "needs PoCL"]
fn parameters_are_reflected_through_macros_and_typedefs() {
    let _turn = alone();
    let mut source = source(
        "typedef T real; typedef uchar4 pixel; typedef struct { int a, b; } Pair;
        kernel __attribute__((reqd_work_group_size(8, 4, 1)))
        void k(global real* y, global const half* h, constant pixel* p, global Pair* pairs, local int* work,
               real scale, float3 v, unsigned n, Pair pair) {}",
    );
    source.defines = vec![("T".into(), Define::Type(Dtype::F64))];
    let [signature] = &build(&source).unwrap().signatures()[..] else { panic!() };
    assert_eq!((signature.entry.as_str(), signature.block), ("k", Some([8, 4, 1])));
    let found: Vec<_> = signature.parameters.iter().flatten().map(|each| (each.name.as_str(), each.takes)).collect();
    let expected = [
        ("y", ParameterType::Buffer { element: Some(Dtype::F64), writable: true }),
        ("h", ParameterType::Buffer { element: Some(Dtype::F16), writable: false }),
        ("p", ParameterType::Buffer { element: Some(Dtype::U8), writable: false }),
        ("pairs", ParameterType::Buffer { element: None, writable: true }),
        ("work", ParameterType::Local),
        ("scale", ParameterType::Scalar { dtype: Dtype::F64, lanes: 1 }),
        ("v", ParameterType::Scalar { dtype: Dtype::F32, lanes: 3 }),
        ("n", ParameterType::Scalar { dtype: Dtype::U32, lanes: 1 }),
        ("pair", ParameterType::Opaque { size: 8 }),
    ];
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs PoCL"]
fn headers_defines_vectors_and_halves_reach_the_kernel() {
    let _turn = alone();
    let folder = tempfile::Builder::new().prefix("dé jà").tempdir().unwrap();
    fs::write(folder.path().join("seven.h"), "#define SEVEN 7\r\n").unwrap();
    let mut source = source(
        "#include \"seven.h\"\r\nkernel void k(global half* y, float3 v) {\r\n\
         vstore_half(fmax(vload_half(0, y), LOW) + v.z + SEVEN + SPACED, 0, y); }",
    );
    source.include = vec![folder.path().into()];
    source.defines = vec![("LOW".into(), Define::Float(0.5))];
    source.options = vec!["-DSPACED=(10 + 10)".into()];

    let mut launch = launch(0, 1, 1, 1, &[]);
    let bytes = bytemuck::cast_slice(&[1f32, 2.0, 300.0]).to_vec();
    launch.passes[0].arguments.push(argument(Value::Scalar { dtype: Dtype::F32, bytes }));
    let mut buffers = [buffer("y", Dtype::F16, &[f16::NEG_ONE])];
    build(&source).unwrap().launch(&launch, &mut buffers).unwrap();
    assert_eq!(values::<f16>(&buffers[0]), [f16::from_f32(327.5)]);
}

#[test]
#[ignore = "needs PoCL"]
fn a_build_fault_names_the_line_or_the_kernels() {
    let _turn = alone();
    let mut broken = source("kernel void k(global int* y) {\n  y[0] = missing;\n}");
    broken.defines = vec![("A".into(), Define::Int(1))];
    assert_fault(build(&broken), FaultKind::Build, &[&format!("{}:2:10", broken.path), "missing"]);
    assert_fault(build(&source("kernel void a() {} kernel void b() {}")), FaultKind::Build, &["`entry`", "`a`, `b`"]);
    assert_fault(build(&source("kernel void k(read_only image2d_t picture) {}")), FaultKind::Build, &["`picture`"]);
}

#[test]
#[ignore = "needs PoCL"]
fn a_shared_buffer_is_one_memory_and_both_guards_come_back() {
    let _turn = alone();
    let text = "kernel void k(global int* x, global int* y) { x[0] = 5; y[1] = y[0] + 1; y[-1] = 7; y[2] = 8; }";
    let mut launch = launch(0, 1, 1, 1, &[]);
    launch.passes[0].arguments.push(argument(Value::Buffer(0)));
    let mut buffers = [buffer("y", Dtype::I32, &[0, 0])];
    build(&source(text)).unwrap().launch(&launch, &mut buffers).unwrap();
    let [y] = &buffers;
    assert_eq!(bytemuck::pod_collect_to_vec::<u8, i32>(&y.bytes[y.start - 4..y.end + 4]), [7, 5, 6, 8]);
}

#[test]
#[ignore = "needs PoCL"]
fn variants_expose_a_missing_barrier_and_keep_a_right_kernel_right() {
    let _turn = alone();
    let run = |barrier: &str| {
        let mut program = build(&source(&format!(
            "kernel void k(global int* y) {{
                volatile local int first;
                first = 0;
                barrier(CLK_LOCAL_MEM_FENCE);
                if (get_local_id(0) == 0) first = 1 + get_group_id(0);
                {barrier}
                y[get_global_id(0)] = first;
            }}"
        )))
        .unwrap();
        [0, 1].map(|variant| {
            let mut buffers = [buffer("y", Dtype::I32, &[0; 6])];
            program.launch(&launch(variant, 2, 3, 1, &[]), &mut buffers).unwrap();
            values::<i32>(&buffers[0])
        })
    };
    assert_eq!(run("barrier(CLK_LOCAL_MEM_FENCE);"), [[1, 1, 1, 2, 2, 2]; 2]);
    let [forwards, backwards] = run("");
    assert_ne!(forwards, backwards);
}

#[test]
#[ignore = "needs PoCL"]
fn unwritten_local_memory_differs_between_variants() {
    if is_in_own_process(&[("POCL_MAX_PTHREAD_COUNT", "1")]) {
        let text = "kernel void k(global uint* y, int i) { volatile local uint stale[100]; y[0] = stale[i]; }";
        let mut program = build(&source(text)).unwrap();
        for variant in [0, 1] {
            let mut buffers = [buffer("y", Dtype::U32, &[0])];
            let stale = crate::backend::stale::word(variant, &buffers);
            program.launch(&launch(variant, 1, 1, 1, &[99]), &mut buffers).unwrap();
            assert_eq!(values::<u32>(&buffers[0]), [stale]);
        }
    }
}

#[test]
#[ignore = "needs PoCL"]
fn a_launch_that_cannot_run_says_why() {
    let _turn = alone();
    let mut program = build(&source("kernel void k(global int* y, local int* work) { y[0] = 1; }")).unwrap();
    let mut run = |groups, block, last: Option<Value>| {
        let mut launch = launch(0, groups, 1, 1, &[]);
        launch.passes[0].block = block;
        launch.passes[0].arguments.extend(last.map(argument));
        let mut buffers = [buffer("y", Dtype::I32, &[0])];
        program.launch(&launch, &mut buffers).map(|()| values::<i32>(&buffers[0]))
    };
    let (one, local) = (Some([1; 3]), |bytes| Some(Value::Local(bytes)));
    assert_eq!(run(1, one, local(0)), Ok(vec![1]));
    assert_eq!(run(0, one, local(4)), Ok(vec![0]));
    assert_fault(run(1, Some([100, 100, 1]), local(4)), FaultKind::Limit, &["10000 threads", "4096"]);
    assert_fault(run(1, one, local(1 << 40)), FaultKind::Limit, &["1099511627776 bytes of local memory"]);
    assert_fault(run(1, None, local(4)), FaultKind::Build, &["block = "]);
    assert_fault(run(1, one, None), FaultKind::Build, &["takes 2", "gives 1"]);
    assert_fault(run(1, one, Some(Value::Buffer(0))), FaultKind::Build, &["`given`", "parameter 2"]);
}

#[test]
#[ignore = "needs Oclgrind"]
fn oclgrind_names_the_line_of_each_fault() {
    if !is_in_own_process(&[]) {
        return;
    }
    let setup = Setup { sanitize: true, ..Setup::default() };
    assert_fault(open(DeviceKind::Gpu, &setup), FaultKind::Absent, &["opencl-cpu"]);
    let mut backend = open(DeviceKind::Cpu, &setup).unwrap();
    let mut run = |line: &str| {
        let mut source = source(&format!(
            "inline int id() {{ return get_global_id(0); }} kernel void k(global int* y) {{ int i = id();\n{line}\n}}"
        ));
        source.defines = vec![("ONE".into(), Define::Int(1))];
        let mut buffers = [buffer("y", Dtype::I32, &[0; 2000])];
        backend.build(&source)?.launch(&launch(0, 20, 100, 1, &[]), &mut buffers)?;
        Ok(values::<i32>(&buffers[0]))
    };
    // The first kernel makes more reports than Oclgrind's default limit, and none may leak into the next launch.
    assert_fault(run("y[0] = i;"), FaultKind::Race, &["Write-write data race", "k:2: y[0] = i;"]);
    assert_eq!(run("y[i] = ONE;"), Ok(vec![1; 2000]));
    assert_eq!(run("int s = 0; for (int j = 0; j < y[i] + 4; j++) s += j; y[i] = s;"), Ok(vec![6; 2000]));
    assert_fault(run("int few[2]; few[i % 3] = 1;"), FaultKind::StrayAccess, &["k:2"]);
    assert_fault(run("y[i + ONE] = 1;"), FaultKind::StrayAccess, &["write", "Global(1999,0,0)", "k:2: y[i + ONE]"]);
    assert_fault(run("if (i == 3) barrier(CLK_LOCAL_MEM_FENCE);"), FaultKind::Race, &["Only 1 out of 100", "k:2"]);
    let count = "int old = *y, seen;\nwhile ((seen = atomic_cmpxchg(y, old, old + 1)) != old) old = seen;";
    assert_eq!(run(count).unwrap()[0], 2000);
    assert_fault(run(&format!("if (i == 0) {{\n{count}\n}} else\ny[i] = *y;")), FaultKind::Race, &["k:6: y[i] = *y;"]);
    assert_fault(run("missing;"), FaultKind::Build, &["k:2:1"]);
}

#[test]
#[ignore = "needs PoCL"]
fn fast_math_follows_headers_options_and_the_compilers_own_macros() {
    let (_turn, folder) = (alone(), tempfile::tempdir().unwrap());
    let header = "#if __OPENCL_VERSION__ >= WANTED\n#define LOG native_log\n#else\n#define LOG log\n#endif";
    fs::write(folder.path().join("log.h"), header).unwrap();
    let source = source("#include \"log.h\"\nkernel void k(global float* y) { *y = LOG(*y); }");
    for (option, expected) in [("-D WANTED=110", true), ("-DWANTED=999", false), ("-DWANTED -cl-mad-enable", true)] {
        let source = Source { include: vec![folder.path().into()], options: vec![option.into()], ..source.clone() };
        assert_eq!(build(&source).unwrap().signatures()[0].fast_math.math, expected, "{option}");
    }
}

/// PoCL's device, handled as a GPU is.
fn as_gpu() -> Rc<Session> {
    let id = api::devices().into_iter().find(|&id| suits(id, DeviceKind::Cpu, false)).unwrap();
    let (queue, limits) = (Queue::new(id, false).unwrap(), Limits::of(id).unwrap());
    Rc::new(Session { pool: Default::default(), queue, limits, device: id, kind: DeviceKind::Gpu, oclgrind: None })
}

#[test]
#[ignore = "needs PoCL"]
fn a_gpus_buffers_are_reused_and_hold_only_the_new_launchs_bytes() {
    let (_turn, session) = (alone(), as_gpu());
    let text = "kernel void k(global int* x, global int* y) { y[0] = x[0]; x[-1] = 7; }";
    let mut program = OpenclProgram::new(&session, &source(text)).unwrap();
    for round in 1..=50 {
        let filled = |length: i32, value: i32| buffer("x", Dtype::I32, &vec![value; length as usize]);
        let mut buffers = [filled(round, round), filled(100 - round, -round)];
        let (mut expected, start) = (buffers.clone(), buffers[0].start);
        expected[0].bytes[start - 4] = 7;
        expected[1].bytes[start..][..4].copy_from_slice(&round.to_le_bytes());
        program.launch(&launch(0, 1, 1, 2, &[]), &mut buffers).unwrap();
        assert_eq!(buffers, expected);
    }
    let allocations = [false, true].map(|forgets| probes::run(&session, Probe::Allocations, forgets).unwrap().unwrap());
    assert!((1..=20).contains(&allocations[0]) && allocations[1] == 200, "{allocations:?}");
}

#[test]
#[ignore = "needs PoCL"]
fn a_driver_that_runs_its_queues_in_turn_only_lacks_overlap() {
    if is_in_own_process(&[("POCL_MAX_PTHREAD_COUNT", "1")]) {
        assert_eq!(probes::run(&as_gpu(), Probe::Overlap, false), Ok(None));
    }
}

#[test]
fn only_a_source_that_may_read_headers_is_kept_from_a_gpus_cache() {
    let with_header = source("# include HEADER\nkernel void k() {}");
    assert_ne!(cache_breaker(&with_header), cache_breaker(&with_header));
    assert_eq!(cache_breaker(&source("kernel void k() {}")), "");
}
