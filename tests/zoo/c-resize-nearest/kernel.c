void resize(const float* x, float* y, int n) {
    for (int i = 0; i < 3 * n; i++) y[i] = x[i / 3];
}
