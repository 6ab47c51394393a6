// y[rows, out_features] = x[rows, in_features] * transpose(weight[out_features, in_features]) + bias.
// The macro T is the element type, of 32 bits or fewer.
// groups = ["cdiv(out_features, 16)", "cdiv(rows, 16)"], block = [8, 8],
// args = ["x", "weight", "bias", "y", "i32(rows)", "i32(in_features)", "i32(out_features)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// A block computes TILE x TILE outputs, DEPTH input features at a time. Each thread computes SHARE x SHARE of them.
constexpr int TILE = 16;
constexpr int SIDE = 8;
constexpr int SHARE = TILE / SIDE;
constexpr int DEPTH = SIDE * SIDE;

// Rows are padded to an odd length, so that reading a column causes no bank conflicts.
using Tile = float[TILE][DEPTH + 1];

// Each thread copies one column, so that a warp's reads are coalesced. Elements outside the matrix are zero.
__device__ void load_tile(Tile& tile, const T* __restrict__ matrix, int rows, int cols, int top, int left) {
    const int own = threadIdx.y * SIDE + threadIdx.x, col = left + own;
    for (int i = 0; i < TILE; i++) {
        tile[i][own] = top + i < rows && col < cols ? float(matrix[size_t(top + i) * cols + col]) : 0.0f;
    }
}

extern "C" __global__ void __launch_bounds__(SIDE * SIDE)
linear(const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias, T* __restrict__ y, int rows,
       int in_features, int out_features) {
    __shared__ Tile x_tile;
    __shared__ Tile weight_tile;
    const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;

    float totals[SHARE * SHARE] = {};
    for (int depth = 0; depth < in_features; depth += DEPTH) {
        load_tile(x_tile, x, rows, in_features, top, depth);
        load_tile(weight_tile, weight, out_features, in_features, left, depth);
        __syncthreads();
        const int inputs = min(DEPTH, in_features - depth);
        for (int input = 0; input < inputs; input++) {
#pragma unroll
            for (int i = 0; i < SHARE * SHARE; i++) {
                const float value = x_tile[threadIdx.y + i / SHARE * SIDE][input];
                totals[i] += value * weight_tile[threadIdx.x + i % SHARE * SIDE][input];
            }
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < SHARE * SHARE; i++) {
        const int row = top + threadIdx.y + i / SHARE * SIDE, output = left + threadIdx.x + i % SHARE * SIDE;
        if (row >= rows || output >= out_features) continue;
        y[size_t(row) * out_features + output] = T(totals[i] + float(bias[output]));
    }
}
