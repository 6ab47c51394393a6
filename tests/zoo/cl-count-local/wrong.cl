__kernel void count_positive(__global const float* x, __global int* y, int n) {
    __local int count;
    const int row = get_group_id(0), t = get_local_id(0);
    if (t == 0) count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    int own = 0;
    for (int i = t; i < n; i += 32) own += x[row * n + i] > 0.0f;
    count += own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t == 0) y[row] = count;
}
