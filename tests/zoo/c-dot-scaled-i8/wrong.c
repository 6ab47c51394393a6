void dot(const signed char* a, const signed char* b, const float* scale, float* y, int rows, int n) {
    for (int row = 0; row < rows; row++) {
        short lanes[32] = {0};
        for (int i = 0; i < n; i++) lanes[i % 32] += a[row * n + i] * b[i];
        y[row] = 0;
        for (int lane = 0; lane < 32; lane++) y[row] += lanes[lane] * scale[row];
    }
}
