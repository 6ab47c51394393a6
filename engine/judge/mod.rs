//! Reaches every verdict: compares results with the oracle's and with each other, and says what is wrong with them.
//! Nothing here launches a kernel or touches a file.

mod assess;
mod case;
mod controls;
mod defect;
mod judged;
mod launches;
mod map;
mod methods;
mod metrics;
mod narrowing;
mod patterns;
mod reference;
mod rule;
mod screen;
mod shares;
mod sites;
pub mod slices;
mod totals;
mod trajectory;
mod trends;
mod undecided;

pub use assess::{Assessment, Metrics, Pool, assess, assess_check, assess_tiles, error_in_ulp, least_typical};
pub use case::{CaseJudge, Judgement, index_mistake};
pub use controls::{Control, Controls};
pub use defect::{Defect, Influence, StrayWrite, failure_kind};
pub use judged::{Judged, JudgedOutput, tensors};
pub use launches::{Written, differ_in_nan, disagreement, unwritten};
pub use map::map;
pub use methods::are_roundings_of;
pub use metrics::{Measurement, measure};
pub use narrowing::{Rounding, bits_carried, distance, is_scaled, narrowest_holding, truncates};
pub use patterns::{Evidence, patterns, whereabouts};
pub use reference::{acceptance_rules, oracle};
pub use rule::AcceptanceRule;
pub use shares::Misshared;
pub use sites::{SiteSearch, rounding_cost};
pub use totals::{Shortfall, Totals};
pub use trends::{Trait, trends};

/// A value in few digits, but enough to tell neighbouring values of `dtype` apart.
pub fn show(value: kernspec_oracles::dtype::Scalar, dtype: kernspec_oracles::dtype::Dtype) -> String {
    use kernspec_oracles::dtype::{Dtype, Scalar};
    match value {
        Scalar::Float(value) if dtype != Dtype::F64 && (value as f32).is_finite() => format!("{:?}", value as f32),
        Scalar::Int(value) => dtype.widen(value).to_string(),
        _ => value.to_string(),
    }
}

/// The name of an element, such as `y[2, 17]`.
pub fn element_name(tensor: &str, shape: &[usize], index: usize) -> String {
    if shape.is_empty() {
        tensor.into()
    } else {
        format!("{tensor}{:?}", kernspec_oracles::strided::coordinates(shape, index))
    }
}
