// y[r] is the dot product of row r of a and of b, with one warp per row. The macro T is the element type.
// groups = ["cdiv(rows, 4)"], block = [32, 4], args = ["a", "b", "y", "i32(rows)", "i32(cols)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Arithmetic is in float, or in double if T is double.
template <typename Element> struct Widened { using Type = float; };
template <> struct Widened<double> { using Type = double; };
using Real = Widened<T>::Type;

extern "C" __global__ void dot(const T* __restrict__ a, const T* __restrict__ b, T* __restrict__ y, int rows,
                               int cols) {
    const size_t row = size_t(blockIdx.x) * blockDim.y + threadIdx.y;
    // All lanes of a warp return together, so the shuffles below never miss a lane.
    if (row >= size_t(rows)) return;

    Real total = 0;
    for (int col = threadIdx.x; col < cols; col += 32) total += Real(a[row * cols + col]) * Real(b[row * cols + col]);
    for (int span = 16; span > 0; span /= 2) total += __shfl_down_sync(0xffffffffu, total, span);
    if (threadIdx.x == 0) y[row] = T(total);
}
