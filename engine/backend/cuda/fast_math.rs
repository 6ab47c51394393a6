//! Has NVRTC say which fast intrinsics a kernel reaches, once macros, templates and constant branches are resolved.
//!
//! The kernel's own PTX cannot tell, since exact functions such as `cbrtf` use the same approximate instructions. So a
//! second build, which never runs, replaces each intrinsic by a function that leaves a mark in the PTX. Only the
//! instruction for `tanh` needs no mark.

use super::ptx;
use crate::language::FastMath;

const MARK: &str = "kernspec_mark";
const MATH_INSTRUCTIONS: [&str; 3] = ["sin.approx", "cos.approx", "lg2.approx"];
const TANH_INSTRUCTION: &str = "tanh.approx";

/// Whether a text has one of the instructions for fast sines and logarithms.
pub fn is_named_in(text: &str) -> bool {
    MATH_INSTRUCTIONS.iter().any(|instruction| text.contains(instruction))
}

/// Whether some PTX has the instructions that the intrinsics compile to. If not, it needs no second build.
pub fn is_possible(ptx: &str) -> bool {
    is_named_in(ptx) || ptx.contains(TANH_INSTRUCTION)
}

/// The code that goes before the source in the second build.
pub fn markers() -> String {
    let math = ["__sinf", "__cosf", "__tanf", "__logf", "__log2f", "__log10f", "__powf"];
    let renames = math.map(|name| format!("#define {name} kernspec_math\n")).concat();
    format!(
        "template <class... Rest> __device__ float kernspec_math(float x, Rest...) {{
    asm volatile(\"{{ .reg .b32 {MARK}; }}\" : \"+f\"(x));
    return x;
}}
template <int = 0> __device__ void kernspec_sincos(float x, float* s, float* c) {{ *s = *c = kernspec_math(x); }}
{renames}#define __sincosf kernspec_sincos
"
    )
}

/// Reads the PTX of the second build. Inline PTX counts only if the user's own code `has_instructions` of this kind,
/// since exact functions of the toolkit's headers, such as `hlog`, have them too.
pub fn read(marked_ptx: &str, kernel_symbol: &str, has_instructions: bool) -> FastMath {
    let mut is_inline = false;
    let counted = marked_ptx.split_inclusive('\n').filter(|line| {
        is_inline = line.contains("// begin inline asm") || is_inline && !line.contains("// end inline asm");
        is_inline && has_instructions || !is_named_in(line)
    });
    let counted = String::from_iter(counted);
    let reached = ptx::words_reached_from(&counted, kernel_symbol);
    FastMath {
        math: reached.iter().any(|word| *word == MARK || is_named_in(word)),
        tanh: reached.iter().any(|word| word.starts_with(TANH_INSTRUCTION)),
    }
}
