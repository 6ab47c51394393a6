//! Two builds of one source, whose uninitialised variables start at different values.
//!
//! No one value would do: zero is right for a sum, and the compilers' own pattern is right for a maximum.

use super::{Compiler, Start};
use crate::backend::{Buffer, Launch, Program, Result, Timing};
use crate::language::c_family::includes;
use crate::language::lexer::{Dialect, Token, past_group, tokens};
use crate::language::{Signature, Source};

/// One for each variant.
struct Twins([Box<dyn Program>; 2]);

pub fn build(
    compiler: &Compiler,
    source: &Source,
    build: impl Fn(Start) -> Result<Box<dyn Program>>,
) -> Result<Box<dyn Program>> {
    let first = build(Start::Pattern)?;
    let in_headers = || includes::of(source).iter().any(|header| may_leave_uninitialised(&header.text));
    if compiler.can(Start::Zero) && (may_leave_uninitialised(&source.text) || in_headers()) {
        return Ok(Box::new(Twins([first, build(Start::Zero)?])));
    }
    Ok(first)
}

/// Whether some statement looks like a declaration with no value. A wrong yes costs only the time of a build.
fn may_leave_uninitialised(text: &str) -> bool {
    const NO_TYPES: [&str; 4] = ["return", "else", "goto", "do"];
    const NEVER_LOCAL: [&str; 4] = ["__shared__", "static", "extern", "typedef"];
    let tokens = tokens(text, Dialect::CWithDirectives);
    let declares = |statement: &[Token], at: usize| {
        let mut next = at + 1;
        while statement.get(next).is_some_and(|token| token.text == "[") {
            next = past_group(statement, next);
        }
        let before = &statement[at - 1];
        let follows_type = before.is_word() && !NO_TYPES.contains(&before.text) || matches!(before.text, ">" | ",");
        follows_type && statement[at].is_word() && statement.get(next).is_some_and(|end| matches!(end.text, ";" | ","))
    };
    tokens.split_inclusive(|token| matches!(token.text, ";" | "{" | "}")).any(|statement| {
        // Parameters and arguments are in brackets, and so is all that a `for` declares.
        let step = |&at: &usize| Some(if statement.get(at)?.text == "(" { past_group(statement, at) } else { at + 1 });
        let is_local = !statement.iter().any(|token| NEVER_LOCAL.contains(&token.text));
        let mut places = std::iter::successors(Some(0), step).filter(|at| (1..statement.len()).contains(at));
        is_local && places.any(|at| declares(statement, at))
    })
}

impl Program for Twins {
    fn signatures(&self) -> Vec<Signature> {
        self.0[0].signatures()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        self.0[launch.variant as usize % 2].launch(launch, buffers)
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        self.0[0].time(launch, buffers, repeats)
    }
}

#[cfg(test)]
mod tests {
    use super::may_leave_uninitialised;

    #[test]
    fn only_a_declaration_with_no_value_takes_a_second_build() {
        let function = |body: &str| format!("void f(const float *x, int n, int k) {{ {body} }}");
        for body in ["float m;", "float s = g(1, 2), m;", "T m[4][N], s = 0;", "vec<float> m;", "if (n) { float4 m; }"]
        {
            assert!(may_leave_uninitialised(&function(body)), "{body}");
        }
        for body in
            ["float m = 0, s = g(n, k, n); return m;", "__shared__ float tile[32];", "for (int i = 0; i < n; i++) g();"]
        {
            assert!(!may_leave_uninitialised(&function(body)), "{body}");
        }
    }
}
