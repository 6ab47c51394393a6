//! Tensors with a `format`. `tests/gguf` holds the decoders against an outside source.

use crate::{Project, Snapshot};

/// Decodes an f16 with no help from the compiler or the CPU.
const HALF: &str = "#include <stdlib.h>\n#include <string.h>\n
static float half(const uint8_t* at) {
    int bits = at[0] | at[1] << 8, exponent = bits >> 10 & 31;
    float size = ldexpf((bits & 1023) + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
    return bits >> 15 ? -size : size;
}\n";

fn project(block: usize, tensors: &str, body: &str) -> Project {
    let spec = format!(
        "dims.n = {{ min = {block}, max = {}, multiple_of = {block} }}\n{tensors}\n\
         kernel = [{{ source = 'kernel.c', args = ['x', 'y', 'i32(n)'] }}]\n",
        3 * block
    );
    Project::of(&spec, &format!("{HALF}{body}"))
}

/// A kernel that runs `statement` for each element `i`, which is element `j` of the block at `b`.
fn decoder(format: &str, (block, bytes): (usize, usize), keys: &str, statement: &str) -> Project {
    let body = format!(
        "void decode(const uint8_t* x, float* y, int n) {{ for (int i = 0; i < n; i++) {{
            const uint8_t* b = x + i / {block} * {bytes}; int j = i % {block}; {statement} }} }}"
    );
    project(block, &format!("inputs.x = {{ shape = 'n', format = '{format}'{keys} }}\noutputs.y = 'x'"), &body)
}

fn quick(project: &Project, verdict: &str) {
    project.kernspec("test --depth quick").gives(&[verdict]);
}

#[test]
fn blocks_are_valid_and_their_stored_sums_are_exact() {
    let with_sum = "int sum = 0; for (int k = 0; k < 32; k++) sum += (int8_t)b[4 + k];
        if (b[4 + j] == 128 || half(b) < 0 || half(b + 2) != (double)half(b) * sum) abort();
        y[i] = half(b) * (int8_t)b[4 + j];";
    quick(&decoder("q8_1", (32, 36), "", with_sum), "passed");
    let with_sums = "float d; int16_t sum; memcpy(&d, b, 4); memcpy(&sum, b + 260 + j / 16 * 2, 2);
        for (int k = 0; k < 16; k++) sum -= (int8_t)b[4 + j / 16 * 16 + k];
        if (sum || b[4 + j] == 128) abort();
        y[i] = d * (int8_t)b[4 + j];";
    quick(&decoder("q8_K", (256, 292), "", with_sums), "passed");
}

#[test]
fn decoded_values_keep_to_the_range() {
    let statement =
        "y[i] = half(b) * (b[4 + j % 16] >> j / 16 * 4 & 15) + half(b + 2); if (y[i] < 1.2f || y[i] > 1.3f) abort();";
    quick(&decoder("q4_1", (32, 20), ", range = [1.2, 1.3]", statement), "passed");
}

#[test]
fn a_nibble_that_is_read_with_no_sign_or_from_another_block_fails() {
    let project = decoder("int4_g64", (64, 34), "", "y[i] = half(b) * (((b[2 + j / 2] >> j % 2 * 4 & 15) ^ 8) - 8);");
    quick(&project, "passed");
    project.edit("specs/kernel.c", "half(b) *", "half(x) *");
    quick(&project, "accuracy");
    project.edit("specs/kernel.c", "half(x) *", "half(b) *");
    project.edit("specs/kernel.c", "^ 8) - 8", "^ 0) - 0");
    quick(&project, "accuracy");
}

#[test]
fn int4_has_three_sizes_of_group() {
    let statement = "y[i] = half(b) * (((b[2 + j / 2] >> j % 2 * 4 & 15) ^ 8) - 8);";
    for values in [32, 128] {
        quick(&decoder(&format!("int4_g{values}"), (values, 2 + values / 2), "", statement), "passed");
    }
}

#[test]
fn strides_and_offsets_count_values() {
    let spec = "dims = { rows = [1, 3], n = [32, 96] }
        inputs.x = { shape = ['rows', 'n'], format = 'q8_0', layouts = ['padded', 'offset', 'any'] }
        outputs.y = 'x'
        kernel = [{ source = 'kernel.c', args = ['x', 'y', 'i32(rows)', 'i32(n)', 'i32(stride(x, 0))', 'i32(offset(x))'] }]";
    let body = "void decode(const uint8_t* x, float* y, int rows, int n, int pitch, int first) {
        for (int i = 0; i < rows * n; i++) {
            const uint8_t* b = x + (first + i / n * pitch + i % n) / 32 * 34;
            y[i] = half(b) * (int8_t)b[2 + i % 32];
        } }";
    let project = Project::of(spec, &format!("{HALF}{body}"));
    quick(&project, "passed");
    project.edit("specs/kernel.c", "* pitch", "* n");
    project.kernspec("test --depth quick").exits(1);
}

const OWN: &str = "
[formats.mine]
values = 16
bytes = 9
decode = 'd * (q - z)'
fields.d = { dtype = 'f16', byte = 0, from = '(maximum(high, 0) - minimum(low, 0)) / 7' }
fields.z = { bits = 3, byte = 2, from = 'where(d == 0, 0, -low / d)' }
fields.q = { count = 16, bits = 3, byte = '3 + 3 * i // 8', shift = '3 * i % 8' }
";

fn own_format() -> Project {
    let statement = "uint64_t bits = 0; memcpy(&bits, b + 3, 6); y[i] = half(b) * ((int)(bits >> 3 * j & 7) - b[2]);";
    let project = decoder("mine", (16, 9), "", statement);
    project.append("specs/op.toml", OWN);
    project
}

#[test]
fn a_spec_declares_a_format_whose_quants_straddle_bytes() {
    let project = own_format();
    quick(&project, "passed");
    project.edit("specs/kernel.c", "- b[2]", "- 4");
    quick(&project, "accuracy");
}

#[test]
fn mistakes_in_formats() {
    let snapshot = crate::snapshot!();
    let refuse = |snapshot: &Snapshot, old, new| {
        let project = own_format();
        project.edit("specs/op.toml", old, new);
        project.kernspec("check").exits(2).record(snapshot);
    };
    for (old, new) in [
        ("format = 'mine'", "format = 'q4_k'"),
        ("format = 'mine'", "format = 'mine', dtype = 'f16'"),
        ("format = 'mine'", "format = 'mine', layouts = 'transposed'"),
        ("format = 'mine'", "format = 'mine', layouts = [{ strides = [2] }]"),
        ("multiple_of = 16", "multiple_of = 8"),
        ("bytes = 9", "bytes = 8"),
        ("byte = 2", "byte = 1"),
        ("3 * i // 8", "3 * i / 8"),
        ("d * (q - z)", "d * q * q"),
        ("d * (q - z)", "d * (q - zero)"),
        (", from = 'where(d == 0, 0, -low / d)'", ""),
    ] {
        refuse(&snapshot, old, new);
    }
}

#[test]
fn a_quantiser_is_held_to_its_scale_its_rounding_and_its_sums() {
    let body = "void quantise(const float* x, uint8_t* y, int n) {
        for (; n > 0; n -= 256, x += 256, y += 292) {
            float peak = 0; int16_t sums[16] = {0};
            for (int j = 0; j < 256; j++) if (fabsf(x[j]) > fabsf(peak)) peak = x[j];
            float d = peak / -127;
            for (int j = 0; j < 256; j++) sums[j / 16] += (int8_t)(y[4 + j] = (int8_t)(d ? rintf(x[j] / d) : 0));
            memcpy(y, &d, 4); memcpy(y + 260, sums, 32);
        } }";
    let tensors = "inputs.x.shape = 'n'\noutputs.y = { value = 'x', format = 'q8_K' }";
    quick(&project(256, tensors, body), "passed");
    for (old, new, phrase) in [
        ("rintf", "truncf", "another quant is nearer"),
        ("-127", "-126", "`d` is not what the format's quantiser gives"),
        ("sums[j / 16]", "sums[j % 16]", "`bsums` is not the sum of the quants"),
    ] {
        project(256, tensors, &body.replace(old, new))
            .kernspec("test --depth quick")
            .gives(&["accuracy"])
            .says(&[phrase]);
    }
}

#[test]
fn a_16_bit_kernel_may_round_what_it_decodes() {
    let body = "static float narrow(float x) {
            uint32_t bits; memcpy(&bits, &x, 4); bits = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000; memcpy(&x, &bits, 4); return x;
        }
        void sums(const uint8_t* x, uint16_t* y, int n) { for (int i = 0; i < n; i += 4) {
            const uint8_t* b = x + i / 32 * 34; float sum = 0; uint32_t bits;
            for (int j = i % 32; j < i % 32 + 4; j++) sum += narrow(half(b) * (int8_t)b[2 + j]);
            sum = narrow(sum); memcpy(&bits, &sum, 4); y[i / 4] = bits >> 16;
        } }";
    let tensors =
        "dtypes = 'bf16'\ninputs.x = { shape = 'n', format = 'q8_0' }\noutputs.y = 'sum(reshape(x, [-1, 4]), axis=1)'";
    let run = project(32, tensors, body).kernspec("test --depth quick");
    assert_eq!(run.gives(&["passed"]).report["trials"][0]["rounding_sites"][0], "d * q");
}

#[test]
fn a_searched_format_takes_any_scale_whose_error_is_small() {
    let body = "void quantise(const float* x, uint8_t* y, int n) {
        for (; n > 0; n -= 16, x += 16, y += 20) {
            float d = 0;
            for (int j = 0; j < 16; j++) d = fmaxf(d, fabsf(x[j]) / 120);
            for (int j = 0; j < 16; j++) y[4 + j] = (int8_t)(d ? rintf(x[j] / d) : 0);
            memcpy(y, &d, 4);
        } }";
    let tensors = "inputs.x = { shape = 'n', fills = 'normal' }
        outputs.y = { value = 'x', format = 'mine' }
        formats.mine = { values = 16, bytes = 20, searched = true, decode = 'd * q', fields = { d = { dtype = 'f32', byte = 0, \
        from = 'abs(peak) / 127' }, q = { count = 16, dtype = 'i8', byte = '4 + i' } } }";
    quick(&project(16, tensors, body), "passed");
    let coarse = project(16, tensors, &body.replace("120", "30"));
    coarse.kernspec("test --depth quick").gives(&["accuracy"]).says(&["leave too large an error"]);
    let one_bit = project(16, tensors, &body.replace("memcpy", "y[9] ^= 1; memcpy"));
    one_bit.kernspec("test --depth quick").gives(&["accuracy"]).says(&["y[5] decodes to", "another quant is nearer"]);
}
