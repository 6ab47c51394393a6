__kernel void reverse(__global const float* x, __global float* work, __global float* y, int n) {
    const int start = get_group_id(0) * n;
    for (int i = get_local_id(0); i < n; i += 32) work[start + i] = x[start + i];
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (int i = get_local_id(0); i < n; i += 32) y[start + i] = work[start + n - 1 - i];
}
