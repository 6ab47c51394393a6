//! Calls the built-in CPU kernels with a case's tensors.

use half::{bf16, f16};
use kernspec_kernels::{
    self as kernels, Adam, AdamState, Addend, Attention, Conv2d, Cpu, Float, Linear, MaxPool2d, Rope,
};
use kernspec_oracles::dtype::Dtype;

use super::{Call, Element};
use crate::backend::{FaultKind, Result};

type Builtin = fn(Cpu, &Call);

/// A generic function's name, and its instance for each element type.
macro_rules! instances {
    ($function:ident: $($type:ident)*) => {
        (concat!("builtin::", stringify!($function)), &[$((stringify!($type), $function::<$type>)),*])
    };
}

pub const FUNCTIONS: &[(&str, &[(&str, Builtin)])] = &[
    instances!(adam: f32 bf16),
    instances!(add: f64 f32 f16 bf16 i32 u32 i8),
    instances!(conv2d: f64 f32 f16 bf16),
    instances!(dot: f64 f32 f16 bf16),
    instances!(fused: f32 f16 bf16),
    instances!(gelu: f64 f32 f16 bf16),
    instances!(int4_matmul: f32 f16 bf16),
    instances!(layernorm: f64 f32 f16 bf16),
    instances!(linear: f32 f16 bf16),
    instances!(matmul: f64 f32 f16 bf16),
    instances!(max_pool2d: f32 f16 bf16),
    instances!(pospop: u8 u16 u32 u64),
    instances!(rmsnorm: f32 f16 bf16),
    instances!(rope: f32 f16 bf16),
    instances!(sdpa: f32 f16 bf16),
    instances!(softmax: f64 f32 f16 bf16),
    instances!(sum: f64 f32 f16 bf16),
];

pub fn find(name: &str, dtype: Dtype) -> Result<Option<Builtin>> {
    let Some((_, instances)) = FUNCTIONS.iter().find(|(known, _)| *known == name) else { return Ok(None) };
    let instance = instances.iter().find(|(known, _)| *known == dtype.name());
    instance
        .map(|(_, function)| Some(*function))
        .ok_or(FaultKind::Build.because(format!("`{name}` does not take {dtype}")))
}

fn adam<T: Element + Float>(cpu: Cpu, call: &Call) {
    let [lr, beta1, beta2, eps, weight_decay] =
        ["lr", "beta1", "beta2", "eps", "weight_decay"].map(|name| call.param(name));
    let settings = Adam { lr, beta1, beta2, eps, weight_decay, step: call.dim("step") };
    let [param, exp_avg, exp_avg_sq] = ["param", "exp_avg", "exp_avg_sq"].map(|name| call.input(name));
    let now = AdamState { param, exp_avg, exp_avg_sq };
    let [param, exp_avg, exp_avg_sq] = ["param_next", "exp_avg_next", "exp_avg_sq_next"].map(|name| call.output(name));
    kernels::adam::<T>(cpu, &settings, call.input("grad"), now, AdamState { param, exp_avg, exp_avg_sq });
}

fn add<T: Element + Addend>(cpu: Cpu, call: &Call) {
    kernels::add::<T>(cpu, call.input("a"), call.input("b"), call.output("y"));
}

fn conv2d<T: Element + Float>(cpu: Cpu, call: &Call) {
    let shape = Conv2d {
        batch: call.dim("batch"),
        in_channels: call.dim("in_channels"),
        out_channels: call.dim("out_channels"),
        height: call.dim("height"),
        width: call.dim("width"),
        kernel_h: call.dim("kernel_h"),
        kernel_w: call.dim("kernel_w"),
        stride: call.dim("stride"),
        padding: call.dim("padding"),
        dilation: call.dim("dilation"),
        groups: call.dim("groups"),
    };
    kernels::conv2d::<T>(cpu, &shape, call.input("x"), call.input("weight"), call.input("bias"), call.output("y"));
}

fn dot<T: Element + Float>(cpu: Cpu, call: &Call) {
    kernels::dot::<T>(cpu, call.input("a"), call.input("b"), call.output("y"), call.dim("cols"));
}

fn fused<T: Element + Float>(cpu: Cpu, call: &Call) {
    kernels::fused::<T>(cpu, call.input("a"), call.input("b"), call.input("c"), call.output("y"));
}

fn gelu<T: Element + Float>(cpu: Cpu, call: &Call) {
    kernels::gelu::<T>(cpu, call.input("x"), call.output("y"));
}

fn int4_matmul<T: Element + Float<Real = f32>>(cpu: Cpu, call: &Call) {
    let (x, weight, scales) = (call.input("x"), call.input("weight"), call.input("scales"));
    kernels::int4_matmul::<T>(cpu, &linear_shape(call), x, weight, scales, call.output("y"), call.dim("block_size"));
}

fn layernorm<T: Element + Float>(cpu: Cpu, call: &Call) {
    let (x, weight, bias) = (call.input("x"), call.input("weight"), call.input("bias"));
    kernels::layernorm::<T>(cpu, x, weight, bias, call.output("y"), call.dim("cols"), call.param("eps"));
}

fn linear<T: Element + Float>(cpu: Cpu, call: &Call) {
    let (x, weight, bias) = (call.input("x"), call.input("weight"), call.input("bias"));
    kernels::linear::<T>(cpu, &linear_shape(call), x, weight, bias, call.output("y"));
}

fn linear_shape(call: &Call) -> Linear {
    Linear { rows: call.dim("rows"), in_features: call.dim("in_features"), out_features: call.dim("out_features") }
}

fn matmul<T: Element + Float>(cpu: Cpu, call: &Call) {
    let (m, n, k) = (call.dim("m"), call.dim("n"), call.dim("k"));
    kernels::matmul::<T>(cpu, call.input("a"), call.input("b"), call.output("c"), m, n, k);
}

fn max_pool2d<T: Element + Float>(cpu: Cpu, call: &Call) {
    let [height, width, kernel_size, stride, padding, dilation] =
        ["height", "width", "kernel_size", "stride", "padding", "dilation"].map(|name| call.dim(name));
    let (channels, ceil_mode) = (call.dim("batch") * call.dim("channels"), call.param("ceil_mode") != 0.0);
    let shape = MaxPool2d { channels, height, width, kernel_size, stride, padding, dilation, ceil_mode };
    kernels::max_pool2d::<T>(cpu, &shape, call.input("x"), call.output("y"));
}

fn pospop<T: Element + Into<u64>>(cpu: Cpu, call: &Call) {
    kernels::pospop::<T>(cpu, call.input("x"), call.output("y"));
}

fn rmsnorm<T: Element + Float>(cpu: Cpu, call: &Call) {
    kernels::rmsnorm::<T>(cpu, call.input("x"), call.input("weight"), call.output("y"), call.param("eps"));
}

fn rope<T: Element + Float>(cpu: Cpu, call: &Call) {
    let [seq_len, head_dim, offset] = ["seq_len", "head_dim", "offset"].map(|name| call.dim(name));
    let shape = Rope { seq_len, head_dim, interleaved: call.param("interleaved") != 0.0, offset };
    let (cos, sin) = (call.input("cos_table"), call.input("sin_table"));
    kernels::rope::<T>(cpu, &shape, call.input("x"), cos, sin, call.output("y"));
}

fn sdpa<T: Element + Float>(cpu: Cpu, call: &Call) {
    let [batch, heads, q_len, kv_len, head_dim] =
        ["batch", "heads", "q_len", "kv_len", "head_dim"].map(|name| call.dim(name));
    let (causal, scale) = (call.param("causal") != 0.0, call.param("scale"));
    let shape = Attention { heads: batch * heads, q_len, kv_len, head_dim, causal, scale };
    kernels::sdpa::<T>(cpu, &shape, call.input("q"), call.input("k"), call.input("v"), call.output("y"));
}

fn softmax<T: Element + Float>(cpu: Cpu, call: &Call) {
    kernels::softmax::<T>(cpu, call.input("x"), call.output("y"), call.dim("cols"));
}

fn sum<T: Element + Float>(cpu: Cpu, call: &Call) {
    kernels::sum::<T>(cpu, call.input("x"), call.output("y"), call.dim("cols"));
}
