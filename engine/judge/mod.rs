//! Compares results with the oracle's, and says what is wrong with them. All of it is pure functions of arrays.

mod assess;
mod controls;
mod map;
mod narrowing;
mod patterns;
mod screen;
mod shares;
mod standard;
mod trends;

pub use assess::{Assessment, Metrics, Pool, assess, assess_check, assess_tiles, error_in_ulp, least_typical};
pub use controls::{Control, Controls};
pub use map::map;
pub use narrowing::{Rounding, bits_carried, distance, is_scaled, narrowest_holding, truncates};
pub use patterns::{Evidence, patterns, whereabouts};
pub use shares::{Misshared, equal_elements, misshared};
pub use standard::Standard;
pub use trends::{Trait, trends};

/// Short, with enough digits to tell neighbouring values of `dtype` apart.
pub fn show(value: kernspec_oracles::dtype::Scalar, dtype: kernspec_oracles::dtype::Dtype) -> String {
    use kernspec_oracles::dtype::{Dtype, Scalar};
    match value {
        Scalar::Float(value) if dtype != Dtype::F64 && (value as f32).is_finite() => format!("{:?}", value as f32),
        Scalar::Int(value) => dtype.widen(value).to_string(),
        _ => value.to_string(),
    }
}

/// Such as `y[2, 17]`.
pub fn element_name(tensor: &str, shape: &[usize], index: usize) -> String {
    if shape.is_empty() {
        tensor.into()
    } else {
        format!("{tensor}{:?}", kernspec_oracles::strided::coordinates(shape, index))
    }
}
