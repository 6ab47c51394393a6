//! Tests of the memory layout of dtypes with 8 bits or fewer.

use crate::{EACH, Project, SCALE_SPEC};

fn spec(x: &str, y: &str) -> String {
    SCALE_SPEC.replace("shape = [\"n\"]", &format!("shape = [\"n\"], {x}")).replace("\"2.5 * x\"", y)
}

#[test]
fn an_i4_is_signed_and_the_low_nibble_comes_first() {
    let spec = spec("dtype = \"i4\", layouts = [\"packed\", \"offset\"]", "\"2.5 * x\"");
    let read = |nibble: &str| {
        Project::of(&spec, &format!("void f(uint8_t *x, float *y, int n) {{ {EACH} y[i] = 2.5f * ({nibble}); }}"))
            .test()
    };
    read("(int8_t)(x[i / 2] >> i % 2 * 4 << 4) >> 4").gives(&["passed"]);
    read("x[i / 2] >> i % 2 * 4 & 15").gives(&["accuracy"]);
    read("(int8_t)(x[i / 2] << i % 2 * 4) >> 4").gives(&["accuracy"]);
}

#[test]
fn an_i4_output_owns_its_last_byte_and_no_more() {
    let spec = spec("dtype = \"i8\"", "{ value = \"x\", dtype = \"i4\" }");
    let pack = |end: &str| {
        let pair = "y[i / 2] = (i < n ? x[i] & 15 : 0) | (i + 1 < n ? x[i + 1] << 4 : 0);";
        Project::of(&spec, &format!("void f(int8_t *x, uint8_t *y, int n) {{ for (int i = 0; {end}; i += 2) {pair} }}"))
            .test()
    };
    pack("i < n").gives(&["passed"]);
    pack("i <= n").gives(&["overrun"]);
    pack("i + 1 < n").gives(&["unwritten"]);
}

#[test]
fn an_f8e4m3_has_numbers_where_other_floats_have_infinity() {
    let spec = spec("dtype = \"f8e4m3\", allow = [\"nan\", \"subnormal\"]", "\"x\"");
    let decode = |is_nan: &str, min_exponent: &str| {
        let fields = "int e = x[i] >> 3 & 15, m = x[i] & 7;";
        let value =
            format!("{is_nan} ? NAN : ldexpf(e ? m + 8 : m, (e ? e : {min_exponent}) - 10) * (x[i] >> 7 ? -1 : 1)");
        Project::of(&spec, &format!("void f(uint8_t *x, float *y, int n) {{ {EACH} {{ {fields} y[i] = {value}; }} }}"))
            .test()
    };
    decode("e == 15 && m == 7", "1").gives(&["passed"]);
    decode("e == 15", "1").gives(&["nonfinite"]);
    decode("e == 15 && m == 7", "0").gives(&["accuracy"]);
}

#[test]
#[ignore = "needs a C++ compiler and NVRTC"]
fn cuda_has_types_for_the_8_bit_floats() {
    let spec = r#"dtypes = ["f8e4m3", "f8e5m2"]
        [dims]
        n = { min = 1, max = 300 }
        [inputs]
        x = { shape = ["n"], allow = ["nan", "inf", "subnormal"] }
        scale = { shape = ["n"], dtype = "f32" }
        [outputs]
        y = "x * scale"
        [[kernel]]
        source = "k.cu"
        defines = { T = "T" }
        groups = ["n"]
        block = [1]
        args = ["x", "scale", "y"]"#;
    let source = "__global__ void f(const T *x, const float *scale, T *y) { int i = blockIdx.x; y[i] = T(float(x[i]) * scale[i]); }";
    let project = Project::new(&[("specs/op.toml", spec), ("specs/k.cu", source)]);
    project.kernspec("test --backend cuda-host --depth quick").gives(&["passed", "passed"]);
    project.kernspec("check --backend cuda").exits(0);
}
