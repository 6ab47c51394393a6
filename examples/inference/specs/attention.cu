// Decode attention: one new token for each sequence, against its KV cache. Each thread block computes one query head.
#include <cuda_fp16.h>
#include <math.h>

constexpr int WARPS = 4;
constexpr int PER_LANE = 4;  // 32 lanes hold a head of up to 128 values

extern "C" __global__ void attention(const float* q, const __half* k_cache, const __half* v_cache, const int* seq_len,
                                     float* out, int heads, int kv_heads, int capacity, int d) {
    __shared__ float warp_max[WARPS], warp_sum[WARPS], warp_acc[WARPS][32 * PER_LANE];
    const int h = blockIdx.x, b = blockIdx.y, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int kv = h / (heads / kv_heads);
    const int len = seq_len[b];
    const float* query = q + (b * heads + h) * d;
    const float scale = rsqrtf((float)d);

    // Each warp keeps an online softmax over every fourth token.
    float m = -INFINITY, sum = 0.0f, acc[PER_LANE] = {};
    for (int t = warp; t < len; t += WARPS) {
        const size_t row = (((size_t)b * kv_heads + kv) * capacity + t) * d;
        float s = 0.0f;
        for (int i = lane; i < d; i += 32) s += query[i] * __half2float(k_cache[row + i]);
        for (int step = 16; step > 0; step /= 2) s += __shfl_xor_sync(0xffffffff, s, step);
        s *= scale;
        const float top = fmaxf(m, s), rescale = expf(m - top), p = expf(s - top);
        sum = sum * rescale + p;
        for (int j = 0; j < PER_LANE; j++) {
            const int i = lane + 32 * j;
            if (i < d) acc[j] = acc[j] * rescale + p * __half2float(v_cache[row + i]);
        }
        m = top;
    }
    if (lane == 0) warp_max[warp] = m, warp_sum[warp] = sum;
    for (int j = 0; j < PER_LANE; j++) warp_acc[warp][lane + 32 * j] = acc[j];
    __syncthreads();

    // A warp that saw no token has a maximum of -inf, and so a weight of zero.
    const int i = threadIdx.x;
    if (i >= d) return;
    float top = -INFINITY, total = 0.0f, value = 0.0f;
    for (int w = 0; w < WARPS; w++) top = fmaxf(top, warp_max[w]);
    for (int w = 0; w < WARPS; w++) {
        const float weight = expf(warp_max[w] - top);
        total += weight * warp_sum[w];
        value += weight * warp_acc[w][i];
    }
    out[(b * heads + h) * d + i] = value / total;
}
