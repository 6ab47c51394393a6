//! Where a shader finds each of its resources.

/// WebGPU's unit of size in bytes: copies and storage bindings are multiples of it.
pub const WORD: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// A buffer at `@group(group) @binding(binding)`.
    Bound { group: u32, binding: u32, kind: BindingKind },
    /// Immediate data (push constants) of `size` bytes.
    Immediate { size: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingKind {
    Uniform,
    /// `var<storage, read>`.
    ReadOnly,
    /// `var<storage, read_write>`.
    Writable,
}

impl Slot {
    pub fn is(self, wanted: BindingKind) -> bool {
        matches!(self, Slot::Bound { kind, .. } if kind == wanted)
    }
}
