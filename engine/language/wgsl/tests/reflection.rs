use super::*;

/// Gives each `var` of `declarations` a binding, and makes `body` the entry point.
fn kernel(declarations: &str, body: &str) -> Source {
    let mut pieces = declarations.split("var<");
    let mut text = pieces.next().unwrap().to_string();
    for (binding, piece) in pieces.enumerate() {
        text += &format!("@group(0) @binding({binding}) var<{piece}");
    }
    source(&format!("{text}\n@compute @workgroup_size(1) fn main() {{ {body} }}"), &[])
}

#[test]
fn storage_arrays_are_tensors_under_the_variables_name() {
    let declarations = "struct Wrapped { data: array<f32> } struct Pair { a: f32, b: u32 }
        var<storage> wrapped: Wrapped; var<storage> fixed: array<vec4<i32>, 2>; var<storage> pairs: array<Pair>;
        var<storage, read_write> bins: array<atomic<u32>>; var<storage, read_write> count: atomic<i32>;
        var<storage, read_write> total: f32; var<storage, read_write> only_read: array<f32>;
        var<storage> unused: array<f32>;
        fn helper() -> f32 { return only_read[0]; }";
    let body = "total = wrapped.data[0] + helper(); atomicAdd(&bins[pairs[0].b], 1u); atomicStore(&count, fixed[0].x);";
    assert_eq!(
        parameters(&kernel(declarations, body)),
        "wrapped: f32[], fixed: i32[], pairs: struct[], bins: mut u32[], count: mut i32[], total: mut f32[], \
         only_read: f32[]"
    );
}

#[test]
fn members_are_scalars_and_optional_unless_read() {
    let declarations = "struct Inner { eps: f32, spare: f32 }
        struct Params { @size(16) inner: Inner, n: u32, _pad: u32, size: vec3<u32>, shape: array<vec4<u32>, 2>, m: mat3x3<f32> }
        var<uniform> p: Params; var<uniform> alpha: f32; var<storage, read_write> beta: i32;";
    let body = "let copy = p; let a = copy.inner.eps * alpha; let b = p.n + p._pad + p.size.x + p.shape[beta].x;";
    assert_eq!(
        parameters(&kernel(declarations, body)),
        "eps: f32, spare?: f32, n: u32, _pad?: u32, size: u32 x 3, shape: u32 x 8, m?: f32 x 9, alpha: f32, beta: i32"
    );
}

#[test]
fn a_struct_passed_on_is_read_whole() {
    let declarations = "struct P { a: u32, b: u32 } var<uniform> p: P; fn f(q: P) -> u32 { return q.a; }";
    assert_eq!(parameters(&kernel(declarations, "_ = f(p);")), "a: u32, b: u32");
}

#[test]
fn a_long_uniform_array_is_a_tensor() {
    let declarations = "struct Filter { taps: u32, weights: array<vec4<f32>, 8> }
        var<uniform> table: array<vec4<f32>, 64>; var<uniform> fir: Filter;";
    let found = parameters(&kernel(declarations, "let a = table[fir.taps] + fir.weights[0];"));
    assert_eq!(found, "table: f32[], taps: u32, fir: f32[]");
}

#[test]
fn headers_give_parameters_of_their_own_and_namesakes_are_qualified() {
    let declarations = "struct Matrix { size: vec2<u32>, numbers: array<f32> }
        struct List { count: atomic<u32>, items: array<u32> } struct Range { low: f32, high: f32 }
        var<storage> a: Matrix; var<storage> b: Matrix; var<storage, read_write> c: Matrix;
        var<storage, read_write> kept: List; var<storage, read_write> range: Range;";
    let body = "c.size = a.size + b.size; c.numbers[0] = a.numbers[0] + b.numbers[0];
        kept.items[atomicAdd(&kept.count, 1u)] = 1u; range = Range(0.0, 1.0);";
    assert_eq!(
        parameters(&kernel(declarations, body)),
        "a_size: u32 x 2, a: f32[], b_size: u32 x 2, b: f32[], c_size?: mut u32[], c: mut f32[], \
         count: mut u32[], kept: mut u32[], low: mut f32[], high: mut f32[]"
    );
}

#[test]
fn a_scalar_that_another_entry_writes_is_a_tensor() {
    let declarations = "var<storage, read_write> total: f32; @compute @workgroup_size(1) fn first() { total = 1.0; }";
    let second = Source { entries: vec![entry(Some("main"))], ..kernel(declarations, "let a = total * 2.0;") };
    assert_eq!(parameters(&second), "total: f32[]");
}

#[test]
fn what_cannot_be_bound_is_refused_at_its_line() {
    let texture = kernel("\n@group(0) @binding(0) var image: texture_2d<f32>;", "_ = textureDimensions(image);");
    assert_eq!(refusal(&texture), "my kernel.wgsl:2: `image` is no buffer: kernspec binds no textures or samplers");
    let odd = kernel("enable f16; struct B { scale: f16, data: array<f16> } var<storage> b: B;", "let a = b.data[0];");
    assert!(refusal(&odd).contains("`b.data` off a 4-byte boundary"));
}

#[test]
fn an_entry_point_must_be_named_when_there_are_several() {
    let two = kernel("@compute @workgroup_size(1) fn reduce() {}", "");
    assert!(refusal(&two).ends_with("(`reduce`, `main`): name one with `entry`"));
    assert!(refusal(&Source { entries: vec![entry(Some("reduse"))], ..two }).ends_with("it has `reduce`, `main`"));
    assert!(refusal(&source("fn main() {}", &[])).contains("has no entry point"));
}
