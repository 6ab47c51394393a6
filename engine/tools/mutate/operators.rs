//! The faults that are made: every one, at every place where it fits.

use super::Mutant;
use super::tokens::{Token, is_word, tokens};
use crate::language::lexer::Dialect;

/// Each binary operator, and the slips that it is open to.
const OPERATORS: [(&str, &[&str]); 22] = [
    ("<", &["<="]),
    ("<=", &["<"]),
    (">", &[">="]),
    (">=", &[">"]),
    ("==", &["!="]),
    ("!=", &["=="]),
    ("+", &["-"]),
    ("-", &["+"]),
    ("*", &["+"]),
    ("/", &["*"]),
    ("%", &["/"]),
    ("+=", &["-=", "="]),
    ("-=", &["+="]),
    ("*=", &["="]),
    ("/=", &["*="]),
    ("&&", &["||"]),
    ("||", &["&&"]),
    ("<<", &[">>"]),
    (">>", &["<<"]),
    ("&", &["|"]),
    ("|", &["&"]),
    ("^", &["|"]),
];
/// Functions that stand in for each other.
const TWINS: [(&str, &str); 6] =
    [("min", "max"), ("fmin", "fmax"), ("fminf", "fmaxf"), ("floor", "ceil"), ("sin", "cos"), ("sinf", "cosf")];
const BARRIERS: [&str; 8] = [
    "workgroupBarrier",
    "storageBarrier",
    "barrier",
    "work_group_barrier",
    "__syncthreads",
    "__syncwarp",
    "threadgroup_barrier",
    "simdgroup_barrier",
];
/// After one of these a `*` declares a pointer, and an operator has no left operand.
const NO_OPERAND: [&str; 18] = [
    "return", "const", "void", "float", "double", "half", "__half", "int", "uint", "char", "uchar", "short", "long",
    "float2", "float4", "T", "else", "case",
];

type Operator = fn(&str, &[Token], usize) -> Vec<Mutant>;

/// In the order of the source.
pub fn mutants(source: &str, dialect: Dialect) -> Vec<Mutant> {
    const ALL: [Operator; 7] = [operator, constant, twin, barrier, guard, axis, subscripts];
    let tokens = tokens(source, dialect);
    (0..tokens.len()).flat_map(|at| ALL.map(|operator| operator(source, &tokens, at))).flatten().collect()
}

fn text<'a>(tokens: &[Token<'a>], at: usize) -> &'a str {
    tokens.get(at).map_or("", |token| token.text)
}

fn replace(first: &Token, last: &Token, replacement: impl Into<String>) -> Mutant {
    Mutant { range: first.range.start..last.range.end, replacement: replacement.into() }
}

/// The bracket that closes the one at `open`.
fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&at| {
        depth += i32::from(matches!(tokens[at].text, "(" | "[" | "{"))
            - i32::from(matches!(tokens[at].text, ")" | "]" | "}"));
        depth == 0
    })
}

fn operator(_: &str, tokens: &[Token], at: usize) -> Vec<Mutant> {
    let (token, before) = (&tokens[at], text(tokens, at.wrapping_sub(1)));
    if !before.ends_with(|last| is_word(last) || ")].".contains(last))
        || NO_OPERAND.contains(&before)
        || before.ends_with("_t")
    {
        return Vec::from_iter((token.text == "-").then(|| replace(token, token, "")));
    }
    let slips = OPERATORS.iter().filter(|(known, _)| *known == token.text).flat_map(|(_, slips)| *slips);
    slips.map(|slip| replace(token, token, *slip)).collect()
}

/// A whole number moves by one, and a fraction by a part in a hundred.
fn constant(_: &str, tokens: &[Token], at: usize) -> Vec<Mutant> {
    let (token, is_hex) = (&tokens[at], tokens[at].text.starts_with("0x"));
    let digits = token.text.trim_end_matches(|last| "uUlLi".contains(last) || !is_hex && "fFh".contains(last));
    let suffix = &token.text[digits.len()..];
    // Downwards where there is room, since an array that grows changes nothing.
    let step = |whole: u64| if whole >= 3 { whole - 1 } else { whole + 1 };
    let changed = match (digits.parse(), digits.parse::<f64>()) {
        _ if !digits.starts_with(|first: char| first.is_ascii_digit() || first == '.') => None,
        _ if is_hex => u64::from_str_radix(&digits[2..], 16).ok().map(|whole| format!("{:#x}", step(whole))),
        (Ok(whole), _) => Some(step(whole).to_string()),
        (_, Ok(0.0)) => Some("1.0".into()),
        (_, Ok(fraction)) => Some(format!("{:?}", (fraction * 0.99) as f32)),
        _ => None,
    };
    Vec::from_iter(changed.map(|changed| replace(token, token, changed + suffix)))
}

fn twin(_: &str, tokens: &[Token], at: usize) -> Vec<Mutant> {
    let pairs = TWINS.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    pairs
        .filter(|(name, _)| *name == tokens[at].text && text(tokens, at + 1) == "(")
        .map(|(_, twin)| replace(&tokens[at], &tokens[at], twin))
        .collect()
}

fn barrier(_: &str, tokens: &[Token], at: usize) -> Vec<Mutant> {
    let end = (BARRIERS.contains(&tokens[at].text) && text(tokens, at + 1) == "(").then(|| closing(tokens, at + 1));
    Vec::from_iter(end.flatten().map(|end| replace(&tokens[at], &tokens[end], "")))
}

/// What an `if` or a `?` keeps from happening always happens.
fn guard(_: &str, tokens: &[Token], at: usize) -> Vec<Mutant> {
    // C has no `true` without a header.
    const ALWAYS: &str = "1 == 1";
    if tokens[at].text == "?" {
        return vec![replace(&tokens[at], &tokens[at], format!("|| {ALWAYS} ?"))];
    }
    if tokens[at].text != "if" || text(tokens, at.wrapping_sub(1)) == "#" {
        return Vec::new();
    }
    // WGSL needs no brackets around a condition, which then runs to the brace.
    let bracketed = closing(tokens, at + 1).filter(|&end| {
        text(tokens, at + 1) == "(" && text(tokens, end + 1).starts_with(|next| is_word(next) || "{*(".contains(next))
    });
    let Some(end) = bracketed.or_else(|| (at..tokens.len()).find(|&next| text(tokens, next + 1) == "{")) else {
        return Vec::new();
    };
    let first_statement = text(tokens, end + 1 + usize::from(text(tokens, end + 1) == "{"));
    let leaves = matches!(first_statement, "return" | "continue" | "break");
    vec![replace(&tokens[at + 1], &tokens[end], if leaves { "(1 == 0)".into() } else { format!("({ALWAYS})") })]
}

/// `id.x` for `id.y`. OpenCL's axes are numbers, which change as constants.
fn axis(_: &str, tokens: &[Token], at: usize) -> Vec<Mutant> {
    let other = [("x", "y"), ("y", "x"), ("z", "y"), ("w", "z")].into_iter().find(|(axis, _)| *axis == tokens[at].text);
    Vec::from_iter(
        other
            .filter(|_| text(tokens, at.wrapping_sub(1)) == ".")
            .map(|(_, other)| replace(&tokens[at], &tokens[at], other)),
    )
}

/// `tile[j][i]` for `tile[i][j]`.
fn subscripts(source: &str, tokens: &[Token], at: usize) -> Vec<Mutant> {
    let subscript = |open: usize| {
        closing(tokens, open)
            .filter(|_| text(tokens, open) == "[")
            .map(|close| (close, &source[tokens[open].range.start..tokens[close].range.end]))
    };
    let both = (tokens[at].text == "[")
        .then(|| subscript(at))
        .flatten()
        .and_then(|(close, first)| Some((first, subscript(close + 1)?)));
    let distinct = both.filter(|(first, (_, second))| first != second);
    Vec::from_iter(
        distinct.map(|(first, (end, second))| replace(&tokens[at], &tokens[end], format!("{second}{first}"))),
    )
}

#[cfg(test)]
mod tests {
    fn mutated(source: &str) -> Vec<String> {
        super::mutants(source, super::Dialect::CWithDirectives).iter().map(|mutant| mutant.apply(source)).collect()
    }

    #[test]
    fn each_operator_makes_its_fault() {
        assert_eq!(mutated("if (i>=n) return;"), ["if (1 == 0) return;", "if (i>n) return;"]);
        assert_eq!(mutated("if i < n { f(); }"), ["if (1 == 1) { f(); }", "if i <= n { f(); }"]);
        assert_eq!(
            mutated("__syncthreads(); t[id.x][j]"),
            ["; t[id.x][j]", "__syncthreads(); t[j][id.x]", "__syncthreads(); t[id.y][j]"]
        );
        assert_eq!(
            mutated("f(16u, 0.0f, 1e-5, 0xf)"),
            [
                "f(15u, 0.0f, 1e-5, 0xf)",
                "f(16u, 1.0f, 1e-5, 0xf)",
                "f(16u, 0.0f, 9.9e-6, 0xf)",
                "f(16u, 0.0f, 1e-5, 0xe)"
            ]
        );
        assert_eq!(mutated(r#"f('"', "\"1", a + b)"#), [r#"f('"', "\"1", a - b)"#]);
        assert_eq!(mutated("s = -max(a, b)"), ["s = max(a, b)", "s = -min(a, b)"]);
    }

    #[test]
    fn what_is_no_arithmetic_is_left_alone() {
        let source = "#include <a-1.h>\n// é a + 1\n@group(0) @binding(1) var<storage> x: array<vec4<f32>>; /* 2 */ const float *p;";
        assert_eq!(mutated(source), [""; 0]);
    }
}
