// y = relu(a * b + c) * sigmoid(a). The macro T is the element type, float or double.
// groups = ["cdiv(n, 256)"], block = [256]

__kernel void fused(__global const T* a, __global const T* b, __global const T* c, __global T* y, uint n) {
    const size_t index = get_global_id(0);
    if (index < n) y[index] = fmax(a[index] * b[index] + c[index], (T)0) / (1 + exp(-a[index]));
}
