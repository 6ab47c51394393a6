// The softmax of each row of x. The macro T is the element type.
// groups = ["rows"], block = [256], args = ["x", "y", "i32(cols)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Arithmetic is in float, or in double if T is double.
template <typename Element> struct Widened { using Type = float; };
template <> struct Widened<double> { using Type = double; };
using Real = Widened<T>::Type;

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;

// Reduces `value` over the thread block, and returns the result to every thread.
template <typename Combine> __device__ Real block_reduce(Real value, Combine combine) {
    __shared__ Real partials[WARPS];
    for (int span = 16; span > 0; span /= 2) value = combine(value, __shfl_xor_sync(0xffffffffu, value, span));
    if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
    __syncthreads();
    Real result = partials[0];
    for (int warp = 1; warp < WARPS; warp++) result = combine(result, partials[warp]);
    // No thread may overwrite the shared array until every thread has read it.
    __syncthreads();
    return result;
}

extern "C" __global__ void __launch_bounds__(THREADS) softmax(const T* __restrict__ x, T* __restrict__ y, int cols) {
    x += size_t(blockIdx.x) * cols;
    y += size_t(blockIdx.x) * cols;

    // The bits of minus infinity, since NVRTC has no <math.h> to define INFINITY.
    Real largest = __uint_as_float(0xff800000u);
    for (int col = threadIdx.x; col < cols; col += THREADS) largest = fmax(largest, Real(x[col]));
    largest = block_reduce(largest, [](Real a, Real b) { return fmax(a, b); });

    Real total = 0;
    for (int col = threadIdx.x; col < cols; col += THREADS) total += exp(Real(x[col]) - largest);
    total = block_reduce(total, [](Real a, Real b) { return a + b; });

    // The exponentials are recomputed, because storing them in y would round them twice when T is narrow.
    for (int col = threadIdx.x; col < cols; col += THREADS) y[col] = T(exp(Real(x[col]) - largest) / total);
}
