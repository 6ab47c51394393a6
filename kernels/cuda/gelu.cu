// y = x * (1 + erf(x / sqrt(2))) / 2. The macro T is the element type.
// groups = ["cdiv(n, 256)"], block = [256], args = ["x", "y", "i32(n)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Arithmetic is in float, or in double if T is double.
template <typename Element> struct Widened { using Type = float; };
template <> struct Widened<double> { using Type = double; };
using Real = Widened<T>::Type;

extern "C" __global__ void gelu(const T* __restrict__ x, T* __restrict__ y, int n) {
    const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index >= size_t(n)) return;
    const Real value = Real(x[index]);
    // erfc stays accurate for negative x, where 1 + erf cancels.
    y[index] = T(value * (Real(0.5) * erfc(value * Real(-0.70710678118654752))));
}
