typedef float vector __attribute__((vector_size(32)));

void triple(const float* x, float* y, int n) {
    int i = 0;
    for (; i + 8 <= n; i += 8) *(vector*)(y + i) = 3.0f * *(const vector*)(x + i);
    for (; i < n; i++) y[i] = 3.0f * x[i];
}
