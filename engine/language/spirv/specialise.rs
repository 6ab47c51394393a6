//! Sets specialisation constants in a module's own words, so that every device gets the same module.

use kernspec_simulator::shader::{Module, Number, NumberKind, SpecialisationConstant};

use super::Binary;
use crate::language::{Define, Result, SourceError};

/// The names of a module's specialisation constants, where it has them.
pub fn constant_names(module: &Module) -> Vec<String> {
    module.specialisation_constants().into_iter().filter_map(|constant| constant.name).collect()
}

pub fn words(binary: &Binary, defines: &[(String, Define)]) -> Result<Vec<u32>> {
    let (constants, mut words) = (binary.module()?.specialisation_constants(), binary.words.clone());
    for (name, define) in defines {
        let is_named =
            |it: &&SpecialisationConstant| it.name.as_ref() == Some(name) || *name == format!("constant_{}", it.id);
        // GLSL's `local_size_x_id` makes a second constant with the same id, and no name.
        let Some(id) = constants.iter().find(is_named).map(|constant| constant.id) else { continue };
        for constant in constants.iter().filter(|constant| constant.id == id) {
            let refusal = || {
                let (path, wanted) = (&binary.path, wanted(constant.number));
                SourceError(format!("{path}: `defines` must give {wanted} to the specialisation constant `{name}`"))
            };
            constant.set(&mut words, bits(define, constant.number).ok_or_else(refusal)?);
        }
    }
    Ok(words)
}

fn range(number: Number) -> std::ops::RangeInclusive<i128> {
    let values = 1i128 << number.bits;
    if number.kind == NumberKind::Signed { -values / 2..=values / 2 - 1 } else { 0..=values - 1 }
}

fn wanted(number: Number) -> String {
    match number.kind {
        NumberKind::Bool => "a bool".into(),
        NumberKind::Float => "a number".into(),
        _ => format!("an integer from {} to {}", range(number).start(), range(number).end()),
    }
}

fn bits(define: &Define, number: Number) -> Option<u64> {
    let (real, whole) = match *define {
        Define::Bool(value) => (f64::from(value), Some(i128::from(value))),
        Define::Int(value) => (value as f64, Some(value.into())),
        Define::Float(value) => (value, (value.fract() == 0.0).then_some(value as i128)),
        Define::Type(_) | Define::Word(_) => return None,
    };
    match (number.kind, number.bits) {
        (NumberKind::Float, 16) => Some(half::f16::from_f64(real).to_bits().into()),
        (NumberKind::Float, 32) => Some((real as f32).to_bits().into()),
        (NumberKind::Float, _) => Some(real.to_bits()),
        _ => whole.filter(|whole| range(number).contains(whole)).map(|whole| whole as u64),
    }
}
