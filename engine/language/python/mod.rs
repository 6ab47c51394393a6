//! Python: a function of NumPy, PyTorch or JAX arrays. Its worker is in `python/kernspec/_worker`.

mod outline;
pub mod package;
mod tracer;

use std::ffi::OsString;
use std::{env, io};

use serde::{Deserialize, Serialize};

pub use self::tracer::{Trace, Tracer};
use super::{Definition, Language};

pub const PYTHON: Language = Language(&Definition {
    extensions: &["py"],
    optional_keys: &["entry", "args", "arrays", "defines", "options", "include", "passes"],
    takes_pointers: true,
    tensors_carry_strides: true,
    returns_outputs: true,
    keeps_state: true,
    can_mutate: false,
    entry_points: outline::signatures,
    guess_arrays: outline::array_library,
    ..Definition::new("python", "Python")
});

const INTERPRETER_VARIABLE: &str = "KERNSPEC_PYTHON";
/// On Windows, `python3` is usually a shortcut that opens the Store.
const DEFAULT_INTERPRETER: &str = if cfg!(windows) { "python" } else { "python3" };

pub fn interpreter() -> OsString {
    env::var_os(INTERPRETER_VARIABLE).filter(|path| !path.is_empty()).unwrap_or(DEFAULT_INTERPRETER.into())
}

/// The message for an interpreter that does not start, with the fix.
pub fn cannot_start(error: &io::Error) -> String {
    let install = match cfg!(windows) {
        true => "install Python from python.org",
        false => "run `apt install python3 python3-pip` or `brew install python`",
    };
    format!(
        "{} cannot start: {error}; {install}, or name an interpreter in {INTERPRETER_VARIABLE}",
        interpreter().display()
    )
}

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

    /// Whether the worker sees the GPU kernels that such a function launches, and so can run them on the virtual GPU.
    pub fn shows_gpu_launches(self) -> bool {
        self == Arrays::Torch
    }
}
