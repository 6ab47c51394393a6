// FAULT 1 leaves out the barrier.

extern "C" __global__ void reverse(const unsigned* x, unsigned* y) {
    __shared__ unsigned row[256];
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x;
    row[lane] = x[i];
    if (!FAULT) __syncthreads();
    y[i] = row[255 - lane];
}
