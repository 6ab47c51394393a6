//! The variables that an entry point binds, as named parameters.

use super::Slot;
use crate::language::{Parameter, ParameterType, Signature};

/// The most numbers in a scalar parameter; a longer array is a tensor. 16 holds a 4x4 matrix, or any tensor's shape.
pub const MAX_LANES: usize = 16;

pub struct BoundVariable {
    pub name: String,
    pub slot: Slot,
    /// The size in bytes, counting one element of a runtime-sized array.
    pub size: u64,
    pub fields: Vec<Field>,
}

/// The part of a variable that one argument fills.
pub struct Field {
    pub parameter: Parameter,
    /// The other names by which a spec may give a tensor.
    pub aliases: Vec<String>,
    /// The variable's name, then the struct members that lead to this field.
    pub path: Vec<String>,
    pub offset: u64,
    pub size: u64,
    /// The element stride in bytes, for a runtime-sized array.
    pub stride: Option<u64>,
    /// For a scalar parameter, the byte offset of each number within the field. Empty for a tensor.
    pub lanes: Vec<u64>,
}

/// It has a parameter for each field, and then one for each alias.
pub fn signature(entry: &str, resources: &[BoundVariable], block: Option<[u32; 3]>) -> Signature {
    let fields = || resources.iter().flat_map(|resource| &resource.fields);
    let aliases = fields().enumerate().flat_map(|(of, field)| {
        let alias =
            move |name: &String| Parameter { name: name.clone(), takes: ParameterType::Alias { of }, optional: true };
        field.aliases.iter().map(alias)
    });
    let parameters = Some(fields().map(|field| field.parameter.clone()).chain(aliases).collect());
    Signature { entry: entry.into(), parameters, block, ..Signature::default() }
}

pub fn parameter_count(resources: &[BoundVariable]) -> usize {
    resources.iter().flat_map(|resource| &resource.fields).map(|field| 1 + field.aliases.len()).sum()
}

/// Members that share a name become `a_size` and `b_size`, so that a spec can tell them apart.
pub fn qualify_duplicate_names(resources: &mut [BoundVariable]) {
    let fields = resources.iter().flat_map(|resource| &resource.fields);
    let names: Vec<String> =
        fields.filter(|field| field.needs_a_name()).map(|field| field.parameter.name.clone()).collect();
    for field in resources.iter_mut().flat_map(|resource| &mut resource.fields) {
        let name = &field.parameter.name;
        let others = names.iter().filter(|other| *other == name).count() - usize::from(field.needs_a_name());
        if others > 0 && *name != field.path[0] {
            field.parameter.name = field.path.join("_");
        }
    }
}

impl Field {
    fn needs_a_name(&self) -> bool {
        !self.parameter.optional
    }
}
