// y = relu(a * b + c) * sigmoid(a). The macro T is the element type, of 32 bits or fewer.
// groups = ["cdiv(n, 256)"], block = [256], args = ["a", "b", "c", "y", "i32(n)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void fused(const T* __restrict__ a, const T* __restrict__ b, const T* __restrict__ c,
                                 T* __restrict__ y, int n) {
    const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index >= size_t(n)) return;
    const float gate = float(a[index]);
    y[index] = T(fmaxf(gate * float(b[index]) + float(c[index]), 0.0f) / (1 + expf(-gate)));
}
