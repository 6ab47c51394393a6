//! The SPIR-V front end. It reads a compute shader, tells what the shader binds, and decodes it for the machine.

mod arithmetic;
mod binary;
mod composite;
mod constants;
mod interface;
mod lower;
mod module;
mod types;

pub use self::binary::words_of;
pub use self::interface::{Binding, Block, BlockKind, Leaf, Member, SpecialisationConstant};
pub(crate) use self::lower::kernel;
pub use self::module::{EntryPoint, Module};
pub use self::types::{Number, NumberKind};
use crate::{Fault, FaultKind};

type Id = u32;

/// Why an instruction could not be read or decoded.
#[derive(Clone)]
enum Problem {
    Invalid(&'static str),
    /// The simulator lacks the instruction, or the thing that is named.
    Unknown(Option<String>),
    TooLarge(&'static str),
}

type Decoded<T = ()> = Result<T, Problem>;

const UNKNOWN: Problem = Problem::Unknown(None);
const MISMATCH: Problem = Problem::Invalid("has operands of the wrong type");
const UNDEFINED: Problem = Problem::Invalid("uses an id that is not defined");

impl Problem {
    fn lacks(what: &str) -> Problem {
        Problem::Unknown(Some(what.into()))
    }

    /// Takes the name of the instruction, and a function that says where it is.
    fn fault(self, instruction: &str, place: impl FnOnce(FaultKind, String) -> Fault) -> Fault {
        match self {
            Problem::Invalid(flaw) => place(FaultKind::Invalid, format!("invalid SPIR-V: `{instruction}` {flaw}")),
            Problem::Unknown(what) => {
                let what = what.unwrap_or_else(|| format!("`{instruction}`"));
                place(FaultKind::Unsupported, format!("the simulator does not have {what}: use a Vulkan device"))
            }
            Problem::TooLarge(what) => place(FaultKind::Limit, format!("{what} is too large for the simulator")),
        }
    }
}
