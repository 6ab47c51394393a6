//! OpenCL C: its row of the language table, and its names for dtypes.

#[cfg_attr(not(feature = "opencl"), allow(dead_code))]
pub mod fast_math;
#[cfg_attr(not(feature = "opencl"), allow(dead_code))]
pub mod retry_loop;

use kernspec_kernels::primitives;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::eval::MathLibrary;

use super::c_family::{self, declarations};
use super::{Arithmetic, Definition, IndexNames, Language, PrimitiveLibrary, QuirkProbe};

pub const OPENCL: Language = Language(&Definition {
    extensions: &["cl"],
    required_keys: &["groups"],
    optional_keys: &["entry", "block", "bind", "args", "defines", "options", "include", "passes"],
    arithmetic: Some(Arithmetic { may_flush_f16: true, ..Arithmetic::ieee(MathLibrary::OpenCl) }),
    primitives: Some(PrimitiveLibrary { source: |_| primitives::OPENCL, has_function: |_, _| true }),
    quirk_probe: Some(QuirkProbe { source: include_str!("quirks.cl"), half_define: None }),
    index_names: IndexNames {
        group: &["get_group_id"],
        global: &["get_global_id"],
        second_axis: &["get_global_id(1)", "get_local_id(1)"],
    },
    predefined: "#define __OPENCL_VERSION__ 120\n#define cl_khr_fp16 1\n#define cl_khr_fp64 1\n",
    entry_points: |path, text| declarations::signatures(OPENCL, path, text),
    candidates: Some(declarations::candidates),
    header_places: |source| c_family::search::of_driver(source, type_name),
    ..Definition::new("opencl", "OpenCL")
});

#[cfg_attr(not(feature = "opencl"), allow(dead_code))]
pub fn type_name(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::F64 => "double",
        Dtype::F32 => "float",
        Dtype::C64 => "float2",
        Dtype::C128 => "double2",
        Dtype::F16 => "half",
        Dtype::I64 => "long",
        Dtype::I32 => "int",
        Dtype::I16 => "short",
        Dtype::I8 => "char",
        Dtype::U64 => "ulong",
        Dtype::U32 => "uint",
        Dtype::U16 | Dtype::Bf16 => "ushort",
        Dtype::U8 | Dtype::F8e4m3 | Dtype::F8e5m2 | Dtype::I4 | Dtype::Bool => "uchar",
    }
}

/// Whether a type is an image or a sampler, which no spec can pass.
pub fn is_image(name: &str) -> bool {
    name == "sampler_t"
        || name.ends_with("_t") && ["image1d_", "image2d_", "image3d_"].iter().any(|image| name.contains(image))
}
