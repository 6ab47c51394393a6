// y = x / sqrt(mean(x * x) + eps) * weight in each row. The macro T is the element type, of 32 bits or fewer.
// groups = ["rows"], block = [64], args = ["x", "weight", "y", "i32(cols)", "f32(eps)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int THREADS = 64;

extern "C" __global__ void __launch_bounds__(THREADS)
rmsnorm(const T* __restrict__ x, const T* __restrict__ weight, T* __restrict__ y, int cols, float eps) {
    __shared__ float warp_squares[THREADS / 32];
    const size_t start = size_t(blockIdx.x) * cols;

    float squares = 0;
    for (int col = threadIdx.x; col < cols; col += THREADS) {
        const float value = float(x[start + col]);
        squares += value * value;
    }
    for (int span = 16; span > 0; span /= 2) squares += __shfl_down_sync(0xffffffffu, squares, span);
    if (threadIdx.x % 32 == 0) warp_squares[threadIdx.x / 32] = squares;
    __syncthreads();

    float total = 0;
    for (const float part : warp_squares) total += part;
    const float scale = rsqrtf(total / cols + eps);
    for (int col = threadIdx.x; col < cols; col += THREADS) {
        y[start + col] = T(float(x[start + col]) * scale * float(weight[col]));
    }
}
