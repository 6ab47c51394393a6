use std::fs;

use super::*;

fn words(input: &Input) -> String {
    let expanded = expand(input).unwrap();
    Vec::from_iter(tokens(&expanded.text, Dialect::C).iter().map(|token| token.text)).join(" ")
}

#[test]
fn macros_expand_as_in_a_compiler() {
    for (text, expected) in [
        ("#define A B A\n#define B 1 A\nA", "1 A A"),
        ("#define F(x, y) y x\nF((a, b), F(c, d)) F;", "d c ( a , b ) F ;"),
        ("#define N 4\n#define P(a, b) a ## b\n#define Q(a, b) P(a, b)\nP(x, N) Q(x, N) P(, y) P(z,)", "xN x4 y z"),
        ("#define P(a, b, c) k a ## b ## c\nP(, , z) P(x, , z)", "k z k xz"),
        ("#define S(x) #x\nS(a + \"b\")", r#""a + \"b\"""#),
        ("#define V(f, ...) f(0, ## __VA_ARGS__)\nV(g) V(g, 1, 2)", "g ( 0 ) g ( 0 , 1 , 2 )"),
        ("#define V(a, rest...) a __VA_OPT__(+ f(rest))\nV(1) V(1, 2)", "1 1 + f ( 2 )"),
        ("#define G F\n#define F(x) x \\\r\n x /* a\n b */ 1\r\nG\n(2)", "2 2 1"),
        ("#define T (x)\nT\n#undef T\nT", "( x ) T"),
        ("#define F(x) [x]\nF(\n#if 1\na\n#else\nb\n#endif\n)", "[ a ]"),
    ] {
        assert_eq!(words(&Input { text, ..Input::default() }), expected, "{text}");
    }
}

#[test]
fn conditions_pick_one_branch() {
    for (condition, expected) in [
        ("if N * 2 >= 8 && !defined(M) && defined N", "a"),
        ("if (1 << N) - 010 == 0x8u ? M : 1", "c"),
        ("if 0 && 1 / 0 || __has_include(<nowhere.h>)", "c"),
        ("if -1 < 0 | 0", "a"),
        ("ifdef N", "a"),
        ("ifndef N", "c"),
    ] {
        let text = format!("#{condition}\na\n#elif 0\n#if 1\nit's\n#else\nb\n#endif\n#else\nc\n#endif");
        assert_eq!(words(&Input { prelude: "#define N 4", text: &text, ..Input::default() }), expected, "{condition}");
    }
}

#[test]
fn the_compiler_is_asked_only_about_names_that_the_source_does_not_define() {
    let ask = |condition: &str| Ok(condition == "defined(cl_khr_fp16) && VERSION >= 200");
    let text = "#define V 200\n#if defined(cl_khr_fp16) && VERSION >= V\na\n#endif\n#if V\nb\n#endif";
    assert_eq!(words(&Input { text, ask_compiler: Some(&ask), ..Input::default() }), "a b");
}

#[test]
fn tokens_know_their_file_and_their_invocation() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("h.h"), "#pragma once\n#define F(x) x + 1\nfirst").unwrap();
    let text = "#define NAME \"h.h\"\n#include NAME\n#include <h.h>\n#include <absent.h>\nF( 2 )";
    let expanded = expand(&Input { text, folders: &[folder.path().into()], ..Input::default() }).unwrap();
    let written = |token: &crate::language::lexer::Token| {
        let Origin { file, span } = expanded.origin(token.start);
        &expanded.files[*file].text[span.clone()]
    };
    let origins = Vec::from_iter(tokens(&expanded.text, Dialect::C).iter().map(written));
    assert_eq!(origins, ["first", "F( 2 )", "F( 2 )", "F( 2 )"]);
}

#[test]
fn runaway_sources_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("h.h"), "#include \"h.h\"").unwrap();
    let refusal = |text: &str| expand(&Input { text, folders: &[folder.path().into()], ..Input::default() }).err();
    assert!(refusal("#include \"h.h\"").unwrap().0.contains("include guard"));
    let nested = |count| "F(".repeat(count) + &")".repeat(count);
    assert!(refusal(&format!("#define F(x) x\n{}", nested(300))).unwrap().0.contains("nest"));
    let doubling = String::from_iter((0..40).map(|level| format!("#define M{} M{level} M{level}\n", level + 1)));
    assert!(refusal(&format!("#define M0\n{doubling}M40")).unwrap().0.contains("too much code"));
}
