// y = x[rows, in_features] * transpose(weight[out_features, in_features] * scales), with one scale for each block_size
// weights. A word holds eight signed weights, lowest bits first, and block_size is a multiple of eight.
// The macro T is the element type, of 32 bits or fewer.
// groups = ["cdiv(out_features, 8)", "rows"], block = [8, 8],
// args = ["x", "weight", "scales", "y", "i32(in_features)", "i32(out_features)", "i32(block_size)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int PER_WORD = 8;
// The number of threads that compute one output together.
constexpr int LANES = 8;

extern "C" __global__ void int4_matmul(const T* __restrict__ x, const unsigned* __restrict__ weight,
                                       const T* __restrict__ scales, T* __restrict__ y, int in_features,
                                       int out_features, int block_size) {
    const int output = blockIdx.x * blockDim.y + threadIdx.y;
    x += size_t(blockIdx.y) * in_features;

    // Threads past the last output must not return early, because the shuffles' mask names every lane of the warp.
    const int end = output < out_features ? in_features : 0;
    float total = 0;
    for (int input = threadIdx.x * PER_WORD; input < end; input += LANES * PER_WORD) {
        const size_t place = size_t(output) * in_features + input;
        const unsigned word = weight[place / PER_WORD];
        float unscaled = 0;
#pragma unroll
        for (int i = 0; i < PER_WORD; i++) {
            const int nibble = word >> 4 * i & 15;
            unscaled += float(x[input + i]) * float((nibble ^ 8) - 8);
        }
        total += unscaled * float(scales[place / block_size]);
    }

    for (int span = LANES / 2; span > 0; span /= 2) total += __shfl_xor_sync(0xffffffffu, total, span);
    if (threadIdx.x == 0 && output < out_features) y[size_t(blockIdx.y) * out_features + output] = T(total);
}
