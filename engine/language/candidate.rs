//! A function that `kernspec new` could draft a spec for.

use std::collections::HashMap;

use super::{ParameterType, Place, Signature};

#[derive(Clone)]
pub struct Candidate {
    /// It has a parameter for each of `places`, so a struct's members count one each.
    pub signature: Signature,
    pub places: Vec<Place>,
    pub is_launcher: bool,
    /// Another launcher of the file calls it.
    pub is_called: bool,
    /// A guess for each template parameter that has no default, after its name.
    pub template: Vec<(String, String)>,
    /// `None` for `void`, or for a status.
    pub result: Option<Returned>,
    /// Whether each pointer that the functions behind it take is writable, by its name. A tensor's type does not say.
    pub inner_pointers: HashMap<String, bool>,
    /// The type of a parameter that no spec can supply, such as an OpenCL image.
    pub unsupported_type: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Returned {
    One(ParameterType),
    /// A tuple or a vector of so many tensors.
    Tensors(usize),
}

impl Candidate {
    /// A kernel that takes one value for each parameter, and returns nothing.
    pub fn of(signature: Signature) -> Candidate {
        Candidate {
            places: (0..signature.parameters.as_ref().map_or(0, Vec::len)).map(Place::of_parameter).collect(),
            signature,
            is_launcher: false,
            is_called: false,
            template: Vec::new(),
            result: None,
            inner_pointers: HashMap::new(),
            unsupported_type: None,
        }
    }
}

/// Whether a pointer of this name is to one struct of arguments. More often a pointer to structs is an array of them.
pub fn names_arguments(name: &str) -> bool {
    ["param", "arg", "conf"].iter().any(|word| name.to_lowercase().contains(word))
}

/// Whether `name` is that of `entry`, with or without its namespaces.
pub fn is_named(entry: &str, name: &str) -> bool {
    entry.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}
