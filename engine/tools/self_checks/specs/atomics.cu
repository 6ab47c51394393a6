// FAULT 1 loads and stores in place of an atomic add.

extern "C" __global__ void histogram(const unsigned* x, unsigned* y, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
#if FAULT
    const unsigned count = i < n ? y[x[i]] : 0;
    __syncthreads();
    if (i < n) y[x[i]] = count + 1;
#else
    if (i < n) atomicAdd(&y[x[i]], 1u);
#endif
}
