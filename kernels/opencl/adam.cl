// One step of PyTorch's Adam. The macro T is the element type, float or double.
// groups = ["cdiv(n, 256)"], block = [256], bind = { steps = "step" }

// The last parameter is `steps`, because `step` is a built-in function in OpenCL.
__kernel void adam(__global const T* param, __global const T* grad, __global const T* exp_avg,
                   __global const T* exp_avg_sq, __global T* param_next, __global T* exp_avg_next,
                   __global T* exp_avg_sq_next, uint n, T lr, T beta1, T beta2, T eps, T weight_decay, int steps) {
    const size_t i = get_global_id(0);
    if (i >= n) return;
    const T g = grad[i] + weight_decay * param[i];
    const T mean = beta1 * exp_avg[i] + (1 - beta1) * g;
    const T square = beta2 * exp_avg_sq[i] + (1 - beta2) * g * g;
    const T unbiased_mean = mean / (1 - pown(beta1, steps)), unbiased_square = square / (1 - pown(beta2, steps));
    param_next[i] = param[i] - lr * unbiased_mean / (sqrt(unbiased_square) + eps);
    exp_avg_next[i] = mean;
    exp_avg_sq_next[i] = square;
}
