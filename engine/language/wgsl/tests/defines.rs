use super::*;

const COPY: &str = "@group(0) @binding(0) var<storage, read_write> y: array<T>;
@compute @workgroup_size(1) fn main() { y[0] = y[1]; }";

fn block(text: &str, defines: &[(&str, Define)]) -> [u32; 3] {
    entry_signatures(&source(text, defines)).unwrap()[0].block.unwrap()
}

#[test]
fn a_type_becomes_an_alias_with_the_extension_it_needs() {
    for prefix in ["", "enable f16;\n", "alias T =\n  f32;", "/* alias /* T */ = i32; */ diagnostic(off, a.b);"] {
        for dtype in [Dtype::F16, Dtype::F64, Dtype::I16, Dtype::U32, Dtype::I64] {
            let typed = source(&format!("{prefix}{COPY}"), &[("T", Define::Type(dtype))]);
            assert_eq!(parameters(&typed), format!("y: mut {dtype}[]"));
        }
    }
    assert!(refusal(&source(COPY, &[("T", Define::Type(Dtype::Bf16))])).contains("`array<u32>`"));
}

#[test]
fn errors_keep_their_lines() {
    let text = format!("// é\r\nalias T =\r\n f32;\r\n{COPY}\r\nfn broken() {{ let a = missing; }}");
    let message = refusal(&source(&text, &[("T", Define::Type(Dtype::F16))]));
    assert!(message.contains("my kernel.wgsl:6:23") && message.contains("`missing`"), "{message}");
    let message = refusal(&source("\n\nfn f() -> u32 { return 1.0f; }", &[]));
    assert!(message.contains("my kernel.wgsl:3:"), "{message}");
}

#[test]
fn numbers_set_overrides_or_become_constants() {
    let text = "override X: u32 = 1; @id(7) override Y: u32; override WIDE = false;
        @compute @workgroup_size(X * (1u + u32(WIDE)), Y, Z) fn main() { _ = step(0.0, SCALE); }";
    let numbers = [("X", 4), ("Y", 3), ("Z", 2), ("step", 5), ("UNUSED", 6)].map(|(name, n)| (name, Define::Int(n)));
    let others = [("WIDE", Define::Bool(true)), ("SCALE", Define::Float(-1e-5))];
    assert_eq!(block(text, &[&numbers[..], &others].concat()), [8, 3, 2]);
}

#[test]
fn a_word_stands_for_a_function_or_a_type() {
    let text = "@compute @workgroup_size(PICK(2, 3)) fn main() {}";
    assert_eq!(block(text, &[("PICK", Define::Word("max".into()))]), [3, 1, 1]);
    let aliased = source(&format!("alias T = f32; {COPY}"), &[("T", Define::Word("vec4h".into()))]);
    assert_eq!(parameters(&aliased), "y: mut f16[]");
}

#[test]
fn a_define_that_cannot_take_effect_is_refused() {
    let refused = |text: &str, define| refusal(&source(&format!("\n{text}"), &[("N", define)]));
    let constant = "my kernel.wgsl:2: `defines` cannot set `const N`: delete the declaration, or make it an `override`";
    assert_eq!(refused("const N = 4;", Define::Int(8)), constant);
    assert_eq!(refused("fn f() { const N = 4; }", Define::Int(8)), constant);
    assert!(refused("var<private> N: u32;", Define::Int(8)).contains("cannot set `var N`"));
    assert!(refused("override N: u32;", Define::Float(1.5)).starts_with("my kernel.wgsl:2: `defines` gives 1.5"));
    assert!(refused("override N: u32;", Define::Int(-1)).contains("cannot hold it"));
    assert!(refused("override N: u32;", Define::Type(Dtype::F32)).contains("takes a number"));
}

#[test]
fn an_override_needs_a_value_to_build_but_not_to_be_listed() {
    let text = "@id(3) override N: u32;\n@compute @workgroup_size(N) fn a() {}\n@compute @workgroup_size(2) fn b() {}";
    let listed: Vec<_> = (language::WGSL.entry_points)("k.wgsl", text)
        .unwrap()
        .into_iter()
        .map(|found| (found.entry, found.block))
        .collect();
    assert_eq!(listed, [("a".into(), None), ("b".into(), Some([2, 1, 1]))]);
    let message = refusal(&Source { entries: vec![entry(Some("a"))], ..source(text, &[]) });
    assert_eq!(message, "my kernel.wgsl:1: `override N` has no value: give it one in the kernel's `defines`");
}

#[test]
fn the_standard_directive_for_subgroups_is_accepted() {
    let text = "enable subgroups, f16;\n@compute @workgroup_size(8) fn main() { _ = subgroupAdd(1h); }";
    assert_eq!(block(text, &[]), [8, 1, 1]);
}
