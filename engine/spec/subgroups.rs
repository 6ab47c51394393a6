//! What a spec states of a shader's subgroups.

use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::error::Result;

use super::file::File;
use super::item::Item;
use super::wire::{self, Loose};

#[derive(Clone, Debug, Default)]
pub struct StatedSubgroups {
    /// Empty if the kernel must work with any.
    pub sizes: Vec<u32>,
    /// Whether the kernel may assume that each subgroup has consecutive threads.
    pub is_linear: bool,
}

impl StatedSubgroups {
    pub(super) fn read(file: &File, kernel: &wire::Kernel) -> Result<StatedSubgroups> {
        let size = |item: &Loose| match item.get_ref() {
            &Item::Number(Scalar::Int(size @ (4 | 8 | 16 | 32 | 64))) => Ok(size as u32),
            _ => Err(file.span(item).error("this is no subgroup size").help("use 4, 8, 16, 32 or 64")),
        };
        let sizes = kernel.subgroup_size.as_ref().map_or(Ok(Vec::new()), |list| file.choices(list, size))?;
        let layout = |name| file.word(name).choose("subgroup layout", [("linear", true), ("any", false)]);
        Ok(StatedSubgroups { sizes, is_linear: kernel.subgroup_layout.as_ref().map_or(Ok(false), layout)? })
    }
}
