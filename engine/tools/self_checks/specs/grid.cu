// FAULT 1 does all the work in the second launch, with only a group's barrier between its halves.

extern "C" __global__ void raise_all(const unsigned* x, unsigned* raised, unsigned* y, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (!FAULT && i < n) raised[i] = x[i] + 1;
}

extern "C" __global__ void mirror(const unsigned* x, unsigned* raised, unsigned* y, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (FAULT && i < n) raised[i] = x[i] + 1;
    __syncthreads();
    if (i < n) y[i] = raised[n - 1 - i];
}
