//! WGSL, the shading language of WebGPU: its row of the table, and the code that parses and instruments a shader.
//!
//! Shaders are read with naga, which only the `wgpu` feature brings in.

#[cfg(feature = "wgpu")]
mod defines;
#[cfg(feature = "wgpu")]
mod edits;
#[cfg(feature = "wgpu")]
pub mod instrument;
#[cfg(feature = "wgpu")]
mod preprocess;
#[cfg(feature = "wgpu")]
mod reflect;
#[cfg(feature = "wgpu")]
pub mod shader;
#[cfg(feature = "wgpu")]
pub mod text;
#[cfg(feature = "wgpu")]
pub mod translate;
#[cfg(feature = "wgpu")]
mod usage;

#[cfg(all(test, feature = "wgpu"))]
pub(crate) mod tests;

use kernspec_kernels::primitives::{self, Operation};
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::eval::MathLibrary;

use super::lexer::Dialect;
use super::{Arithmetic, Definition, IndexNames, Language, PrimitiveLibrary, QuirkProbe};

pub const ARITHMETIC: Arithmetic = Arithmetic { library: MathLibrary::Wgsl, assumes_finite: true, may_flush_f16: true };

pub const WGSL: Language = Language(&Definition {
    extensions: &["wgsl"],
    required_keys: &["groups"],
    optional_keys: &["entry", "bind", "defines", "include", "passes", "subgroup_size", "subgroup_layout"],
    scalars_bind_to_tensors: true,
    arithmetic: Some(ARITHMETIC),
    primitives: Some(PrimitiveLibrary {
        source: |is_double| if is_double { primitives::WGSL_F64 } else { primitives::WGSL_F32 },
        has_function,
    }),
    quirk_probe: Some(QuirkProbe { source: include_str!("quirks.wgsl"), half_define: Some("Half") }),
    dialect: Dialect::Wgsl,
    index_names: IndexNames { group: &["workgroup_id"], global: &["global_invocation_id"], second_axis: &[] },
    #[cfg(feature = "wgpu")]
    entry_points: |path, text| shader::Shader::of(&super::shader::source_of_draft(WGSL, path, text))?.signatures(),
    #[cfg(not(feature = "wgpu"))]
    entry_points: |_, _| {
        Err(super::SourceError("this build has no `wgpu` feature: build kernspec with `--features wgpu`".into()))
    },
    header_places: |source| super::c_family::search::of_driver(source, Dtype::name),
    ..Definition::new("wgsl", "WGSL")
});

/// WGSL has no math functions in f64, and only these have a useful error bound in f32. A sine may be off by 2^-11.
fn has_function(operation: Operation, is_double: bool) -> bool {
    use Operation::{Exp, Exp2, Log, Log2, Rsqrt};
    !is_double && matches!(operation, Rsqrt | Exp | Exp2 | Log | Log2)
}
