//! C and C++: a function that the system compiler builds, called once for each pass.

use kernspec_oracles::dtype::Dtype;

use super::c_family::declarations;
use super::{Arithmetic, Definition, Language, QuirkProbe};

const fn compiled_for_cpu(id: &'static str, name: &'static str) -> Definition {
    Definition {
        required_keys: &["args"],
        optional_keys: &[
            "entry",
            "defines",
            "options",
            "include",
            "passes",
            "returns",
            "sources",
            "setup",
            "compile_commands",
        ],
        takes_pointers: true,
        has_typed_arguments: true,
        is_host_code: true,
        arithmetic: Some(Arithmetic::CPU),
        candidates: Some(declarations::candidates),
        ..Definition::new(id, name)
    }
}

pub const CPP: Language = Language(&Definition {
    extensions: &["cpp", "cc", "cxx"],
    predefined: "#define __cplusplus 201703L\n",
    entry_points: |path, text| declarations::signatures(CPP, path, text),
    ..compiled_for_cpu("c++", "C++")
});

pub const C: Language = Language(&Definition {
    extensions: &["c"],
    quirk_probe: Some(QuirkProbe { source: include_str!("quirks.c"), half_define: None }),
    entry_points: |path, text| declarations::signatures(C, path, text),
    ..compiled_for_cpu("c", "C")
});

/// The C or C++ type for a dtype. The predefined macros name the types of `<stdint.h>` without including it.
pub fn type_name(language: Language, dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::F64 => "double",
        Dtype::F32 => "float",
        Dtype::F16 => "_Float16",
        Dtype::Bf16 => "__bf16",
        Dtype::I64 => "__INT64_TYPE__",
        Dtype::I32 => "__INT32_TYPE__",
        Dtype::I16 => "__INT16_TYPE__",
        Dtype::I8 => "__INT8_TYPE__",
        Dtype::U64 => "__UINT64_TYPE__",
        Dtype::U32 => "__UINT32_TYPE__",
        Dtype::U16 => "__UINT16_TYPE__",
        Dtype::U8 | Dtype::F8e4m3 | Dtype::F8e5m2 | Dtype::I4 => "__UINT8_TYPE__",
        Dtype::Bool if language == CPP => "bool",
        Dtype::Bool => "_Bool",
        Dtype::C64 => "float _Complex",
        Dtype::C128 => "double _Complex",
    }
}
