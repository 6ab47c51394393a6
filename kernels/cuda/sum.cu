// y[r] is the sum of row r of x. The macro T is the element type.
// groups = ["rows"], block = [256], args = ["x", "y", "i32(cols)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Arithmetic is in float, or in double if T is double.
template <typename Element> struct Widened { using Type = float; };
template <> struct Widened<double> { using Type = double; };
using Real = Widened<T>::Type;

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;

extern "C" __global__ void __launch_bounds__(THREADS) sum(const T* __restrict__ x, T* __restrict__ y, int cols) {
    __shared__ Real partials[WARPS];
    x += size_t(blockIdx.x) * cols;
    Real total = 0;
    for (int col = threadIdx.x; col < cols; col += THREADS) total += Real(x[col]);

    for (int span = 16; span > 0; span /= 2) total += __shfl_down_sync(0xffffffffu, total, span);
    if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < WARPS; warp++) total += partials[warp];
        y[blockIdx.x] = T(total);
    }
}
