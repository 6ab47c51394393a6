//! Tests everything that happens before the driver is called, so no Apple device is needed.

use std::fs;

use kernspec_oracles::dtype::Dtype;

use super::unit::assemble;
use super::{Metal, includes, program};
use crate::backend::wgpu::dispatch::{Content, Window};
use crate::backend::wgpu::{AdapterKind, Wgpu};
use crate::backend::{Argument, Backend, Buffer, Pass, Probe, Setup, Value};
use crate::language::shader::{BindingKind, Slot};
use crate::language::{self, ArgumentType, Define, Entry, Source};

fn source(text: &str, entries: &[Option<&str>]) -> Source {
    let entry = |name: &Option<&str>| Entry::new(*name, Dtype::F16);
    Source {
        language: language::METAL,
        path: "kernel.metal".into(),
        text: text.into(),
        entries: entries.iter().map(entry).collect(),
        defines: Vec::new(),
        options: Vec::new(),
        include: Vec::new(),
        launcher: None,
        is_tiled: false,
    }
}

#[test]
fn macros_follow_the_standard_library_and_leave_the_lines_alone() {
    let defines = [("T", Define::Type(Dtype::Bf16)), ("EPS", Define::Float(1e-5)), ("FAST", Define::Bool(true))];
    let defines = defines.map(|(name, define)| (name.to_string(), define)).into();
    let options = vec!["-DTILE=8".into(), "-DWIDE".into()];
    let unit = assemble(&Source { defines, options, ..source("kernel void f() {}", &[None]) }).unwrap();
    assert_eq!(
        unit.text,
        "#include <metal_stdlib>\n#define T bfloat\n#define EPS 1e-5f\n#define FAST 1\n#define TILE 8\n#define WIDE 1\n\
         #line 1 \"kernel.metal\"\nkernel void f() {}"
    );
}

#[test]
fn what_metal_cannot_do_is_refused() {
    let refusal = |source: Source| assemble(&source).err().unwrap().message;
    let plain = source("kernel void f() {}", &[None]);
    assert!(refusal(Source { options: vec!["-O3".into()], ..plain.clone() }).ends_with("not `-O3`"));
    let doubles = vec![("T".into(), Define::Type(Dtype::F64))];
    assert_eq!(refusal(Source { defines: doubles, ..plain.clone() }), "kernel.metal: Metal has no type for f64");
    assert!(program::slots(&plain, Some(&[ArgumentType::Local])).unwrap_err().message.contains("`threadgroup`"));
    assert!(program::slots(&plain, None).unwrap_err().message.contains("needs `args`"));
}

#[test]
fn the_only_kernel_is_the_default_entry() {
    let found = |text: &str| assemble(&source(text, &[None])).map(|mut unit| unit.kernels.remove(0).in_library);
    for declaration in ["kernel void", "[[kernel]] void", "[[kernel, max_total_threads_per_threadgroup(64)]]\nvoid"] {
        let text = format!("void helper(int a) {{}} /* kernel void old( /* */ {declaration} scale(uint i) {{}}");
        assert_eq!(found(&text).unwrap(), "scale");
    }
    assert!(found("kernel void a() {} kernel void b() {}").unwrap_err().message.contains("(`a`, `b`)"));
    assert!(found("void a() {}").unwrap_err().message.contains("has no entry point"));
}

#[test]
fn a_template_is_instantiated_once_for_the_dtype() {
    let unit = assemble(&source("", &[Some("ops::add<{T}, 4>"), Some("finish"), Some("ops::add<{T}, 4>")])).unwrap();
    let names: Vec<_> = unit.kernels.iter().map(|name| name.in_library.as_str()).collect();
    assert_eq!(names, ["kernspec_instance_0", "finish", "kernspec_instance_0"]);
    let instance =
        "template [[host_name(\"kernspec_instance_0\")]] [[kernel]] decltype(ops::add<half, 4>) ops::add<half, 4>;";
    assert_eq!(unit.text.lines().filter(|line| line.starts_with("template")).collect::<Vec<_>>(), [instance]);
}

#[test]
fn headers_are_written_in_with_their_own_line_numbers() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().canonicalize().unwrap().join("my é");
    fs::create_dir_all(folder.join("lib")).unwrap();
    fs::write(folder.join("lib/a.h"), "\u{feff}#pragma once\r\n#include \"b.h\"\r\nint a;").unwrap();
    fs::write(folder.join("lib/b.h"), "#include \"a.h\"\nint b;").unwrap();
    let text = "#include <metal_math>\n/* #include \"lib/b.h\" */\n # include \"lib/a.h\" // why\nint c;";

    let expanded = includes::expand("say \"k\".metal", text, &[folder]).unwrap();
    let (mut file, mut line, mut placed) = ("", 0, Vec::new());
    for text in expanded.lines() {
        if let Some((number, path)) = text.strip_prefix("#line ").and_then(|marker| marker.split_once(' ')) {
            (file, line) = (path.trim_matches('"').rsplit(['/', '\\']).next().unwrap(), number.parse().unwrap());
        } else {
            placed.extend(text.strip_prefix("int ").map(|name| format!("{name} {file}:{line}")));
            line += 1;
        }
    }
    assert_eq!(placed, ["b; b.h:2", "a; a.h:3", "c; \".metal:4"]);
    assert!(expanded.starts_with("#line 1 \"say \\\"k\\\".metal\"\n#include <metal_math>\n/* #include \"lib/b.h\" */"));
    assert!(expanded.contains("#ifndef KERNSPEC_ONCE_0\n") && !expanded.contains("#pragma"), "{expanded}");
}

#[test]
fn arguments_take_buffer_numbers_in_order() {
    let types = [ArgumentType::Scalar(Dtype::I16), ArgumentType::Buffer(Dtype::F32)];
    let slots = program::slots(&source("", &[]), Some(&types)).unwrap();
    let slot = |binding, kind| Slot::Bound { group: 0, binding, kind };
    assert_eq!(slots, [slot(0, BindingKind::Uniform), slot(1, BindingKind::Writable)]);

    let values = [Value::Scalar { dtype: Dtype::I16, bytes: vec![1, 2] }, Value::Buffer(0)];
    let arguments = values.map(|value| Argument { name: "a".into(), value }).into();
    let pass = Pass { entry: None, groups: [1; 3], block: Some([1; 3]), axes: 1, shared: 0, arguments };
    let (shape, strides, bytes) = (vec![3], vec![1], vec![0; 2048]);
    let y = Buffer {
        name: "y".into(),
        dtype: Dtype::F32,
        shape,
        strides,
        offset: 0,
        start: 1024,
        end: 1036,
        reads_past: 0,
        role: Default::default(),
        bytes: bytes.into(),
    };
    let bindings = program::bindings(&slots, &pass, &[y]).unwrap();
    assert!(matches!(&bindings[0].content, Content::Assembled { bytes, .. } if *bytes == 0x0201u128.to_le_bytes()));
    assert!(matches!(bindings[1].content, Content::Tensor(Window { start: 1024, size: 12, open_ended: true, .. })));
}

#[cfg(not(target_vendor = "apple"))]
#[test]
fn metal_is_absent_off_apple() {
    let fault = super::open(&Default::default()).err().unwrap();
    assert_eq!(fault, crate::backend::FaultKind::Absent.because("Metal exists only on Apple systems"));
}

#[test]
#[ignore = "needs lavapipe"]
fn the_self_checks_and_the_soak_reach_wgpu() {
    let mut metal = Metal(Wgpu::open(AdapterKind::Software, &Setup::default()).unwrap());
    assert_eq!(metal.probe(Probe::ForeignBuffer, false), Ok(Some(1)));
    assert!(metal.probe(Probe::Allocations, false).unwrap().is_some());
    assert!(metal.bytes_in_use().is_some());
}

#[test]
fn the_example_is_assembled_for_the_driver() {
    let text = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/metal/specs/sum.metal")).unwrap();
    assert!(assemble(&source(&text, &[Some("sum_rows<{T}>")])).unwrap().text.contains("decltype(sum_rows<half>)"));
}
