//! The source text of the device kernels, embedded because a package cannot include another's files.

macro_rules! embed {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../", $path)))),*]
    };
}

/// This crate's Rust sources, concatenated. A certificate records their digest.
pub const RUST: &str = include_str!(concat!(env!("OUT_DIR"), "/rust.txt"));

/// Device sources by path under `kernels/`.
pub const SOURCES: &[(&str, &str)] = embed![
    "cuda/adam.cu",
    "cuda/add.cu",
    "cuda/conv2d.cu",
    "cuda/dot.cu",
    "cuda/fused.cu",
    "cuda/gelu.cu",
    "cuda/int4_matmul.cu",
    "cuda/layernorm.cu",
    "cuda/linear.cu",
    "cuda/matmul.cu",
    "cuda/max_pool2d.cu",
    "cuda/rmsnorm.cu",
    "cuda/rope.cu",
    "cuda/sdpa.cu",
    "cuda/softmax.cu",
    "cuda/sum.cu",
    "opencl/adam.cl",
    "opencl/add.cl",
    "opencl/conv2d.cl",
    "opencl/dot.cl",
    "opencl/fused.cl",
    "opencl/gelu.cl",
    "opencl/int4_matmul.cl",
    "opencl/layernorm.cl",
    "opencl/linear.cl",
    "opencl/matmul.cl",
    "opencl/max_pool2d.cl",
    "opencl/rmsnorm.cl",
    "opencl/rope.cl",
    "opencl/sdpa.cl",
    "opencl/softmax.cl",
    "opencl/sum.cl",
    "wgsl/adam.wgsl",
    "wgsl/add.wgsl",
    "wgsl/conv2d.wgsl",
    "wgsl/dot.wgsl",
    "wgsl/fused.wgsl",
    "wgsl/gelu.wgsl",
    "wgsl/int4_matmul.wgsl",
    "wgsl/layernorm.wgsl",
    "wgsl/linear.wgsl",
    "wgsl/matmul.wgsl",
    "wgsl/max_pool2d.wgsl",
    "wgsl/rmsnorm.wgsl",
    "wgsl/rope.wgsl",
    "wgsl/sdpa.wgsl",
    "wgsl/softmax.wgsl",
    "wgsl/sum.wgsl",
];
