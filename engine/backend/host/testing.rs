//! Sources, buffers and launches for the tests of the C, CUDA and OpenCL backends.

use bytemuck::Pod;
use kernspec_oracles::dtype::Dtype;

use crate::backend::{Argument, Buffer, Launch, Pass, Result, Value};
use crate::language::{ArgumentType, CUDA, Entry, FastMath, Language, Signature, Source};

const GUARD: usize = 1024;

/// A PyTorch extension, which both CUDA backends must build unchanged.
pub const FOR_NVCC: &str = r#"
#include <cuda_runtime.h>
#ifdef CUDA_VERSION
#error "Only cuda.h defines this, and PyTorch's headers include that."
#endif
#include <torch/extension.h>
#if CUDA_VERSION >= 11080 && CUDA_VERSION == CUDART_VERSION
constexpr int TENSOR_MAP_BYTES = sizeof(CUtensorMap);
#endif
#include <algorithm>
#include <assert.h>
#include <cfloat>
#include <chrono>
#include <cublas_v2.h>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <limits>
#include <stdio.h>
#include <vector>
#define INLINE __device__ __forceinline__
#define CHECK(call) do { if ((call) != cudaSuccess) exit(1); } while (0)
#define BIND(name) void name(torch::Tensor x) { \
    scale<<<1, 1>>>(x.data_ptr<float>(), 1); }
using namespace std;
using namespace std::chrono;
namespace ops {
constexpr float LOWEST = -INFINITY;
constexpr int twice(int x) { return 2 * x; }
struct Pair { float a, b; };
INLINE Pair operator-(Pair p) { return {-p.a, -p.b}; }
INLINE float clip(float x) { return std::max(x, (-Pair{FLT_MAX, __half(x) + __half(x)}).a); }
__global__ void scale(float* x, uint32_t n) {
    assert(n < INT_MAX);
    const uint i = std::min(size_t(threadIdx.x), max(uint64_t(TENSOR_MAP_BYTES), sizeof n));
    const float top = std::numeric_limits<float>::infinity();
    x[i] = clip(x[i]) * std::exp(M_PI) / sqrt(n) + twice(1) + fminf(top, LOWEST) + (std::isnan(x[0]) ? NAN : 0);
    printf("}%lld", (long long)int64_t(n));
}
static void reference(std::vector<float>& x) { for (auto& each : x) each = rand(); }
}
static struct Timer { cudaEvent_t start; Timer() { cudaEventCreate(&start); } } timer;
torch::Tensor scale(torch::Tensor x);
BIND(bound)
template <typename T = float> void launch(T* x) { constexpr int N = 1'024; ops::scale<<<1, N>>>(x, N); }
int main() { float* x; CHECK(cudaMalloc(&x, 4)); launch(x); std::cout << '}' << std::endl; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("scale", &scale); }
"#;

pub fn source(language: Language, text: &str, entry: Option<&str>, arguments: Option<&[ArgumentType]>) -> Source {
    Source {
        language,
        path: "my \"kérnels\"/k".to_owned(),
        text: text.to_owned(),
        entries: vec![Entry { arguments: arguments.map(Vec::from), ..Entry::new(entry, Dtype::F32) }],
        defines: Vec::new(),
        options: Vec::new(),
        include: Vec::new(),
        launcher: None,
        is_tiled: false,
    }
}

pub fn buffer<T: Pod>(name: &str, dtype: Dtype, values: &[T]) -> Buffer {
    let mut bytes = [&[0; GUARD], bytemuck::cast_slice(values)].concat();
    let end = bytes.len();
    bytes.resize(end.next_multiple_of(256) + GUARD, 0);
    let (shape, strides) = (vec![values.len()], vec![1]);
    Buffer {
        name: name.to_owned(),
        dtype,
        shape,
        strides,
        offset: 0,
        start: GUARD,
        end,
        reads_past: 0,
        role: Default::default(),
        bytes: bytes.into(),
    }
}

pub fn values<T: Pod>(buffer: &Buffer) -> Vec<T> {
    bytemuck::pod_collect_to_vec(&buffer.bytes[buffer.start..buffer.end])
}

/// One pass that takes the first `buffers` buffers, then these `int`s.
pub fn launch(variant: u32, groups: u64, block: u64, buffers: usize, scalars: &[i32]) -> Launch {
    let scalars = scalars.iter().map(|value| Value::Scalar { dtype: Dtype::I32, bytes: value.to_le_bytes().to_vec() });
    let values = (0..buffers).map(Value::Buffer).chain(scalars);
    let arguments = values.map(|value| Argument { name: String::new(), value }).collect();
    let pass = Pass { entry: None, groups: [groups, 1, 1], block: Some([block, 1, 1]), axes: 1, shared: 0, arguments };
    Launch { passes: vec![pass], variant, ..Launch::default() }
}

/// Checks that a CUDA backend finds fast math only where the entry point reaches it.
pub fn check_cuda_fast_math(build: impl Fn(&Source) -> Result<Vec<Signature>>) {
    let folder = tempfile::tempdir().unwrap();
    let header = "__device__ __noinline__ inline float quick(float x) { return __logf(x); }";
    std::fs::write(folder.path().join("quick.cuh"), header).unwrap();
    let text = "#include \"quick.cuh\"
        template <int MODE> __global__ void k(float* y) {
        #if 0
            *y = __sinf(*y);
        #endif
            *y = MODE == 1 ? quick(*y) : MODE == 2 ? __tanhf(*y) : cbrtf(__expf(*y)) + logf(*y);
        }
        __global__ void other(float* y) { __sincosf(*y, y, y + 1); }";
    for (entry, option, math, tanh) in [
        ("k<0>", "-Dno_fast_math", false, false),
        ("k<1>", "-O3", true, false),
        ("k<2>", "-O3", false, true),
        ("other", "-O3", true, false),
        ("k<0>", "--use_fast_math", true, true),
    ] {
        let (include, options) = (vec![folder.path().into()], vec![option.into()]);
        let source = Source { include, options, ..source(CUDA, text, Some(entry), None) };
        assert_eq!(build(&source).unwrap()[0].fast_math, FastMath { math, tanh, ..FastMath::NONE }, "{entry} {option}");
    }
}
