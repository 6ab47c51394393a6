__kernel void twice(__global const float* x, __global float* y, int n) {
    const int i = 4 * get_global_id(0);
    if (i >= n) return;
    float v[4];
    for (int lane = 0; lane < 4; lane++) v[lane] = x[i + lane];
    for (int lane = 0; lane < 4 && i + lane < n; lane++) y[i + lane] = 2.0f * v[lane];
}
