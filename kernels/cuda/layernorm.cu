// y = (x - mean) / sqrt(variance + eps) * weight + bias in each row, with the biased variance.
// The macro T is the element type.
// groups = ["rows"], block = [256], args = ["x", "weight", "bias", "y", "i32(cols)", "f32(eps)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Arithmetic is in float, or in double if T is double.
template <typename Element> struct Widened { using Type = float; };
template <> struct Widened<double> { using Type = double; };
using Real = Widened<T>::Type;

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;

// Sums `value` over the thread block, and returns the sum to every thread.
__device__ Real block_sum(Real value) {
    __shared__ Real partials[WARPS];
    for (int span = 16; span > 0; span /= 2) value += __shfl_down_sync(0xffffffffu, value, span);
    if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
    __syncthreads();
    Real total = 0;
    for (int warp = 0; warp < WARPS; warp++) total += partials[warp];
    // No thread may overwrite the shared array until every thread has read it.
    __syncthreads();
    return total;
}

extern "C" __global__ void __launch_bounds__(THREADS)
layernorm(const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias, T* __restrict__ y,
          int cols, float eps) {
    x += size_t(blockIdx.x) * cols;
    y += size_t(blockIdx.x) * cols;

    Real total = 0;
    for (int col = threadIdx.x; col < cols; col += THREADS) total += Real(x[col]);
    const Real mean = block_sum(total) / cols;

    // The variance takes a second pass, because E[x^2] - E[x]^2 cancels when the mean is large.
    Real squares = 0;
    for (int col = threadIdx.x; col < cols; col += THREADS) {
        const Real deviation = Real(x[col]) - mean;
        squares += deviation * deviation;
    }
    const Real scale = rsqrt(block_sum(squares) / cols + eps);

    for (int col = threadIdx.x; col < cols; col += THREADS) {
        y[col] = T((Real(x[col]) - mean) * scale * Real(weight[col]) + Real(bias[col]));
    }
}
