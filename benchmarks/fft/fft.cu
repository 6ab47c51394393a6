// A four-step FFT. x is viewed as a matrix [2^high, 2^low], of at most 1024 a side. In `columns`, each thread block
// transforms one column in shared memory and applies the twiddle factors. In `rows`, each transforms one row.

__device__ float2 times(float2 a, float2 b) { return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Reads 2^bits elements that lie `stride` apart, and returns their transform. `roots` holds 2^all twiddle factors.
__device__ const float2* transform(const float2* from, unsigned stride, const float2* roots, unsigned all, unsigned bits) {
    __shared__ float2 line[1024];
    for (unsigned index = threadIdx.x; index < 1u << bits; index += blockDim.x) {
        line[__brev(index) >> 1 >> (31 - bits)] = from[index * stride];
    }
    __syncthreads();
    for (unsigned span = 1, spacing = 1u << all >> 1; span < 1u << bits; span *= 2, spacing /= 2) {
        for (unsigned pair = threadIdx.x; 2 * pair < 1u << bits; pair += blockDim.x) {
            float2* first = line + 2 * pair - (pair & (span - 1));
            const float2 a = first[0], b = times(first[span], roots[(pair & (span - 1)) * spacing]);
            first[0] = make_float2(a.x + b.x, a.y + b.y);
            first[span] = make_float2(a.x - b.x, a.y - b.y);
        }
        __syncthreads();
    }
    return line;
}

__global__ void columns(const float2* x, const float2* roots, float2* turned, unsigned high, unsigned low) {
    const float2* line = transform(x + blockIdx.x, 1u << low, roots, high + low, high);
    for (unsigned row = threadIdx.x; row < 1u << high; row += blockDim.x) {
        turned[(row << low) + blockIdx.x] = times(line[row], roots[row * blockIdx.x]);
    }
}

__global__ void rows(const float2* turned, const float2* roots, float2* y, unsigned high, unsigned low) {
    const float2* line = transform(turned + (blockIdx.x << low), 1, roots, high + low, low);
    for (unsigned col = threadIdx.x; col < 1u << low; col += blockDim.x) y[(col << high) + blockIdx.x] = line[col];
}
