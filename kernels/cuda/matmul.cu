// c[m, n] = a[m, k] * b[k, n], row-major. The macro T is the element type.
// groups = ["cdiv(n, 16)", "cdiv(m, 16)"], block = [16, 16], args = ["a", "b", "c", "i32(m)", "i32(n)", "i32(k)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Arithmetic is in float, or in double if T is double.
template <typename Element> struct Widened { using Type = float; };
template <> struct Widened<double> { using Type = double; };
using Real = Widened<T>::Type;

constexpr int TILE = 16;

extern "C" __global__ void __launch_bounds__(TILE * TILE)
matmul(const T* __restrict__ a, const T* __restrict__ b, T* __restrict__ c, int m, int n, int k) {
    __shared__ Real a_tile[TILE][TILE];
    __shared__ Real b_tile[TILE][TILE];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;

    Real total = 0;
    // Threads outside c must not return early: they load part of each tile, and must reach the barriers.
    for (int depth = 0; depth < k; depth += TILE) {
        a_tile[ty][tx] = row < m && depth + tx < k ? Real(a[size_t(row) * k + depth + tx]) : Real(0);
        b_tile[ty][tx] = col < n && depth + ty < k ? Real(b[size_t(depth + ty) * n + col]) : Real(0);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TILE; i++) total += a_tile[ty][i] * b_tile[i][tx];
        __syncthreads();
    }
    if (row < m && col < n) c[size_t(row) * n + col] = T(total);
}
