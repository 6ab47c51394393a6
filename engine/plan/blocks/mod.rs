//! Block-quantised tensors. Such a tensor's buffer is bytes, and its formulas see a part of the graph that decodes them.
//! So the bounds cover the decoding too, and all that handles buffers treats it as `u8`.

mod acceptance;
mod formulas;
mod generate;
mod layout;

use kernspec_oracles::graph::NodeId;

pub use acceptance::{BlockFault, acceptance};
pub use formulas::decoded;
pub use generate::generate;
pub use layout::{layout_of_values, resolve_layout};

use crate::spec::BlockFormat;

/// What a tensor with a `format` has beside its bytes.
#[derive(Clone, Debug)]
pub struct Blocks<'a> {
    pub format: &'a BlockFormat,
    /// The shape of the decoded values.
    pub shape: Vec<usize>,
    /// For a quantiser's output, the values that it must stand for.
    pub target: Option<NodeId>,
}
