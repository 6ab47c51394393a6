//! WGSL, the shading language of WebGPU.

use kernspec_kernels::primitives::{self, Operation};
use kernspec_oracles::eval::MathLibrary;

use super::lexer::Dialect;
use super::{Arithmetic, Definition, IndexNames, Language, PrimitiveLibrary, QuirkProbe, SourceError};

pub const ARITHMETIC: Arithmetic = Arithmetic { library: MathLibrary::Wgsl, assumes_finite: true, may_flush_f16: true };

pub const WGSL: Language = Language(&Definition {
    extensions: &["wgsl"],
    required_keys: &["groups"],
    optional_keys: &["entry", "bind", "defines", "passes"],
    scalars_bind_to_tensors: true,
    arithmetic: Some(ARITHMETIC),
    primitives: Some(PrimitiveLibrary {
        source: |is_double| if is_double { primitives::WGSL_F64 } else { primitives::WGSL_F32 },
        has_function,
    }),
    quirk_probe: Some(QuirkProbe { source: include_str!("quirks.wgsl"), half_define: Some("Half") }),
    dialect: Dialect::Wgsl,
    index_names: IndexNames { group: &["workgroup_id"], global: &["global_invocation_id"], second_axis: &[] },
    entry_points: |path, text| {
        crate::backend::wgsl_entry_points(path, text).map_err(|fault| SourceError(fault.message))
    },
    ..Definition::new("wgsl", "WGSL")
});

/// WGSL has no math functions in f64, and only these have a useful error bound in f32.
fn has_function(operation: Operation, is_double: bool) -> bool {
    use Operation::{Cos, Exp, Exp2, Log, Log2, Rsqrt, Sin};
    !is_double && matches!(operation, Rsqrt | Exp | Exp2 | Log | Log2 | Sin | Cos)
}
