//! Rust: functions that are compiled into the running program, so there is no source to read.

use super::{Arithmetic, Definition, Language, PrimitiveLibrary};

/// A function that the user registered with the suite.
pub const RUST: Language = Language(&Definition { is_registered_by_user: true, ..rust("rust") });

/// One of kernspec's own functions, which exist for each instruction set.
pub const BUILTIN_RUST: Language = Language(&Definition {
    primitives: Some(PrimitiveLibrary { source: |_| kernspec_kernels::RUST, has_function: |_, _| false }),
    ..rust("builtin-rust")
});

/// The language of the function that a spec's `rust` key names.
pub fn of_function(name: &str) -> Language {
    if name.starts_with("builtin::") { BUILTIN_RUST } else { RUST }
}

const fn rust(id: &'static str) -> Definition {
    Definition {
        takes_pointers: true,
        tensors_carry_strides: true,
        arithmetic: Some(Arithmetic::CPU),
        ..Definition::new(id, "Rust")
    }
}
