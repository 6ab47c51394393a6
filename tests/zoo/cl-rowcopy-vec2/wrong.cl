__kernel void negate(__global const float* x, __global float* y, int n) {
    const int start = get_group_id(0) * n, t = get_local_id(0);
    for (int pair = t; pair < n / 2; pair += 32) vstore2(-((__global const float2*)(x + start))[pair], pair, y + start);
    if (t == 0 && n % 2) y[start + n - 1] = -x[start + n - 1];
}
