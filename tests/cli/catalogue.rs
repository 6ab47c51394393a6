//! Tests of users' kernels for catalogue operations.

use crate::{Project, snapshot};

const ATTENTION: &str = "
void attend(const float *q, const float *k, const float *v, float *y, int heads, int q_len, int kv_len, int d, int causal, float scale) {
    for (int h = 0; h < heads; h++) for (int i = 0; i < q_len; i++) {
        float *out = y + (h * q_len + i) * d, largest = -INFINITY, total = 0;
        for (int c = 0; c < d; c++) out[c] = 0;
        for (int j = 0; j < kv_len && !(causal && j > i); j++) {
            float score = 0;
            for (int c = 0; c < d; c++) score += q[(h * q_len + i) * d + c] * k[(h * kv_len + j) * d + c];
            float next = fmaxf(largest, score *= scale), fade = expf(largest - next), weight = expf(score - next);
            for (int c = 0; c < d; c++) out[c] = out[c] * fade + weight * v[(h * kv_len + j) * d + c];
            total = total * fade + weight;
            largest = next;
        }
        for (int c = 0; c < d; c++) out[c] /= total;
    }
}";

#[test]
fn an_op_and_one_kernel_table_test_an_attention_kernel() {
    let spec = r#"op = "attention.sdpa"
        [[kernel]]
        source = "kernel.c"
        args = ["q", "k", "v", "y", "i32(batch * heads)", "i32(q_len)", "i32(kv_len)", "i32(head_dim)", "i32(causal)", "f32(scale)"]"#;
    Project::of(spec, ATTENTION).test().gives(&["passed"]);
    for (right, wrong) in [("j > i", "j > i + 1"), ("total * fade", "total")] {
        Project::of(spec, &ATTENTION.replace(right, wrong)).kernspec("test --depth quick").gives(&["accuracy"]);
    }
}

#[test]
fn an_alias_works_wherever_an_operation_id_does() {
    let project =
        Project::new(&[("relu.c", "void relu(const float *x, float *y, int n) { while (n--) y[n] = x[n]; }")]);
    let listing = project.kernspec("list --builtin --backend cpu-scalar --filter bench.metric.f1 --filter ReLU::f32");
    listing.record(&snapshot!());
    assert!(!listing.text.contains("leaky") && !listing.text.contains("relu::f16"), "{}", listing.text);
    project.kernspec("new relu.c --op ReLU").exits(0);
    assert!(project.read("specs/relu.toml").contains("op = \"activation.relu\""));
    project.edit("specs/relu.toml", "op = \"activation.relu\"", "op = \"ReLU\"");
    assert_eq!(project.kernspec("test --depth quick").exits(1).report["trials"][0]["op"], "activation.relu");
}
