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

    /// Takes the name of the instruction.
    fn at(self, location: crate::Location, instruction: &str) -> crate::Fault {
        use crate::FaultKind::{Invalid, Limit, Unsupported};
        match self {
            Problem::Invalid(flaw) => Invalid.at(location, format!("invalid SPIR-V: `{instruction}` {flaw}")),
            Problem::Unknown(what) => {
                let what = what.unwrap_or_else(|| format!("`{instruction}`"));
                Unsupported.at(location, format!("the simulator does not have {what}: use a Vulkan device"))
            }
            Problem::TooLarge(what) => Limit.at(location, format!("{what} is too large for the simulator")),
        }
    }
}
