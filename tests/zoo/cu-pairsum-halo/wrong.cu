__global__ void pair_sum(const float* x, float* y, int n) {
    __shared__ float tile[65];
    const int t = threadIdx.x, i = blockIdx.x * 64 + t;
    tile[t] = i < n ? x[i] : 0.0f;
    if (t == 63 && i < n) tile[64] = x[i + 1];
    __syncthreads();
    if (i < n) y[i] = tile[t] + (i + 1 < n ? tile[t + 1] : 0.0f);
}
