//! The code that is appended to a source, where it can name `static` functions too.

use super::call::Call;
use crate::language::Language;
use crate::language::c::CPP;
use crate::language::c_family::preprocessor::line_directive;

/// The casts of a shim are deliberate, and a project's `-Werror` must not refuse them.
const QUIETED: &str = "pragmas unknown-warning-option pedantic strict-aliasing cast-align cast-qual old-style-cast \
    useless-cast conversion sign-conversion double-promotion float-equal unused-result unused-function \
    deprecated-declarations redundant-decls missing-variable-declarations zero-as-null-pointer-constant";

fn quieted() -> String {
    String::from_iter(QUIETED.split(' ').map(|warning| format!("#pragma GCC diagnostic ignored \"-W{warning}\"\n")))
}

pub fn name(pass: usize) -> String {
    format!("kernspec_pass_{pass}")
}

pub fn pointer_name(pass: usize) -> String {
    format!("kernspec_pointer_{pass}")
}

/// Gives an `inline` function of C a body to call.
fn emitted(language: Language, entry: &str) -> String {
    if language == CPP { String::new() } else { format!("extern __typeof__({entry}) {entry};\n") }
}

/// GCC's `__typeof__` cannot resolve every instance of a template.
pub fn pointer_type(language: Language, entry: &str) -> String {
    format!("{}(&{entry})", if language == CPP { "decltype" } else { "__typeof__" })
}

/// A variable that points to `entry`. It has the function's type, and keeps even an unused `static` one in the object.
pub fn pointer(language: Language, pass: usize, entry: &str) -> String {
    let (file, variable) = (line_directive("the spec's `entry`"), pointer_name(pass));
    format!(
        "{file}{}{} {variable} __attribute__((used)) = &{entry};\n",
        emitted(language, entry),
        pointer_type(language, entry)
    )
}

/// A function for each pass. The first that runs calls `setup` beforehand.
pub fn passes(language: Language, calls: &[Call], setup: Option<&str>) -> String {
    let is_cpp = language == CPP;
    let mut text = line_directive("kernspec's call") + &quieted() + if is_cpp { include_str!("shim.h") } else { "" };
    text += &line_directive("the spec's `setup`");
    let once = |name| format!("static int is_done; if (!is_done) {{ is_done = 1; (void){name}(); }}");
    text += &format!("static void kernspec_set_up(void) {{ {} }}\n", setup.map(once).unwrap_or_default());
    let export = if cfg!(windows) { "dllexport" } else { "visibility(\"default\")" };
    for (pass, Call { signature, declarations, statements }) in calls.iter().enumerate() {
        // An exception must end the worker here, and not unwind into Rust.
        let (linkage, promise) = if is_cpp { ("extern \"C\" ", " noexcept") } else { ("", "") };
        let head = format!("int {}(const void* const* kernspec_arguments){promise}", name(pass));
        text += &format!(
            "{}{}{linkage}__attribute__(({export})) {head};\n{head} {{\n{declarations}\
             (void)kernspec_arguments;\nkernspec_set_up();\n{statements}return 0;\n}}\n",
            line_directive(&format!("the call of {} with `args`", signature.entry)),
            emitted(language, &signature.entry),
        );
    }
    text
}
