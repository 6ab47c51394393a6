void mean(const short* x, float* y, int n) {
    for (int row = 0; row < 4; row++) {
        y[row] = 0;
        for (int i = 0; i < n; i++) y[row] += x[row * n + i] / (float)n;
    }
}
