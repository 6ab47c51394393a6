//! Finds whether a kernel has asked for fast math, whose functions have looser error bounds.

use super::{Language, lexer};

/// Parts of the compiler options that turn fast math on.
const OPTIONS: [&str; 4] = ["fast_math", "fast-math", "fast-relaxed-math", "unsafe-math"];

/// A language's approximate functions. Every kernel is already allowed a fast `exp` and a fast division, so those
/// are not listed.
pub struct FastFunctions {
    pub math: &'static [&'static str],
    /// NVIDIA's 11-bit `tanh`, which fast-math options select too.
    pub tanh: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FastMath {
    pub math: bool,
    pub tanh: bool,
}

impl FastFunctions {
    pub const NONE: FastFunctions = FastFunctions { math: &[], tanh: None };
}

impl FastMath {
    pub fn of(language: Language, text: &str, options: &[String]) -> FastMath {
        let by_option = options.iter().any(|option| OPTIONS.iter().any(|fast| option.contains(fast)));
        let (functions, tokens) = (&language.fast_functions, lexer::tokens(text, language.dialect));
        let calls = |function: &str| tokens.windows(2).any(|pair| pair[0].text == function && pair[1].text == "(");
        FastMath {
            math: by_option || functions.math.iter().any(|function| calls(function)),
            tanh: functions.tanh.is_some_and(|function| by_option || calls(function)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::language::CUDA;

    #[test]
    fn only_the_functions_that_are_called_loosen_the_bound() {
        let of = |text| FastMath::of(CUDA, text, &[]);
        assert_eq!(of("y = __expf(x) /* not __sinf(x) */; // nor __logf(x)"), FastMath { math: false, tanh: false });
        assert_eq!(of("y = __logf(x);"), FastMath { math: true, tanh: false });
        assert_eq!(FastMath::of(CUDA, "", &["--use_fast_math".into()]), FastMath { math: true, tanh: true });
    }
}
