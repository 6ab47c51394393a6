//! The names that CUDA has for dtypes, on a GPU and in the emulator alike.

use kernspec_oracles::dtype::Dtype;

use crate::language::{Define, Source};

pub fn type_name(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::F64 => "double",
        Dtype::F32 => "float",
        Dtype::F16 => "__half",
        Dtype::Bf16 => "__nv_bfloat16",
        Dtype::F8e4m3 => "__nv_fp8_e4m3",
        Dtype::F8e5m2 => "__nv_fp8_e5m2",
        Dtype::I64 => "long long",
        Dtype::I32 => "int",
        Dtype::I16 => "short",
        Dtype::I8 => "signed char",
        Dtype::U64 => "unsigned long long",
        Dtype::U32 => "unsigned int",
        Dtype::U16 => "unsigned short",
        Dtype::U8 | Dtype::I4 => "unsigned char",
        Dtype::Bool => "bool",
        Dtype::C64 => "float2",
        Dtype::C128 => "double2",
    }
}

/// The `#include` lines for the types whose names the spec puts into the source.
pub fn implied_includes(source: &Source) -> String {
    let defined = source.defines.iter().filter_map(|(_, define)| match define {
        Define::Type(dtype) => Some(*dtype),
        _ => None,
    });
    let templated = source.entries.iter().filter(|entry| entry.name.as_ref().is_some_and(|name| name.contains("{T}")));
    let headers = defined.chain(templated.map(|entry| entry.dtype)).filter_map(|dtype| match dtype {
        Dtype::F16 => Some("cuda_fp16.h"),
        Dtype::Bf16 => Some("cuda_bf16.h"),
        Dtype::F8e4m3 | Dtype::F8e5m2 => Some("cuda_fp8.h"),
        _ => None,
    });
    headers.map(|header| format!("#include <{header}>\n")).collect()
}
