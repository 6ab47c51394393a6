//! Python: a function of NumPy, PyTorch or JAX arrays. Its worker is in `workers/python`.

mod functions;
mod imports;

use serde::{Deserialize, Serialize};

use super::{Definition, Language};

pub const PYTHON: Language = Language(&Definition {
    extensions: &["py"],
    optional_keys: &["entry", "args", "arrays", "defines", "include", "passes"],
    takes_pointers: true,
    tensors_carry_strides: true,
    returns_outputs: true,
    keeps_state: true,
    can_mutate: false,
    entry_points: |_, text| Ok(functions::signatures(text)),
    dependencies: |text, include, _| imports::modules(text, include),
    ..Definition::new("python", "Python")
});

/// The library whose arrays a Python kernel takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arrays {
    #[default]
    Numpy,
    Torch,
    Jax,
}

impl Arrays {
    pub const NAMED: [(&str, Arrays); 3] = [("numpy", Arrays::Numpy), ("torch", Arrays::Torch), ("jax", Arrays::Jax)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn is_cpu_only(self) -> bool {
        self == Arrays::Numpy
    }
}
