// One step of PyTorch's Adam. The macro T is the element type, of 32 bits or fewer.
// groups = ["cdiv(n, 256)"], block = [256], args = ["param", "grad", "exp_avg", "exp_avg_sq", "param_next",
//     "exp_avg_next", "exp_avg_sq_next", "i32(n)", "f32(lr)", "f32(beta1)", "f32(beta2)", "f32(eps)",
//     "f32(weight_decay)", "i32(step)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void adam(const T* __restrict__ param, const T* __restrict__ grad, const T* __restrict__ exp_avg,
                                const T* __restrict__ exp_avg_sq, T* __restrict__ param_next,
                                T* __restrict__ exp_avg_next, T* __restrict__ exp_avg_sq_next, int n, float lr,
                                float beta1, float beta2, float eps, float weight_decay, int step) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= size_t(n)) return;
    const float value = float(param[i]), g = float(grad[i]) + weight_decay * value;
    const float mean = beta1 * float(exp_avg[i]) + (1 - beta1) * g;
    const float square = beta2 * float(exp_avg_sq[i]) + (1 - beta2) * g * g;
    const float step_size = lr / (1 - powf(beta1, float(step)));
    const float denominator = sqrtf(square) * rsqrtf(1 - powf(beta2, float(step))) + eps;
    param_next[i] = T(value - step_size * mean / denominator);
    exp_avg_next[i] = T(mean);
    exp_avg_sq_next[i] = T(square);
}
