// Attention of q[batch, heads, q_len, head_dim] over k and v[batch, heads, kv_len, head_dim], for head_dim up to 128.
// The softmax is online: keys are loaded a tile at a time, and the running sums are rescaled to each new maximum score.
// The macro T is the element type, of 32 bits or fewer.
// groups = ["cdiv(q_len, 8)", "batch * heads"], block = [8, 8],
// args = ["q", "k", "v", "y", "i32(q_len)", "i32(kv_len)", "i32(head_dim)", "i32(causal)", "f32(scale)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int MAX_HEAD_DIM = 128;
// A block computes QUERIES queries. A query's LANES threads split a tile's keys between them, and then the features.
constexpr int QUERIES = 8;
constexpr int LANES = 8;
constexpr int KEYS = 32;

// Rows are padded to an odd length, so that reading a column causes no bank conflicts.
using Row = float[MAX_HEAD_DIM + 1];

__device__ void load_rows(Row* tile, const T* __restrict__ source, int rows, int head_dim) {
    for (int row = threadIdx.y; row < rows; row += QUERIES) {
        for (int i = threadIdx.x; i < head_dim; i += LANES) tile[row][i] = float(source[row * head_dim + i]);
    }
}

extern "C" __global__ void __launch_bounds__(QUERIES * LANES)
sdpa(const T* __restrict__ q, const T* __restrict__ k, const T* __restrict__ v, T* __restrict__ y, int q_len,
     int kv_len, int head_dim, int causal, float scale) {
    __shared__ Row q_tile[QUERIES];
    __shared__ Row k_tile[KEYS];
    __shared__ Row v_tile[KEYS];
    __shared__ float scores[QUERIES][KEYS + 1];
    const int lane = threadIdx.x, slot = threadIdx.y, first_query = blockIdx.x * QUERIES, query = first_query + slot;
    const size_t q_start = (size_t(blockIdx.y) * q_len + first_query) * head_dim;
    load_rows(q_tile, q + q_start, min(QUERIES, q_len - first_query), head_dim);

    // Threads past the last query attend to no key, but they load part of each tile, and must reach the barriers.
    const int visible = query >= q_len ? 0 : causal ? min(kv_len, query + 1) : kv_len;
    const int visible_to_block = causal ? min(kv_len, first_query + QUERIES) : kv_len;
    // The bits of minus infinity, since NVRTC has no <math.h> to define INFINITY.
    float largest = __uint_as_float(0xff800000u), total = 0, sums[MAX_HEAD_DIM / LANES] = {};

    for (int first_key = 0; first_key < visible_to_block; first_key += KEYS) {
        const size_t kv_start = (size_t(blockIdx.y) * kv_len + first_key) * head_dim;
        load_rows(k_tile, k + kv_start, min(KEYS, visible_to_block - first_key), head_dim);
        load_rows(v_tile, v + kv_start, min(KEYS, visible_to_block - first_key), head_dim);
        __syncthreads();

        const int keys = min(KEYS, visible - first_key);
        for (int key = lane; key < keys; key += LANES) {
            float product = 0;
            for (int i = 0; i < head_dim; i++) product += q_tile[slot][i] * k_tile[key][i];
            scores[slot][key] = product * scale;
        }
        __syncthreads();

        const float previous = largest;
        for (int key = 0; key < keys; key++) largest = fmaxf(largest, scores[slot][key]);
        if (largest > previous) {
            const float shrink = expf(previous - largest);
            total *= shrink;
            for (float& sum : sums) sum *= shrink;
        }
        for (int key = 0; key < keys; key++) {
            const float weight = expf(scores[slot][key] - largest);
            total += weight;
            // A constant trip count lets the compiler keep `sums` in registers.
#pragma unroll
            for (int part = 0; part < MAX_HEAD_DIM / LANES; part++) {
                if (part * LANES + lane < head_dim) sums[part] += weight * v_tile[key][part * LANES + lane];
            }
        }
        __syncthreads();
    }

#pragma unroll
    for (int part = 0; part < MAX_HEAD_DIM / LANES; part++) {
        const int feature = part * LANES + lane;
        if (query < q_len && feature < head_dim) y[q_start + slot * head_dim + feature] = T(sums[part] / total);
    }
}
