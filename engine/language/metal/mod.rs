//! The Metal Shading Language: its row of the language table, and its names for dtypes.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::eval::MathLibrary;

use super::c_family::{self, declarations};
use super::{Arithmetic, Definition, IndexNames, Language};

pub const METAL: Language = Language(&Definition {
    extensions: &["metal"],
    required_keys: &["groups", "block", "args"],
    optional_keys: &["entry", "defines", "options", "include", "passes"],
    arithmetic: Some(Arithmetic { may_flush_f16: true, ..Arithmetic::ieee(MathLibrary::Metal) }),
    index_names: IndexNames {
        group: &["threadgroup_position_in_grid"],
        global: &["thread_position_in_grid"],
        second_axis: &[],
    },
    predefined: "#define __METAL__ 1\n#define __METAL_VERSION__ 310\n#define __cplusplus 201402L\n",
    entry_points: |path, text| declarations::signatures(METAL, path, text),
    header_places: |source| c_family::search::of_driver(source, |dtype| type_name(dtype).unwrap_or_default()),
    ..Definition::new("metal", "Metal")
});

/// The Metal type for a dtype. `None` for the 64-bit floats, which Metal lacks.
pub fn type_name(dtype: Dtype) -> Option<&'static str> {
    Some(match dtype {
        Dtype::F32 => "float",
        Dtype::F16 => "half",
        Dtype::Bf16 => "bfloat",
        Dtype::I64 => "long",
        Dtype::I32 => "int",
        Dtype::I16 => "short",
        Dtype::I8 => "char",
        Dtype::U64 => "ulong",
        Dtype::U32 => "uint",
        Dtype::U16 => "ushort",
        Dtype::U8 | Dtype::F8e4m3 | Dtype::F8e5m2 | Dtype::I4 => "uchar",
        Dtype::Bool => "bool",
        Dtype::C64 => "float2",
        Dtype::F64 | Dtype::C128 => return None,
    })
}
