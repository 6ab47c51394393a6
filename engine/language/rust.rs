//! Rust: functions that are compiled into the running program, so there is no source to read.

use super::{Arithmetic, Definition, Language, PrimitiveLibrary};

/// A function that the user registered with the suite.
pub const RUST: Language = Language(&rust("rust"));

/// One of kernspec's own functions, which exist for each instruction set.
pub const BUILTIN_RUST: Language = Language(&Definition {
    primitives: Some(PrimitiveLibrary { source: |_| kernspec_kernels::RUST, has_function: |_, _| false }),
    ..rust("builtin-rust")
});

/// No kernel at all: the spec's own formulas, for a framework to compute.
pub const FORMULA: Language =
    Language(&Definition { tensors_carry_strides: true, ..Definition::new("formula", "formula") });

const fn rust(id: &'static str) -> Definition {
    Definition {
        is_compiled_in: true,
        takes_pointers: true,
        tensors_carry_strides: true,
        arithmetic: Some(Arithmetic::CPU),
        ..Definition::new(id, "Rust")
    }
}
