//! Has NVRTC say which fast intrinsics a kernel reaches, once macros, templates and constant branches are resolved.
//!
//! The kernel's own PTX cannot tell, since exact functions such as `cbrtf` use the same approximate instructions. So a
//! second build, which never runs, replaces each intrinsic by a function that leaves a mark in the PTX.

use super::ptx;
use crate::language::FastMath;

const MATH_MARK: &str = "kernspec_mark_math";
const TANH_MARK: &str = "kernspec_mark_tanh";

/// Whether some PTX has the instructions that the intrinsics compile to. If not, it needs no second build.
pub fn is_possible(ptx: &str) -> bool {
    ["sin.approx", "cos.approx", "lg2.approx", "tanh.approx"].iter().any(|instruction| ptx.contains(instruction))
}

/// The code that goes before the source in the second build.
pub fn markers() -> String {
    let marker = |name: &str, mark: &str| {
        format!(
            "template <class... Rest> __device__ float kernspec_{name}(float x, Rest...) {{
    asm volatile(\"{{ .reg .b32 {mark}; }}\" : \"+f\"(x));
    return x;
}}
"
        )
    };
    let math = ["__sinf", "__cosf", "__tanf", "__logf", "__log2f", "__log10f", "__powf"];
    let renames = math.map(|name| format!("#define {name} kernspec_math\n")).concat();
    format!(
        "{}{}{renames}#define __tanhf kernspec_tanh
template <int = 0> __device__ void kernspec_sincos(float x, float* s, float* c) {{ *s = *c = kernspec_math(x); }}
#define __sincosf kernspec_sincos
",
        marker("math", MATH_MARK),
        marker("tanh", TANH_MARK),
    )
}

/// Reads the PTX of the second build.
pub fn read(marked_ptx: &str, kernel_symbol: &str) -> FastMath {
    let reached = ptx::words_reached_from(marked_ptx, kernel_symbol);
    FastMath { math: reached.contains(MATH_MARK), tanh: reached.contains(TANH_MARK) }
}
