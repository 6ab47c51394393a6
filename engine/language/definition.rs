//! The columns of the language table: everything about a language that the rest of the engine depends on.

use std::path::PathBuf;

use kernspec_kernels::primitives::Operation;
use kernspec_oracles::eval::MathLibrary;

use super::c_family::expand::Expanded;
use super::candidate::Candidate;
use super::lexer::Dialect;
use super::{Arrays, Result, Signature, Source, SourceError};

pub struct Definition {
    /// The name in the worker protocol.
    pub id: &'static str,
    /// The name in messages.
    pub name: &'static str,
    /// The extensions of source files, without the dot.
    pub extensions: &'static [&'static str],
    /// Kernels are functions that the user's test program registers, so the command line cannot run them.
    pub is_registered_by_user: bool,
    /// A source is a compiler's output, and runs where no compiler is installed.
    pub is_precompiled: bool,

    /// The keys of `[[kernel]]` that a kernel must have.
    pub required_keys: &'static [&'static str],
    /// The other launch and build keys that a kernel may have.
    pub optional_keys: &'static [&'static str],

    /// A buffer argument can start at any element, as a pointer can and a binding cannot.
    pub takes_pointers: bool,
    /// A tensor argument carries its own strides, so the spec need not pass them.
    pub tensors_carry_strides: bool,
    /// The compiler gives the type of every parameter and member, so `args` may have structs, `None` and bare numbers.
    pub has_typed_arguments: bool,
    /// An entry is a function that GCC or Clang compiles for the host, and that is called as C calls one.
    pub is_host_code: bool,
    /// A scalar parameter may be bound to a tensor of one element, as a lone `var<storage> total: f32` may.
    pub scalars_bind_to_tensors: bool,
    /// A kernel may allocate its outputs and return them, instead of taking them as arguments.
    pub returns_outputs: bool,
    /// A kernel can easily keep results between calls, so each case first runs the stale cache probe.
    pub keeps_state: bool,

    /// `None` where kernels call a library, whose arithmetic is that of the backend it runs on.
    pub arithmetic: Option<Arithmetic>,
    /// `None` where composites cannot be built in the language.
    pub primitives: Option<PrimitiveLibrary>,
    /// `None` where the language leaves a device no choices, or a sibling's probe finds them.
    pub quirk_probe: Option<QuirkProbe>,

    /// How the source is split into tokens as written, macros included.
    pub dialect: Dialect,
    /// Whether the operators of `kernspec mutate` apply to its syntax.
    pub can_mutate: bool,
    pub index_names: IndexNames,
    /// The macros that a typical compiler defines, as directives, for reading a source with no compiler.
    pub predefined: &'static str,
    /// Lists the entry points of a source, with no device.
    pub entry_points: fn(path: &str, text: &str) -> Result<Vec<Signature>>,
    /// Lists what a draft could name, where that is more than `entry_points` can say: launchers, templates and the
    /// members of structs.
    pub candidates: Option<ListCandidates>,
    /// Finds the code that some functions lead to, in a language whose files often hold many kernels.
    pub needed_code: Option<FindNeededCode>,
    /// Guesses the `arrays` key of a draft from the source's imports.
    pub guess_arrays: fn(path: &str, text: &str) -> Option<Arrays>,
    /// The paths at which a header of the source is, or would be found if it appeared. Only for a language that a
    /// driver compiles: other compilers, and Python, report what they read.
    pub header_places: fn(&Source) -> Vec<PathBuf>,
}

type ListCandidates = fn(&Source, wanted: Option<&str>) -> Result<Vec<Candidate>>;
type FindNeededCode = fn(&Source, functions: &[String]) -> Option<NeededCode>;

/// A source's files, and the text of each without the functions that are out of reach.
pub type NeededCode = (Expanded, Vec<String>);

/// What a language promises of floating-point results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arithmetic {
    /// Selects the oracle's table of errors for `exp`, `sin` and the rest.
    pub library: MathLibrary,
    /// The compiler may assume that NaN and infinity never occur.
    pub assumes_finite: bool,
    /// A device may flush f16 subnormals to zero. The quirk probe finds whether it does.
    pub may_flush_f16: bool,
}

/// The generic kernels that composites are made of.
pub struct PrimitiveLibrary {
    /// Returns the kernels' source, for f64 or for f32.
    pub source: fn(is_double: bool) -> &'static str,
    /// Whether the kernels call the language's own version of a math function. The others are built from series.
    pub has_function: fn(Operation, is_double: bool) -> bool,
}

/// A kernel named `probe` that shows a device's quirks. It reads every operand from its one buffer, so that no
/// compiler can fold them.
pub struct QuirkProbe {
    pub source: &'static str,
    /// A define that the probe needs, set to f16 where the device has that and to f32 otherwise.
    pub half_define: Option<&'static str>,
}

/// The built-in indices from which `kernspec new` guesses a launch, written without whitespace.
pub struct IndexNames {
    /// The index of a thread block.
    pub group: &'static [&'static str],
    /// The index of a thread in the whole grid.
    pub global: &'static [&'static str],
    /// Any index along the second axis.
    pub second_axis: &'static [&'static str],
}

impl Definition {
    /// The defaults that each row starts from.
    pub(super) const fn new(id: &'static str, name: &'static str) -> Definition {
        Definition {
            id,
            name,
            extensions: &[],
            is_registered_by_user: false,
            is_precompiled: false,
            required_keys: &[],
            optional_keys: &[],
            takes_pointers: false,
            tensors_carry_strides: false,
            has_typed_arguments: false,
            is_host_code: false,
            scalars_bind_to_tensors: false,
            returns_outputs: false,
            keeps_state: false,
            arithmetic: None,
            primitives: None,
            quirk_probe: None,
            dialect: Dialect::CWithDirectives,
            can_mutate: true,
            index_names: IndexNames { group: &[], global: &[], second_axis: &[] },
            predefined: "",
            entry_points: |path, _| Err(SourceError(format!("the entry points of {path} cannot be listed"))),
            candidates: None,
            needed_code: None,
            guess_arrays: |_, _| None,
            header_places: |_| Vec::new(),
        }
    }

    /// Whether `key` means anything under `[[kernel]]`.
    pub fn accepts(&self, key: &str) -> bool {
        self.required_keys.contains(&key) || self.optional_keys.contains(&key)
    }
}

impl Arithmetic {
    /// The arithmetic of compiled code on a CPU.
    pub const CPU: Arithmetic = Arithmetic::ieee(MathLibrary::Cpu);

    /// Arithmetic in which NaN, infinity and f16 subnormals follow IEEE 754.
    pub(super) const fn ieee(library: MathLibrary) -> Arithmetic {
        Arithmetic { library, assumes_finite: false, may_flush_f16: false }
    }
}
