__global__ void absolute(const float* x, float* y, int n) {
    __shared__ float tile[64];
    const int i = blockIdx.x * 64 + threadIdx.x;
    tile[threadIdx.x] = x[i];
    __syncthreads();
    if (i < n) y[i] = fabsf(tile[threadIdx.x]);
}
