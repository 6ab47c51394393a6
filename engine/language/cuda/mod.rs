//! CUDA C++: its row of the language table, and the reading of sources and flags that the CUDA backends share.

mod candidates;
pub mod host_code;
mod options;
pub mod stubs;
mod types;

use kernspec_kernels::primitives;
use kernspec_oracles::eval::MathLibrary;

pub use self::options::{Options, capability};
pub use self::types::{implied_includes, type_name};
use super::c_family::declarations;
use super::c_family::expand::{Expanded, Input, expand};
use super::{Arithmetic, Definition, IndexNames, Language, PrimitiveLibrary, QuirkProbe, Result, Source};

pub const ARITHMETIC: Arithmetic = Arithmetic::ieee(MathLibrary::Cuda);

pub const CUDA: Language = Language(&Definition {
    extensions: &["cu", "cuh"],
    required_keys: &["groups", "block", "args"],
    optional_keys: &[
        "entry",
        "shared",
        "defines",
        "options",
        "include",
        "passes",
        "launcher",
        "setup",
        "returns",
        "sources",
        "compile_commands",
    ],
    has_typed_arguments: true,
    takes_pointers: true,
    arithmetic: Some(ARITHMETIC),
    primitives: Some(PrimitiveLibrary { source: |_| primitives::CUDA, has_function: |_, _| true }),
    quirk_probe: Some(QuirkProbe { source: include_str!("quirks.cu"), half_define: None }),
    index_names: IndexNames {
        group: &["blockIdx"],
        global: &["blockIdx.x*blockDim.x", "blockDim.x*blockIdx.x"],
        second_axis: &["threadIdx.y"],
    },
    predefined: "#define __CUDACC__ 1\n#define __cplusplus 201703L\n#define __CUDA_ARCH__ 800\n",
    entry_points: |path, text| declarations::signatures(CUDA, path, text),
    candidates: Some(|source, wanted| Ok(candidates::candidates(&expanded(source)?, wanted))),
    needed_code: Some(|source, entries| {
        let expanded = expanded(source).ok()?;
        let blanked = host_code::blank_other_functions(&expanded, entries);
        Some((expanded, blanked))
    }),
    ..Definition::new("cuda", "CUDA")
});

/// The source as a recent nvcc would preprocess it, with no compiler.
fn expanded(source: &Source) -> Result<Expanded> {
    let options = Options::read(&source.options)?;
    let prelude =
        format!("{}#define __NVCC__ 1\n#define CUDART_VERSION 13000\n{}", CUDA.predefined, options.directives);
    let folders = [&source.include[..], &options.include].concat();
    expand(&Input { prelude: &prelude, text: &source.text, folders: &folders, ask_compiler: None })
}
