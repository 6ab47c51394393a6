// y = a + b. The macro T is the element type.
// groups = ["cdiv(n, 256)"], block = [256]

__kernel void add(__global const T* a, __global const T* b, __global T* y, uint n) {
    const size_t index = get_global_id(0);
    if (index >= n) return;
    // An integer sum must wrap, but signed overflow is undefined. The compiler keeps only the branch for T.
    const bool is_integer = (T)0.5f == 0;
    y[index] = is_integer ? (T)((ulong)a[index] + (ulong)b[index]) : a[index] + b[index];
}
