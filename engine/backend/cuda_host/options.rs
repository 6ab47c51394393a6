//! Reads the flags that a spec has for NVRTC or nvcc.

use std::path::PathBuf;

use crate::backend::{FaultKind, Result};
use crate::language::c_family::preprocessor;

/// These change the GPU's code or the compiler's messages, and not what a right kernel may compute.
const WITHOUT_EFFECT: &str = "use_fast_math lineinfo generate-line-info G g device-debug restrict w disable-warnings \
    O0 O1 O2 O3 default-device device-as-default-execution-space extra-device-vectorization device-int128 minimal \
    expt-relaxed-constexpr expt-extended-lambda extended-lambda";
const WITHOUT_EFFECT_WITH_VALUE: &str = "fmad ftz prec-div prec-sqrt maxrregcount dopt Xptxas ptxas-options \
    Xcompiler diag-suppress rdc relocatable-device-code code gpu-code";

#[derive(Default)]
pub struct Options {
    /// The value of `__CUDA_ARCH__`.
    pub architecture: u32,
    pub standard: String,
    pub include: Vec<PathBuf>,
    /// Directives to put before the source.
    pub directives: String,
}

pub fn read(options: &[String]) -> Result<Options> {
    let mut read = Options { architecture: 800, standard: "-std=c++17".to_owned(), ..Options::default() };
    let mut rest = options.iter().map(String::as_str);
    while let Some(option) = rest.next() {
        let refused =
            |problem| FaultKind::Build.because(format!("cuda-host cannot use the option `{option}`: {problem}"));
        let bare = option.trim_start_matches('-');
        let (name, attached) = match bare.split_at_checked(1) {
            Some((letter @ ("D" | "U" | "I"), value)) => (letter, Some(value).filter(|value| !value.is_empty())),
            _ => bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value))),
        };
        let is_one_line = |value: &&str| !value.contains(['\n', '\r']) && !value.ends_with('\\');
        let mut value = || {
            attached.or_else(|| rest.next()).filter(is_one_line).ok_or_else(|| refused("it needs a value, on one line"))
        };
        match name {
            "D" | "define-macro" => read.directives += &preprocessor::define_option(value()?),
            "U" | "undefine-macro" => read.directives += &format!("#undef {}\n", value()?),
            "include" | "pre-include" => read.directives += &format!("#include \"{}\"\n", value()?),
            "I" | "include-path" => read.include.push(value()?.into()),
            "std" => match value()? {
                // Our headers need C++17.
                "c++03" | "c++11" | "c++14" => {}
                standard => read.standard = format!("-std={standard}"),
            },
            "arch" | "gpu-architecture" | "gencode" | "generate-code" => {
                let digits = value()?.split(|character: char| !character.is_ascii_digit());
                let version = digits.filter_map(|digits| digits.parse::<u16>().ok()).next();
                read.architecture = version.map_or(read.architecture, |version| 10 * u32::from(version));
            }
            _ if WITHOUT_EFFECT.split(' ').any(|known| known == name) => {}
            _ if WITHOUT_EFFECT_WITH_VALUE.split(' ').any(|known| known == name) => _ = value()?,
            _ => return Err(refused("remove it, or leave cuda-host out of the kernel's `backends`")),
        }
    }
    Ok(read)
}
