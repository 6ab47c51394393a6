//! Says what a C or C++ function takes in the engine's own terms, with each struct of arguments as its members.

use kernspec_oracles::dtype::Dtype;

use super::debug_info::{Function, Shape, Type};
use crate::language::candidate::{Candidate, Returned, names_arguments};
use crate::language::{Parameter, ParameterType, Place, Signature};

/// A draft does not follow structs any deeper, or list any more members of one.
const DEEPEST_STRUCT: usize = 4;
const MOST_MEMBERS: usize = 64;

pub fn takes(of_type: Type) -> ParameterType {
    let opaque = ParameterType::Opaque { size: of_type.size() };
    match of_type.shape() {
        Shape::Number(dtype) => ParameterType::Scalar { dtype, lanes: 1 },
        Shape::Char => ParameterType::Scalar { dtype: Dtype::I8, lanes: 1 },
        Shape::Array(element, length) => match takes(element) {
            ParameterType::Scalar { dtype, lanes } if length > 0 => {
                ParameterType::Scalar { dtype, lanes: lanes * length }
            }
            _ => opaque,
        },
        Shape::Pointer(pointee) | Shape::Reference(pointee) => match pointee.element().shape() {
            Shape::Pointer(_) => opaque,
            Shape::Number(dtype) => ParameterType::Buffer { element: Some(dtype), writable: !pointee.is_const() },
            _ => ParameterType::Buffer { element: None, writable: !pointee.is_const() },
        },
        Shape::Void | Shape::Struct | Shape::Other => opaque,
    }
}

/// The function as `kernspec new` drafts it.
pub fn candidate(function: &Function) -> Candidate {
    let mut values = Vec::new();
    for (position, &(name, of_type)) in function.parameters.iter().enumerate() {
        flatten(name, of_type, Place::of_parameter(position), &mut values);
    }
    let (places, parameters) = values.into_iter().unzip();
    let signature = Signature { entry: function.name.clone(), parameters: Some(parameters), ..Signature::default() };
    let result = Some(takes(function.result)).filter(|result| matches!(result, ParameterType::Scalar { .. }));
    Candidate { places, result: result.map(Returned::One), ..Candidate::of(signature) }
}

fn flatten(name: &str, of_type: Type, place: Place, values: &mut Vec<(Place, Parameter)>) {
    let (held, is_arguments) = match of_type.shape() {
        Shape::Reference(target) if target.is_const() || matches!(target.shape(), Shape::Struct) => (target, true),
        Shape::Pointer(pointee) if matches!(pointee.shape(), Shape::Struct) && names_arguments(name) => (pointee, true),
        _ => (of_type, matches!(of_type.shape(), Shape::Struct)),
    };
    let mut members = if is_arguments && place.members.len() < DEEPEST_STRUCT { held.members() } else { Vec::new() };
    members.truncate(if held.is_union() { 1 } else { MOST_MEMBERS });
    // The standard library's own names start with an underscore.
    members.retain(|member| !member.is_bit_field && !member.name.starts_with('_'));
    if members.is_empty() {
        let takes = takes(held);
        // Only `None` fits a value that has no members to give.
        let optional = matches!(takes, ParameterType::Opaque { .. });
        values.push((place.clone(), Parameter { name: name.into(), takes, optional }));
    }
    members
        .into_iter()
        .for_each(|member| flatten(member.name, member.of_type, place.member(member.name.into()), values));
}
