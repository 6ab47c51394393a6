//! The coarser functions that a kernel has asked for, whose accuracy its language states apart.

use super::Language;
use crate::lexer;

const OPTIONS: [&str; 4] = ["fast_math", "fast-math", "fast-relaxed-math", "unsafe-math"];
/// Every kernel is already allowed a fast `exp` and a fast division, so those loosen nothing.
const FUNCTIONS: [&str; 8] = ["sin", "cos", "sincos", "tan", "log", "log2", "pow", "powr"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortcuts {
    pub math: bool,
    /// NVIDIA's 11-bit `tanh`.
    pub tanh: bool,
}

impl Shortcuts {
    pub(super) fn of(language: Language, text: &str, options: &[String]) -> Shortcuts {
        let by_option = options.iter().any(|option| OPTIONS.iter().any(|fast| option.contains(fast)));
        let code = if matches!(language, Language::Cuda | Language::Opencl) { text } else { "" };
        let tokens = lexer::tokens(code, language.dialect());
        let calls = |function: String| tokens.windows(2).any(|pair| pair[0].text == function && pair[1].text == "(");
        let by_call = FUNCTIONS.iter().any(|name| match language {
            Language::Cuda => calls(format!("__{name}f")),
            Language::Opencl => calls(format!("native_{name}")),
            _ => false,
        });
        Shortcuts {
            math: by_option || by_call,
            tanh: language == Language::Cuda && (by_option || calls("__tanhf".into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_functions_that_are_called_loosen_the_bound() {
        let of = |text| Shortcuts::of(Language::Cuda, text, &[]);
        assert_eq!(of("y = __expf(x) /* not __sinf(x) */; // nor __logf(x)"), Shortcuts { math: false, tanh: false });
        assert_eq!(of("y = __logf(x);"), Shortcuts { math: true, tanh: false });
        assert_eq!(
            Shortcuts::of(Language::Cuda, "", &["--use_fast_math".into()]),
            Shortcuts { math: true, tanh: true }
        );
    }
}
